"""Signals are cut into pieces, and the pieces laid end to end in strips of a bounded size.

Between two pieces lie missing samples, so an event may hang over either end of a signal, and no
piece affects another.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array
from .products import Activations, synthesize

_GAP = 3  # atom lengths before and after each piece. No solver's window reaches across so many.


class Strip(NamedTuple):
    values: Array  # (sample, channel), with zero for a missing value
    observed: Array  # of the same shape: 1.0 or 0.0
    n_missing: Array  # the running count of samples that miss a value, from 0
    bounds: Array  # for each piece, where it starts and stops in the strip

    def less(self, part: Array) -> "Strip":
        return self._replace(values=(self.values - part) * self.observed)

    def residual(self, activations: Activations, atoms: Array) -> Array:
        result = synthesize(activations, atoms, len(self.values))
        np.subtract(self.values, result, out=result)
        result *= self.observed
        return result


def _room(n_samples: int, length: int) -> int:
    """A whole number of atom lengths, so that a piece meets the same windows in any strip."""
    return (-(-n_samples // length) + _GAP) * length


def group(pieces: Sequence[Array], length: int, size: int) -> Iterator[slice]:
    """The runs of pieces that fill about `size` samples."""
    first = filled = 0
    for number, piece in enumerate(pieces):
        room = _room(len(piece), length)
        if filled and filled + room > size:
            yield slice(first, number)
            first, filled = number, 0
        filled += room
    yield slice(first, None)


def make_strip(pieces: Sequence[Array], length: int, level: Array, unit: float) -> Strip:
    """The pieces less `level`, in multiples of `unit`."""
    starts = np.cumsum([_GAP * length, *(_room(len(piece), length) for piece in pieces)])
    bounds = np.c_[starts[:-1], starts[:-1] + [len(piece) for piece in pieces]]
    values = np.full((starts[-1], len(level)), np.nan)
    for piece, (start, stop) in zip(pieces, bounds, strict=True):
        values[start:stop] = piece
    missing = np.isnan(values)
    values -= level
    values /= unit
    values[missing] = 0
    return Strip(values, 1.0 - missing, np.r_[0, np.cumsum(missing.any(axis=1))], bounds)
