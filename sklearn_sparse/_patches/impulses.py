"""Finding impulses: entries of one channel whose value has nothing to do with their neighbours.

A sound entry lies near the mean of its sound neighbours, give or take their spread. Impulses strike
anywhere, but have favourite values: two levels for salt and pepper, a high range for hot pixels. So
`learn` sorts the values into bins, and counts how often each bin turns up where the neighbours rule
it out. That is its rate of impulses everywhere, and Bayes' rule then judges each entry.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._types import Array
from . import grid

_N_BINS = 64  # of about equally many values
_PILE = 0.002  # a value that this share of the entries have gets a bin to itself
# In spreads of the neighbours: where sound entries are rare, and where any entry is an impulse.
_UNLIKELY, _IMPOSSIBLE = 3.0, 10.0
_FINE_DETAIL = 0.1  # the share of a bin that may be unlikely and still sound
_REACH = {1: 2.0, 2: 1.0, 3: 0.7}  # the deviation of the neighbours' weights, by the number of axes
_ROUNDS = 4


class Impulses(NamedTuple):
    """What is known of a channel's values. The first and last bin lie outside all that was seen."""

    edges: Array
    odds: Array  # of an impulse in each bin, times the mean density that neighbours give the bin
    least_spread: float  # a few neighbours may agree by chance, so none count as closer than this

    def find(self, stack: Array) -> Array:
        """A mask of the impulses in an array with the axes (item, *spatial)."""
        found = _far_from_median(stack, self.least_spread)
        for _ in range(_ROUNDS):
            found = self.classify(stack, *_neighbours(stack, found))
        return found

    def classify(self, values: Array, means: Array, spreads: Array) -> Array:
        """Keeping an impulse costs its squared error, and dropping a sound entry one spread's."""
        spreads = np.maximum(spreads, self.least_spread)
        z = np.minimum(np.abs(values - means) / spreads, _IMPOSSIBLE)
        odds = self.odds[np.searchsorted(self.edges, values)]
        return (z == _IMPOSSIBLE) | (odds * z**2 > _density(z, spreads))


def learn(stacks: Sequence[Array]) -> Impulses:
    """From arrays with the axes (item, *spatial), which may hold NaN."""
    values = _joined(stacks)
    seen = ~np.isnan(values)
    distinct, counts = np.unique(values[seen], return_counts=True)
    model = Impulses(np.zeros(0), np.zeros(1), math.inf)
    if len(distinct) < 2:
        return model
    step = float(np.median(np.diff(distinct)))
    piles = distinct[counts >= max(_PILE * counts.sum(), 3)]
    marks = _bin_starts(np.sort(values[seen]))
    starts, ends = np.union1d(marks, piles), np.union1d(piles, distinct[-1])
    edges = np.union1d(np.nextafter(starts, -np.inf), ends)
    bins = np.searchsorted(edges, values)
    found = [_far_from_median(stack, step) for stack in stacks]
    for _ in range(_ROUNDS):
        around = list(map(_neighbours, stacks, found))
        means, spreads = map(_joined, zip(*around, strict=True))
        if not (known := seen & ~np.isnan(means)).any():
            break
        least = max(float(np.median(spreads[known])), step)
        spreads = np.maximum(spreads, least)
        odds = _odds(values[known], bins[known], len(edges) + 1, means[known], spreads[known])
        model = Impulses(edges, odds, least)
        found = [model.classify(stack, *each) for stack, each in zip(stacks, around, strict=True)]
    return model


def _bin_starts(ordered: Array) -> Array:
    """Bins start after the widest gaps, so that one rarely mixes impulses and sound values."""
    parts = np.array_split(np.arange(1, len(ordered)), min(_N_BINS, len(ordered) - 1))
    starts = [part[np.argmax(ordered[part] - ordered[part - 1])] for part in parts]
    return ordered[[0, *starts]]


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([each.ravel() for each in arrays])


def _odds(values: Array, bins: Array, n_bins: int, means: Array, spreads: Array) -> Array:
    odds, totals = np.zeros(n_bins), np.bincount(bins, minlength=n_bins)
    n_unlikely = np.bincount(bins, np.abs(values - means) > _UNLIKELY * spreads, n_bins)
    for each in np.flatnonzero(n_unlikely > _FINE_DETAIL * totals + 10):
        z = (np.median(values[bins == each]) - means) / spreads
        n_hits = n_unlikely[each] / max(np.mean(np.abs(z) > _UNLIKELY), 2 * _FINE_DETAIL)
        # A missed impulse costs far more than a false one, so the count's error goes to the hits.
        n_hits *= 1.02 + 2 / math.sqrt(n_unlikely[each])
        odds[each] = n_hits / max(totals[each] - n_hits, 1e-6) * _density(z, spreads).mean()
    return odds


def _density(z: Array, spreads: Array) -> Array:
    """Student's t with four degrees of freedom, whose tails leave room for fine detail."""
    nearness = 1 / np.hypot(1, z / 2)
    return np.square(nearness**2) * nearness / spreads


def _far_from_median(stack: Array, least_spread: float) -> Array:
    """A first guess, which many impulses do not spoil."""
    n_axes, missing = stack.ndim - 1, np.isnan(stack)
    size = (1, *[2 * round(2 * _REACH[n_axes]) + 1] * n_axes)
    means = np.nan_to_num(grid.observed_mean(stack, tuple(range(1, stack.ndim))))
    filled = np.where(missing, means, stack)
    distances = np.abs(filled - ndimage.median_filter(filled, size))
    spreads = np.maximum(ndimage.median_filter(distances, size), least_spread)
    return (distances > _UNLIKELY * spreads) & ~missing


def _neighbours(stack: Array, impulses: Array) -> tuple[Array, Array]:
    """The weighted mean and deviation of the sound entries around each entry, or NaN."""
    reach, is_sound = _REACH[stack.ndim - 1], ~(impulses | np.isnan(stack))
    radius = math.ceil(2 * reach)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / reach) ** 2)
    values = np.where(is_sound, stack, 0)
    sums = own = np.stack([is_sound, values, values**2])
    for axis in range(2, sums.ndim):
        sums = ndimage.correlate1d(sums, taps, axis, mode="constant")
    weights, firsts, seconds = sums - own
    weights[weights < 1e-9] = np.nan
    means = firsts / weights
    # A variance that rests on few neighbours is too small.
    return means, np.sqrt(np.maximum(seconds / weights - means**2, 0) * (1 + 1 / weights))
