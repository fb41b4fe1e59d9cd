"""Finding rows that are too large to belong with the rest, such as those that hold a sentinel.

Sparse data has heavy tails and rare events, so size alone proves nothing. Wild rows stand apart,
above a gap in the rows' sizes. The upper quantiles of the sizes give the exponent of a power-law
tail, which is as heavy as real tails get, and even that tail must not explain them: either the gap
is too wide for it, or they lie past the size that one row in a million would reach.

Reference: Hill (1975), "A simple general approach to inference about the tail of a distribution",
for the gaps between the largest values.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..atoms import row_sizes
from ..moments import Moments

_MIN_ROWS = 8
_MAX_WILD_SHARE = 0.05  # more wild rows than this count as a part of the data
_CHANCE = 1e-6  # that an ordinary row, or an ordinary gap, is taken for a wild one
_MIN_RATIO = 6.0  # a wild row is at least this many times the largest sizes of the ordinary ones
_MIN_GAP = 3.0
_STREAM_RATIO = 200.0  # to the RMS of the stream so far
_STREAM_GAP = 30.0  # to the rest of the batch


class Screen(NamedTuple):
    centres: Array
    scales: Array
    limit: float  # on a row's RMS about the centres, in units of the scales

    def is_wild(self, rows: Array) -> Array:
        return row_sizes((rows - self.centres) / self.scales) > self.limit


def fit_screen(sample: Array, per_feature: bool) -> Screen:
    """With noise `per_feature`, each column is judged in its own units."""
    if len(sample) < _MIN_ROWS:
        return Screen(np.zeros(sample.shape[1]), np.ones(sample.shape[1]), np.inf)
    centres = _column_quantiles(sample.copy(), 0.5)
    deviations, scales = np.abs(sample - centres), np.ones(sample.shape[1])
    if per_feature:
        # Leaving out zeros keeps the ones of a rare binary column from looking wild.
        scales = _column_quantiles(np.where(deviations > 0, deviations, np.nan), 0.5)
        scales[scales == 0] = np.inf
        deviations /= scales
    return Screen(centres, scales, _limit(np.sort(row_sizes(deviations))[::-1]))


def _column_quantiles(values: Array, level: float) -> Array:
    """The entry at or below the quantile, without NaN, or 0 if there is none. Sorts `values`."""
    values.sort(axis=0)
    ranks = (level * np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)).astype(int)
    return np.nan_to_num(values[ranks, np.arange(values.shape[1])])


def _limit(sizes: Array) -> float:
    """`sizes` descend."""
    upper = max(int(_MAX_WILD_SHARE * len(sizes)), 1)
    lower = max(len(sizes) // 4, 4)
    if not sizes[lower] > 0:
        return np.inf
    # In a power-law tail, log size rises by `slope` each time the share of larger rows falls by e.
    slope = np.log(sizes[upper] / sizes[lower]) / np.log((lower + 0.5) / (upper + 0.5))
    least = _MIN_RATIO * sizes[upper]
    limit = max(sizes[upper] * np.exp(min(slope * np.log(_MAX_WILD_SHARE / _CHANCE), 100)), least)
    # The log gap below the k largest sizes is exponential, with mean slope / k.
    gaps = np.log(sizes[:upper] / sizes[1 : upper + 1])
    is_unlikely = np.arange(1, upper + 1) * gaps > slope * np.log(upper / _CHANCE)
    is_apart = (gaps > np.log(_MIN_GAP)) & (sizes[:upper] > least)
    splits = np.flatnonzero(is_apart & (is_unlikely | (sizes[:upper] > limit)))
    n_wild = splits[-1] + 1 if len(splits) else 0
    # Rows outside the sample must stand apart from the largest ordinary row in it.
    limit = max(limit, _MIN_GAP * sizes[n_wild])
    return float(min(limit, np.sqrt(sizes[n_wild - 1] * sizes[n_wild])) if n_wild else limit)


def unlike_the_past(rows: Array, past: Moments, per_feature: bool) -> Array:
    """Which rows of a stream's batch are wild beside everything so far.

    This catches a burst of wild rows, which is too large a share of its batch for `fit_screen`.
    A batch that is mostly such rows counts as a change in the stream.
    """
    scales = past.column_spreads if per_feature else np.sqrt(past.power(centred=True))
    sizes = row_sizes((rows - past.means) / np.where(scales > 0, scales, np.inf))
    is_far = sizes > _STREAM_RATIO
    if 2 * is_far.sum() >= len(rows):
        return np.zeros(len(rows), bool)
    return is_far & (sizes > _STREAM_GAP * sizes[~is_far].max())
