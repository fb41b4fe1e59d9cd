"""One code at a time: its prior times a Gaussian observation ``N(s | μ, τ)`` of it."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import inline, kernel, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.simd import (
    if_greater,
    lane_min,
    lanes,
    load,
    maximum,
    minimum,
    padded,
    splat,
    store,
)
from .._kernels.special import exp_negative, gaussian_tail, half_line
from .._types import Array
from ..priors._density import Density

_LOG_TWO_PI = math.log(2 * math.pi)
# A component is skipped this many nats below the best one of every code in a register.
_NEGLIGIBLE, _ROUGHLY_NEGLIGIBLE = 20.0, 10.0
_NARROW = 0.1  # as a share of a cavity's variance: components below this all act alike


class SitePrior(NamedTuple):
    """A density as kernels see it. No variances means Laplace's."""

    rate: float
    variances: Array
    log_weights: Array  # descending
    positive: bool
    negligible: float = _NEGLIGIBLE


class Tilted(NamedTuple):
    """The observation of each code, and the product's moments. ``Z = mass × exp(exponent)``.

    Kernels read and write whole registers, so each array has padding after its end.
    """

    cavity_mean: Array
    cavity_variance: Array
    mean: Array
    variance: Array
    mass: Array
    exponent: Array

    @classmethod
    def blank(cls, count: int) -> "Tilted":
        arrays = padded(6, count)[:6]
        arrays[1] = 1
        return cls(*(array[:count] for array in arrays))


def as_mixture(density: Density) -> SitePrior:
    variances, log_weights = density.mixture
    order = np.argsort(-log_weights)
    return SitePrior(0.0, variances[order], log_weights[order], density.positive)


def site_prior(density: Density) -> SitePrior:
    """The closed form where there is one, and otherwise the mixture."""
    if density.is_laplace:
        return SitePrior(1 / density.width, np.zeros(0), np.zeros(0), density.positive)
    return as_mixture(density)


def merged(prior: SitePrior, labels: Array) -> SitePrior:
    """With one component in place of those that share a label."""
    groups, weights = np.unique(labels, return_inverse=True)[1], np.exp(prior.log_weights) + 1e-300
    totals = np.bincount(groups, weights)
    variances, order = np.bincount(groups, weights * prior.variances) / totals, np.argsort(-totals)
    return prior._replace(variances=variances[order], log_weights=np.log(totals[order]))


def rough_site_prior(density: Density, least_spread: float) -> SitePrior:
    """With fewer components, which will do for a gradient if no cavity is below `least_spread`."""
    prior = site_prior(density)
    is_narrow = prior.variances < _NARROW * least_spread
    if is_narrow.sum() > 1 and not prior.positive:
        prior = merged(prior, np.where(is_narrow, 0, prior.variances))
    return prior._replace(negligible=_ROUGHLY_NEGLIGIBLE)


@step
def tilt(prior: SitePrior, tilted: Tilted) -> None:
    """Fill in the moments from the cavities."""
    allow_interrupt()
    if len(prior.variances) == 0:
        _tilt_laplace(prior.rate, prior.positive, tilted)
    else:
        _tilt_mixture(prior, tilted)


@step
def _tilt_laplace(rate: float, positive: bool, tilted: Tilted) -> None:
    """Each side of zero is a truncated Gaussian. The near side is the one that μ lies on."""
    far_weight, turning_point = (0.0, -np.inf) if positive else (1.0, 0.0)
    height = rate / (1 + far_weight) / math.sqrt(2 * math.pi)
    for j in range(0, len(tilted.mean), lanes(tilted.mean)):
        centre, spread = load(tilted.cavity_mean, j), load(tilted.cavity_variance, j)
        sign, root = if_greater(turning_point, centre, -1, 1), math.sqrt(spread)
        distance = sign * centre / root
        z = rate * root - distance
        near, damping, near_mean, near_variance = half_line(z)
        far, far_mean, far_variance = gaussian_tail(rate * root + abs(distance))
        far *= damping * far_weight
        share, gap = far / (near + far), near_mean + far_mean
        variance = (1 - share) * (near_variance + share * gap * gap) + share * far_variance
        damped = rate * (0.5 * rate * spread - sign * centre)
        store(tilted.mean, j, sign * root * (near_mean - share * gap))
        store(tilted.variance, j, spread * variance)
        store(tilted.mass, j, height * (near + far))
        store(tilted.exponent, j, if_greater(0, z, damped, -0.5 * distance * distance))


@inline
def _exponent(prior: SitePrior, i: int, centre: float, spread: float) -> float:
    """The part of a component's log weight that could overflow."""
    total = spread + prior.variances[i]
    if prior.positive:
        total = if_greater(0, centre, spread, total)
    return prior.log_weights[i] - 0.5 * centre * centre * (1 / total)


@inline
def _peak(prior: SitePrior, centre: Array, spread: Array) -> tuple[Array, Array]:
    """The largest exponent of any component, and that component's variance."""
    peak = variance = splat(prior.variances, -np.inf)
    for i in range(len(prior.variances)):
        if prior.log_weights[i] <= lane_min(peak):  # no exponent is above its log weight
            break
        exponent = _exponent(prior, i, centre, spread)
        variance = if_greater(exponent, peak, prior.variances[i], variance)
        peak = maximum(exponent, peak)
    return peak, variance


@step
def _tilt_mixture(prior: SitePrior, tilted: Tilted) -> None:
    """A component has weight ``w N(μ | 0, v + τ)``, and shrinks μ by ``v / (v + τ)``."""
    for j in range(0, len(tilted.mean), lanes(tilted.mean)):
        centre, spread = load(tilted.cavity_mean, j), load(tilted.cavity_variance, j)
        peak, variance = _peak(prior, centre, spread)
        lowest = lane_min(peak) - prior.negligible
        # Moments about a point near the mean do not cancel.
        origin = variance / (variance + spread) * (maximum(0, centre) if prior.positive else centre)
        mass = first = second = splat(tilted.mean, 0)
        for i in range(len(prior.variances)):
            if prior.log_weights[i] < lowest:
                break
            weight, mean, variance = _component(prior, i, centre, spread, peak)
            gap = mean - origin
            mass += weight
            first += weight * gap
            second += weight * (variance + gap * gap)
        shift = first / mass
        store(tilted.mean, j, origin + shift)
        store(tilted.variance, j, second / mass - shift * shift)
        store(tilted.mass, j, mass)
        store(tilted.exponent, j, peak - _LOG_TWO_PI / 2)


@inline
def _component(
    prior: SitePrior, i: int, centre: float, spread: float, peak: float
) -> tuple[float, float, float]:
    """One component's weight relative to the `peak`, and the code's mean and variance under it."""
    precision = 1 / (spread + prior.variances[i])
    shrink = prior.variances[i] * precision
    if not prior.positive:
        exponent = prior.log_weights[i] - 0.5 * centre * centre * precision
        weight = exp_negative(minimum(0, exponent - peak)) * math.sqrt(precision)
        return weight, shrink * centre, shrink * spread
    root = math.sqrt(shrink * spread)
    mass, _, mean, variance = half_line(0 - root * centre / spread)
    weight = exp_negative(minimum(0, _exponent(prior, i, centre, spread) - peak))
    return weight * mass * math.sqrt(2 / math.pi * precision), root * mean, root * root * variance


@step
def log_normaliser(tilted: Tilted) -> float:
    """``Σ log Z`` over the codes."""
    total = 0.0
    for j in range(len(tilted.mass)):
        total += math.log(tilted.mass[j]) + tilted.exponent[j]
    return total


@kernel
def _tilt_all(prior: SitePrior, tilted: Tilted) -> None:
    tilt(prior, tilted)


def tilt_cavities(prior: SitePrior, centres: Array, spreads: Array | float) -> Tilted:
    """The moments of any number of cavities, in the shape of `centres`."""
    flat = Tilted.blank(centres.size)
    tilted = Tilted(*(array.reshape(centres.shape) for array in flat))
    tilted.cavity_mean[:], tilted.cavity_variance[:] = centres, spreads
    _tilt_all(prior, flat)
    return tilted


def log_masses(prior: SitePrior, centres: Array, spreads: Array | float) -> Array:
    """``log Z`` of each cavity."""
    tilted = tilt_cavities(prior, centres, spreads)
    return np.log(tilted.mass) + tilted.exponent


def draw_variances(
    prior: SitePrior, centres: Array, spreads: Array | float, rng: np.random.Generator
) -> Array:
    """Draw each code's mixture component, as if two-sided. With no spread, it is given the code."""
    flat_centres, flat_spreads, out, _ = padded(4, centres.size)
    flat_centres[: centres.size] = centres.ravel()
    flat_spreads[: centres.size].reshape(centres.shape)[:] = spreads
    out[: centres.size] = rng.random(centres.size)
    running = padded(len(prior.variances), 1)
    _draw(prior._replace(positive=False), flat_centres, flat_spreads, running, out)
    return out[: centres.size].reshape(centres.shape)


@kernel
def _draw(prior: SitePrior, centres: Array, spreads: Array, running: Array, out: Array) -> None:
    """Turn the uniform numbers in `out` into variances, by inverting cumulative weights."""
    allow_interrupt()
    count = len(prior.variances)
    for j in range(0, len(out), lanes(out)):
        centre, spread = load(centres, j), load(spreads, j)
        peak, total = _peak(prior, centre, spread)[0], splat(out, 0)
        lowest = lane_min(peak) - prior.negligible
        for i in range(count):
            if prior.log_weights[i] >= lowest:
                total += _component(prior, i, centre, spread, peak)[0]
            store(running, (i, 0), total)
        goal, variance = load(out, j) * total, splat(out, prior.variances[0])
        for i in range(count - 1, -1, -1):
            variance = if_greater(load(running, (i, 0)), goal, prior.variances[i], variance)
        store(out, j, variance)
