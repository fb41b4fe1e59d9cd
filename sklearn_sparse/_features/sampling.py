"""Which rows are trained on, and how much each of them counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import read_array
from .._data.rows import Rows, as_float
from .._types import Array
from .table import MOST_COLUMNS

_MOST_ROWS, _MOST_ENTRIES = 100_000, 2**26


def training_rows(data: Rows, labels: Array, weights: Array, seed: int) -> tuple[Any, Array, Array]:
    """The rows, their indices and their weights. Repeats with equal labels are merged."""
    rows, weights = _draw(data, labels, weights, seed)
    X = take(data, rows)
    if sparse.issparse(X) and X.shape[1] <= MOST_COLUMNS:
        X = X.toarray()
    if sparse.issparse(X):
        indices, values = (np.split(each, X.indptr[1:-1]) for each in (X.indices, X.data))
        contents = (i.tobytes() + v.tobytes() for i, v in zip(indices, values, strict=True))
    else:
        contents = (row.tobytes() for row in X)
    keys = np.column_stack([np.fromiter(map(hash, contents), np.int64), labels[rows]])
    _, firsts, sets = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    return X[kept], rows[kept], np.bincount(sets, weights)[sets[kept]]


def _draw(data: Rows, labels: Array, weights: Array, seed: int) -> tuple[Array, Array]:
    """The rows that have a weight, or a sample if they are too many, and their weights in it.

    A label's share of a sample follows the root of its count, so a rare class is kept whole.
    """
    rows, count = np.flatnonzero(weights), _MOST_ROWS
    if data.n_rows * data.n_features > _MOST_ENTRIES:
        stored = sum(_of_each_chunk(data, lambda chunk, _: chunk.size))
        count = min(count, int(_MOST_ENTRIES * data.n_rows / max(stored, 1)) + 1)
    if len(rows) <= count:
        return rows, weights[rows]
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    roots, places = np.sqrt(np.repeat(sizes, sizes)), np.arange(len(rows))
    turns = (places - np.repeat(starts, sizes) + rng.random(len(rows))) / roots
    taken = np.argsort(turns)[:count]
    taken = taken[np.argsort(rows[taken])]
    chances = np.minimum(turns[taken].max() / roots[taken], 1)
    return rows[taken], weights[rows[taken]] / chances


def take(data: Rows, rows: Array) -> Any:
    """A checked float64 copy of these ascending rows. Sparse ones stay sparse."""
    edges = data.chunk_edges
    pieces = np.split(rows, np.searchsorted(rows, edges[1:-1]))
    parts = _of_each_chunk(data, lambda chunk, number: chunk[pieces[number] - edges[number]])
    if not any(map(sparse.issparse, parts)):
        return as_float(np.vstack(parts))
    X = sparse.vstack([sparse.csr_array(part, dtype=float) for part in parts], format="csr")
    X.sum_duplicates()
    as_float(abs(X).nanmax(axis=0).reshape(1, -1))  # refuses infinities, and names their column
    return X


def _of_each_chunk(data: Rows, read: Callable[[Any, int], Any]) -> list[Any]:
    """`read` gets a chunk and its number. For Dask it gets a delayed one, so that workers read."""
    if not data.is_remote:
        return [read(data.X, 0)]
    import dask

    chunks = data.X.to_delayed().ravel()[np.array(data.X.chunks[0]) > 0]
    return list(dask.compute(*(read(chunk, number) for number, chunk in enumerate(chunks))))


def read_groups(groups: Any, n_rows: int) -> Array:
    """The groups as numbers."""
    names = np.asarray(read_array(groups))
    if names.shape != (n_rows,):
        raise ValueError(f"groups must have shape ({n_rows},), a name a row, got {names.shape}.")
    return np.unique(names.astype(str) if names.dtype == object else names, return_inverse=True)[1]
