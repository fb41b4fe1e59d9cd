"""From the events that explain a signal to one event for each occurrence.

An occurrence takes several events if it starts between two samples, or if its shape lies between
two atoms. Two occurrences that happen to overlap look the same, but such coincidences are spread
evenly over all lags. So the lags at which two atoms come together far more often than by chance
are those at which they describe one occurrence.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import kl_div, ndtr

from .._types import Array
from .delays import delayed, slopes
from .model import Model
from .products import Activations, Events, inner_products, overlaps
from .regression import fit_amplitudes, variances
from .strips import Strip

_ALIKE = 0.95  # the cosine above which two events are one occurrence, however rare they are
_FAINT = 0.05  # an event so much smaller than one that it overlaps only corrects that one's shape
_VARIED = 3  # and so does one within so many times the variation of that one's atom
_APART = 0.25  # the overlap of two outlines below which a common lag is a rhythm, and not a shape
_CROWD = 4  # overlapping events. More, as on an artefact, count as no more pairs than so many do.
_FALSE_ALARMS = 0.01  # the chance that independent events of some two atoms are joined
_FAINT_RANGE = 1.2, 1.7  # times the smallest event that passes. Noise seldom reaches it.
_PRIOR_COUNT = 0.1  # of events in that range, before any is seen
_MOST_DELAY = 2  # samples


def joined_lags(atoms: Array, events: Sequence[Activations], n_positions: float) -> Array:
    """At ``[j, k]``, the range of lags from atom j to atom k that make them one occurrence.

    Joining is right for the pairs beyond chance, and wrong for the others. The range is that in
    which the first outnumber the second by the most.
    """
    n_atoms, length, _ = atoms.shape
    pairs, counts = np.zeros((n_atoms, n_atoms, 2 * length - 1)), np.zeros(n_atoms)
    for each in events:
        first, second, lags = _close_pairs(each, length)
        n_near = np.bincount(np.r_[first, second])
        weights = np.minimum(_CROWD / np.maximum(n_near[first], n_near[second]), 1) ** 2
        np.add.at(pairs, (each.atom[first], each.atom[second], length - 1 + lags), weights)
        counts += np.bincount(each.atom, minlength=n_atoms)
    pairs += pairs.transpose(1, 0, 2)[:, :, ::-1]
    is_together = overlaps(np.abs(atoms)).transpose(0, 2, 1) > _APART
    least_surprise = math.log(pairs.size / _FALSE_ALARMS)
    ranges = np.zeros((n_atoms, n_atoms, 2), np.int64)
    for j, k in np.argwhere(np.triu((pairs * is_together).sum(axis=2) > 1)):
        # An atom's lags from itself are symmetric, so only the positive ones are looked at.
        counted = is_together[j, k] & (np.arange(2 * length - 1) >= length * (j == k))
        seen, chance = pairs[j, k] * counted, counts[j] * counts[k] / n_positions * counted
        best = _largest_sum(np.where(counted, seen - 2 * chance, -seen.sum()))
        if kl_div(seen[best].sum(), chance[best].sum()) > least_surprise:
            start, stop = best.start - length + 1, best.stop - length + 1
            ranges[k, j] = 1 - stop, 1 - start
            ranges[j, k] = start, stop
    return ranges


def variation(
    atoms: Array, events: Sequence[Events], residuals: Sequence[Array], noise_variance: float
) -> Array:
    """For each atom, what its typical event leaves beyond the noise, as a share of its size."""
    shares = []
    for each, residual in zip(events, residuals, strict=True):
        excess = _window_sums(residual**2 - noise_variance, each.position, atoms.shape[1])
        shares += [excess / (each.amplitude**2).clip(1e-300)]
    share, atom = np.concatenate(shares), np.concatenate([each.atom for each in events])
    medians = np.zeros(len(atoms))
    for number in np.unique(atom):
        medians[number] = np.median(share[atom == number])
    return np.sqrt(medians.clip(0))


def least_log_odds(amplitudes: Array, cost: float, scale: float) -> float:
    """How much rarer faint events are than their Gaussian prior says, as a logarithm.

    Where all real events are clear, one that barely passes is far more likely to be noise.
    """
    low, high = math.sqrt(2 * cost) * np.array(_FAINT_RANGE)
    expected = 2 * len(amplitudes) * (ndtr(high / scale) - ndtr(low / scale))
    seen = np.count_nonzero((low < np.abs(amplitudes)) & (np.abs(amplitudes) < high))
    return max(math.log((expected + _PRIOR_COUNT) / (seen + _PRIOR_COUNT)), 0)


def occurrences(
    strip: Strip, model: Model, found: Activations, joined: Array, ridge: float
) -> Events:
    """The largest event of each occurrence, fitted again without the others."""
    found = found.where(~_is_part_of_another(model, found, joined))
    found = _realigned(strip, model, found)
    while True:  # each round drops an event, or is the last
        events = _measure(strip, model, found, ridge)
        is_kept = (events.amplitude > 0) | (not model.positive)
        first, second, _ = _close_pairs(found, model.whitened.shape[1])
        weaker = np.where(events.log_odds[first] < events.log_odds[second], first, second)
        is_weak = events.log_odds < model.least_log_odds
        is_weak[(first + second - weaker)[is_weak[weaker]]] = False  # the weakest go first
        is_kept &= ~is_weak
        if is_kept.all():
            return events.moved(np.round(events.delay) * (model.jitter > 0)[events.atom])
        found = events.undelayed.where(is_kept)


def _is_part_of_another(model: Model, events: Activations, joined: Array) -> Array:
    atoms, length = model.whitened, model.whitened.shape[1]
    first, second, lags = _close_pairs(events, length)
    sizes = np.abs(events.amplitude)
    is_first = sizes[first] < sizes[second]
    smaller, larger = np.where(is_first, first, second), np.where(is_first, second, first)
    j, k = events.atom[first], events.atom[second]
    products = overlaps(atoms)[:, length - 1 :]
    is_alike = np.abs(products[j, lags, k]) > _ALIKE
    is_usual = (joined[j, k, 0] <= lags) & (lags < joined[j, k, 1])
    # An atom varies where it is large.
    outlines = overlaps(np.abs(atoms))[j, length - 1 + lags, k]
    reach = np.minimum(_VARIED * model.variation[events.atom[larger]], 1)
    reach *= np.minimum(outlines / _APART, 1)
    is_faint = sizes[smaller] < np.maximum(_FAINT, reach) * sizes[larger]
    # Two events of one atom may add up to one between them, which is just a little wider.
    a, b = events.amplitude[first], events.amplitude[second]
    midway = (a + b) * (products[j, lags // 2, j] + products[j, (lags + 1) // 2, j]) / 2
    energy = a**2 + b**2 + 2 * a * b * products[j, lags, j]
    is_wide = (reach > 0) & (midway**2 > (1 - np.minimum(reach, 0.5) ** 2) * energy)
    is_beside = lags <= np.where(model.jitter[j] > 0, _MOST_DELAY, 1)  # a delay would do as well
    is_part = is_usual | is_faint | is_alike | ((j == k) & (is_wide | is_beside))
    return np.bincount(smaller[is_part], minlength=len(sizes)) > 0


def _realigned(strip: Strip, model: Model, found: Activations) -> Activations:
    """Each event where it fits best without its parts. The largest may have lain on a flank."""
    if not model.variation.any():
        return found
    atoms, length = model.whitened, model.whitened.shape[1]
    lags = np.arange(-(length // 8), length // 8 + 1)
    position, atom, amplitude = (field[:, None] for field in found)
    nearby = Activations((position + lags).ravel(), *(f.repeat(len(lags)) for f in found[1:]))
    fits = inner_products(nearby, strip.residual(found, atoms), atoms).reshape(-1, len(lags))
    fits += amplitude * overlaps(atoms)[atom, length - 1 + lags, atom]
    is_whole = strip.n_missing[found.position + length] == strip.n_missing[found.position]
    best = np.argmax(fits if model.positive else np.abs(fits), axis=1)
    moved = found.position + is_whole * lags[best]
    return found._replace(position=moved).where(np.argsort(moved, kind="stable"))


def _measure(strip: Strip, model: Model, found: Activations, ridge: float) -> Events:
    """Fit the delays by Gauss-Newton steps, and then the amplitudes and their log odds."""
    if not (count := len(found.atom)):
        return Events.none()
    atoms, (position, atom, amplitude), delay = model.whitened, found, np.zeros(count)
    derivatives = slopes(atoms)
    pairs = Activations(position.repeat(2), np.arange(2 * count), np.ones(2 * count))
    both, chosen = np.concatenate([atoms, derivatives]), np.c_[atom, atom + len(atoms)].ravel()
    for _ in range(3 if model.jitter.any() else 1):
        # A delay within one sample has the variance 1 / 12.
        damping = 12 * model.sigma**2 / (amplitude**2 + model.sigma**2)
        ridges = np.c_[np.full(count, model.prices.ridge), damping].ravel()
        shapes = delayed(both, chosen, delay.repeat(2))
        fitted, _ = fit_amplitudes(strip.values, strip.observed, shapes, pairs, ridges)
        amplitude, change = fitted[::2], fitted[1::2]
        step = change * amplitude / (amplitude**2 + model.sigma**2)
        delay = np.clip(delay + step.clip(-1, 1), -_MOST_DELAY, _MOST_DELAY)
    shapes = delayed(atoms, atom, delay * (model.jitter > 0)[atom])
    places = found._replace(atom=np.arange(count))
    amplitude, factor = fit_amplitudes(strip.values, strip.observed, shapes, places, ridge)
    variance, prior = variances(factor), model.prices.ridge
    precision = np.maximum(1 / variance - ridge, 0) + prior
    # Where the residual is louder than chance allows, as in a burst of noise, it sets the scale.
    squares = strip.residual(places._replace(amplitude=amplitude), shapes) ** 2 / model.sigma**2
    size = atoms[0].size
    loudness = _window_sums(squares, position, atoms.shape[1]) / size - 3 * math.sqrt(2 / size)
    evidence = (amplitude / variance / model.sigma) ** 2 / precision / np.maximum(loudness, 1)
    evidence -= np.log(precision / prior)
    return Events(position, atom, amplitude, delay, evidence / 2 - model.beta)


def _window_sums(values: Array, starts: Array, length: int) -> Array:
    if not len(starts):
        return np.zeros(0)
    edges = np.c_[starts, starts + length].ravel() * values.shape[1]
    return np.add.reduceat(values.ravel(), edges)[::2]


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
