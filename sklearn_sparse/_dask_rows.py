"""Rows in a Dask array. Workers read the chunks, and only sums and a few rows come back."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from ._model import Array, add_up
from ._parallel import serial_blas
from ._rows import Job, Rows, T

_CHUNKS_PER_BATCH = 16  # a batch comes from at most this many chunks, so a step reads no more


class DaskRows(Rows):
    def __init__(self, X: Any, needs_sizes: bool) -> None:
        """Learning `needs_sizes` of the chunks, which a filter leaves unknown."""
        X = X.rechunk({1: -1})
        if needs_sizes and np.isnan(X.shape[0]):
            X = X.copy().compute_chunk_sizes()
        super().__init__(X)

    @cached_property
    def _chunks(self) -> tuple[Array, Array]:
        """The delayed chunks, and the row at which each starts, followed by the end."""
        sizes = np.array(self.X.chunks[0])
        return self.X.to_delayed().ravel()[sizes > 0], np.cumsum([0, *sizes[sizes > 0]])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chunks, edges = self._chunks
        if len(chunks) <= _CHUNKS_PER_BATCH or count >= self.n_rows:
            return super().draw(count, rng)
        # Chunks are drawn in proportion to their size, so every row is as likely as any other.
        chosen = (
            np.searchsorted(edges, rng.integers(self.n_rows, size=_CHUNKS_PER_BATCH), "right") - 1
        )
        chosen = np.resize(chosen, count)
        return np.sort(rng.integers(edges[chosen], edges[chosen + 1]))

    def _apply(self, function: Callable[[Array], T], index: Array) -> list[T]:
        chunks, edges = self._chunks
        pieces = np.split(index, np.searchsorted(index, edges[1:-1]))
        tasks = [
            dask.delayed(_Task(function, piece - start))(chunk)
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

    def fold(self, function: Callable[[Array], T], merge: Callable[[T, T], T]) -> T:
        tasks = [dask.delayed(_fold)(chunk, function, merge) for chunk in self._chunks[0]]
        return reduce(merge, (box.value for box in dask.compute(*tasks)))

    def map(self, job: Job, n_jobs: int | None) -> list[Any]:
        """Lazy outputs. Dask's workers take the place of `n_jobs`."""
        results = [dask.delayed(_Map(job))(chunk) for chunk in self.X.to_delayed().ravel()]
        return [
            da.concatenate(
                [
                    da.from_delayed(dask.delayed(_pick)(result, number), (size, *shape), dtype)
                    for result, size in zip(results, self.X.chunks[0], strict=True)
                ]
            )
            for number, (shape, dtype) in enumerate(job.outputs)
        ]


class _Box:
    """Keeps Dask from taking a named tuple apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task:
    def __init__(self, function: Callable[[Array], Any], index: Array) -> None:
        self.function, self.index = function, index

    def __call__(self, chunk: Any) -> _Box:
        with serial_blas():
            return _Box(Rows(chunk).reduce(self.function, self.index))


class _Map:
    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self, chunk: Any) -> _Box:
        return _Box(Rows(chunk).map(self.job, 1))


def _fold(chunk: Any, function: Callable[[Array], T], merge: Callable[[T, T], T]) -> _Box:
    return _Box(Rows(chunk).fold(function, merge))


def _pick(results: _Box, number: int) -> Array:
    return results.value[number]
