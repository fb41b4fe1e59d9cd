"""A rising, piecewise linear function of each input. Its slopes say where the input matters.

They are trained by their logarithms. So a few dozen steps can silence a column, or stretch the
narrow range in which it crosses a threshold.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._types import Array

_N_KNOTS = 48
_FEWEST_ROWS = 4  # at or beyond a knot, since a table's extremes may all lie in one record


class Warp(NamedTuple):
    knots: Array  # inputs × knots. An input that needs fewer repeats its last one.
    heights: Array

    def __call__(self, inputs: Array) -> Array:
        return np.column_stack([*map(np.interp, inputs.T, self.knots, self.heights)])


def first_warp(inputs: Array, rank_share: float) -> Warp:
    """A mixture of each centred input and its ranks, with the input's own deviation.

    Ranks count by their arcsine. That gives the tails more knots, and hardly bends a Gaussian.
    """
    knots, heights = np.empty((2, inputs.shape[1], _N_KNOTS + 2))
    edge = min(_FEWEST_ROWS / len(inputs), 0.5)
    levels = (np.sin(np.linspace(0, np.pi / 2, _N_KNOTS)) ** 2).clip(edge, 1 - edge)
    for j, column in enumerate(np.sort(inputs.T).round(12)):  # or rounding could split a tie
        values, counts = np.unique(column, return_counts=True)
        is_discrete = len(values) <= min(_N_KNOTS, len(column) / _FEWEST_ROWS)
        inner = values[counts > 1] if is_discrete else column[(levels * len(column)).astype(int)]
        end = 2 ** np.ceil(np.log2(2 * np.abs(values).max() or 1))
        found = np.unique([-end, *inner, end])
        knots[j] = np.pad(found, (0, knots.shape[1] - len(found)), "edge")
        ranks = np.searchsorted(column, knots[j]) + np.searchsorted(column, knots[j], "right")
        angles = np.arcsin(ranks / len(column) - 1)
        angles *= column.std() / (np.interp(column, knots[j], angles).std() or 1)
        heights[j] = rank_share * angles + (1 - rank_share) * knots[j]
    return Warp(knots, heights)


class Bins:
    """The training rows' places among the knots, which are looked up once."""

    def __init__(self, knots: Array, inputs: Array, weights: Array) -> None:
        self.knots, numbers = knots, np.arange(knots.size, dtype=float).reshape(knots.shape)
        self._places = Warp(knots, numbers)(inputs).clip(max=numbers[:, -1] - 1e-9)
        self._shares = self._summed_at_knots(slice(None), weights[:, None] / weights.sum())

    def heights(self, rises: Array) -> Array:
        """From the rise before each knot. Warped rows get a mean of 0, and a length of about 1."""
        heights = np.cumsum(rises, axis=1)
        heights -= np.sum(self._shares * heights, axis=1, keepdims=True)
        return heights / (np.sqrt(np.sum(self._shares * heights**2)) or 1)

    def warped(self, heights: Array, rows: Array) -> Array:
        places, heights = self._places[rows], heights.ravel()
        below = places.astype(int)
        return heights[below] + (places - below) * np.diff(heights)[below]

    def gradient(self, heights: Array, rows: Array, in_warped: Array) -> Array:
        """A loss's gradient in the logarithms of the rises, from that in the warped rows."""
        in_heights = self._summed_at_knots(rows, in_warped)
        in_heights -= self._shares * heights * np.sum(in_heights * heights)
        in_heights -= self._shares * in_heights.sum(axis=1, keepdims=True)
        return rises_of(heights) * np.cumsum(in_heights[:, ::-1], axis=1)[:, ::-1]

    def _summed_at_knots(self, rows: Array | slice, values: Array) -> Array:
        """Each entry's value is shared between the knots on either side of it."""
        places, size = self._places[rows], self.knots.size
        below = places.astype(int)
        upper = (places - below) * values
        sums = np.bincount(below.ravel(), (values - upper).ravel(), size)
        return (sums + np.bincount(below.ravel() + 1, upper.ravel(), size)).reshape(
            self.knots.shape
        )


def rises_of(heights: Array) -> Array:
    return np.diff(heights, prepend=heights[:, :1])
