"""Sparse codes while they are being found, and the engines that give them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._types import Array
from ..interface import Codes, Engine

_BLOCK_ROWS = 512  # enough for a fast product, since each block reads all atoms again
_BLOCK_ENTRIES = 2**20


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
        rows = np.ascontiguousarray(np.where(missing, 0, rows))
        observed = np.ascontiguousarray(~missing, dtype=float)
        members, sizes = np.zeros(shape, np.uint32), np.zeros(len(rows), int)
        return cls(rows, observed, members, np.zeros(shape), sizes, rows.copy())

    def code(self, i: int, n_atoms: int) -> Array:
        code = np.zeros(n_atoms)
        code[self.members[i, : self.sizes[i]]] = self.values[i, : self.sizes[i]]
        return code

    def as_matrix(self, n_atoms: int) -> sparse.csr_matrix:
        width = self.sizes.max(initial=0)
        used = np.arange(width) < self.sizes[:, None]
        parts = self.values[:, :width][used], self.members[:, :width][used].astype(np.int32)
        matrix = sparse.csr_matrix((*parts, np.cumsum([0, *self.sizes])), (len(used), n_atoms))
        matrix.sort_indices()
        matrix.eliminate_zeros()
        return matrix


class SparseCodes(NamedTuple):
    values: sparse.csr_matrix
    residuals: Array  # zero where a row is not observed
    verified: Array


class SparseEngine(Engine):
    """An engine whose codes need never be dense."""

    @property
    def block_rows(self) -> int:
        return int(np.clip(_BLOCK_ENTRIES // self.problem.atoms.shape[1], 1, _BLOCK_ROWS))

    def sparse_codes(self, rows: Array) -> SparseCodes:
        raise NotImplementedError

    def codes(self, rows: Array) -> Codes:
        found = self.sparse_codes(rows)
        return Codes(found.values.toarray(), found.verified)
