"""How much each atom is used, measured on the codes that `transform` gives."""

from typing import NamedTuple

import numpy as np

from .._data.prefetch import Prefetched
from .._data.rows import Rows
from .._engines.choose import choose_engine
from .._engines.interface import Engine
from .._engines.large.supports import SparseEngine
from .._model.standard import StandardForm
from .._parallel import add_up, map_blocks
from .._types import Array
from .gains.batch import as_levelled
from .plan import Plan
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


def measure(state: State, plan: Plan, data: Rows) -> Usage:
    form = StandardForm(state.model(plan))
    if data.n_rows <= _MAX_ROWS:
        index = np.arange(data.n_rows)
        weights = data.weights_of(index)
    else:
        index, weights = data.draw(_MAX_ROWS, state.rng(Purpose.REPORT)), np.ones(_MAX_ROWS)
    if data.is_remote:
        data = Prefetched(data, [index])
    engine = choose_engine(form.problem, plan.code_request)

    def of_block(block: slice) -> Usage:
        rows = as_levelled(state, plan, data.take(index[block]))
        if isinstance(engine, SparseEngine):
            return _of_sparse_rows(form, engine, rows, weights[block])
        return _of_rows(form, engine, rows, weights[block])

    return add_up(map_blocks(of_block, len(index), engine.block_rows, plan.n_jobs))


def _of_sparse_rows(form: StandardForm, engine: SparseEngine, rows: Array, weights: Array) -> Usage:
    rows, atoms = form.standard_rows(rows), form.problem.atoms
    (codes, residuals, _), noise_variance = engine.sparse_codes(rows), np.square(form.model.sigma)
    targets = np.nan_to_num(rows + residuals) * noise_variance
    explained, energies = np.zeros((2, len(atoms)))
    for i, weight in enumerate(weights):
        own = slice(*codes.indptr[i : i + 2])
        used, parts = codes.indices[own], codes.data[own, None] * atoms[codes.indices[own]]
        explained[used] += weight * (parts @ targets[i])
        energies[used] += weight * np.einsum("ij,ij->i", parts, parts)
    power = weights @ np.nansum(rows**2 * noise_variance, axis=1)
    return Usage(len(rows), weights.sum(), power, explained, energies)


def _of_rows(form: StandardForm, engine: Engine, rows: Array, weights: Array) -> Usage:
    rows, atoms = form.standard_rows(rows), form.problem.atoms
    codes, noise_variance = engine.encode(rows).values, np.square(form.model.sigma)
    pulls = np.nan_to_num((2 * rows - codes @ atoms) * noise_variance) @ atoms.T
    power = weights @ np.nansum(rows**2 * noise_variance, axis=1)
    energies = weights @ codes**2 * np.einsum("ij,ij->i", atoms, atoms)
    return Usage(len(rows), weights.sum(), power, weights @ (codes * pulls), energies)
