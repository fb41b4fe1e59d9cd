"""What the residuals say about the noise."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._types import Array
from .baseline import innovations
from .strips import Strip

_LOUD = 2  # a block with more than so many times the noise's variance counts for less
_GLITCH = 4  # a block's variance is capped at so many times the 90% quantile
_NEARBY = 32  # samples, over which it is judged whether there is only noise
_SPARSE = 0.75  # mean size over RMS. Gaussian noise has 0.8, and a sine 0.9.
_REPEATS = 0.5  # the rise of the autocorrelation, from its trough to a period
_TIMES = 2.0 ** np.arange(-1, 4)  # the baseline's time scales, in atom lengths


def block_variances(strip: Strip, residual: Array, length: int) -> tuple[Array, Array]:
    """The mean square in each block of `length` samples, and its count of observed values."""
    shape = len(residual) // length, -1
    counts, blocks = strip.observed.reshape(shape).sum(axis=1), residual.reshape(shape)
    return np.einsum("ij,ij->i", blocks, blocks) / np.maximum(counts, 1), counts


def live_blocks(strips: Sequence[Strip], length: int) -> Array:
    """Which blocks tell of the noise. Constant ones, such as padding, do not, unless all are."""
    spans = []
    for strip in strips:
        blocks = np.where(strip.observed, strip.values, np.nan).reshape(
            -1, length, strip.values.shape[1]
        )
        spans.append(np.fmax.reduce(blocks, axis=1) - np.fmin.reduce(blocks, axis=1))
    is_live = np.any(np.concatenate(spans) > 0, axis=1)
    return is_live | ~is_live.any()


def noise_level(variances: Array, counts: Array, n_events: int) -> float:
    """The residuals' deviation, allowing for the fitted amplitudes and for a few glitches."""
    cap = _GLITCH * np.quantile(variances[counts > 0], 0.9)
    return float(np.sqrt(np.minimum(variances, cap) @ counts / max(counts.sum() - n_events, 1)))


def misfit(variances: Array, counts: Array, sigma: float) -> float:
    """``Σ r² / 2σ²``, except that loud blocks count by their logarithm."""
    ratios = variances / sigma**2
    return (
        float(counts @ (np.minimum(ratios, _LOUD) + _LOUD * np.log(np.maximum(ratios / _LOUD, 1))))
        / 2
    )


def block_weights(variances: Array, sigma: float) -> Array:
    """The weights under which least squares lowers the `misfit`."""
    return 1 / np.maximum(variances / (_LOUD * sigma**2), 1)


def local_variances(residual: Array, is_usable: Array) -> Array:
    """The mean square around each sample. It is infinite at those that are not usable."""
    squares = np.einsum("ij,ij->i", residual, residual) * is_usable / residual.shape[1]
    sums, counts = uniform_filter1d([squares, is_usable], _NEARBY)
    return np.where(is_usable, sums.clip(0) / counts.clip(1e-9), np.inf)


def is_quiet(variances: Array) -> Array:
    """Which local variances are those of noise alone, even if events are common."""
    return variances <= _LOUD * _quantile(variances, 0.25)


def is_ordinary(variances: Array) -> Array:
    """Which local variances are not those of a glitch."""
    return variances <= _GLITCH * _quantile(variances, 0.9)


def is_pulse_train(values: Array, is_usable: Array, longest_period: int) -> bool:
    """Whether a channel repeats, unlike noise, and rests at one level in between, unlike hum."""
    sizes = np.abs(values[is_usable] - np.median(values[is_usable]))
    if not sizes.mean() < _SPARSE * np.sqrt(np.mean(sizes**2)):
        return False
    centred = (values - values[is_usable].mean()) * is_usable
    products = np.array([centred[lag:] @ centred[:-lag] for lag in range(1, longest_period + 1)])
    rise = np.max(products - np.minimum.accumulate(products))
    return bool(rise > _REPEATS * (centred @ centred))


def _quantile(variances: Array, share: float) -> float:
    usable = variances[np.isfinite(variances)][:: _NEARBY // 4]
    return float(np.quantile(usable, share)) if len(usable) else 0.0


def baseline_time(
    strips: Sequence[Strip], rests: Sequence[Array], length: int, now: float, least_variance: float
) -> float:
    """Of `now` and its neighbours, the time scale that best explains what the events leave."""
    n_observed = sum(strip.observed.sum() for strip in strips)

    def deviance(time: float) -> float:
        terms = [innovations(*pair, time) for pair in zip(strips, rests, strict=True)]
        blocks, logs = np.hstack(terms).reshape(2, -1, length).sum(axis=2)
        cap = _GLITCH * np.quantile(blocks[blocks > 0], 0.9) if blocks.any() else 0
        squares = np.minimum(blocks, cap).sum()
        variance = max(squares / n_observed, least_variance)
        return float(n_observed * np.log(variance) + squares / variance + logs.sum())

    return float(
        min((time for time in _TIMES * length if now / 2 <= time <= 2 * now), key=deviance)
    )
