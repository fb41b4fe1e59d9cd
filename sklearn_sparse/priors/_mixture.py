"""A density as a finite mixture of zero-mean Gaussians.

Given its variance a code is Gaussian, so one mixture gives every shape closed-form moments
for expectation propagation and an exact Gibbs move.

Reference: West (1987), "On scale mixtures of normal distributions".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import logsumexp

from .._types import Array

_GOOD_ERROR = 2e-3  # relative error of the density at which the fit stops adding variances
_WORST_ERROR = 2e-2  # beyond this, the density is no mixture of Gaussians
_SPACINGS = (1.2, 0.85, 0.6, 0.3, 0.15, 0.05)  # between the logarithms of neighbouring variances
_MAX_VARIANCES = 160
_MAX_TANGENTS = 16
_TAIL_MARGIN = 0.35  # nats. The far tail is fitted this low, so that no outlier scores too well.


class Mixture(NamedTuple):
    variances: Array
    log_weights: Array

    def log_density(self, s: Array) -> Array:
        return logsumexp(self.log_weights + _log_normal(s[..., None], self.variances), axis=-1)


def _log_normal(s: Array, variance: Array) -> Array:
    return -0.5 * (s**2 / variance + np.log(2 * np.pi * variance))


def fit_mixture(
    log_density: Callable[[Array], Array],
    cost_gradient: Callable[[Array], Array],
    points: Array,
    importance: Array,
) -> Mixture | None:
    """Fit weights to a ladder of variances by non-negative least squares.

    The fit minimises `importance` times the relative error of the density at `points`, which
    ascend. `cost_gradient` is minus the slope of the log density. Returns None if no mixture fits.
    """
    # The Gaussian that touches the density at s has variance s / cost_gradient(s).
    touching = points / cost_gradient(points)
    # Heavy tails draw on variances well above the last of those. Gaussian tails have none above.
    growth = np.log(touching[-1] / touching[-2]) / np.log(points[-1] / points[-2])
    margin = np.round(growth, 2) ** 2
    top, bottom = touching[-1] * np.exp(margin), touching.min() / 30
    if not 0 < bottom < top < np.inf:
        return None
    # Points further out count a little, or the widest Gaussians would overshoot there unseen.
    last, further = points[-1], points[-1] * np.geomspace(1.1, 300, 40 if margin else 0)
    with np.errstate(all="ignore"):
        further = further[log_density(further) > log_density(points[-1:]) - 300]
    target = np.append(log_density(points), log_density(further) - _TAIL_MARGIN)
    points = np.append(points, further)
    importance = np.append(importance, np.full(len(further), _GOOD_ERROR / 2))
    for spacing in _SPACINGS:
        count = min(int(np.log(top / bottom) / spacing) + 2, _MAX_VARIANCES)
        variances = top * np.exp(-spacing * np.arange(count))
        ratios = _log_normal(points[:, None], variances) - target[:, None]
        peaks = ratios.max(axis=0)
        design = np.exp(ratios - peaks) * importance[:, None]
        shares = nnls(design, importance, maxiter=50 * count)[0]
        error = np.abs(design @ shares - importance).max()
        if error < _GOOD_ERROR or count == _MAX_VARIANCES:
            break
    if error > _WORST_ERROR:
        return None
    used = shares > 1e-7
    variances, log_weights = variances[used], np.log(shares[used]) - peaks[used]
    # The heaviest tails have mass beyond the last point. It goes where no data can see it.
    if (beyond := 1 - np.exp(log_weights).sum()) > _GOOD_ERROR:
        variances = np.append(variances, 1e60 * top)
        log_weights = np.append(log_weights, np.log(beyond))
    body = Mixture(variances, log_weights - logsumexp(log_weights))
    return _with_far_tail(body, log_density, cost_gradient, last)


def _with_far_tail(
    mixture: Mixture,
    log_density: Callable[[Array], Array],
    cost_gradient: Callable[[Array], Array],
    start: float,
) -> Mixture:
    """Add Gaussians that touch the density from below, wherever the mixture falls away from it.

    Without them an outlier would cost the square of its size under every prior.
    """
    points = start * 1.3 ** np.arange(1, 180)
    with np.errstate(all="ignore"):
        target, touching = log_density(points), points / cost_gradient(points)
    usable = np.isfinite(target) & np.isfinite(touching) & (touching > 0)
    fitted = mixture.log_density(points)
    variances, log_weights = list(mixture.variances), list(mixture.log_weights)
    for _ in range(_MAX_TANGENTS):
        short = (target - fitted > np.maximum(4, -0.1 * target)) & usable
        if not short.any():
            break
        i = np.argmax(short)
        shape = _log_normal(points, touching[i])
        variances.append(touching[i])
        log_weights.append(target[i] - shape[i] - 2 * _TAIL_MARGIN)
        fitted = np.logaddexp(fitted, log_weights[-1] + shape)
    return Mixture(np.array(variances), np.array(log_weights))
