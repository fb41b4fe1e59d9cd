"""Sparse codes while the kernels are finding them."""

from typing import NamedTuple

import numpy as np

from .._kernels.compile import kernel, step
from .._kernels.linalg import subtract
from .._types import Array
from .interface import SparseCodes, csr_codes


class Supports(NamedTuple):
    """A block of rows. Row `i` uses the atoms ``members[i, :sizes[i]]``, with these `values`."""

    rows: Array  # zero where they are not observed
    observed: Array  # 1 or 0 for each feature
    members: Array
    values: Array
    sizes: Array
    residuals: Array  # with no columns, if nobody wants them

    @classmethod
    def empty(cls, rows: Array, capacity: int, with_residuals: bool = True) -> "Supports":
        missing, shape = np.isnan(rows), (len(rows), capacity)
        rows = np.ascontiguousarray(np.where(missing, 0, rows) if missing.any() else rows)
        observed = np.ascontiguousarray(~missing, dtype=float)
        members, sizes = np.empty(shape, np.uint32), np.zeros(len(rows), int)
        residuals = rows.copy() if with_residuals else np.empty((len(rows), 0))
        return cls(rows, observed, members, np.empty(shape), sizes, residuals)

    def as_codes(self, n_atoms: int, verified: Array) -> SparseCodes:
        count = self.sizes.sum()
        parts = np.empty(count), np.empty(count, np.int32), np.zeros(len(verified) + 1, np.int32)
        _compress(self, *parts)
        return SparseCodes(csr_codes(*parts, n_atoms), self.residuals, verified)


@kernel
def _compress(found: Supports, values: Array, columns: Array, starts: Array) -> None:
    """Fill in the arrays of a CSR matrix, in the order of the atoms and without zeros."""
    for i, size in enumerate(found.sizes):
        members, own, end = found.members[i], found.values[i], starts[i]
        for a in range(size):
            if own[a] != 0:
                place = starts[i]
                for b in range(size):
                    place += (members[b] < members[a]) & (own[b] != 0)
                values[place], columns[place], end = own[a], members[a], end + 1
        starts[i + 1] = end


@step
def set_residual(atoms: Array, found: Supports, i: int) -> None:
    """Row `i` less what its code rebuilds, and zero where the row is not observed."""
    residual = found.residuals[i]
    if not len(residual):
        return
    for f in range(len(residual)):
        residual[f] = found.rows[i, f]
    for a in range(found.sizes[i]):
        subtract(residual, found.values[i, a], atoms[found.members[i, a]])
    for f in range(len(residual)):
        residual[f] *= found.observed[i, f]
