"""The many marks of a missing entry, all turned into NaN."""

import sys
from typing import Any

import numpy as np


def with_nan_for_missing(X: Any) -> Any:
    """Replace masked entries, ``pd.NA`` and ``None``. Lists become arrays."""
    if isinstance(X, list | tuple):
        X = np.ma.stack(X) if any(map(np.ma.isMaskedArray, X)) else np.asarray(X)
    if np.ma.isMaskedArray(X):
        # Only integers and booleans are converted, so that other types still meet their errors.
        X = np.ma.filled(X.astype(float) if X.dtype.kind in "biu" else X, np.nan)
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
