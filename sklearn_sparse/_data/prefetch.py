"""Remote rows, of which those that will soon be needed are held in this process."""

from collections.abc import Iterable

import numpy as np

from .._types import Array
from .rows import Rows

MAX_ENTRIES = 2**23  # held at once: 64 MB


class Prefetched(Rows):
    """Draws and gives the same rows as `source`, and asks it only for those that it lacks."""

    def __init__(self, source: Rows, batches: Iterable[Array]) -> None:
        self.source, self.index = source, np.unique(np.concatenate(list(batches)))
        self.n_rows, self.n_features, self.dtype = source.n_rows, source.n_features, source.dtype
        self.held = source.take(self.index)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.source.draw(count, rng)

    def weights_of(self, index: Array) -> Array:
        return self.source.weights_of(index)

    def take_sparse(self, index: Array) -> None:
        return None

    def take(self, index: Array | slice) -> Array:
        if not isinstance(index, slice):
            places = np.minimum(np.searchsorted(self.index, index), len(self.index) - 1)
            if np.array_equal(self.index[places], index):
                return self.held[places]
        return self.source.take(index)
