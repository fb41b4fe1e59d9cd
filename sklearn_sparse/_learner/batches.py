"""The size of a step's batch, and reading remote batches ahead of their steps."""

from collections.abc import Callable

import numpy as np

from .._data.prefetch import MAX_ENTRIES, Prefetched
from .._data.rows import Rows
from .._types import Array

BLOCK = 128  # rows: the least share of a batch that a thread gets
LEAST_BATCH = 256
_ROWS_PER_ATOM, _FEWER_ROWS_PER_ATOM, _MOST_ROWS = 8, 2, 4096
_LIKELIHOOD_WORK, _MOST_POSTERIORS = 2**24, 1024  # rows × atoms × features, and rows
_MAX_LOCAL_SIZE = 2**22  # atoms × features, above which steps run on the workers
_STEPS_AHEAD = 256


def coding_batch_size(n_atoms: int, n_features: int, are_rows_dear: bool) -> int:
    """Enough rows that coding them, which threads share, takes longer than moving the atoms.

    Smaller steps get more out of each row. That counts where rows are dear: in a stream, which sees
    each once, and under spike and slab, where each takes long.
    """
    rows = n_atoms * (_FEWER_ROWS_PER_ATOM if are_rows_dear else _ROWS_PER_ATOM)
    return max(min(rows, _MOST_ROWS, MAX_ENTRIES // n_features), LEAST_BATCH)


def likelihood_batch_size(n_atoms: int, n_features: int) -> int:
    """A posterior costs far more than a code, so a large model takes fewer rows for it."""
    return max(min(_LIKELIHOOD_WORK // (n_atoms * n_features), _MOST_POSTERIORS), LEAST_BATCH)


class ReadAhead:
    """A round trip to a scheduler takes longer than a step of any but the largest models.

    Batches depend only on the seed and the step, so many can be fetched in one trip.
    """

    def __init__(self, data: Rows, dictionary_size: int) -> None:
        self.data = self.held = data
        self.is_needed = data.is_remote and dictionary_size <= _MAX_LOCAL_SIZE
        self.steps, self.batch_size = range(0), 0
        if self.is_needed and data.n_rows * data.n_features <= MAX_ENTRIES:
            self.held, self.is_needed = Prefetched(data, [np.arange(data.n_rows)]), False

    def rows_for(self, step: int, batch_size: int, draw: Callable[[int], Array]) -> Rows:
        """`draw` gives the indices of any step's batch."""
        if self.is_needed and not (step in self.steps and batch_size == self.batch_size):
            count = np.clip(MAX_ENTRIES // (batch_size * self.data.n_features), 1, _STEPS_AHEAD)
            self.steps, self.batch_size = range(step, step + count), batch_size
            self.held = Prefetched(self.data, map(draw, self.steps))
        return self.held
