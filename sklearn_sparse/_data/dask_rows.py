"""Rows in a Dask array. Workers read the chunks, and only sums and a few rows come back."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from .._parallel import add_up, worker_threads
from .._types import Array
from .arrays import frame_dtype, with_nan_for_missing
from .outputs import csr_type
from .rows import CHUNKS_PER_BATCH, NO_ROWS, Job, Rows, Summary, T


def frame_as_array(frame: Any) -> Any:
    """A Dask DataFrame as a lazy array of floats, with NaN for every mark of a missing entry."""
    dtype = frame_dtype(frame)
    shape = (np.nan, len(frame.columns))
    parts = [dask.delayed(_partition_as_array)(part, dtype) for part in frame.to_delayed()]
    return da.concatenate([da.from_delayed(part, shape, dtype) for part in parts])


def _partition_as_array(partition: Any, dtype: Any) -> Array:
    return partition.to_numpy(dtype=dtype, na_value=np.nan)


def with_plain_chunks(X: Any) -> Any:
    """The array with chunks of whole rows, each a NumPy array or a CSR matrix."""
    meta = np.empty((0, 0), X.dtype)
    if len(X.chunks[1]) == 1:
        return X.map_blocks(_join_columns, meta=meta)
    return da.blockwise(_join_columns, "ik", X, "ij", new_axes={"k": X.shape[1]}, meta=meta)


def _join_columns(chunks: Any) -> Any:
    chunks = chunks if isinstance(chunks, list) else [chunks]
    parts = [
        each.tocsr() if hasattr(each, "tocsr") else with_nan_for_missing(each) for each in chunks
    ]
    if len(parts) == 1:
        return parts[0]
    return (
        sparse.hstack(parts, format="csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)
    )


class DaskRows(Rows):
    def __init__(self, X: Any, needs_sizes: bool) -> None:
        """Drawing batches `needs_sizes` of the chunks, which a filter leaves unknown."""
        X = with_plain_chunks(X)
        if needs_sizes and np.isnan(X.shape[0]):
            X = X.compute_chunk_sizes()
        if X.shape[0] == 0:
            raise ValueError(NO_ROWS)
        super().__init__(X)

    @cached_property
    def _chunks(self) -> tuple[Array, Array]:
        """The delayed chunks, and the row at which each starts, followed by the end."""
        sizes = np.array(self.X.chunks[0])
        return self.X.to_delayed().ravel()[sizes > 0], np.cumsum([0, *sizes[sizes > 0]])

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def chunk_edges(self) -> Array:
        return self._chunks[1]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chunks, edges = self._chunks
        if len(chunks) <= CHUNKS_PER_BATCH or count >= self.n_rows:
            return super().draw(count, rng)
        # Chunks are drawn in proportion to their size, so every row is as likely as any other.
        chosen = (
            np.searchsorted(edges, rng.integers(self.n_rows, size=CHUNKS_PER_BATCH), "right") - 1
        )
        chosen = np.resize(chosen, count)
        return np.sort(rng.integers(edges[chosen], edges[chosen + 1]))

    def _apply(self, function: Callable[[Array], T], index: Array) -> list[T]:
        chunks, edges = self._chunks
        pieces = np.split(index, np.searchsorted(index, edges[1:-1]))
        shared = dask.delayed(_Box(function), traverse=False)  # it goes to each worker only once
        tasks = [
            dask.delayed(partial(_reduce, piece - start))(shared, chunk)
            for chunk, start, piece in zip(chunks, edges, pieces, strict=False)
            if len(piece)
        ]
        return [box.value for box in dask.compute(*tasks)]

    def take(self, index: Array | slice) -> Array:
        if isinstance(index, slice):
            index = np.arange(*index.indices(self.n_rows))
        return np.vstack([np.zeros((0, self.n_features)), *self._apply(np.asarray, index)])

    def reduce(self, function: Callable[[Array], Any], index: Array) -> Any:
        return add_up(self._apply(function, index))

    def blocks(self) -> Iterator[Array]:
        for chunk in self.X.to_delayed().ravel():
            yield from Rows(chunk.compute()).blocks()

    def fold(
        self,
        function: Summary[T],
        merge: Callable[[T, T], T],
        weights: Array | None,
        n_jobs: int | None = 1,
    ) -> T:
        chunks, edges = self._chunks
        shares = [None] * len(chunks) if weights is None else np.split(weights, edges[1:-1])
        tasks = [
            dask.delayed(partial(_fold, (function, merge, share)))(chunk)
            for chunk, share in zip(chunks, shares, strict=True)
        ]
        return reduce(merge, (box.value for box in dask.compute(*tasks)))

    def map(self, job: Job, n_jobs: int | None) -> list[Any]:
        """Lazy outputs. Dask's workers take the place of `n_jobs`."""
        results = [
            dask.delayed(partial(_map, job, csr_type()))(chunk)
            for chunk in self.X.to_delayed().ravel()
        ]

        def output(number: int, shape: tuple[int, ...], dtype: Any) -> Any:
            meta = csr_type()((0, 0), dtype=dtype) if job.is_sparse else None
            chunks = [
                da.from_delayed(dask.delayed(_pick)(result, number), (size, *shape), dtype, meta)
                for result, size in zip(results, self.X.chunks[0], strict=True)
            ]
            return da.concatenate(chunks)

        return [output(number, *layout) for number, layout in enumerate(job.outputs)]


class _Box:
    """Keeps Dask from taking a named tuple apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _reduce(index: Array, function: _Box, chunk: Any) -> _Box:
    with worker_threads():
        return _Box(Rows(chunk).reduce(function.value, index))


def _fold(arguments: tuple[Any, ...], chunk: Any) -> _Box:
    return _Box(Rows(chunk).fold(*arguments))


def _map(job: Job, kind: type, chunk: Any) -> _Box:
    """`kind` is the class for sparse results, since a worker has settings of its own."""
    outputs = Rows(chunk).map(job, 1)
    return _Box(list(map(kind, outputs)) if job.is_sparse else outputs)


def _pick(results: _Box, number: int) -> Array:
    return results.value[number]
