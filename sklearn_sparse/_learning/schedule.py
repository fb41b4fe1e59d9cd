"""When to cut the rate, change stage and stop. None of it depends on ``max_iter``.

Steps are grouped into windows. A batch's gradient, times the way travelled since the window
began, estimates half of what the window has gained. It has no bias, since the batch is fresh,
and it turns negative once the steps only jitter about an optimum.

The gain is compared with ``parameters / (2 × rows)`` nats per row, which is what maximum
likelihood loses to sampling error anyway. A window that gains less than ``tol`` times that
cuts the rate, and at the lowest rate it ends the stage.
"""

from dataclasses import replace

import numpy as np

from .._model import Array
from .start import enter
from .state import Plan, State

LEVELS = {"warm-up": 2, "map": 3, "marginal": 3}
_MOST_ROWS = 100_000  # more rows than this do not tighten the test
_WINDOW_WORK = 2e7  # rows × features × atoms
_WINDOW_RANGE = (10, 200)
_USUAL_TOL = 0.1


def _window_length(state: State, plan: Plan) -> float:
    """In steps. A small ``tol`` needs a long window, in which a slow drift can show."""
    rows = 0.0
    if state.stage != "warm-up" and plan.fit_dict:
        # Two epochs if they are cheap: small models have flat optima, and can afford to look.
        rows = min(2 * state.moments.n_rows, _WINDOW_WORK / state.atoms.size)
    if state.stage == "map":  # its running statistics take this long to turn over
        rows = max(rows, 100 * plan.n_atoms)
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
    if len(state.window_gains) < _window_length(state, plan):
        return state
    parameters = state.atoms.size * plan.fit_dict + 1
    sampling_error = parameters / (2 * min(state.moments.n_rows, _MOST_ROWS))
    stalled = bool(np.mean(state.window_gains) <= plan.tol * sampling_error)
    state = replace(state, window_gains=(), converged=False)
    if not stalled:
        return state
    if state.level + 1 < LEVELS[state.stage]:
        return replace(state, level=state.level + 1)
    return (
        enter(state, plan.final_stage)
        if state.stage == "warm-up"
        else replace(state, converged=True)
    )
