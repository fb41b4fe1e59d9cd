"""Results, collected block by block. Blocks may arrive in any order and from any thread."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from .._types import Array


def csr_type() -> type:
    """The class that scikit-learn's ``sparse_interface`` setting asks for, in this thread."""
    is_array = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if is_array else sparse.csr_matrix


class DenseOutput:
    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.values = np.empty(shape, dtype)

    def put(self, block: slice, values: Array) -> None:
        self.values[block] = values

    def result(self) -> Array:
        return self.values


class SparseOutput:
    def __init__(self, n_columns: int, dtype: Any) -> None:
        self.dtype = dtype
        self.parts = {-1: sparse.csr_matrix((0, n_columns), dtype=dtype)}  # by first row

    def put(self, block: slice, values: Array | sparse.csr_matrix) -> None:
        if isinstance(values, sparse.csr_matrix):
            self.parts[block.start] = values
            return
        places = np.flatnonzero(values != 0)
        starts = np.searchsorted(places, values.shape[1] * np.arange(len(values) + 1))
        entries = values.ravel()[places].astype(self.dtype), places % values.shape[1], starts
        self.parts[block.start] = sparse.csr_matrix(entries, shape=values.shape)

    def result(self) -> sparse.csr_matrix | sparse.csr_array:
        parts = [self.parts[start] for start in sorted(self.parts)]
        return csr_type()(sparse.vstack(parts, format="csr"))
