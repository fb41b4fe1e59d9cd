"""When to cut the learning rate, change stage and stop.

Steps are grouped into windows. The gradient on a fresh batch, times the distance travelled since
the window began, is an unbiased estimate of half of the window's improvement. It turns negative
once the steps only jitter about an optimum.

The improvement is compared with ``parameters / (2 × rows)`` nats per row, which is what maximum
likelihood loses to sampling error anyway. A window that brings less than ``tol`` times that cuts
the rate, and at the stage's last level it ends the stage.

Strong jitter hides the improvement, but it also shakes atoms out of poor optima. So where it costs
much, a stage may run longer windows before it cuts the rate, and cut it more often.

A small ``tol`` keeps the rate high for longer. That pays only if there is time to lower it
afterwards, so when learning may be stopped soon, the rate falls as under the usual ``tol``.

Reference: Chee and Toulis (2017), "Convergence diagnostics for stochastic gradient descent with
constant step size", for cutting the rate when a test finds the steps stationary.
"""

from dataclasses import replace

import numpy as np

from .._types import Array
from .._vectors import along_sphere
from .batches import LEAST_BATCH
from .plan import Plan
from .state import GradientAt, Progress, State

_MAX_LEVELS = 9
_MAX_ROWS = 100_000  # more rows than this do not tighten the test
_WINDOW_RANGE = (10, 200)  # steps
_WINDOW_WORK = 2e7  # rows × features × atoms that a window may take to look for longer
_JITTER = 10  # a window that loses this many small improvements is jittering
_SCATTER = 0.1  # large changes can cancel by chance, so this share of their spread counts as lost
_USUAL_TOL = 0.1
_WATCHED = 512  # atoms whose improvement stands for that of all, so that only those are copied


def affordable_rows(n_rows: float, atoms: Array) -> float:
    """Small models have flat optima and poor local ones, and can afford long windows."""
    return min(n_rows, _WINDOW_WORK / atoms.size)


def atom_gradient(atoms: Array, gradient: Array, column_scales: Array) -> GradientAt:
    """In the data's own columns, which stay put when the column scales move."""
    stride = max(len(atoms) // _WATCHED, 1)
    atoms, gradient = atoms[::stride], stride * gradient[::stride]
    gradient = along_sphere(gradient, atoms) / column_scales
    return GradientAt((atoms * column_scales).ravel(), gradient.ravel())


def least_squares_window(n_rows: int, atoms: Array, for_one_atom: int) -> float:
    """In rows. Many atoms need more of them, but not in proportion, since each step helps all."""
    return max(affordable_rows(2 * n_rows, atoms), for_one_atom * len(atoms) ** 0.5)


def usual_window(state: State, plan: Plan) -> float:
    """In steps."""
    n_steps = state.stage.window_rows(state, plan) / state.stage.batch_size(plan)
    return float(np.clip(n_steps, *_WINDOW_RANGE))


def record(progress: Progress, gradients: list[GradientAt]) -> Progress:
    if not gradients:
        return progress
    position, gradient = (np.concatenate(parts) for parts in zip(*gradients, strict=True))
    if not progress.improvements or len(position) != len(progress.window_start):
        return replace(progress, window_start=position, improvements=(0.0,))
    change = 2 * float(gradient @ (position - progress.window_start))
    return replace(progress, improvements=(*progress.improvements, change))


def review(state: State, plan: Plan, may_stop_soon: bool = False) -> State:
    """If a window is complete, judge it and begin the next."""
    stage, level, changes = state.stage, state.progress.level, state.progress.improvements
    tol = max(plan.tol, _USUAL_TOL) if may_stop_soon else plan.tol
    # A small tol needs a long window, in which a slow drift can show.
    if tol == 0 or len(changes) < usual_window(state, plan) * max(np.sqrt(_USUAL_TOL / tol), 1):
        return state
    n_parameters = np.sum(~state.is_fixed) * state.atoms.shape[1] + 1
    sampling_error = n_parameters / (2 * min(state.moments.n_rows, _MAX_ROWS))
    change, small = np.mean(changes), tol * sampling_error
    lost = max(-change, _SCATTER * np.std(changes)) * stage.may_add_levels(plan)
    jitter = lost / (_JITTER * small)
    patience = min(jitter * _WINDOW_RANGE[0], _WINDOW_RANGE[1]) * LEAST_BATCH  # rows
    batch_size = max(min(stage.batch_size(plan), state.moments.n_rows), LEAST_BATCH)
    if len(changes) * batch_size < patience and not may_stop_soon:
        return state

    # The warm-up's last level is one window, whatever that brings.
    is_over = stage.is_warm_up and level + 1 >= stage.n_levels
    # The added levels only average out noise, so there a change must stand out from it.
    doubt = 2 * np.std(changes) / len(changes) ** 0.5 * (level >= stage.n_levels)
    if change > small + doubt and not is_over:
        # A large improvement, as when a stream changes, brings back a higher rate.
        level = max(level - bool(change > max(100 * small, 1)), 0)
        return replace(state, progress=Progress(level), converged=False)
    if level + 1 < (_MAX_LEVELS if jitter > 1 else stage.n_levels):
        return replace(state, progress=Progress(level + 1), converged=False)
    state = stage.finish(replace(state, progress=Progress(level)), plan)
    meets_own_tol = tol == plan.tol or max(abs(change), lost / _JITTER) < plan.tol * sampling_error
    return replace(state, converged=state.converged and bool(meets_own_tol))
