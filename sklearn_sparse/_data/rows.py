"""The user's rows, read a block at a time as float64. The whole is never copied or densified."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from .._parallel import map_blocks, worker_threads
from .._types import Array
from .outputs import DenseOutput, SparseOutput

T = TypeVar("T")
Output = tuple[tuple[int, ...], Any]  # the shape of one row's result, and its dtype
Summary = Callable[[Array, Array | None], T]
# From a block to its outputs and, last, which of its rows are to be trusted.
Run = Callable[[Array], tuple[Array, ...]]

CHUNKS_PER_BATCH = 16  # a batch comes from at most this many chunks, so a step reads no more
_BLOCK_ENTRIES = 2**17
_BLOCKS_PER_RUN = 8  # that a thread sums up by itself
NO_ROWS = "X must have at least 1 row, got 0 sample(s)."
LARGEST = 1e100  # squares and their sums must stay finite


def block_size(width: int) -> int:
    """How many rows of this width to work on at once: 256 or more, unless they are very wide."""
    return max(_BLOCK_ENTRIES // width, min(4 * _BLOCK_ENTRIES // width, 256), 1)


def as_float(block: Any) -> Array:
    """A block as dense float64 in C order, checked for infinities."""
    rows = np.ascontiguousarray(block.toarray() if sparse.issparse(block) else block, dtype=float)
    if rows.size and max(np.fmax.reduce(rows, None), -np.fmin.reduce(rows, None)) > LARGEST:
        column = np.argmax((np.abs(rows) > LARGEST).any(axis=0))
        raise ValueError(
            f"X contains infinity or a value beyond {LARGEST:g}, in column {column}. "
            "It accepts finite numbers, and NaN for a missing entry."
        )
    return rows


class Job(Protocol):
    """A computation that treats each row by itself."""

    outputs: list[Output]
    is_sparse: bool  # whether its one output is to be a CSR matrix

    def prepare(self) -> tuple[Run, int]:
        """The function to apply to each block, and the most rows that a block should have."""

    def warn(self, failures: int, n_rows: int) -> None: ...


class Rows:
    """Rows in an array, a memory map or a CSR matrix."""

    def __init__(self, X: Any) -> None:
        self.X = X
        self.n_rows, self.n_features = X.shape
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The ascending indices of a batch. A container may favour rows that lie together."""
        return self.draw_anywhere(count, rng)

    def draw_anywhere(self, count: int, rng: np.random.Generator) -> Array:
        """The ascending indices of up to `count` different rows."""
        if count >= self.n_rows:
            return np.arange(self.n_rows)
        return np.sort(rng.choice(self.n_rows, count, replace=False, shuffle=False))

    @property
    def chunk_edges(self) -> Array:
        """The row at which each separately stored chunk starts, followed by the end."""
        return np.array([0, self.n_rows])

    def weights_of(self, index: Array) -> Array:
        return np.ones(len(index))

    def take(self, index: Array | slice) -> Array:
        return as_float(self.X[index])

    def take_sparse(self, index: Array) -> Any:
        """A float64 CSR copy of these rows, or None unless they are held so in this process."""
        if self.is_remote or not sparse.issparse(self.X):
            return None
        rows = sparse.csr_array(self.X[index], dtype=float)
        rows.sum_duplicates()
        return rows

    def reduce(self, function: Callable[[Array], T], index: Array) -> T:
        """Apply a function that returns a named tuple of sums to these rows."""
        return function(self.take(index))

    @property
    def is_remote(self) -> bool:
        """Whether each read waits for a scheduler, so that it pays to read much at once."""
        return False

    def blocks(self) -> Iterator[Array]:
        """All the rows in order, each read once."""
        size = block_size(self.n_features)
        return (self.take(slice(start, start + size)) for start in range(0, self.n_rows, size))

    def fold(
        self,
        function: Summary[T],
        merge: Callable[[T, T], T],
        weights: Array | None,
        n_jobs: int | None = 1,
    ) -> T:
        """Apply a function to every block and its rows' weights, and merge the results in order."""
        size = block_size(self.n_features)

        def of_run(run: slice) -> T:
            starts = range(run.start, min(run.stop, self.n_rows), size)
            blocks = (slice(start, start + size) for start in starts)
            parts = (
                function(self.take(each), None if weights is None else weights[each])
                for each in blocks
            )
            return reduce(merge, parts)

        return reduce(merge, map_blocks(of_run, self.n_rows, _BLOCKS_PER_RUN * size, n_jobs))

    def map(self, job: Job, n_jobs: int | None) -> list[Any]:
        """The job's outputs for all rows."""
        collectors = [
            SparseOutput(shape[0], dtype)
            if job.is_sparse
            else DenseOutput((self.n_rows, *shape), dtype)
            for shape, dtype in job.outputs
        ]
        with worker_threads():
            run, rows_per_block = job.prepare()

        def fill(block: slice) -> int:
            *results, verified = run(self.take(block))
            for collector, result in zip(collectors, results, strict=True):
                collector.put(block, result)
            return len(verified) - int(verified.sum())

        failures = sum(map_blocks(fill, self.n_rows, rows_per_block, n_jobs))
        if failures:
            job.warn(failures, self.n_rows)
        return [collector.result() for collector in collectors]
