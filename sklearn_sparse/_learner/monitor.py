"""The loss curve."""

from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._engines.choose import choose_engine
from .._engines.gains.engine import engine_for
from .._engines.interface import Request, Task
from .._model.standard import StandardForm
from .._parallel import map_blocks
from .._types import Array
from ..priors import SpikeAndSlab
from .gains.batch import as_levelled
from .state import Purpose, State

LOSS_EVERY = 10  # steps
_WORK = 1e7  # multiplications for one point of the curve, roughly
_GAINS_PER_ROW = 3  # at which a row's likelihood is computed
_MIN_ROWS, _MAX_ROWS = 2, 256


def draw_rows(state: State, data: Rows, marginal: bool) -> Array:
    """The fixed rows on which the curve is measured."""
    row_cost = float(min(state.atoms.shape) ** 2 * len(state.atoms))
    if isinstance(state.prior, SpikeAndSlab):  # annealing costs far more than that suggests
        row_cost = max(row_cost, _WORK / 16)
    if state.gains:
        row_cost *= _GAINS_PER_ROW
    count = int(np.clip(_WORK / row_cost, _MIN_ROWS, _MAX_ROWS)) if marginal else _MAX_ROWS
    return data.take(data.draw(count, np.random.default_rng([state.seed, 0, Purpose.MONITOR])))


def loss(state: State, rows: Array, marginal: bool) -> float:
    """The objective of ``fit_method``, which is either `marginal` or MAP."""
    form = StandardForm(state.model)
    if marginal:
        return _cross_entropy(form, rows)
    return _map_objective(form, as_levelled(state, rows))


def _cross_entropy(form: StandardForm, rows: Array) -> float:
    """In nats per row."""
    engine = engine_for(form, Request(Task.LIKELIHOOD, rough=True))

    def of_block(block: slice) -> float:
        standard = engine.likelihood(form.standard_rows(rows[block])).log_density
        return float(np.sum(standard + form.log_jacobian(rows[block])))

    return -sum(map_blocks(of_block, len(rows), engine.block_rows)) / len(rows)


def _map_objective(form: StandardForm, rows: Array) -> float:
    """Minus the log joint density at the MAP code, per row, without its normalisers."""
    engine, cost = choose_engine(form.problem, Request(Task.CODES)), form.problem.density.cost
    codes, residuals, _ = engine.sparse_codes(form.standard_rows(rows))
    of_zeros = (np.prod(codes.shape) - codes.nnz) * cost(np.zeros(1))[0]
    return float(np.sum(residuals**2) / 2 + cost(codes.data).sum() + of_zeros) / len(rows)


def is_due(state: State) -> bool:
    """Whether the curve needs its next point."""
    return len(state.losses) * LOSS_EVERY <= state.step


def with_loss(state: State, rows: Array, marginal: bool) -> State:
    return replace(state, losses=(*state.losses, loss(state, rows, marginal)))
