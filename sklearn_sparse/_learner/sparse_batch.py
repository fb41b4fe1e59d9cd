"""Steps on a wide sparse matrix, at a cost that follows its non-zero entries.

Inference sees a row only through its part within the atoms' span, which is a sparse product. The
rest of the row is noise, and enters the gradient linearly, by another sparse product.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._model.standard import StandardForm
from .._types import Array
from .._vectors import row_dots
from .long_rows import Limit

WIDE = 20  # features for each atom, from which the rows cost far more than their inference
_MAX_DENSITY = 0.1


class SparseBatch(NamedTuple):
    """The rows ``entries + left @ right``. Centring and whitening only add to the second term."""

    entries: Any  # CSR
    left: Array
    right: Array

    @classmethod
    def take(cls, data: Rows, index: Array, form: StandardForm, limit: Limit) -> SparseBatch | None:
        """In the standard form. None unless the rows are wide, sparse and complete."""
        if data.n_features < WIDE * len(form.model.atoms):
            return None
        entries = data.take_sparse(index)
        if entries is None or entries.nnz > _MAX_DENSITY * len(index) * data.n_features:
            return None
        if np.isnan(entries.data).any():
            return None
        sigmas = np.broadcast_to(form.model.sigma, data.n_features)
        entries.data /= sigmas[entries.indices]
        rows = cls(entries, np.ones((len(index), 1)), -(form.model.mean / sigmas)[None])
        sizes = form.unit * np.sqrt(rows.squared_lengths() / data.n_features)
        factors = limit.factors(sizes, rows.dense)[:, None]
        return cls(sparse.csr_array(entries.multiply(factors)), factors, rows.right)

    def times(self, matrix: Array) -> Array:
        """``rows @ matrix``."""
        return self.entries @ matrix + self.left @ (self.right @ matrix)

    def sums(self, weights: Array) -> Array:
        """``weights @ rows``."""
        return weights @ self.left @ self.right + weights @ self.entries

    def plus(self, left: Array, right: Array) -> SparseBatch:
        return SparseBatch(
            self.entries, np.hstack([self.left, left]), np.vstack([self.right, right])
        )

    def squared_lengths(self) -> Array:
        overlaps = 2 * (self.entries @ self.right.T) + self.left @ (self.right @ self.right.T)
        squares = self.entries.power(2).sum(axis=1) + row_dots(overlaps, self.left)[:, 0]
        return np.maximum(squares, 0)

    def dense(self, index: Array) -> Array:
        return self.entries[index].toarray() + self.left[index] @ self.right
