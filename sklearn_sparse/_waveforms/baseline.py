"""The baseline: a curve for each channel, whose slope takes a Gaussian random walk.

A step of the slope has the deviation ``sigma / time**2``, so the baseline follows what is slower
than about `time` samples. A Kalman filter gives its likelihood, and a smoother its posterior mean,
which is a smoothing spline. Both pass over missing values.
"""

import math

import numpy as np

from .._kernels.compile import kernel
from .._types import Array
from .strips import Strip

START_SPREAD = 1e3  # of the first level around zero, in sigmas; and of the slope, over `time`
_FAR_START = 1e-6  # the chance that the first level is from a Cauchy of that scale instead
REACH = 30  # a sample's effect on the baseline falls below 1e-9 of itself in so many `time`s


def smooth(strip: Strip, values: Array, time: float | None) -> Array:
    """The baseline under `values`, which lie on the strip. A `time` of None means no baseline."""
    baseline = np.zeros(values.shape)
    if time is not None:
        steps = np.empty((len(values), 4))
        for channel in range(values.shape[1]):
            _filter(values, strip.observed, strip.bounds, channel, time, steps)
            _smooth(baseline, strip.bounds, channel, time, steps)
    return baseline


def innovations(strip: Strip, values: Array, time: float | None) -> Array:
    """Each sample's two terms in ``−2 log p(values) = Σ (squares / σ² + logs) + n log 2πσ²``.

    They come from the errors of predicting each value from those before it.
    """
    if time is None:
        return np.array([np.sum(values**2, axis=1), np.zeros(len(values))])
    squares, logs, steps = np.zeros(len(values)), np.zeros(len(values)), np.zeros((len(values), 4))
    for channel in range(values.shape[1]):
        _filter(values, strip.observed, strip.bounds, channel, time, steps)
        error, precision = steps[:, 0], steps[:, 1]
        squares += error**2 * precision
        logs -= np.log(np.where(precision > 0, precision, 1))
    return np.array([squares, logs])


def far_start_terms(strip: Strip, values: Array, time: float | None) -> Array:
    """What the chance of a far first level adds to each piece's log-likelihood, by Jensen's bound.

    `values` are in sigmas. Under the filter's Gaussian alone, a signal with a large offset would
    lose the offset's square, and a search would choose the model with the largest sigma.
    """
    if time is None:
        return np.zeros(len(strip.bounds))
    squares = (smooth(strip, values, time)[strip.bounds[:, 0]] / START_SPREAD) ** 2
    log_ratios = squares / 2 - np.log1p(squares) + math.log(2 / math.pi) / 2
    terms = np.logaddexp(math.log1p(-_FAR_START), math.log(_FAR_START) + log_ratios)
    return np.sum(terms, axis=1, where=np.add.reduceat(strip.observed, strip.bounds[:, 0]) > 0)


@kernel
def _filter(
    values: Array, observed: Array, bounds: Array, channel: int, time: float, steps: Array
) -> None:
    """For each sample, record its error, its precision and the gains of level and slope."""
    for piece in range(len(bounds)):
        level, slope, covariance = 0.0, 0.0, 0.0
        level_variance, slope_variance = START_SPREAD**2, (START_SPREAD / time) ** 2
        step_variance = math.pow(time, -4.0)
        for t in range(bounds[piece, 0], bounds[piece, 1]):
            error, precision = (
                values[t, channel] - level,
                observed[t, channel] / (1 + level_variance),
            )
            level_gain, slope_gain = level_variance * precision, covariance * precision
            steps[t, 0], steps[t, 1] = error, precision
            steps[t, 2], steps[t, 3] = level_gain, slope_gain
            slope += slope_gain * error
            level += level_gain * error + slope
            slope_variance -= slope_gain * covariance
            if precision:
                level_variance, covariance = level_gain, slope_gain
            level_variance += 2 * covariance + slope_variance
            covariance += slope_variance
            slope_variance += step_variance


@kernel
def _smooth(baseline: Array, bounds: Array, channel: int, time: float, steps: Array) -> None:
    """Find each step of the slope going back (Durbin and Koopman's fast smoother), and add up."""
    for piece in range(len(bounds)):
        level_pull, slope_pull, step_variance = 0.0, 0.0, math.pow(time, -4.0)
        for t in range(bounds[piece, 1] - 1, bounds[piece, 0] - 1, -1):
            baseline[t, channel] = step_variance * slope_pull
            slope_pull += level_pull
            explained = steps[t, 2] * level_pull + steps[t, 3] * slope_pull
            level_pull += steps[t, 0] * steps[t, 1] - explained
        level, slope = START_SPREAD**2 * level_pull, (START_SPREAD / time) ** 2 * slope_pull
        for t in range(bounds[piece, 0], bounds[piece, 1]):
            change, baseline[t, channel] = baseline[t, channel], level
            level += slope
            slope += change
