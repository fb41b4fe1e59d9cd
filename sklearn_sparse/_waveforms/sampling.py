"""The part of the signals that learning holds in memory."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._types import Array
from .strips import Piece, Strip, group, read_strip, refuse_infinity

_MOST_VALUES = 2**19
_LEAST_LENGTHS = 1024  # the sample may hold so many atom lengths, however many values that is
_PIECE_LENGTHS, _STRIP_LENGTHS = 128, 576
_LOUD_RANK, _OUTLYING = 8, 10  # a value is outlying at ten times the eighth largest


class Sample(NamedTuple):
    strips: list[Strip]
    level: Array  # taken off each channel
    unit: float  # of the strips
    n_outlying: int  # values that were made missing


def draw_sample(
    signals: Sequence[Array], length: int, centred: bool, rng: np.random.Generator
) -> Sample:
    """Strips of randomly drawn pieces."""
    pieces = []
    for item, signal in enumerate(signals):
        n_pieces = -(-len(signal) // (_PIECE_LENGTHS * length))
        edges = np.linspace(0, len(signal), n_pieces + 1).astype(int).tolist()
        pieces += [Piece(item, *ends) for ends in pairwise(edges)]
    n_channels, chosen = signals[0].shape[1], []
    room = max(_MOST_VALUES // n_channels, _LEAST_LENGTHS * length)
    for piece in map(pieces.__getitem__, rng.permutation(len(pieces))):
        if room > 0 and not np.isnan(signals[piece.item][piece.start : piece.stop]).all():
            chosen.append(piece)
            room -= piece.stop - piece.start + length
    if not chosen:
        raise ValueError("X has nothing to learn from: all of its values are NaN.")

    parts = [signals[piece.item][piece.start : piece.stop] for piece in sorted(chosen)]
    values = np.concatenate(parts, dtype=float)
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Channel {np.argmax(is_empty)} of X has no observed value to learn from.")
    refuse_infinity(values)
    level = np.nanmedian(values, axis=0) if centred else np.zeros(n_channels)
    sizes = np.abs(values - level)
    is_outlying = sizes > [_largest_credible(channel) for channel in sizes.T]
    values[is_outlying] = np.nan
    unit = float(np.nanmax(np.abs(values - level), initial=0)) or 1.0
    edges = np.cumsum([0, *map(len, parts)]).tolist()
    runs = group((Piece(0, *ends) for ends in pairwise(edges)), length, _STRIP_LENGTHS * length)
    strips = [read_strip([values], run, length, level, unit) for run in runs]
    return Sample(strips, level, unit, int(is_outlying.sum()))


def _largest_credible(sizes: Array) -> float:
    """A waveform that repeats has many values near its peak. A glitch has few, and a code for
    "missing", such as −9999, has one however often it comes.
    """
    largest = np.unique(sizes[sizes > 0])[-_LOUD_RANK:]
    return float(_OUTLYING * largest[0]) if len(largest) == _LOUD_RANK else np.inf
