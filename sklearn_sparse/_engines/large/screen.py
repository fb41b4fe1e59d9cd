"""Shortlists: for each row, the atoms that correlate most with its residual.

Atoms and residuals are at most of unit length here, so float32 can neither overflow nor err by
more than `Screen.margin`. The product is taken in tiles, each searched while it is in the cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.compile import kernel, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import float32_error, inner
from ..._kernels.simd import (
    greater_bits,
    if_greater,
    lane_max,
    lane_sum,
    lanes,
    load,
    lowest_bit,
    maximum,
    padded,
    splat,
    store,
)
from ..._types import Array
from ..._vectors import normalised
from ..interface import Engine

_BLOCK_ROWS = 512  # enough for a fast product, since each block reads all atoms again
_BLOCK_ENTRIES = 2**20
_TILE_ATOMS = 512
_TILE_ENTRIES = 2**17  # for a few rows, tiles are wider
_RUN = 64  # scores are compared with a list's floor this many at a time, a bit for each
INVISIBLE = 1e-24  # an atom with less than this share of its energy in the observed features


class ShortlistEngine(Engine):
    """Its codes are never dense, so the number of atoms does not limit its blocks."""

    @property
    def block_rows(self) -> int:
        return int(np.clip(_BLOCK_ENTRIES // self.problem.atoms.shape[1], 1, _BLOCK_ROWS))


class Shortlists(NamedTuple):
    """Row `i` lists ``atoms[i, :counts[i]]``. No other atom scores above ``floors[i]``."""

    atoms: Array
    scores: Array
    counts: Array
    floors: Array


class Screen:
    """A float32 copy of the atoms, each divided by its entry of `scales`."""

    def __init__(self, atoms: Array, scales: Array) -> None:
        self.n_atoms, n_features = atoms.shape
        # Zero atoms fill up the last run of a tile.
        self.atoms = padded(-(-self.n_atoms // _RUN) * _RUN, n_features, dtype=np.float32)
        corner = self.atoms[: self.n_atoms, :n_features]
        np.divide(atoms, np.where(scales > 0, scales, 1)[:, None], out=corner, casting="same_kind")
        self.margin = float32_error(n_features)

    def shortlists(
        self, residuals: Array, lengths: Array, signed: bool, observed: Array | None = None
    ) -> Shortlists:
        """About ``lengths[i]`` atoms for row `i`, by their product with its unit residual.

        If `signed`, the product's size counts. With `observed`, which marks each row's features,
        it is divided by the atom's length there.
        """
        n_rows, n_features = residuals.shape
        units = normalised(residuals)[0].astype(np.float32)
        scores = padded(n_rows, 2 * (int(lengths.max()) + _RUN), dtype=np.float32)[:n_rows]
        lists = Shortlists(
            np.empty(scores.shape, np.uint32), scores, np.zeros(n_rows, int), np.zeros(n_rows)
        )
        width = _TILE_ATOMS * max(_TILE_ENTRIES // (_TILE_ATOMS * n_rows), 1)
        for first in range(0, len(self.atoms), width):
            atoms = self.atoms[first : first + width, :n_features]
            tile = units @ atoms.T
            if observed is not None:
                energies = observed.astype(np.float32) @ np.square(atoms).T
                tile /= np.sqrt(np.where(energies > INVISIBLE, energies, np.inf))
            _collect(tile, first, signed, lengths, first + width >= len(self.atoms), lists)
        return lists


@kernel
def _collect(
    tile: Array, first: int, signed: bool, lengths: Array, is_last: bool, lists: Shortlists
) -> None:
    """Append the scores that are above the floor, and raise the floor whenever a list is full."""
    allow_interrupt()
    mirror = splat(tile, -1.0 if signed else 1.0)
    for i in range(len(tile)):
        scores, atoms = lists.scores[i], lists.atoms[i]
        count, floor = lists.counts[i], np.float32(lists.floors[i])
        for start in range(0, tile.shape[1], _RUN):
            above = 0
            for j in range(0, _RUN, lanes(tile)):
                values = load(tile, (i, start + j))
                above |= greater_bits(maximum(values, mirror * values), floor) << j
            while above:  # each turn clears a bit
                k = np.uintp(start + lowest_bit(above))
                scores[np.uintp(count)], atoms[np.uintp(count)] = (
                    abs(tile[i, k]),
                    first + np.intp(k),
                )
                count, above = count + 1, above & (above - 1)
            if count >= 2 * lengths[i]:
                count, floor = _trim(scores, atoms, count, floor, lengths[i])
        if is_last and count > lengths[i]:
            count, floor = _trim(scores, atoms, count, floor, lengths[i])
        lists.counts[i], lists.floors[i] = count, floor


@step
def _trim(scores: Array, atoms: Array, count: int, low: float, length: int) -> tuple[int, float]:
    """Keep nearly `length` of the best, by bisection. Returns their number and the new floor."""
    store(scores, count, splat(scores, 0))
    peaks = splat(scores, 0)
    for j in range(0, count, lanes(scores)):
        peaks = maximum(peaks, load(scores, j))
    high, n_above = lane_max(peaks), 0
    while n_above < 0.9 * length:
        middle: Any = np.float32((low + high) / 2)
        if not low < middle < high:
            break
        above = splat(scores, 0)
        for j in range(0, count, lanes(scores)):
            above += if_greater(load(scores, j), middle, 1, 0)
        if lane_sum(above) > length:
            low = middle
        else:
            high, n_above = middle, int(lane_sum(above))
    kept, n_ties = 0, length - n_above
    for k in range(count):
        score, is_tie = scores[k], (scores[k] == high) & (n_ties > 0)
        scores[np.uintp(kept)], atoms[np.uintp(kept)] = score, atoms[k]
        kept += (score > high) | is_tie
        n_ties -= is_tie
    return kept, high


@step
def scan(screen: Array, listed: Array, residual: Array, unit: Array, out: Array) -> float:
    """Put the listed atoms' products with the unit residual in `out`. Returns its length before.

    `unit` is float32 scratch, padded like the screen.
    """
    length = math.sqrt(inner(residual, residual))
    for f in range(len(residual)):
        unit[f] = residual[f] * (1 / length if length > 0 else 0.0)
    last = len(listed) - 1
    for k in range(0, len(listed), 4):
        p, q = listed[k], listed[min(k + 1, last)]
        r, s = listed[min(k + 2, last)], listed[min(k + 3, last)]
        a = b = c = d = splat(screen, 0)
        for f in range(0, screen.shape[1], lanes(screen)):
            part = load(unit, f)
            a, b = a + part * load(screen, (p, f)), b + part * load(screen, (q, f))
            c, d = c + part * load(screen, (r, f)), d + part * load(screen, (s, f))
        out[k], out[k + 1] = lane_sum(a), lane_sum(b)
        out[k + 2], out[k + 3] = lane_sum(c), lane_sum(d)
    return length
