"""Measuring the noise of one channel, from patches that hold signal as well.

Signal lies mostly along a few directions, and noise along all of them. So the weaker half of the
directions holds a patch's noise, plus a share of the detail that shows in its stronger ones. Where
that is all, its energy there is a variance times a chi-squared variable, whose spread is known.

The estimate is the variance that most patches agree on, be it constant or growing with the signal.
A patch above the spread may hold an edge or a star, and says little. A patch below it must be free
of noise, which is rarer, and so speaks against that variance. Neither counts for more by being far
out, so a minority of clean or extreme patches changes nothing.

Sharp detail, such as print, lies along all directions too. But it leaves most neighbours alike, as
noise does not, so their differences set a ceiling.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._types import Array
from . import grid

_WINDOWS = {1: (48,), 2: (8, 8), 3: (4, 4, 4)}  # the patches to measure, by their number of axes
_PATCHES_PER_ENTRY = 10  # with fewer, the strong directions would fit the noise as well
_MOST_WITH_HOLES = 3000  # patches, since each then needs a fit of its own
_FEWEST_SEEN = 12  # entries of a patch. Among fewer, a curved surface looks like noise.
_ROUNDING = 1e-12  # as a share of a patch's variance
_ABOVE, _BELOW = 0.05, 0.005  # the density of patches outside the spread, against 1 at its centre
_SLACK = 3.0  # over the root of a patch's differences, this is how far their median may fall short
_LIKE_CHANCE = 0.1  # neighbours of noise differ as often as other entries do, to within this share
_MOST_LEAK = 0.4  # of detail into the weak directions. At 1, noise itself would pass for detail.
# What a growing variance must add to a patch's log-likelihood: enough to matter, and to all the
# independent patches together, more than chance gives.
_LEAST_BENEFIT, _CHANCE_BENEFIT = 0.02, 6.0


class Noise(NamedTuple):
    """With a gain, the variance at a signal `x` is ``gain * (x - offset)``."""

    variance: float = 0.0  # on average
    gain: float = 0.0
    offset: float = 0.0


class _Energies(NamedTuple):
    """Mean squares, for each patch."""

    weak: Array
    detail: Array  # along the strong directions but the strongest, which hold shading
    spread: Array  # the variance of the cube root of `weak`, if its mean is 1
    means: Array  # of the patches themselves

    def thinned(self, most: int) -> "_Energies":
        return _Energies(*(each[:: -(-len(each) // most)] for each in self))

    def misfit(self, variances: Array | float, leak: float) -> float:
        """Less the mean log-likelihood, up to a constant, if the noise has these variances."""
        expected = (1 - leak) * variances + leak * self.detail + _ROUNDING * self.weak
        # The cube root of a chi-squared variable is nearly Gaussian (Wilson and Hilferty, 1931).
        z = (np.cbrt(self.weak / expected) - 1 + self.spread) / np.sqrt(self.spread)
        outside = _BELOW + (_ABOVE - _BELOW) * (1 + np.tanh(z / 2)) / 2
        return -float(np.log(np.exp(-np.minimum(z * z / 2, 50)) + outside).mean())


def window(stacks: Sequence[Array]) -> grid.Shape:
    """The shape of the patches to measure. It is smaller where there would be too few of them."""
    lengths = np.array([stack.shape[1:-1] for stack in stacks])
    shape = tuple(np.minimum(lengths.min(axis=0), _WINDOWS[lengths.shape[1]]).tolist())
    n_items = np.array([len(stack) for stack in stacks])
    while n_items @ np.prod(lengths - shape + 1, axis=1) < _PATCHES_PER_ENTRY * math.prod(shape):
        if math.prod(smaller := grid.shrunk(shape, math.prod(shape) - 1)) < _FEWEST_SEEN:
            break
        shape = smaller
    return shape


def measure(patches: Array, n_entries: int, kind: str) -> Noise:
    """From (patch, *patch_shape) samples of a channel with `n_entries` entries in all.

    `kind` is "white", "photon" or "auto". The variance is 0 if nothing can be measured.
    """
    if (energies := _energies(patches)) is None:
        return Noise()
    white, misfit = _constant_variance(energies)
    if kind == "white":
        return white
    photon, photon_misfit = _growing_variance(energies, white.variance)
    n_independent = min(len(energies.means), n_entries / patches[0].size)
    least = _LEAST_BENEFIT + _CHANCE_BENEFIT / n_independent if kind == "auto" else 0
    return photon if photon_misfit < misfit - least else white


def _constant_variance(energies: _Energies) -> tuple[Noise, float]:
    starts = np.log(np.quantile(energies.weak, np.linspace(0.02, 0.7, 18)))[:, None]
    (log,), misfit = _fit(energies, lambda logs, means: math.exp(logs[0]), starts)
    return Noise(math.exp(log)), misfit


def _growing_variance(energies: _Energies, typical: float) -> tuple[Noise, float]:
    """The best line through a variance for dark patches, and a larger one for bright patches."""
    dark, bright = np.quantile(energies.means, [0.05, 0.95])
    if dark == bright:
        return Noise(), math.inf

    def line(logs: Array, means: Array) -> Array:
        low, high = typical * np.exp(logs)
        return np.maximum(low + (high - low) * (means - dark) / (bright - dark), low / 100)

    starts = [np.array([low, high]) for low in (-4, -2, -1, 0) for high in np.arange(0, 4, 0.5)]
    logs, misfit = _fit(energies, line, starts)
    low, high = typical * np.exp(logs)
    if high <= 1.01 * low:
        return Noise(), math.inf
    gain = (high - low) / (bright - dark)
    return Noise(
        line(logs, energies.means.clip(dark, bright)).mean(), gain, dark - low / gain
    ), misfit


def _fit(
    energies: _Energies, variances: Callable[[Array, Array], Array | float], starts: Iterable[Array]
) -> tuple[Array, float]:
    """The best parameters for ``variances(parameters, means)``, and their misfit."""

    def misfit(point: Array, energies: _Energies) -> float:
        leak = _MOST_LEAK * math.sin(point[-1]) ** 2
        return energies.misfit(variances(point[:-1], energies.means), leak)

    few = energies.thinned(1000)
    start = min((np.append(each, 0.1) for each in starts), key=lambda point: misfit(point, few))
    simplex = start + 0.25 * np.eye(len(start) + 1, len(start))
    options = {"initial_simplex": simplex, "xatol": 5e-3, "maxfev": 250}
    found = optimize.minimize(misfit, start, (energies,), "Nelder-Mead", options=options)
    return found.x[:-1], found.fun


def _energies(patches: Array) -> _Energies | None:
    if not len(patches) or patches[0].size < 2:
        return None
    rows = patches.reshape(len(patches), -1)
    counts = np.sum(~np.isnan(rows), axis=1)
    # A constant patch, as in a frame or a saturated area, says nothing of the noise.
    is_useful = np.fmax.reduce(rows, axis=1) > np.fmin.reduce(rows, axis=1)
    if (is_inside := is_useful & ~_has_constant_side(patches)).any():
        is_useful = is_inside
    is_useful &= counts >= min(_FEWEST_SEEN, rows.shape[1])
    is_whole = is_useful & (counts == rows.shape[1])
    if 2 * is_whole.sum() > is_useful.sum():
        rows = rows[is_whole]
    elif is_useful.sum() > 0.05 * np.count_nonzero(counts < rows.shape[1]):
        rows = rows[is_useful][:: -(-is_useful.sum() // _MOST_WITH_HOLES)]
    else:
        return None
    ceilings = _ceilings(rows.reshape(-1, *patches.shape[1:]))
    if not np.median(ceilings):
        return None
    seen, means = ~np.isnan(rows), grid.observed_mean(rows, axis=1)
    rows, counts = np.nan_to_num(rows - means), seen.sum(axis=1)
    squares = np.sum(rows**2, axis=1)
    if not squares.all():  # they are too small for float64
        return None
    rows /= np.sqrt(squares)[:, None]  # so that no patch has more say in the directions
    n_strong = max(int(np.median(counts)) // 2, 1)
    n_shading = -(-n_strong // 4)
    fits = np.zeros_like(rows)
    for _ in range(1 if seen.all() else 3):
        basis = _strong_directions(np.where(seen, rows, fits), patches.shape[1:], n_strong)
        fits = _least_squares(rows, seen, basis)
    weak, unshaded = (
        np.sum(seen * (rows - each) ** 2, axis=1) + _ROUNDING
        for each in (fits, _least_squares(rows, seen, basis[:, :n_shading]))
    )
    detail = np.abs(unshaded - weak) * squares / max(n_strong - n_shading, 1)
    freedom = np.maximum(counts - n_strong, 1)
    weak = np.clip(ceilings**2, _ROUNDING * squares, weak * squares / freedom)
    energies = weak, detail, 2 / (9 * freedom), means[:, 0]
    return _Energies._make(each[counts > n_strong] for each in energies)


def _ceilings(patches: Array) -> Array:
    """The most noise that each patch can hold, as a deviation."""
    medians, steps = median_differences(patches, order=1)
    # Noise in whole counts leaves many neighbours equal, but no more often than other entries.
    rows = patches.reshape(len(patches), -1)
    distant = np.abs(rows - np.random.default_rng(0).permuted(rows, axis=1))
    near, far = (np.sum(each > 0) / max(np.sum(each >= 0), 1) for each in (steps, distant))
    if abs(near - far) < _LIKE_CHANCE * far:
        medians += np.min(steps, where=steps > 0, initial=np.inf)
    counts = np.maximum(np.sum(steps >= 0, axis=1), 1)
    return np.where(np.isnan(medians), np.inf, medians * (1 + _SLACK / np.sqrt(counts)))


def median_differences(patches: Array, order: int) -> tuple[Array, Array]:
    """For each patch, the median size of its differences along all axes, and all those sizes.

    They are in units where the median is the deviation of white noise. Signal only adds to it.
    """
    parts = [np.diff(patches, order, axis) for axis in range(1, patches.ndim)]
    sizes = np.abs(np.hstack([each.reshape(len(each), -1) for each in parts]))
    sizes = np.sort(sizes, axis=1) / (0.6745 * math.sqrt(math.comb(2 * order, order)))
    return sizes[np.arange(len(sizes)), (np.sum(sizes >= 0, axis=1) - 1) // 2], sizes


def _has_constant_side(patches: Array) -> Array:
    """Such a patch reaches into a constant area, and has noise in only a part of it."""
    if patches.ndim == 2:
        sides = [patches[:, :_FEWEST_SEEN], patches[:, -_FEWEST_SEEN:]]
    else:
        sides = [patches.take(end, axis) for axis in range(1, patches.ndim) for end in (0, -1)]
    return np.any([np.ptp(side.reshape(len(side), -1), axis=1) == 0 for side in sides], axis=0)


def _strong_directions(rows: Array, shape: grid.Shape, count: int) -> Array:
    """Orthonormal columns: a constant, and then the directions in which the rows vary most.

    Among those that hold only noise, the smoothest come first. The largest of them in this sample
    would take more than their share of the noise away.
    """
    size = rows.shape[1]
    covariance = rows.T @ rows / len(rows)
    basis = np.eye(size).reshape(size, *shape)
    slopes = [np.diff(basis, axis=axis).reshape(size, -1) for axis in range(1, basis.ndim)]
    roughness = sum(each @ each.T for each in slopes) / len(shape)
    floor = np.median(np.linalg.eigvalsh(covariance))
    return np.linalg.eigh(floor * roughness - covariance - 4 / size)[1][:, :count]


def _least_squares(rows: Array, seen: Array, basis: Array) -> Array:
    """Each row as the basis best fits it where it is seen. Elsewhere the rows are zero."""
    weights = rows @ basis
    if not seen.all():
        grams = np.tensordot(seen, basis[:, :, None] * basis[:, None], 1)
        grams += 1e-9 * np.eye(basis.shape[1])
        weights = np.linalg.solve(grams, weights[:, :, None])[:, :, 0]
    return weights @ basis.T
