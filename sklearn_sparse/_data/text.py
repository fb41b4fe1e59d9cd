"""Refusing, by name, a column that holds text, times or categories.

NumPy would turn some of these into numbers without a word: a missing date becomes -9.2e18.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

# How the names of categorical types begin in pandas, polars and pyarrow.
_CATEGORICAL = ("category", "Categorical", "Enum", "dictionary")
# And those of pyarrow and polars that hold records, or the periods and intervals of pandas.
_COMPOUND = ("extension<pandas.", "struct", "Struct")
_PLAIN = {float, int, bool, type(None)}


def refuse_non_numbers(X: Any) -> None:
    """Missing entries pass, and so does text that spells a number."""
    for name, dtype, values in _suspect_columns(X):
        if str(dtype).startswith(_CATEGORICAL):
            raise ValueError(
                f"X must hold numbers, but column {name!r} holds categories, which have no order "
                "or distance. Encode it first, or convert it to floats if its labels are amounts."
            )
        is_time = values.dtype.kind in "mM" or getattr(dtype, "kind", None) in ("m", "M")
        if is_time or str(dtype).startswith(_COMPOUND):
            raise _not_numbers(name, f"values of type {dtype}")
        if values.dtype.kind in "OSUT" and not _PLAIN.issuperset(map(type, values)):
            for value in values.tolist():
                if _is_refused(value):
                    raise _not_numbers(name, repr(value))


def _not_numbers(name: Any, content: str) -> ValueError:
    return ValueError(
        f"X must hold numbers, but column {name!r} holds {content}. Encode that column first, or "
        "leave it out with a ColumnTransformer."
    )


def _suspect_columns(X: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The name, type and values of each column that may hold something else than numbers."""
    # The class is asked, since a pandas frame also has an attribute for each of its columns.
    if hasattr(type(X), "column_names"):  # pyarrow
        for name, column in zip(X.column_names, X.columns, strict=True):
            yield name, column.type, np.asarray(column)
    elif hasattr(type(X), "iter_columns"):  # polars
        for column in X.iter_columns():
            if not column.dtype.is_numeric():
                yield column.name, column.dtype, column.to_numpy()
    elif hasattr(X, "iloc") and X.ndim == 2:  # pandas, whose names need not differ
        for number, (name, dtype) in enumerate(X.dtypes.items()):
            if dtype.kind not in tuple("biufc"):
                yield name, dtype, np.asarray(X.iloc[:, number].dropna())
    elif getattr(getattr(X, "dtype", None), "kind", "f") not in "biufc" and X.ndim and X.size:
        for number, values in enumerate(np.asarray(X).reshape(-1, X.shape[-1]).T):
            yield number, X.dtype, values


def _is_refused(value: Any) -> bool:
    if value is None or isinstance(value, dict):  # for a dict, scikit-learn wants a TypeError
        return False
    try:
        float(value)
    except (TypeError, ValueError):
        return True
    return isinstance(value, np.datetime64 | np.timedelta64)
