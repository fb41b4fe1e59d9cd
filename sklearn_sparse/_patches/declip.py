"""Rebuilding clipped peaks.

In a picture or volume they get the surface of least curvature. Each stretch of a signal gets an
autoregressive model, which predicts a sample from those before it. The unknown samples are set to
make the errors of prediction least, and the model is fitted again (Janssen, Veldhuis and Vries,
1986). A logarithmic barrier keeps each clipped sample beyond its level, and about as far beyond as
the model is unsure of it. Such a model takes a plateau for the base of a tall peak, so the peaks
are then lowered to what their flanks lead up to.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, ndimage

from .._types import Array
from . import grid, smooth

_STRETCH = 2048  # samples that share a model
_ORDER = 32
_LEAST_KNOWN = 0.1  # of a stretch. With less, tall peaks cannot be told from a square wave.
_FITS, _NEWTON_STEPS = 5, 3  # of the model, and after each fit
# The barrier's weight on a whole run of clipped samples. More overshoots the peaks of speech, and
# less falls short of those of an ECG.
_BARRIER = 2.0
_STEP_ERROR = 0.25  # along a flank, in median fourth differences: 1.4 deviations of noise
# The share of the runs that must rule a peak out. In a picture, many only graze a plateau's rim.
_SIGNAL_RUNS, _PICTURE_RUNS = 0.8, 0.5
_RIDGE = 1e-9  # as a share of the variance, so that pure tones leave a model that can be solved


def declip(stack: Array, sides: Array) -> Array:
    """The stack with its peaks. `sides` is 1 where it was cut off from above, and -1 from below."""
    missing = np.isnan(stack)
    filled, result = smooth.fill_smoothly(stack, np.zeros(1)), stack.copy()
    for item, channel in np.argwhere(sides.any(axis=grid.spatial_axes(stack))):
        part = np.s_[item, ..., channel]
        find_rises = _rises_of_signal if stack.ndim == 3 else _rises_of_surface
        result[part] += find_rises(filled[part], sides[part], missing[part])
    return result


def _rises_of_surface(values: Array, sides: Array, missing: Array) -> Array:
    free = missing | (sides != 0)
    surface = smooth.least_curvature(values[None, ..., None], free[None, ..., None])[0, ..., 0]
    rises = sides * np.maximum(sides * (surface - values), 0)
    return rises * _share_allowed_by_flanks(
        values.ravel(), sides.ravel(), rises.ravel(), _PICTURE_RUNS
    )


def _rises_of_signal(signal: Array, sides: Array, missing: Array) -> Array:
    """Where the signal is `missing` it holds a guess, which is improved along the way."""
    length = min(_STRETCH, len(signal))
    window = np.hanning(length + 2)[1:-1] ** 2
    sums, weights = np.zeros((2, len(signal)))
    for start in grid.patch_starts(signal.shape, (length,), [max(length // 2, 1)])[0]:
        part = slice(start, start + length)
        weights[part] += window
        is_known = (sides[part] == 0) & ~missing[part]
        if sides[part].any() and is_known.mean() > _LEAST_KNOWN and (unit := signal[part].std()):
            scaled = (signal[part] - signal[part].mean()) / unit
            rises = _solve(scaled, sides[part], missing[part]) - scaled
            share = _share_allowed_by_flanks(scaled, sides[part], rises, _SIGNAL_RUNS)
            sums[part] += window * unit * share * rises
    return sums / weights


def _share_allowed_by_flanks(line: Array, sides: Array, rises: Array, most: float) -> float:
    """In `most` runs of clipped samples, since a few may well have several humps.

    A flank rises no further than in a straight line to the run's middle. If its last step `s` is
    shorter by `k` than the one before, it levels off within ``s² / k``. Several spans are tried.
    """
    edges = np.flatnonzero(np.diff(sides, prepend=0, append=0))
    starts, lengths = edges[:-1], np.diff(edges)
    peaks = np.maximum.reduceat(sides * rises, starts)
    starts, lengths, peaks = (each[peaks > 0] for each in (starts, lengths, peaks))
    if not len(peaks):
        return 0.0
    wiggles = np.abs(np.diff(np.where(sides, np.nan, line), 4))
    error = 0.0 if np.isnan(wiggles).all() else _STEP_ERROR * np.nanmedian(wiggles)
    feet, padded = np.array([starts, starts + lengths + 1]), np.r_[np.nan, line, np.nan]
    share = 1.0
    for span in 2 ** np.arange(int(lengths.max()).bit_length()):
        index = feet + span * np.arange(3)[:, None, None] * [[-1], [1]]
        step, before = -np.diff(sides[starts] * padded.take(index, mode="clip"), axis=0)
        step = np.maximum(step, 0) + error * np.sqrt(span)
        slowing = np.maximum(before - error * np.sqrt(span) - step, 2 * step * span / lengths)
        limits = np.fmin.reduce(step**2 / np.maximum(slowing, np.finfo(float).tiny))
        shares = np.where(span <= (lengths + 3) // 4, np.fmin(limits / peaks, 1), 1)
        share = min(share, float(np.quantile(shares, most, method="higher")))
    return share


def _solve(stretch: Array, sides: Array, missing: Array) -> Array:
    unknown = np.flatnonzero((sides != 0) | missing)
    runs = ndimage.label(sides != 0)[0]
    sides = sides[unknown]
    barrier = _BARRIER * np.abs(sides) / np.bincount(runs)[runs[unknown]]
    levels, stretch = stretch[unknown], stretch.copy()
    stretch[unknown] += 0.1 * sides
    for _ in range(_FITS):
        forward = _error_filter(stretch, min(_ORDER, len(stretch) // 4))
        filters = forward, forward[::-1]  # predicting both ways treats the two ends alike
        bands = np.add(*(_bands(taps, unknown, len(stretch)) for taps in filters))
        for _ in range(_NEWTON_STEPS):
            gradient = np.add(*(np.convolve(np.correlate(stretch, taps), taps) for taps in filters))
            excess = np.where(sides, stretch[unknown] - levels, np.inf)
            curvature = np.vstack([bands[0] + barrier / excess**2 + _RIDGE, bands[1:]])
            step = linalg.solveh_banded(curvature, barrier / excess - gradient[unknown], lower=True)
            # No sample goes more than part of the way back to its level.
            stretch[unknown] += np.where(step / excess < -0.7, -0.7 * excess, step)
    return stretch


def _error_filter(stretch: Array, order: int) -> Array:
    """Taps that give the errors of prediction, scaled to a variance of a half."""
    rows = np.ascontiguousarray(sliding_window_view(stretch, order + 1))
    products = rows.T @ rows / len(rows)
    covariance = (products + products[::-1, ::-1]) / 2 + _RIDGE * np.eye(order + 1)
    taps = np.linalg.solve(covariance, np.eye(order + 1)[-1])
    return taps / np.sqrt(2 * taps[-1])


def _bands(taps: Array, unknown: Array, length: int) -> Array:
    """The diagonals of ``AᵀA`` among the unknown samples, where `A` applies the filter."""
    size = len(taps)
    # sums[lag, k] adds up taps[q] * taps[q + lag] for q < k. Near the ends, fewer of them count.
    products = taps * sliding_window_view(np.pad(taps, (0, size)), size)
    sums = np.pad(products.cumsum(axis=1), ((0, 0), (1, 0)))
    later = np.pad(unknown, (0, min(size, len(unknown)) - 1), constant_values=length + size)
    lags = np.minimum(sliding_window_view(later, len(unknown)) - unknown, size)
    first, last = np.maximum(unknown - length + size, 0), np.minimum(unknown + 1, size)
    return sums[lags, last] - sums[lags, first]
