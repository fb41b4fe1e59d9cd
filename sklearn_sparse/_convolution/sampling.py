"""The part of the signals that learning holds in memory."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._types import Array
from .strips import Piece, Strip, group, read_strip, refuse_infinity

_MOST_VALUES = 2**19
_LEAST_LENGTHS = 1024  # the sample may hold so many atom lengths, however many values that is
_PIECE_LENGTHS, _STRIP_LENGTHS = 128, 576


def draw_sample(
    signals: Sequence[Array], length: int, centred: bool, rng: np.random.Generator
) -> tuple[list[Strip], Array, float]:
    """Strips of randomly drawn pieces, the level taken off each channel, and the strips' unit."""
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

    parts = [signals[piece.item][piece.start : piece.stop] for piece in chosen]
    values = np.concatenate(parts, dtype=float)
    if (is_empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(f"Channel {np.argmax(is_empty)} of X has no observed value to learn from.")
    refuse_infinity(values)
    level = np.nanmedian(values, axis=0) if centred else np.zeros(n_channels)
    unit = float(np.nanmax(np.abs(values - level))) or 1.0
    runs = group(sorted(chosen), length, _STRIP_LENGTHS * length)
    return [read_strip(signals, run, length, level, unit) for run in runs], level, unit
