"""Keeping very long rows from taking over a fit, without dropping any.

A long row is shrunk towards the mean. It keeps its direction, so a rare source still earns an atom.

- The data's mean and spread count a *loud* row as one of ordinary length.
- The search for atoms shrinks every long row, so that a loud minority gets no more than its share.
- The later stages can give a loud source a wide prior. Only a long row that stands alone in
  its batch counts there as one of ordinary length.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._types import Array
from .._vectors import row_sizes

_ORDINARY = 0.9  # the quantile of the rows' sizes up to which they are ordinary
_LOUD = 4.0  # times that size
_LONG = 3.0  # times the RMS of the data
_ALONE = 2.0  # times that, and times the next longest row of the batch


class RobustFrame(NamedTuple):
    """Measures a row's size by its RMS about the columns' medians, in units of the `scales`."""

    centres: Array
    scales: Array
    ordinary: float

    @classmethod
    def fit(cls, sample: Array, per_feature: bool, center: bool = True) -> RobustFrame:
        """With noise `per_feature` each column has its own units."""
        scales = np.ones(sample.shape[1])
        centres = _column_medians(sample.copy()) if center else 0 * scales
        if per_feature:  # leaving out zeros keeps the ones of a rare flag from looking large
            deviations = np.abs(sample - centres)
            scales = _column_medians(np.where(deviations > 0, deviations, np.nan))
            scales[scales == 0] = np.inf
        sizes = cls(centres, scales, np.inf).sizes(sample)
        ordinary = (
            np.quantile(sizes[sizes > 0], _ORDINARY, method="lower") if sizes.any() else np.inf
        )
        return cls(centres, scales, float(ordinary))

    def sizes(self, rows: Array) -> Array:
        deviations = rows - self.centres
        deviations *= 1 / self.scales
        return row_sizes(deviations)

    def quietened(self, rows: Array) -> Array:
        """With the loud rows brought down to an ordinary size."""
        sizes = self.sizes(rows)
        if not (is_loud := sizes > _LOUD * self.ordinary).any():
            return rows
        rows, factors = rows.copy(), self.ordinary / sizes[is_loud, None]
        rows[is_loud] = self.centres + (rows[is_loud] - self.centres) * factors
        return rows


class Limit(NamedTuple):
    """How a step shrinks the rows of its batch."""

    data_rms: float  # infinite to shrink none
    only_alone: bool = True

    def factors(self, sizes: Array) -> Array:
        """For rows of this RMS about the mean."""
        if not self.only_alone:
            return 1 / np.maximum(sizes / (_LONG * self.data_rms), 1)
        second = np.partition(sizes, -2)[-2] if len(sizes) > 1 else 0.0
        is_alone = sizes > _ALONE * max(second, _LONG * self.data_rms)
        return 1 / np.where(is_alone, sizes / self.data_rms, 1)

    def shrink(self, rows: Array, unit: float) -> Array:
        """In place. The rows are centred, and in multiples of `unit`."""
        factors = self.factors(unit * row_sizes(rows))
        rows[factors < 1] *= factors[factors < 1, None]
        return rows


def _column_medians(values: Array) -> Array:
    """The entry at or below the median, without NaN, or 0 if there is none. Sorts `values`."""
    values.sort(axis=0)
    ranks = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.nan_to_num(values[ranks, np.arange(values.shape[1])])
