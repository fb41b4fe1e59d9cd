"""Levelling rows by their size alone, which is all that can be done before there is a model.

Reference: Hettmansperger and Randles (2002), "A practical affine equivariant multivariate median",
for a centre that depends only on the directions in which the rows lie.
"""

import numpy as np

from ..._model.gains import FLOOR
from ..._types import Array
from ..._vectors import row_sizes
from ..long_rows import RobustFrame
from ..moments import Moments

_CENTRE_ROUNDS = 20
_MANY_COPIES = 4  # times as many as the median row has


def is_extra_copy(rows: Array) -> Array:
    """The copies, beyond the first, of a row that recurs far more often than most, as padding does.

    With the mean upon them their gain would be next to zero, and their density unbounded. So they
    would pull the mean onto themselves, and the true mean would take the atoms.
    """
    keys = np.sum(np.nan_to_num(rows) * np.sin(np.arange(1, rows.shape[1] + 1)), axis=1)
    _, firsts, groups, counts = np.unique(keys, True, True, True)
    is_extra = counts[groups] > _MANY_COPIES * np.median(counts)
    is_extra[firsts] = False
    return is_extra


def log_gains(rows: Array, moments: Moments, center: bool, per_feature: bool) -> Array:
    """Each row's size beside the levelled rows that have these moments. A flat one's is `FLOOR`."""
    means = moments.means * center
    squares = moments.column_spreads**2 + (moments.means - means) ** 2
    scales = np.sqrt(squares if per_feature else moments.power(center))
    return log_sizes((rows - means) / np.where(scales > 0, scales, np.inf))


def log_sizes(rows: Array) -> Array:
    return np.log(np.maximum(row_sizes(rows), np.exp(FLOOR - 1))).clip(FLOOR)


def levelled(rows: Array, mean: Array, log_gains: Array) -> Array:
    return mean + (rows - mean) * np.exp(-log_gains[:, None])


def as_batch(rows: Array, mean: Array, log_gains: Array, is_flat: Array) -> Array:
    """Levelled rows to learn from. Flat ones say nothing of atoms, and would drag sigma down."""
    kept = ~is_flat | is_flat.all()
    return levelled(rows[kept], mean, log_gains[kept])


def first_moments(sample: Array, plain: Moments, center: bool, per_feature: bool) -> Moments:
    """Of the levelled rows, from a `sample` of them and the `plain` moments of all."""
    sample = sample[~is_extra_copy(sample)]
    centres, scales, _ = RobustFrame.fit(sample, per_feature, center)
    sizes = row_sizes((sample - centres) / scales)
    if not sizes.any():
        return plain
    least = _typical(sizes[sizes > 0]) * np.exp(FLOOR)
    for _ in range(_CENTRE_ROUNDS * center):
        # As a move from the last centres, or a huge row's rounding would swamp the mean.
        weights, gaps = (least / np.maximum(sizes, least)) ** 2, sample - centres
        centres = centres + weights @ np.nan_to_num(gaps) / (weights @ ~np.isnan(gaps) + 1e-300)
        sizes = row_sizes((sample - centres) / scales)
    if not (loud := sizes > least).any():
        return plain
    found = Moments.of(levelled(sample[loud], centres, np.log(sizes[loud] / _typical(sizes[loud]))))
    means = centres if center else found.means
    scatter = (found.column_spreads**2 + (found.means - means) ** 2) * plain.counts
    # The plain moments stand in for a column in which the sample shows nothing.
    is_shown = found.column_spreads > 0
    return plain._replace(
        means=np.where(is_shown, means, plain.means),
        scatter=np.where(is_shown, scatter, plain.scatter),
    )


def merged(past: Moments, rows: Array, weights: Array, center: bool, per_feature: bool) -> Moments:
    """Add a batch of a stream. The typical size is a geometric mean, and the mean is left alone."""
    own = log_gains(rows, past, center, per_feature)
    loud, whole = (own > FLOOR) & ~is_extra_copy(rows), past.merge(Moments.of(rows, weights))
    if not (past.power(center) and loud.any()):
        return whole
    is_new, centres = past.counts == 0, past.means * center
    centres = np.where(is_new, whole.means * center, centres)
    batch = Moments.of(levelled(rows[loud], centres, own[loud]), weights[loud])
    found = past.merge(batch)
    factor = np.exp(weights[loud] @ own[loud] / whole.weight)
    return whole._replace(
        means=centres if center else factor * found.means,
        scatter=(factor * found.column_spreads) ** 2 * whole.counts,
    )


def _typical(sizes: Array) -> float:
    return float(np.exp(np.mean(np.log(sizes))))
