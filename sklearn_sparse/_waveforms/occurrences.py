"""From the events that explain a signal to one event for each occurrence.

An occurrence takes several events if it starts between two samples, or if its shape lies between
two atoms. Two occurrences that happen to overlap look the same, but such coincidences are spread
evenly over all lags. So the lags at which two atoms come together far more often than by chance
are those at which they describe one occurrence.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import kl_div

from .._types import Array
from .events import fit_amplitudes
from .model import Model
from .products import Activations, overlaps
from .strips import Strip

_ALIKE = 0.95  # the cosine above which two events are one occurrence, however rare they are
_FAINT = 0.05  # an event so much smaller than one that it overlaps only corrects that one's shape
_APART = 0.5  # the overlap of two outlines below which a common lag is a rhythm, and not a shape
_FALSE_ALARMS = 0.01  # the chance that independent events of some two atoms are joined
_NO_RIDGE = 1e-9


def joined_lags(atoms: Array, events: Sequence[Activations], n_positions: float) -> Array:
    """At ``[j, k]``, the range of lags from atom j to atom k that make them one occurrence.

    Joining is right for the pairs beyond chance, and wrong for the others. The range is that in
    which the first outnumber the second by the most.
    """
    n_atoms, length, _ = atoms.shape
    pairs, counts = np.zeros((n_atoms, n_atoms, 2 * length - 1)), np.zeros(n_atoms)
    for each in events:
        first, second, lags = _close_pairs(each, length)
        np.add.at(pairs, (each.atom[first], each.atom[second], length - 1 + lags), 1)
        counts += np.bincount(each.atom, minlength=n_atoms)
    pairs += pairs.transpose(1, 0, 2)[:, :, ::-1]
    is_together = overlaps(np.abs(atoms)).transpose(0, 2, 1) > _APART
    least_surprise = math.log(pairs.size / _FALSE_ALARMS)
    ranges = np.zeros((n_atoms, n_atoms, 2), np.int64)
    for j, k in zip(*np.triu_indices(n_atoms), strict=True):
        # An atom's lags from itself are symmetric, so only the positive ones are looked at.
        counted = is_together[j, k] & (np.arange(2 * length - 1) >= length * (j == k))
        seen, chance = pairs[j, k] * counted, counts[j] * counts[k] / n_positions * counted
        best = _largest_sum(np.where(counted, seen - 2 * chance, -seen.sum()))
        if kl_div(seen[best].sum(), chance[best].sum()) > least_surprise:
            start, stop = best.start - length + 1, best.stop - length + 1
            ranges[k, j] = 1 - stop, 1 - start
            ranges[j, k] = start, stop
    return ranges


def occurrences(strip: Strip, model: Model, events: Activations, joined: Array) -> Activations:
    """The largest event of each occurrence, with its least-squares amplitude."""
    length = model.atoms.shape[1]
    first, second, lags = _close_pairs(events, length)
    j, k = events.atom[first], events.atom[second]
    cosines = np.abs(overlaps(model.atoms)[j, length - 1 + lags, k])
    is_usual = (joined[j, k, 0] <= lags) & (lags < joined[j, k, 1])
    sizes, keep = np.abs(events.amplitude), np.ones(len(events.atom), bool)
    smaller = np.where(sizes[first] < sizes[second], first, second)
    is_faint = sizes[smaller] < _FAINT * sizes[first + second - smaller]
    keep[smaller[is_usual | is_faint | (cosines > _ALIKE) | ((j == k) & (lags == 1))]] = False
    while True:
        events, _ = fit_amplitudes(strip, model.atoms, events.where(keep), _NO_RIDGE)
        keep = events.amplitude > 0
        if keep.all() or not model.positive:
            return events


def _close_pairs(events: Activations, length: int) -> tuple[Array, Array, Array]:
    """The earlier and the later of each two events that overlap, and the lag between them."""
    numbers = np.arange(len(events.position))
    n_later = np.searchsorted(events.position, events.position + length) - numbers - 1
    first = numbers.repeat(n_later)
    second = first + 1 + np.arange(len(first)) - (np.cumsum(n_later) - n_later)[first]
    return first, second, events.position[second] - events.position[first]


def _largest_sum(values: Array) -> slice:
    """The run of values whose sum is largest. It may be empty."""
    running = np.r_[0, np.cumsum(values)]
    stop = int(np.argmax(running - np.minimum.accumulate(running)))
    return slice(stop - int(np.argmin(running[stop::-1])), stop)
