"""The filter that makes the noise white, in time and between channels.

It is the prediction error of a vector autoregression, with the axes (lag, channel in, channel
out). Its first tap has the determinant 1, so it does not change a density. Signals and atoms are
filtered alike, and then all solvers may take the noise to be white.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cholesky, solve_triangular, solveh_banded
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from .._types import Array
from .products import Activations, correlate, inner_products
from .regression import fit_amplitudes, gram_bands

_MOST_LAGS, _MOST_REGRESSORS = 32, 128
_MOST_ROWS, _ROWS_PER_REGRESSOR = 2**14, 10
_LAG_PRICE = 1e-3  # the share of the variance that a lag must remove, since each slows the solvers
_CHANCE = 2  # times its sampling variance, up to which a channel of an atom counts as empty
_LEAD_IN = 3  # filter lengths that are filled in before a signal starts
_START_RIDGE = 1e-4  # the noise at the start of the lead-in has a deviation of 100 sigmas


def white_filter(n_channels: int) -> Array:
    return np.eye(n_channels)[None]


def is_white(taps: Array) -> bool:
    return np.array_equal(taps, white_filter(taps.shape[1]))


def whiten(values: Array, taps: Array) -> Array:
    """The filtered values, as many as there were: (sample, channel)."""
    if is_white(taps):
        return values
    return correlate(np.pad(values, ((len(taps) - 1, 0), (0, 0))), taps[::-1].transpose(2, 0, 1))


def whiten_atoms(atoms: Array, taps: Array) -> Array:
    """They grow longer by the filter's order."""
    padded = np.pad(atoms, ((0, 0), (0, len(taps) - 1), (0, 0)))
    return whiten(padded.reshape(-1, atoms.shape[2]), taps).reshape(padded.shape)


def unwhiten_atoms(whitened: Array, taps: Array, errors: Array) -> Array:
    """The atoms that best explain estimates of their whitened forms, with these error variances.

    Each channel of an atom has a Gaussian prior, whose width is estimated. Otherwise the atom would
    fill up with noise where that is loud, at no cost to the whitened form.
    """
    if is_white(taps):
        return whitened
    length, responses = whitened.shape[1] - len(taps) + 1, taps.swapaxes(0, 1)
    atoms = np.zeros((len(whitened), length, taps.shape[1]))
    entries = _entries(np.ones(atoms.shape[1:], bool))
    gram = gram_bands(entries, responses, np.ones(whitened.shape[1:]))
    for number in np.flatnonzero(whitened.any(axis=(1, 2))):
        targets, bands = inner_products(entries, whitened[number], responses), gram.copy()
        for chance in _CHANCE * errors[number] / gram[0], 0, 0:
            atoms[number].flat = solveh_banded(bands, targets, lower=True, check_finite=False)
            widths = np.mean(atoms[number] ** 2, axis=0)[entries.atom] - chance
            bands[0] = gram[0] + errors[number] / np.maximum(widths, 1e-30 / gram[0])
    return atoms


def fill_holes(noise: Array, observed: Array, taps: Array) -> tuple[Array, Array]:
    """The noise with its conditional mean in the holes that the filter needs.

    Also returns what the holes add to the two terms of `baseline.innovations`, so that they are
    integrated out.
    """
    order = len(taps) - 1
    reach, is_seen = _LEAD_IN * order + 1, observed.any(axis=1)
    is_known = maximum_filter1d(is_seen, reach, origin=-(reach // 2), mode="constant")
    has_past = minimum_filter1d(is_known, order + 1, origin=order // 2, mode="constant")
    counted = np.broadcast_to(has_past[:, None], noise.shape).astype(float)
    holes = _entries(is_known[:, None] & (observed == 0))
    scales = np.diag(taps[0])[holes.atom]
    is_start = ~has_past[holes.position]
    ridge = is_start * _START_RIDGE * scales**2
    targets, filled = -whiten(noise, taps) * counted, noise.copy()
    fills, factor = fit_amplitudes(targets, counted, taps.swapaxes(0, 1), holes, ridge)
    filled[holes.position, holes.atom] = fills
    squares = np.sum((whiten(filled, taps) * (counted - observed)) ** 2, axis=1)
    squares += np.bincount(holes.position, ridge * fills**2, len(noise))
    logs = np.log(factor[0] ** 2 / np.where(is_start, ridge, scales**2))
    logs = np.bincount(holes.position, logs, len(noise)) - 2 * observed @ np.log(np.diag(taps[0]))
    return filled, np.array([squares, logs])


def _entries(is_chosen: Array) -> Activations:
    """Entries of a signal, as activations of the filter's response to each channel."""
    position, channel = np.divmod(np.flatnonzero(is_chosen), is_chosen.shape[1])
    return Activations(position, channel, np.ones(len(position)))


def fit_filter(noise: Array, is_usable: Array, least: Array, longest: int) -> Array:
    """Least squares on the usable samples. Schwarz's criterion picks the order, or white noise.

    White noise with the variances `least` is added, so that no direction seems free of noise.
    """
    n_channels = len(least)
    most = min(longest, _MOST_LAGS, _MOST_REGRESSORS // n_channels)
    # Where holes are common, few samples have a long past, and the order must be lower.
    times = np.arange(len(noise))
    n_before = times - np.maximum.accumulate(np.where(is_usable, -1, times)) - 1
    n_rows = np.cumsum(np.bincount(n_before[is_usable].clip(max=most), minlength=most + 1)[::-1])
    n_needed = _ROWS_PER_REGRESSOR * n_channels * np.arange(1, most + 2)
    most = int(np.sum(n_rows[::-1] >= np.maximum(n_needed, n_rows[-1] / 10))) - 1
    if most < 0:
        return white_filter(n_channels)
    times = times[n_before >= most]
    if len(times) > _MOST_ROWS:  # a fixed stride could fall in step with a hum
        times = np.sort(np.random.default_rng(0).choice(times, _MOST_ROWS, replace=False))
    rows = sliding_window_view(noise.ravel(), (most + 1) * n_channels)[(times - most) * n_channels]
    # The columns go back in time from the sample before, and end with the sample to predict.
    columns = np.roll(np.arange(rows.shape[1]).reshape(-1, n_channels)[::-1], -1, axis=0).ravel()
    covariance = (rows.T @ rows)[np.ix_(columns, columns)] / len(rows)
    covariance += np.diag(np.tile(least, most + 1))
    factor, now = cholesky(covariance, lower=True), slice(most * n_channels, None)

    orders = np.arange(most + 1)
    errors = [factor[now, n:] @ factor[now, n:].T for n in orders * n_channels]
    n_parameters = orders * n_channels**2 + n_channels * (n_channels + 1) / 2 - 1
    prices = n_parameters * math.log(len(rows)) / len(rows) / n_channels + _LAG_PRICE * orders
    criteria = np.linalg.slogdet(errors)[1] / n_channels + prices
    order = int(np.argmin(criteria))
    if criteria[order] > math.log(np.trace(errors[0]) / n_channels) - 10 * _LAG_PRICE:
        return white_filter(n_channels)
    past, root = slice(order * n_channels), cholesky(errors[order])
    weights = solve_triangular(factor[past, past].T, factor[now, past].T)
    taps = np.concatenate([np.eye(n_channels), -weights]).reshape(-1, n_channels, n_channels)
    mixing = solve_triangular(root, np.eye(n_channels))
    return taps @ mixing * np.exp(np.mean(np.log(np.diag(root))))
