"""How much each atom is used, measured on the codes that `transform` gives."""

from typing import NamedTuple

import numpy as np

from .._data.prefetch import Prefetched
from .._data.rows import Rows
from .._engines.choose import choose_engine
from .._engines.interface import Request
from .._model.standard import StandardForm
from .._parallel import add_up, map_blocks
from .._types import Array
from .._vectors import row_dots
from .gains.batch import as_levelled
from .state import Purpose, State

_MAX_ROWS = 4096  # a larger data set is sampled


class Usage(NamedTuple):
    """Weighted sums over rows."""

    n_rows: int
    weight: float
    power: float  # xᵀx
    explained: Array  # s_j b_jᵀ (2 x − x̂), which add up to |x|² − |x − x̂|²
    energies: Array  # |s_j b_j|², in units of the noise

    @property
    def explained_variance(self) -> Array:
        return self.explained / (self.power or 1.0)


def measure(
    state: State, data: Rows, request: Request, n_jobs: int | None, max_rows: int = _MAX_ROWS
) -> Usage:
    form = StandardForm(state.model)
    if data.n_rows <= max_rows:
        index = np.arange(data.n_rows)
        weights = data.weights_of(index)
    else:
        index, weights = data.draw(max_rows, state.rng(Purpose.REPORT)), np.ones(max_rows)
    if data.is_remote:
        data = Prefetched(data, [index])
    engine, atoms = choose_engine(form.problem, request), form.problem.atoms
    squared_norms, noise_variance = row_dots(atoms, atoms)[:, 0], np.square(form.model.sigma)

    def of_block(block: slice) -> Usage:
        rows, own = as_levelled(state, data.take(index[block])), weights[block]
        rows = form.standard_rows(rows)
        codes, residuals, _ = engine.sparse_codes(rows)
        rows[np.isnan(rows)] = 0
        used = np.unique(codes.indices)  # few of a large dictionary's atoms
        targets, explained = (rows + residuals) * noise_variance * own[:, None], 0 * squared_norms
        explained[used] = row_dots(codes[:, used].T @ targets, atoms[used])[:, 0]
        power = own @ np.sum(rows**2 * noise_variance, axis=1)
        return Usage(len(rows), own.sum(), power, explained, own @ codes.power(2) * squared_norms)

    return add_up(map_blocks(of_block, len(index), engine.block_rows, n_jobs))
