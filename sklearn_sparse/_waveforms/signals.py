"""From whatever the user passes to a list of signals, and from results back to the user's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._base.items import Items
from .._data.outputs import csr_type
from .._types import Array
from .products import Activations, Events

EVENT = np.dtype(
    [(name, np.int64) for name in ("item", "atom", "position")]
    + [(name, float) for name in ("amplitude", "peak", "log_odds")]
)
LAYOUT = "X must have the axes (signal, sample) or (signal, sample, channel)"


def as_signals(items: Items) -> Sequence[Array]:
    """A view of each, with the axes (sample, channel)."""
    if (shape := max(items.shapes, key=len))[2:]:
        raise ValueError(f"{LAYOUT}, but it has a signal of shape {shape}.")
    return items.one_by_one(1)


def event_table(events: list[Events], peak_times: Array) -> Array:
    """`peak_times` has the time of each atom's peak, from its first sample."""
    joined = Events.joined(events)
    table = np.empty(len(joined.atom), EVENT)
    table["item"] = np.repeat(np.arange(len(events)), [len(each.atom) for each in events])
    for name in "atom", "position", "amplitude", "log_odds":
        table[name] = getattr(joined, name)
    table["peak"] = joined.position + joined.delay + peak_times[joined.atom]
    return table


def sparse_rows(
    codes: list[Activations], n_samples: int, shape: tuple[int, ...], dtype: Any
) -> Any:
    """A row for each signal. It holds all positions of the first atom, then of the next."""
    position, atom, amplitude = map(np.concatenate, zip(*codes, strict=True))
    items = np.repeat(np.arange(len(codes)), [len(each.atom) for each in codes])
    n_positions = n_samples + shape[1] - 1
    columns = atom * n_positions + position + shape[1] - 1
    size = len(codes), shape[0] * n_positions
    # Many of scikit-learn's estimators take only 32-bit indices.
    places = np.array([items, columns], sparse.get_index_dtype(maxval=max(size)))
    return csr_type()(sparse.csr_array((amplitude, tuple(places)), size, dtype=dtype))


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
