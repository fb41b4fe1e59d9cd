"""Finding rows that are too large to belong with the rest, such as those that hold a sentinel.

Dropping a real row is worse than keeping a wild one, and sparse data has heavy tails, rare events
and far minorities. So size alone proves nothing. Wild rows must lie above a gap in the rows' sizes
that even a power-law tail through the rows below would not explain. And they must be one of:

- **Sentinels:** rows that are ordinary but for one value, which recurs or looks chosen: a usual
  one such as −9999, or a whole number in a column of fractions. Real values recur too, so it
  must be one of only a few in its column, and not the level of a rare flag.
- **Strays:** rows of any shape, which are too few to be a part of the data. A stream cannot know
  whether later rows will fill the gap, so there it must be vast.

Reference: Hill (1975), "A simple general approach to inference about the tail of a distribution",
for the gaps between the largest values.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..._vectors import row_sizes
from ..moments import Moments

_MIN_ROWS = 7  # ordinary ones
_MAX_SENTINELS, _MAX_STRAYS = 0.1, 0.005  # as shares of the weight
_CHANCE = 1e-6  # that an ordinary row, or an ordinary gap, is taken for a wild one
_UPPER = 0.05  # the share of the ordinary rows that count as their largest
_MIN_RATIO = 6.0  # a wild row is at least this many times the size of those
_MIN_GAP, _VAST_GAP = 3.0, 300.0
_NINES = [10**digits - 0.1**places for digits in range(2, 8) for places in range(3)]
_USUAL_VALUES = np.array([*_NINES, 2**15 - 1, 2**15, 2**16 - 1], np.float32)  # of either sign
_MAX_PLACEHOLDERS = 3  # different ones in a column. More are rounded readings.
_NEIGHBOURS = 10  # the rows just below a gap, which show how heavy the tail is there


class Suspects(NamedTuple):
    """The rows that are large enough to be wild. Each field has an entry for each."""

    numbers: Array
    weights: Array
    sizes: Array
    columns: Array  # of the entry that lies furthest out
    values: Array  # of that entry
    look_chosen: Array  # whether that value does
    rests: Array  # the size without the entries of that value


class Screen(NamedTuple):
    """A row's size is its RMS about the centres, in units of the scales."""

    centres: Array
    scales: Array
    has_fractions: Array  # for each column
    is_flag: Array  # for each column, whether it has one value in nearly all rows
    sample: Array  # the sizes of some rows, descending, and without zeros
    past: Moments | None  # of a stream, if the rows are its next batch

    @classmethod
    def fit(cls, sample: Array, per_feature: bool, past: Moments | None = None) -> "Screen":
        centres, scales = robust_frame(sample, per_feature)
        sizes = np.sort(row_sizes((sample - centres) / scales))[::-1]
        has_fractions = np.any(sample > np.floor(sample), axis=0)
        n_others = np.sum(np.abs(sample - centres) > 0, axis=0)
        is_flag = n_others <= _MAX_SENTINELS * np.sum(~np.isnan(sample), axis=0)
        return cls(centres, scales, has_fractions, is_flag, sizes[sizes > 0], past)

    @property
    def bar(self) -> float:
        """Only rows above this size are looked at one by one."""
        if len(self.sample) < _MIN_ROWS:
            return np.inf
        return _MIN_RATIO / _MIN_GAP * float(self.sample[len(self.sample) // 2])

    def suspects(self, rows: Array, weights: Array) -> Suspects:
        deviations = (rows - self.centres) / self.scales
        sizes = row_sizes(deviations)
        index = np.flatnonzero((sizes > self.bar) & (weights > 0))
        columns = np.argmax(np.nan_to_num(np.abs(deviations[index])), axis=1)
        values = rows[index, columns]
        is_usual = np.isin(np.abs(values).clip(max=1e30).astype(np.float32), _USUAL_VALUES)
        look_chosen = is_usual | ((values == np.floor(values)) & self.has_fractions[columns])
        rests = row_sizes(np.where(rows[index] == values[:, None], 0, deviations[index]))
        return Suspects(index, weights[index], sizes[index], columns, values, look_chosen, rests)

    def wild(self, suspects: Suspects, whole: Moments, in_stream: bool) -> Array:
        """The numbers of the wild rows. `whole` is of all the rows that were looked at."""
        order = np.argsort(-suspects.sizes, kind="stable")
        found = Suspects(*(field[order] for field in suspects))
        sizes = np.append(found.sizes, self.sample[self.sample <= self.bar])
        if self.past is not None:
            whole = self.past.merge(whole)
            # What the stream has kept so far is ordinary, however large.
            usual = np.hypot(self.past.column_spreads, self.past.means - self.centres)
            sizes = np.maximum(sizes, row_sizes(usual[None] / self.scales))
        shares = np.cumsum(found.weights) / whole.weight
        is_apart = (sizes[:-1] > _MIN_GAP * sizes[1:])[: len(shares)]
        for count in 1 + np.flatnonzero(is_apart)[::-1]:
            above, share = Suspects(*(field[:count] for field in found)), shares[count - 1]
            is_one_row = share * whole.n_rows < 1.5
            if not (share <= _MAX_SENTINELS or is_one_row):
                continue
            is_vast = sizes[count - 1] > _VAST_GAP * sizes[count]
            are_strays = (share <= _MAX_STRAYS or is_one_row) and (is_vast or not in_stream)
            if (are_strays or self._are_sentinels(above, sizes[count])) and (
                self._is_beyond_tail(sizes, count, whole.n_rows, is_vast)
            ):
                return np.sort(above.numbers)
        return found.numbers[:0]

    def _is_beyond_tail(self, sizes: Array, count: int, n_rows: int, is_vast: bool) -> bool:
        """Whether the first `count` sizes are too far above the others for a power law."""
        least, ordinary = sizes[count - 1], self.sample[self.sample < sizes[count - 1]]
        if len(ordinary) < _MIN_ROWS:
            return False
        upper, lower = int(_UPPER * len(ordinary)), max(len(ordinary) // 4, 3)
        # In a power-law tail, log size rises by `slope` each time the share above falls by e.
        slope = np.log(ordinary[upper] / ordinary[lower]) / np.log((lower + 0.5) / (upper + 0.5))
        near = np.log(sizes[count : count + 1 + min(_NEIGHBOURS, lower)])
        slope = max(slope, np.mean(near - near[-1]))
        # The log gap below the k largest sizes is exponential, with mean slope / k.
        is_wide = count * np.log(least / sizes[count]) > slope * np.log(_UPPER * n_rows / _CHANCE)
        is_far = np.log(least / ordinary[upper]) > slope * np.log(_UPPER / _CHANCE)
        return bool(is_vast or ((is_wide or is_far) and least > _MIN_RATIO * ordinary[upper]))

    def _are_sentinels(self, rows: Suspects, ordinary_size: float) -> bool:
        columns = np.unique(np.c_[rows.columns, rows.values], axis=0)[:, 0]
        are_few = np.unique(columns, return_counts=True)[1].max() <= _MAX_PLACEHOLDERS
        recur = 2 * len(np.unique(rows.values)) <= len(np.unique(rows.rests))
        are_marked = rows.look_chosen | (recur & ~self.is_flag[rows.columns])
        are_ordinary = np.median(rows.rests) < _MIN_GAP * ordinary_size
        return bool(are_few and are_marked.all() and are_ordinary)


def wild_among(rows: Array, per_feature: bool) -> Array:
    """The numbers of the wild rows of a table that is all at hand."""
    screen = Screen.fit(rows, per_feature)
    return screen.wild(screen.suspects(rows, np.ones(len(rows))), Moments.of(rows), in_stream=False)


def robust_frame(sample: Array, per_feature: bool, center: bool = True) -> tuple[Array, Array]:
    """Each column's median and scale. With noise `per_feature` each has its own units."""
    centres = _column_medians(sample.copy()) if center else np.zeros(sample.shape[1])
    if not per_feature:
        return centres, np.ones(sample.shape[1])
    # Leaving out zeros keeps the ones of a rare binary column from looking large.
    deviations = np.abs(sample - centres)
    scales = _column_medians(np.where(deviations > 0, deviations, np.nan))
    return centres, np.where(scales > 0, scales, np.inf)


def _column_medians(values: Array) -> Array:
    """The entry at or below the median, without NaN, or 0 if there is none. Sorts `values`."""
    values.sort(axis=0)
    ranks = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.nan_to_num(values[ranks, np.arange(values.shape[1])])
