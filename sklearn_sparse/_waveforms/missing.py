"""Values that are not data: placeholders, and flat stretches where nothing was recorded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.placeholders import Placeholders
from .._types import Array

_RARE = 4  # one run of equal values in so many atom lengths of runs is the longest that is usual
_UNUSUAL = 4  # times as long as that, a run is a flat stretch
_MOST_LENGTHS = 32  # in atom lengths. A tile's margin would not show that a run is longer.


class NotData(NamedTuple):
    placeholders: Placeholders
    longest_run: Array  # of equal values that is still data, for each channel

    @classmethod
    def find(cls, values: Array, length: int) -> NotData:
        """A signal without noise, or with less than one count of it, is flat as a rule."""
        usual = []
        for channel in values.T:
            runs = _run_lengths(channel[~np.isnan(channel)])
            usual += [np.quantile(runs, 1 - 1 / (_RARE * length), method="higher")]
        longest = np.maximum(_UNUSUAL * np.array(usual, float), length)
        longest[longest > _MOST_LENGTHS * length] = np.inf
        return cls(Placeholders.find(values), longest)

    def is_flat(self, values: Array) -> Array:
        """Long runs beside a long stretch without any. Between clean waveforms they are data."""
        result = np.zeros(values.shape, bool)
        for channel, longest in enumerate(self.longest_run):
            if np.count_nonzero(values[1:, channel] == values[:-1, channel]) >= longest:
                runs = _run_lengths(values[:, channel])
                is_long, stops = runs > longest, np.cumsum(runs)
                between = np.r_[(stops - runs)[is_long], len(values)] - np.r_[0, stops[is_long]]
                is_long[is_long] = np.maximum(between[:-1], between[1:]) > _UNUSUAL * longest
                result[:, channel] = is_long.repeat(runs)
        return result

    def as_nan(self, values: Array) -> Array:
        refuse_infinity(values)
        return np.where(self.placeholders.mask(values) | self.is_flat(values), np.nan, values)


def refuse_infinity(values: Array) -> None:
    if np.isinf(values).any():
        raise ValueError("X contains infinity. Use NaN for a missing sample.")


def _run_lengths(values: Array) -> Array:
    return np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True]))
