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


def as_features(codes: sparse.csr_array, split_sign: bool, dtype: Any, is_sparse: bool) -> Any:
    """A block of codes in the form that `transform` gives."""
    if split_sign:
        codes = sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")
        codes.eliminate_zeros()  # SciPy 1.15 stores them
    codes = codes.astype(dtype, copy=False)
    return codes if is_sparse else codes.toarray()


class DenseOutput:
    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.values = np.empty(shape, dtype)

    def put(self, block: slice, values: Array) -> None:
        self.values[block] = values

    def result(self) -> Array:
        return self.values


class SparseOutput:
    def __init__(self, n_columns: int, dtype: Any) -> None:
        self.parts = {-1: sparse.csr_array((0, n_columns), dtype=dtype)}  # by first row

    def put(self, block: slice, values: sparse.csr_array) -> None:
        self.parts[block.start] = values

    def result(self) -> sparse.csr_matrix | sparse.csr_array:
        parts = [self.parts[start] for start in sorted(self.parts)]
        return csr_type()(sparse.vstack(parts, format="csr"))
