"""The loss curve."""

from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._model.standard import StandardForm
from .._types import Array
from .gains.batch import as_levelled
from .plan import Plan
from .state import Purpose, State
from .updates import likelihood, map_statistics

LOSS_EVERY = 10  # steps
_WORK = 1e7  # multiplications for one point of the curve, roughly
_GAINS_PER_ROW = 3  # at which a row's likelihood is computed
_MIN_ROWS, _MAX_ROWS = 2, 256
_LARGE_ROWS = 16  # for a large dictionary, whose engines cost far less than its size suggests


def draw_rows(state: State, plan: Plan, data: Rows) -> Array:
    """The fixed rows on which the curve is measured."""
    row_cost = float(min(state.atoms.shape) ** 2 * len(state.atoms))
    if plan.has_spike:  # annealing costs a row far more than the size of the atoms suggests
        row_cost = max(row_cost, _WORK / 16)
    if plan.learns_gains:
        row_cost *= _GAINS_PER_ROW
    count = int(np.clip(_WORK / row_cost, _MIN_ROWS, _MAX_ROWS)) if plan.marginal else _MAX_ROWS
    count = _LARGE_ROWS if plan.is_large else count
    return data.take(data.draw(count, np.random.default_rng([state.seed, 0, Purpose.MONITOR])))


def loss(state: State, plan: Plan, rows: Array) -> float:
    """The objective of the plan's ``fit_method``."""
    form = StandardForm(state.model(plan))
    if plan.marginal:
        return likelihood.loss(form, rows)
    return map_statistics.loss(form, as_levelled(state, plan, rows))


def with_loss(state: State, plan: Plan, rows: Array) -> State:
    """Add a point to the curve, if one is due."""
    if len(state.losses) * LOSS_EVERY > state.step:
        return state
    return replace(state, losses=(*state.losses, loss(state, plan, rows)))
