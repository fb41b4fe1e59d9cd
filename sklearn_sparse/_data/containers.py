"""From whatever the user passes to `Rows`. Values are checked later, as each block is read."""

import sys
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._types import Array
from .arrays import frame_dtype, in_memory, is_instance, with_nan_for_missing
from .rows import NO_ROWS, Rows
from .text import refuse_non_numbers
from .weights import weights_and_unit


def is_dask(X: Any) -> bool:
    return is_instance(X, "dask.array", "Array") or is_instance(X, "dask.dataframe", "DataFrame")


def read_rows(estimator: Any, X: Any, reset: bool = False, needs_sizes: bool = False) -> Rows:
    """Check the container, and its columns against those of `fit`, or record them if `reset`."""
    rows = read_container(X, needs_sizes, estimator)
    if is_instance(X, "dask.dataframe", "DataFrame"):
        X = sys.modules["pandas"].DataFrame(columns=X.columns)
    validate_data(
        estimator, X if hasattr(X, "columns") else rows.X, reset=reset, skip_check_array=True
    )
    return rows


def read_container(X: Any, needs_sizes: bool = False, estimator: Any = None) -> Rows:
    if is_dask(X):
        from .dask_rows import DaskRows, frame_as_array

        X = frame_as_array(_checked_dask_frame(X)) if hasattr(X, "columns") else X
        if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.shape[1] > 0:
            raise ValueError(f"X must be a non-empty 2D array of real numbers, got {X!r}.")
        return DaskRows(X, needs_sizes)
    if tuple(getattr(X, "shape", ()))[:1] == (0,) or (isinstance(X, list | tuple) and not X):
        raise ValueError(NO_ROWS)
    return Rows(read_numbers(X, estimator, accept_sparse="csr"))


def read_numbers(X: Any, estimator: Any, **options: Any) -> Any:
    """An array of real numbers, with NaN for missing entries. `options` go to `check_array`."""
    if type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size:
        return X  # the checks below would take longer than coding one row
    X = in_memory(X)
    if hasattr(X, "columns"):  # a frame is checked while it still has its names and types
        X = _checked(X)
        # scikit-learn reads the types of pandas alone, and would make the others float64.
        X = with_nan_for_missing(X if hasattr(X, "iloc") else np.asarray(X))
    else:
        X = _checked(with_nan_for_missing(X))
    # Arrays of numbers keep their dtype, since converting would copy a memory map.
    is_numeric = getattr(getattr(X, "dtype", None), "kind", "O") in "biuf"
    dtype = None if is_numeric else [np.float64, np.float32]
    if is_instance(X, "pandas", "DataFrame") and frame_dtype(X) is np.float32:
        dtype = [np.float32]
    return check_array(
        X, dtype=dtype, ensure_all_finite=False, estimator=estimator, input_name="X", **options
    )


def _checked_dask_frame(frame: Any) -> Any:
    """The columns' types are checked now, and text when its partition is read."""
    refuse_non_numbers(sys.modules["pandas"].DataFrame(columns=frame.columns).astype(frame.dtypes))
    return frame.map_partitions(_checked, meta=frame)


def _checked(X: Any) -> Any:
    refuse_non_numbers(X)
    return X


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    return weights_and_unit(sample_weight, n_rows)[0]
