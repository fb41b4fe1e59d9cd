"""The posterior of each row's log gain, from its curve, as weighted points.

A curve times one Gaussian of the prior is log-concave, and its mode is known in closed form. So
each component gets a Gauss–Legendre rule on the interval that holds its mass, however narrow that
is, and wherever the floor cuts it.

Reference: Golub and Welsch (1969), "Calculation of Gauss quadrature rules", for `Points.rule`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from ..._model.gains import FLOOR, GainPrior
from ..._types import Array
from .curves import Curves

_PLACES, _WEIGHTS = np.polynomial.legendre.leggauss(14)
_DEPTH = 10.0  # an interval ends this many nats below its highest point


class Points(NamedTuple):
    """`places` and `weights` are rows × the prior's components × points."""

    places: Array
    weights: Array  # they add up to 1 in each row
    log_mass: Array  # of the curve times the prior

    @property
    def mean(self) -> Array:
        return np.einsum("ijk,ijk->i", self.weights, self.places)

    def by_component(self) -> tuple[Array, Array, Array]:
        """Each component's share of each row, and the mean and variance within it."""
        shares = self.weights.sum(axis=2)
        within = self.weights / np.maximum(shares, 1e-300)[..., None]
        means = np.einsum("ijk,ijk->ij", within, self.places)
        return (
            shares,
            means,
            np.einsum("ijk,ijk->ij", within, (self.places - means[..., None]) ** 2),
        )

    def rule(self, count: int) -> tuple[Array, Array]:
        """The places and weights of each row's Gaussian quadrature with `count` points."""
        mean = self.mean[:, None]
        gaps = self.places.reshape(len(mean), -1) - mean
        jacobi = np.zeros((len(mean), count, count))
        before, vector = np.zeros_like(gaps), np.sqrt(self.weights.reshape(gaps.shape))
        for j in range(count):  # Lanczos's recurrence
            jacobi[:, j, j] = np.einsum("ij,ij,ij->i", vector, vector, gaps)
            if j + 1 < count:
                new = (gaps - jacobi[:, j, j, None]) * vector - before
                norms = np.maximum(np.linalg.norm(new, axis=1, keepdims=True), 1e-100)
                jacobi[:, j + 1, j], before, vector = norms[:, 0], norms * vector, new / norms
        places, vectors = np.linalg.eigh(jacobi)
        return mean + places, vectors[:, 0] ** 2


def posterior(curves: Curves, prior: GainPrior) -> Points:
    low, high = _intervals(curves, prior)
    halves = (high - low)[..., None] / 2
    places = low[..., None] + halves * (1 + _PLACES)
    logs = curves.log_likelihood(places.reshape(len(places), _PLACES.size * len(prior.weights)))
    distances = (places - prior.centres[:, None]) / prior.spreads[:, None]
    logs = logs.reshape(places.shape) + (prior.log_heights[:, None] - distances**2 / 2)
    top = logs.max(axis=(1, 2), keepdims=True)
    weights = np.exp(np.maximum(logs - top, -300)) * (halves * _WEIGHTS)
    totals = weights.sum(axis=(1, 2), keepdims=True)
    return Points(places, weights / totals, (top + np.log(totals)).ravel())


def estimate(curves: Curves, prior: GainPrior) -> Array:
    """Each row's gain, from the posterior mean of its logarithm."""
    return np.exp(posterior(curves.lowered(prior.offset), prior).mean)


def _intervals(curves: Curves, prior: GainPrior) -> tuple[Array, Array]:
    """Where each component's share of each row begins and ends."""
    levels, powers, counts = (field[:, None] for field in curves)
    variances = prior.spreads**2
    bare = prior.centres - counts * variances  # the mode for a row of zeros
    lifts = wrightomega(levels + np.log(powers * variances) - powers * bare)
    mode, reach = bare + lifts / powers, np.sqrt(2 * _DEPTH * variances / (1 + lifts))
    top = np.maximum(mode, FLOOR)

    def cost(places: Array) -> Array:
        return (places - bare) ** 2 / (2 * variances) + curves.slopes(places) / powers

    # Below the mode the cost rises faster than a parabola. Above it, Newton's method finds the end.
    high, goal = top + reach, cost(top) + _DEPTH
    for _ in range(2):
        high -= (cost(high) - goal) / ((high - bare) / variances - curves.slopes(high))
    return np.maximum(mode - reach, FLOOR), high
