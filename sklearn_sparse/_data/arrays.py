"""From any container to values in memory, with the many marks of a missing entry as NaN."""

import sys
from typing import Any

import numpy as np
from scipy import sparse


def is_instance(X: Any, module: str, name: str) -> bool:
    """`isinstance` that does not import an optional package."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def read_array(values: Any) -> Any:
    """An argument such as `y`, `sample_weight` or `dict_init`, in a form that NumPy can read."""
    values = with_nan_for_missing(in_memory(values))
    return values.toarray() if sparse.issparse(values) else values


def in_memory(X: Any) -> Any:
    """A tensor as an array, and a Dask collection computed. Anything else is left as it is."""
    if is_instance(X, "torch", "Tensor"):
        # NumPy has no bfloat16. Any other tensor on the CPU shares its memory with the array.
        return (X.float() if str(X.dtype) == "torch.bfloat16" else X).numpy(force=True)
    return X.compute() if hasattr(type(X), "__dask_graph__") else X


def frame_dtype(frame: Any) -> type:
    """float32 if every column of a pandas or Dask frame is, nullable or not, and else float64."""
    kinds = (getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes)
    return np.float32 if all(kind == np.float32 for kind in kinds) else np.float64


def with_nan_for_missing(X: Any) -> Any:
    """Replace masked entries, ``pd.NA`` and ``None``. Lists become arrays."""
    if isinstance(X, list | tuple):
        X = np.ma.stack(X) if any(map(np.ma.isMaskedArray, X)) else np.asarray(X)
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        # Times and complex numbers keep their type, so that they still meet their errors.
        kind = float if X.dtype.kind in "biu" else object if X.dtype.kind in "SU" else X.dtype
        X = np.ma.filled(X.astype(kind, copy=False), np.nan)
    elif np.ma.isMaskedArray(X):
        X = X.data
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return X
    if isinstance(X, pandas.DataFrame):
        return _frame_with_nan(X, pandas)
    if isinstance(X, np.ndarray) and X.dtype == object:
        return np.where(pandas.isna(X), np.nan, X)
    return X


def _frame_with_nan(frame: Any, pandas: Any) -> Any:
    is_sparse = [isinstance(dtype, pandas.SparseDtype) for dtype in frame.dtypes]
    if all(is_sparse) and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return frame  # it becomes a sparse matrix, whose absent entries can only be zeros
    if not any(is_sparse) and not any(dtype.kind == "O" for dtype in frame.dtypes):
        return frame
    return with_nan_for_missing(np.asarray(frame))
