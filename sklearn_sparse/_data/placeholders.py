"""Placeholders: values such as −9999 that stand for a missing entry. They are not data.

A placeholder lies far outside its column, in any share of the rows, and is one of two kinds:

- **A usual code,** such as −999.9 or 65535, three times as far from zero as the data on its side.
  One that could be a reading, as 99 or one just past the column's end could, must also recur.
- **A value that recurs,** or is round among fractions, `_FAR` times as far from the column's centre
  as the data on its side. It must be one of few such values, in a column of many.

All else is real: zeros, rare flags, saturated pixels, heavy tails, rare sources and far clusters.

    found = Placeholders.find(sample)      # or `in_table(rows, sample)`, which reads every block
    found = found.updated(batch)           # in a stream, before each batch is masked
    is_placeholder = found.mask(block)     # or `found.as_nan(block)`
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._types import Array
from .rows import Rows

_NINES = [10**digits - 0.1**places for digits in range(3, 10) for places in range(3)]
_CODES = [*_NINES, 2**15 - 1, 2**15, 2**16 - 1, 2**31]
_USUAL_CODES = np.array([*_CODES, *np.negative(_CODES), 99, -99, -99.9, -99.99], np.float32)
_NEVER = (0, 255, 1023, 4095)  # nothing, and the levels at which pixels saturate
_HUGE = 1e19  # the fill values of scientific formats lie beyond this
_FAR, _PAST_THE_END = 20, 2  # times as far from a column's centre as the data on that side
_MOST_VALUES = 3  # far ones in a column. More are a tail or a cluster.
_FEWEST_VALUES = 12  # in a column that has a centre. Fewer are the levels of a flag or a category.
_RECURS = 3  # times as often as the column's rarest value, so that repeated rows do not count


class Placeholders(NamedTuple):
    """What is known of a table. All fields are arrays, so ``_asdict()`` can be saved as it is."""

    low: Array  # of each column's data. These three are NaN until they are known.
    high: Array
    centre: Array
    values: Array  # the placeholders that were found, other than codes that leave no doubt

    @classmethod
    def none(cls, n_columns: int) -> Placeholders:
        """Masks nothing."""
        high = np.full(n_columns, np.inf)
        return cls(-high, high, np.zeros(n_columns), np.zeros(0))

    @classmethod
    def find(cls, sample: Array) -> Placeholders:
        low, high, centre = np.full((3, sample.shape[1]), np.nan)
        return cls(low, high, centre, np.zeros(0)).updated(sample)

    @classmethod
    def in_table(cls, rows: Rows, sample: Array) -> Placeholders:
        """Those of the sample, and those that are too rare to be in it."""
        found = cls.find(sample)
        return rows.fold(lambda block, _: found.updated(block), cls.merge, None)

    def mask(self, rows: Array) -> Array:
        """Which entries are placeholders. No row depends on another."""
        is_far = self._is_far_for_a_code(rows)
        if len(self.values):
            is_far |= self.is_far(rows)
        if is_far.any():
            is_far &= np.isin(rows, self.values) | ~self._could_be_read(rows)
            is_far[is_far] = self._is_listed(rows[is_far])
        return is_far

    def as_nan(self, rows: Array) -> Array:
        """The rows with NaN for each placeholder. They are copied only if they have any."""
        mask = self.mask(rows)
        return np.where(mask, np.nan, rows) if mask.any() else rows

    def merge(self, other: Placeholders) -> Placeholders:
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        centre = np.where(np.isnan(self.centre), other.centre, self.centre)
        return Placeholders(low, high, centre, np.union1d(self.values, other.values))

    def updated(self, rows: Array) -> Placeholders:
        """With what these rows add. A value must recur among them: a stream may repeat its rows."""
        if not len(rows):
            return self
        ends, margin = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]), self.high - self.low
        is_near = (ends >= self.low - margin / 2) & (ends <= self.high + margin / 2)
        is_suspect = self._is_far_for_a_code(ends) | self.is_far(ends)
        if not (is_new := (~is_near | is_suspect).any(axis=0)).any():
            return self
        needs_search = (is_suspect | np.isnan(self.centre))[:, is_new].any()
        if not (needs_search or self._is_listed(ends).any()):  # a tail of real values has grown
            return self.merge(self._replace(low=ends[0], high=ends[1]))._rounded()
        ranges = np.array(self[:3])
        found = self.of_columns(is_new)._with_rows(rows[:, is_new])
        ranges[:, is_new] = found[:3]
        return Placeholders(ranges[0], ranges[1], ranges[2], found.values)

    def of_columns(self, chosen: Array) -> Placeholders:
        return Placeholders(self.low[chosen], self.high[chosen], self.centre[chosen], self.values)

    def _with_rows(self, rows: Array) -> Placeholders:
        is_listed, given = self._is_listed(rows), rows
        rows = np.where(is_listed, np.nan, rows)
        distinct = np.sort(rows, axis=0)
        distinct[1:][distinct[1:] == distinct[:-1]] = np.nan
        distinct.sort(axis=0)
        counts = np.sum(~np.isnan(distinct), axis=0)
        # The range without the outermost values, which are the ones in question.
        ranks = np.array([0 * counts + _MOST_VALUES, counts - 1 - _MOST_VALUES, counts // 2])
        inner = np.take_along_axis(distinct, ranks.clip(0, len(rows) - 1), axis=0)
        low, high, centre = np.where(counts >= _FEWEST_VALUES, inner, np.nan)
        known = self.merge(Placeholders(low, high, centre, self.values))
        is_far = known.is_far(distinct)
        is_far &= is_far.sum(axis=0) <= _MOST_VALUES
        values: list[float] = []
        for column in np.flatnonzero(is_far.any(axis=0)):
            values += _chosen(distinct[is_far[:, column], column], rows[:, column])
        distinct[is_far] = np.nan
        low, high = np.fmin.reduce(distinct), np.fmax.reduce(distinct)
        known = known.merge(Placeholders(low, high, known.centre, np.array(values)))
        varies, known = known.low < known.high, known._rounded()
        in_doubt = is_listed & known._is_far_for_a_code(given) & known._could_be_read(given)
        in_doubt &= (in_doubt.sum(axis=0) > 1) & varies
        return known._replace(values=np.union1d(known.values, given[in_doubt]))

    def _rounded(self) -> Placeholders:
        """Ranges are kept coarse, since a table's extremes may all lie in one record."""
        low, high, centre, values = self
        extent = np.fmin(np.fmin(centre - low, high - centre), high - low)
        step = np.where(extent > 0, np.ldexp(0.25, np.frexp(extent)[1]), np.spacing(np.abs(low)))
        return Placeholders(low - low % step, high + -high % step, centre - centre % step, values)

    def _is_far_for_a_code(self, rows: Array) -> Array:
        """A few levels, such as prices, may lie far apart. A mask's are 0 and a type's largest."""
        most = np.fmax(self.high, 0) * np.where(np.isnan(self.centre), 10, 3)
        is_far = (rows < 3 * np.fmin(self.low, 0)) | (rows > most)
        if (is_zero := (self.low == 0) & (self.high == 0)).any():
            is_far &= ~(is_zero & np.isin(rows, (2**15 - 1, 2**16 - 1)))
        return is_far

    def _could_be_read(self, rows: Array) -> Array:
        return (rows == 99) | ~(self.is_far(rows, _PAST_THE_END) | np.isnan(self.centre))

    def is_far(self, rows: Array, times: float = _FAR) -> Array:
        """Which entries lie far outside their columns, be they placeholders or real."""
        scaled = self.centre + (rows - self.centre) / times
        return (scaled < self.low) | (scaled > self.high)

    def _is_listed(self, entries: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.isin(entries.astype(np.float32), _USUAL_CODES) | np.isin(entries, self.values)


def _chosen(far_values: Array, column: Array) -> list[float]:
    """Those of a column's far values that recur, or that no measurement would give."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_round = (values % 100 == 0) & np.any(values % 1)
    is_chosen = (counts >= _RECURS * counts.min()) | is_round | (np.abs(values) > _HUGE)
    return values[is_chosen & np.isin(values, far_values) & ~np.isin(values, _NEVER)].tolist()
