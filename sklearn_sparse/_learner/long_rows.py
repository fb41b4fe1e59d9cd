"""Keeping very long rows from taking over a fit, without dropping any.

A long row is shrunk towards the mean. It keeps its direction, so a rare source still earns an atom.

- The data's mean and spread count a *loud* row as one of ordinary length.
- A step shrinks every *long* row to a limit, so that a loud minority gets no more than its share.
  Priors with heavy tails are there for such rows, and under them only the search does so.
- After the search, a *stray* counts as a row of ordinary length. It is twice past that limit, and
  no other such row of its batch points the same way, as those of a real source would.
- The search for non-negative parts also lengthens short rows, so that a dark part gets its share.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._model.standard import StandardForm
from .._types import Array
from .._vectors import normalised, row_sizes
from .moments import Moments

_ORDINARY = 0.9  # the quantile of the rows' sizes up to which they are ordinary
_STREAM_ORDINARY = 1.5  # what that quantile is taken to be, in units of a stream's RMS
_LOUD = 4.0  # times that size
_LONG = 5.0  # times the RMS of the data
_STRAY = 2.0  # times that
_SAME_WAY = 0.9  # a cosine
_DARK = 0.1  # times the RMS of the data: a shorter row may be only noise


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

    @classmethod
    def of_stream(cls, past: Moments, per_feature: bool) -> RobustFrame:
        """From the moments so far, for a batch that is too small to show what is ordinary."""
        scales = past.column_spreads if per_feature else np.full(len(past.means), past.spread)
        return cls(past.means, np.where(scales > 0, scales, np.inf), _STREAM_ORDINARY)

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
    is_search: bool = True
    has_heavy_tails: bool = False
    evens_out: bool = False  # a search divides by the root of the size, as light's noise grows

    def factors(self, sizes: Array, take: Callable[[Array], Array]) -> Array:
        """For rows of this RMS about the mean. `take` gives some of them by their indices."""
        most = _LONG * self.data_rms
        factors = 1 / np.maximum(sizes / most, 1)
        if self.is_search and self.evens_out and most < np.inf:
            sizes = np.maximum(sizes / self.data_rms, _DARK)
            return np.minimum(sizes**-0.5, _LONG / sizes)
        if self.is_search:
            return factors
        if self.has_heavy_tails:
            factors[:] = 1
        if (far := np.flatnonzero(sizes > _STRAY * most)).size:
            directions = normalised(np.nan_to_num(take(far)))[0]
            strays = far[np.sum(np.abs(directions @ directions.T) > _SAME_WAY, axis=1) < 2]
            factors[strays] = self.data_rms / sizes[strays]
        return factors

    def shrink(self, rows: Array, unit: float) -> Array:
        """In place. The rows are centred, and in multiples of `unit`."""
        factors = self.factors(unit * row_sizes(rows), rows.__getitem__)
        rows[factors != 1] *= factors[factors != 1, None]
        return rows

    def standard_rows(self, form: StandardForm, rows: Array) -> Array:
        return self.shrink(form.standard_rows(rows), form.unit)


def _column_medians(values: Array) -> Array:
    """The entry at or below the median, without NaN, or 0 if there is none. Sorts `values`."""
    values.sort(axis=0)
    ranks = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.nan_to_num(values[ranks, np.arange(values.shape[1])])
