"""From whatever the user passes to a list of signals, and from results back to the user's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._data.outputs import csr_type
from .._patches.items import Items, read_items
from .._types import Array
from .products import Activations

EVENT = np.dtype(
    [("item", np.int64), ("atom", np.int64), ("position", np.int64), ("amplitude", float)]
)
LAYOUT = "X must have the axes (signal, sample) or (signal, sample, channel)"


@dataclass(frozen=True, eq=False)
class Signals:
    items: Items
    arrays: list[Array]  # a view of each signal, with the axes (sample, channel)

    @property
    def has_channels(self) -> bool:
        return len(self.items.shapes[0]) == 2

    def empty_like(self) -> tuple[Any, list[Array]]:
        """A result in the form of the input, and views of it like `arrays`."""
        results: list[Array] = [
            np.empty(each.shape, self.items.dtype) for each in self.items.arrays
        ]
        given = [each[0] for each in results] if self.items.is_list else results[0]
        return given, _views(results)


def _views(arrays: list[Array]) -> list[Array]:
    return [signal.reshape(len(signal), -1) for array in arrays for signal in array]


def read_signals(estimator: Any, X: Any) -> Signals:
    items = read_items(estimator, X)
    if (shape := max(items.shapes, key=len))[2:]:
        raise ValueError(f"{LAYOUT}, but it has a signal of shape {shape}.")
    arrays = _views(items.arrays)
    if len(channels := {array.shape[1] for array in arrays}) > 1:
        raise ValueError(f"All signals must have equally many channels, got {sorted(channels)}.")
    return Signals(items, arrays)


def event_table(events: list[Activations]) -> Array:
    table = np.empty(sum(len(each.atom) for each in events), EVENT)
    table["item"] = np.repeat(np.arange(len(events)), [len(each.atom) for each in events])
    for name in Activations._fields:
        table[name] = np.concatenate([getattr(each, name) for each in events])
    return table


def sparse_rows(
    codes: list[Activations], n_samples: int, shape: tuple[int, ...], dtype: Any
) -> Any:
    """A row for each signal. It holds all positions of the first atom, then of the next."""
    table, n_positions = event_table(codes), n_samples + shape[1] - 1
    columns = table["atom"] * n_positions + table["position"] + shape[1] - 1
    size = len(codes), shape[0] * n_positions
    # Many of scikit-learn's estimators take only 32-bit indices, which csr_matrix picks if it can.
    rows = sparse.csr_matrix((table["amplitude"], (table["item"], columns)), size, dtype=dtype)
    return csr_type()(rows)


def read_rows(rows: Any, shape: tuple[int, ...]) -> tuple[list[Activations], int, Any]:
    """The inverse of `sparse_rows`: each row's activations, the count of samples, and the dtype."""
    rows = sparse.csr_array(check_array(rows, accept_sparse="csr", dtype=[np.float64, np.float32]))
    n_positions, rest = divmod(rows.shape[1], shape[0])
    if rest or n_positions < shape[1]:
        raise ValueError(
            f"Activations must have {shape[0]} * (n_samples + {shape[1] - 1}) columns, as "
            f"transform gives them, got {rows.shape[1]}."
        )
    atom, column = np.divmod(rows.indices.astype(np.intp), n_positions)
    found = Activations(column - shape[1] + 1, atom, rows.data.astype(float))
    codes = [found.where(slice(*rows.indptr[i : i + 2])) for i in range(rows.shape[0])]
    return codes, n_positions - shape[1] + 1, rows.dtype
