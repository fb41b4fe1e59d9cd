"""The part of the signals that learning holds in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array
from .missing import NotData, refuse_infinity
from .strips import Strip, group, make_strip

_MOST_VALUES = 2**19
_LEAST_LENGTHS = 1024  # the sample may hold so many atom lengths, however many values that is
_PIECE_LENGTHS, _STRIP_LENGTHS = 128, 576
_LOUD_RANK, _LIMIT = 8, 10  # learning shrinks a value to ten times the eighth largest
_FEWEST_COUNTS = 5  # that a signal spans, if its steps are those of rounding


class Sample(NamedTuple):
    strips: list[Strip]
    level: Array  # taken off each channel
    unit: float  # of the strips
    rounding: Array  # the largest error that rounding to counts makes in each channel, in that unit
    not_data: NotData
    n_placeholders: int


def draw_sample(
    signals: Sequence[Array], length: int, centred: bool, rng: np.random.Generator
) -> Sample:
    """Strips of randomly drawn pieces."""
    pieces = []
    for signal in signals:
        n_pieces = -(-len(signal) // (_PIECE_LENGTHS * length))
        pieces += np.split(signal, np.linspace(0, len(signal), n_pieces + 1).astype(int)[1:-1])
    n_channels, chosen = signals[0].shape[1], []
    room = max(_MOST_VALUES // n_channels, _LEAST_LENGTHS * length)
    for number in rng.permutation(len(pieces)):
        if room > 0 and not np.isnan(pieces[number]).all():
            chosen.append(number)
            room -= len(pieces[number]) + length
    if not chosen:
        raise ValueError("X has nothing to learn from: all of its values are NaN.")

    pieces = [pieces[number] for number in sorted(chosen)]
    values = np.concatenate(pieces, dtype=float)
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Channel {np.argmax(is_empty)} of X has no observed value to learn from.")
    refuse_infinity(values)
    not_data = NotData.find(values, length)
    n_placeholders = int(not_data.placeholders.mask(values).sum())
    values = not_data.as_nan(values)
    level = np.nanmedian(values, axis=0) if centred else np.zeros(n_channels)
    limits = np.array([_limit(sizes) for sizes in np.abs(values - level).T])
    values = values.clip(level - limits, level + limits)
    unit = float(np.nanmax(np.abs(values - level), initial=0)) or 1.0
    pieces = np.split(values, np.cumsum(list(map(len, pieces)))[:-1])
    longest = 2 * length  # a whitened atom
    runs = group(pieces, longest, _STRIP_LENGTHS * length)
    strips = [make_strip(pieces[run], longest, level, unit) for run in runs]
    return Sample(strips, level, unit, _rounding(values) / unit, not_data, n_placeholders)


def _limit(sizes: Array) -> float:
    """A waveform that repeats has many values near its peak. A glitch must not take over."""
    largest = np.sort(sizes[sizes > 0])[-_LOUD_RANK:]
    return float(_LIMIT * largest[0]) if len(largest) == _LOUD_RANK else np.inf


def _rounding(values: Array) -> Array:
    """Half of each channel's smallest step. It is less for pulses that are just on or off."""
    steps = np.diff(np.sort(values, axis=0), axis=0)
    smallest = np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    with np.errstate(over="ignore"):
        n_counts = np.max(np.nansum(steps, axis=0) / smallest)
    return np.nan_to_num(smallest, posinf=0) / 2 * min(n_counts / _FEWEST_COUNTS, 1)
