"""When to cut the rate, change stage and stop. None of it depends on ``max_iter``.

Steps are grouped into windows. A batch's gradient, times the way travelled since the window
began, estimates half of what the window has gained. It has no bias, since the batch is fresh,
and it turns negative once the steps only jitter about an optimum.

The gain is compared with ``parameters / (2 × rows)`` nats per row, which is what maximum
likelihood loses to sampling error anyway. A window that gains less than ``tol`` times that
cuts the rate, and at the stage's last level it ends the stage.

Where the jitter itself costs much, it hides the gain, and it is also what shakes atoms out of poor
optima. So the marginal stage then stretches the window in proportion, and adds levels.
"""

from dataclasses import replace

import numpy as np

from .._model import Array
from .start import enter
from .state import Plan, State

LEVELS = {"warm-up": 2, "map": 3, "marginal": 3}
_MOST_LEVELS = 9
_MOST_ROWS = 100_000  # more rows than this do not tighten the test
_WINDOW_WORK = 2e7  # rows × features × atoms
_SEARCH_ROWS = 8000
_WINDOW_RANGE = (10, 200)  # steps
_ROWS_PER_ATOM = {"warm-up": 400, "map": 100, "marginal": 0}  # the least that a window takes
_JITTER = 10  # a window that loses this many small gains is jittering
_SCATTER = 0.1  # wild gains can cancel by chance, so this share of their spread counts as lost
_USUAL_TOL = 0.1


def window_length(state: State, plan: Plan) -> float:
    """In steps. A small ``tol`` needs a long window, in which a slow drift can show."""
    # Small models have flat optima and poor local ones, and can afford to look for longer.
    wanted = _SEARCH_ROWS if state.stage == "warm-up" else 2 * state.moments.n_rows * plan.fit_dict
    rows = min(wanted, _WINDOW_WORK / state.atoms.size)
    # MAP steps are cheap, and their running statistics are slow to turn over.
    rows = max(rows, _ROWS_PER_ATOM[state.stage] * plan.n_atoms)
    patience = max(np.sqrt(_USUAL_TOL / plan.tol), 1) if plan.tol else np.inf
    return patience * min(max(rows / plan.batch_size, _WINDOW_RANGE[0]), _WINDOW_RANGE[1])


def record(state: State, position: Array, slope: Array) -> State:
    """Note the gradient `slope` of a fresh batch at `position`."""
    if not state.window_gains or len(position) != len(state.window_start):
        return replace(state, window_start=position, window_gains=(0.0,))
    gain = 2 * float(slope @ (position - state.window_start))
    return replace(state, window_gains=(*state.window_gains, gain))


def review(state: State, plan: Plan) -> State:
    """If a window is complete, judge it and begin the next."""
    if len(state.window_gains) < window_length(state, plan):
        return state
    parameters = state.atoms.size * plan.fit_dict + 1
    sampling_error = parameters / (2 * min(state.moments.n_rows, _MOST_ROWS))
    gain, small = np.mean(state.window_gains), plan.tol * sampling_error
    lost = max(-gain, _SCATTER * np.std(state.window_gains))
    jitter = lost / (_JITTER * small) if state.stage == "marginal" and plan.fit_dict else 0
    if len(state.window_gains) < min(jitter * _WINDOW_RANGE[0], _WINDOW_RANGE[1]):
        return state
    state = replace(state, window_gains=(), converged=False)
    if gain > small:  # a large gain, as when a stream changes, brings back a higher rate
        return replace(state, level=max(state.level - bool(gain > max(100 * small, 1)), 0))
    if state.level + 1 < (_MOST_LEVELS if jitter > 1 else LEVELS[state.stage]):
        return replace(state, level=state.level + 1)
    return (
        enter(state, plan.final_stage)
        if state.stage == "warm-up"
        else replace(state, converged=True)
    )
