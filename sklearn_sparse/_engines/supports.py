"""Sparse codes while the kernels are finding them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels.compile import step
from .._kernels.linalg import subtract
from .._types import Array
from .interface import SparseCodes


class Supports(NamedTuple):
    """A block of rows. Row `i` uses the atoms ``members[i, :sizes[i]]``, with these `values`."""

    rows: Array  # zero where they are not observed
    observed: Array  # 1 or 0 for each feature
    members: Array
    values: Array
    sizes: Array
    residuals: Array

    @classmethod
    def empty(cls, rows: Array, capacity: int) -> "Supports":
        missing, shape = np.isnan(rows), (len(rows), capacity)
        rows = np.ascontiguousarray(np.where(missing, 0, rows) if missing.any() else rows)
        observed = np.ascontiguousarray(~missing, dtype=float)
        members, sizes = np.empty(shape, np.uint32), np.zeros(len(rows), int)
        return cls(rows, observed, members, np.empty(shape), sizes, rows.copy())

    def code(self, i: int, n_atoms: int) -> Array:
        code = np.zeros(n_atoms)
        code[self.members[i, : self.sizes[i]]] = self.values[i, : self.sizes[i]]
        return code

    def as_codes(self, n_atoms: int, verified: Array) -> SparseCodes:
        width = self.sizes.max(initial=0)
        used = np.arange(width) < self.sizes[:, None]
        starts = np.append(0, np.cumsum(self.sizes)).astype(np.int32)
        parts = self.values[:, :width][used], self.members[:, :width][used].view(np.int32), starts
        matrix = sparse.csr_array(parts, (len(used), n_atoms))
        matrix.sort_indices()
        matrix.eliminate_zeros()
        return SparseCodes(matrix, self.residuals, verified)


@step
def set_residual(atoms: Array, found: Supports, i: int) -> None:
    """Row `i` less what its code rebuilds, and zero where the row is not observed."""
    residual = found.residuals[i]
    for f in range(len(residual)):
        residual[f] = found.rows[i, f]
    for a in range(found.sizes[i]):
        subtract(residual, found.values[i, a], atoms[found.members[i, a]])
    for f in range(len(residual)):
        residual[f] *= found.observed[i, f]
