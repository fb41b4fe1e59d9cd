"""Weighted rows. Batches are drawn in proportion to the weights, so nothing else needs them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import Array
from .rows import CHUNKS_PER_BATCH, Rows, T


class Selection(Rows):
    """The rows of `source` that have a positive weight, numbered from zero."""

    def __init__(self, source: Rows, weights: Array) -> None:
        self.source, self.kept = source, np.flatnonzero(weights)
        self.n_rows, self.n_features, self.dtype = len(self.kept), source.n_features, source.dtype
        self.weights = weights[self.kept]
        self._is_even = np.all(self.weights == self.weights[0])
        self._cumulative = np.append(0, np.cumsum(self.weights / self.weights.sum()))
        self._chunk_bounds = self._cumulative[np.searchsorted(self.kept, source.chunk_edges)]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        bounds = self._chunk_bounds
        if len(bounds) > CHUNKS_PER_BATCH + 1 and count < self.n_rows:
            chunks = np.searchsorted(bounds, bounds[-1] * rng.random(CHUNKS_PER_BATCH), "right")
            chunks = np.resize(chunks, count)
            points = np.sort(rng.uniform(bounds[chunks - 1], bounds[chunks]))
        elif self._is_even:
            return self.draw_anywhere(count, rng)
        else:  # one draw from each of `count` equal slices of the total weight
            points = (np.arange(count) + rng.random(count)) / count
        return np.minimum(np.searchsorted(self._cumulative, points, "right"), self.n_rows) - 1

    @property
    def is_remote(self) -> bool:
        return self.source.is_remote

    def weights_of(self, index: Array) -> Array:
        return self.weights[index]

    def take(self, index: Array | slice) -> Array:
        return self.source.take(self.kept[index])

    def take_sparse(self, index: Array) -> Any:
        return self.source.take_sparse(self.kept[index])

    def reduce(self, function: Callable[[Array], T], index: Array) -> T:
        return self.source.reduce(function, self.kept[index])


def select(rows: Rows, weights: Array | None) -> Rows:
    return rows if weights is None else Selection(rows, weights)
