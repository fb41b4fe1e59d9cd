"""Coding a batch, and the sums over its rows from which `least_squares` refits the atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._data.rows import Rows, block_size
from ..._engines.choose import choose_engine
from ..._engines.ep.frames import SingularFrame
from ..._engines.interface import Engine, Request, Statistics, Task
from ..._engines.large.spike_slab import ShortlistSupports
from ..._kernels.compile import kernel
from ..._model.model import Model
from ..._model.standard import StandardForm
from ..._parallel import Sums, add_up, map_blocks
from ..._types import Array
from ..batches import BLOCK
from ..long_rows import Limit
from ..sparse_batch import SparseBatch
from ..stages.whitening import Whitening

_BLOCKS_PER_BATCH = 4
_DENSE_SPEED = 16  # how many entries of a dense product take as long as one of a sparse product


class BatchSums(NamedTuple):
    """For codes ``S`` and residuals ``R``, in the data's units. ``R`` is zero where ``X`` is NaN.

    Under spike and slab they are posterior expectations.
    """

    n_rows: int
    code_products: Callable[[Array], Array]  # multiplies by SᵀS
    gradient: Array  # SᵀR
    # For each atom.
    uses: Array
    energies: Array  # s²
    worths: Array  # the nats that would be lost without it; only under spike and slab
    # For each feature.
    squared_errors: Array  # in units of the noise
    n_observed: Array
    worst_residuals: Callable[[int], Array]  # so many of them, the largest first


class _Blocks(NamedTuple):
    """Lists with an entry for each block, so that adding up joins them."""

    codes: list[sparse.csr_array]
    residuals: list[Array]
    n_observed: list[Array]
    uncertainties: list[Any]  # only under spike and slab


@dataclass(frozen=True, eq=False)
class Coder:
    """How a batch is to be coded. It is sent to where the rows lie."""

    model: Model
    limit: Limit
    n_jobs: int | None
    whitening: Whitening | None = None
    max_support: float = np.inf  # rows that use more atoms are left out of the worths

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels without its engine, which a worker builds once for all its chunks."""
        return Coder, (self.model, self.limit, self.n_jobs, self.whitening, self.max_support)

    @cached_property
    def form(self) -> StandardForm:
        return StandardForm(self.model)

    @cached_property
    def engine(self) -> Engine:
        return choose_engine(self.form.problem, Request(Task.CODES, rough=True))

    def sums(self, data: Rows, index: Array) -> BatchSums:
        """Of the most probable codes of the rows `index`."""
        if (rows := SparseBatch.take(data, index, self.form, self.limit)) is not None:
            return self._sums_of_sparse_rows(rows)
        return self._sums_of_blocks(data.reduce(self._code, index))

    def expected_sums(self, data: Rows, index: Array, seed: int) -> BatchSums:
        """Under spike and slab. Where few supports matter, the best one stands for them all."""
        if ShortlistSupports.handles(self.form.problem, Request(Task.CODES)):
            return self._sums_of_blocks(data.reduce(self._code, index))
        found, units = data.reduce(partial(self._sample, seed), index), self.form.code_units
        products = found.code_products * np.outer(units, units)
        return BatchSums(
            found.n_rows,
            products.__matmul__,
            found.gradient * (self.form.unit * units[:, None]),
            found.activations,
            products.diagonal(),
            found.worths,
            found.squared_errors,
            found.n_observed,
            partial(_longest, found.spares),
        )

    def _standard_rows(self, rows: Array) -> Array:
        rows = self.limit.standard_rows(self.form, rows)
        return self.whitening.apply(rows) if self.whitening else rows

    def _sample(self, seed: int, rows: Array) -> Statistics:
        engine = choose_engine(self.form.problem, Request(Task.STATISTICS))
        rows = self._standard_rows(rows)

        def of_block(block: slice) -> Statistics:
            return engine.statistics(rows[block], np.random.default_rng([seed, block.start]))

        return self._add_blocks(of_block, len(rows), block_size(rows.shape[1]))

    def _code(self, rows: Array) -> _Blocks:
        engine, rows = self.engine, self._standard_rows(rows)

        def of_block(block: slice) -> _Blocks:
            if isinstance(engine, ShortlistSupports):
                (codes, residuals, _), *uncertainty = engine.search(rows[block], self.max_support)
            else:
                (codes, residuals, _), uncertainty = engine.sparse_codes(rows[block]), []
            codes.data *= self.form.code_units[codes.indices]
            return _Blocks([codes], [residuals], [np.sum(~np.isnan(rows[block]), 0)], uncertainty)

        return self._add_blocks(of_block, len(rows), engine.block_rows)

    def _add_blocks(self, of_block: Callable[[slice], Sums], n_rows: int, most_rows: int) -> Sums:
        size = min(max(n_rows // _BLOCKS_PER_BATCH, BLOCK), most_rows)
        return add_up(map_blocks(of_block, n_rows, size, self.n_jobs))

    def _sums_of_blocks(self, blocks: _Blocks) -> BatchSums:
        n_atoms, n_features = self.model.atoms.shape
        is_dense = n_atoms**2 <= _DENSE_SPEED * sum(codes.nnz for codes in blocks.codes)
        sums = _Sums(
            np.zeros((n_atoms * is_dense, n_atoms)),
            np.zeros((n_atoms, n_features)),
            np.zeros(n_atoms),
            np.zeros(n_atoms),
            np.zeros(n_features),
        )
        for codes, residuals in zip(blocks.codes, blocks.residuals, strict=True):
            # Unsigned indices spare the kernel a test for negative ones in each loop.
            starts, members = codes.indptr.astype(np.uintp), codes.indices.astype(np.uintp)
            _accumulate(starts, members, codes.data, residuals, self.form.unit, sums)
        products, gradient, uses, energies, errors = sums
        worths = np.zeros(n_atoms)
        if blocks.uncertainties:
            code_variances, worths, fit_variances = add_up(blocks.uncertainties)
            energies += code_variances * self.form.code_units**2
            errors += fit_variances
        return BatchSums(
            sum(map(len, blocks.residuals)),
            products.__matmul__ if is_dense else _by_codes(sparse.vstack(blocks.codes, "csr")),
            gradient,
            uses,
            energies,
            worths,
            errors,
            np.sum(blocks.n_observed, axis=0),
            partial(_longest, blocks.residuals),
        )

    def _sums_of_sparse_rows(self, rows: SparseBatch) -> BatchSums:
        """Only the sum of the squared errors is right, and it is spread over the features."""
        if whitening := self.whitening:
            rows = rows.plus(rows.times(whitening.axes.T) * (whitening.factors - 1), whitening.axes)
        atoms, units = self.form.problem.atoms, self.form.code_units
        axes = SingularFrame(atoms, rough=True).axes
        problem, inside = replace(self.form.problem, atoms=atoms @ axes), rows.times(axes)
        codes = choose_engine(problem, Request(Task.CODES)).codes(inside).values
        errors = np.maximum(rows.squared_lengths() - np.sum(inside**2, axis=1), 0)
        errors += np.sum((inside - codes @ problem.atoms) ** 2, axis=1)
        products, worst = codes.T @ codes, np.argsort(-errors)
        gradient = (rows.sums(codes.T) - products @ atoms) * (self.form.unit * units[:, None])
        products *= np.outer(units, units)
        return BatchSums(
            len(codes),
            products.__matmul__,
            gradient,
            np.count_nonzero(codes, axis=0),
            products.diagonal(),
            np.zeros(len(atoms)),
            np.full(len(axes), errors.sum() / len(axes)),
            np.full(len(axes), len(codes)),
            lambda count: rows.dense(worst[:count]) - codes[worst[:count]] @ atoms,
        )


def _by_codes(codes: sparse.csr_array) -> Callable[[Array], Array]:
    by_atom = codes.T.tocsr()
    return lambda matrix: by_atom @ (codes @ matrix)


def _longest(blocks: list[Array], count: int) -> Array:
    """Lengths that differ only by rounding count as equal, so the data's unit does not matter."""
    rows = np.vstack(blocks)
    lengths = np.einsum("ij,ij->i", rows, rows).astype(np.float32)
    return rows[np.argsort(-lengths, kind="stable")[:count]]


class _Sums(NamedTuple):
    code_products: Array  # no rows if it is not wanted
    gradient: Array
    uses: Array
    energies: Array
    squared_errors: Array


@kernel
def _accumulate(
    starts: Array, members: Array, values: Array, residuals: Array, unit: float, sums: _Sums
) -> None:
    """Add a block whose codes are in CSR form, and whose residuals are in multiples of `unit`."""
    for i in range(len(residuals)):
        row = residuals[i]
        for f in range(len(row)):
            sums.squared_errors[f] += row[f] ** 2
        for place in range(starts[i], starts[i + 1]):
            j, value = members[place], values[place]
            sums.uses[j] += 1
            sums.energies[j] += value**2
            gradient, weight = sums.gradient[j], unit * value
            for f in range(len(row)):
                gradient[f] += weight * row[f]
            if len(sums.code_products):
                for other in range(starts[i], starts[i + 1]):
                    sums.code_products[j, members[other]] += value * values[other]
