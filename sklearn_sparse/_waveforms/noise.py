"""What the residuals say about the noise."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from .._types import Array
from .baseline import innovations
from .products import correlate
from .strips import Strip

_LOUD = 2  # a block with more than so many times the noise's variance counts for less
_GLITCH = 4  # for the noise level, a block's variance is capped at so many times the 90% quantile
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


def level_along_atoms(strips: Sequence[Strip], residuals: Sequence[Array], atoms: Array) -> float:
    """The deviation of the residuals' correlations with the atoms, from their median size.

    For white noise it is the noise level. Real noise is often stronger where the atoms are.
    """
    length, sizes = atoms.shape[1], []
    for strip, residual in zip(strips, residuals, strict=True):
        running = np.r_[0, np.cumsum(strip.observed.mean(axis=1))]
        step = length // 8 + 1  # neighbouring positions say nearly the same
        seen = (running[length::step] - running[:-length:step]) / length
        usable = seen > seen.max() / 2
        correlations = correlate(residual, atoms)[::step][usable]
        sizes.append(np.abs(correlations) / np.sqrt(seen[usable, None]))
    return float(np.median(np.concatenate(sizes), axis=0).max() / ndtri(0.75))


def baseline_time(
    strips: Sequence[Strip], rests: Sequence[Array], length: int, now: float, least_sigma: float
) -> float:
    """Of `now` and its neighbours, the time scale that best explains what the events leave."""
    n_observed = sum(strip.observed.sum() for strip in strips)

    def deviance(time: float) -> float:
        terms = (innovations(*pair, time) for pair in zip(strips, rests, strict=True))
        squares, logs = np.sum([(each.sum(), log.sum()) for each, log in terms], axis=0)
        variance = max(squares / n_observed, least_sigma**2)
        return float(n_observed * np.log(variance) + squares / variance + logs)

    return float(
        min((time for time in _TIMES * length if now / 2 <= time <= 2 * now), key=deviance)
    )
