"""Removing noise and filling holes, one tile at a time.

A tile goes into units in which its noise has one level, and its holes get a smooth guess. Its
patches are then rebuilt from their sparse codes and averaged into a draft, which a few passes of
`groups.refine` improve.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._types import Array, Shape
from . import grid, groups, smooth
from .damage import Damage, lone_spikes
from .declip import declip
from .grid import Box
from .stabiliser import Stabiliser

_TILE_ENTRIES = 2**22  # in all the patches of a tile, without its margin
_MOST_GROUP_ENTRIES = 128  # in one patch of a group, whose cost grows as the cube
_SEARCH_RADIUS = {1: 1000, 2: 16, 3: 5}  # by the number of axes: about 1,000 candidates or more
_SLACKS = (0.3, 0.15, 0.1, 0.05)  # of the passes over holes, as shares of the patches' contrast


class Tile(NamedTuple):
    """The same box in one or more items of one size."""

    restorer: "Restorer"
    numbers: list[int]  # of the items
    box: Box
    thumbnail: tuple[Array, int] | None  # of an item that has holes and several tiles


@dataclass(frozen=True)
class Restorer:
    rebuild: Callable[[Array], Array]  # rows from their own codes
    n_codes: int
    coding_noise: float  # the deviation that `rebuild` removes, which is at least `noise`
    stabiliser: Stabiliser
    damage: Damage
    contrast: float  # the RMS of centred patches
    channel_means: Array
    patch_shape: Shape
    stride: int
    smooth_share: float = 0.0  # of the smooth guess in a filled entry

    def tiles(self, items: Sequence[Array], numbers: Iterable[int]) -> Iterator[Tile]:
        """Work of a steady size: large items are cut up, and small ones are taken together."""
        size = math.prod(self._group_shape(1)) * len(self.channel_means)
        most, by_shape = _TILE_ENTRIES // max(size, 64), defaultdict(list)
        for number in numbers:
            by_shape[items[number].shape[:-1]].append(number)
        for shape, same in by_shape.items():
            boxes, count = grid.split(shape, most), max(most // math.prod(shape), 1)
            for first in range(0, len(same), count):
                item, thumbnail = items[same[first]], None
                if len(boxes) > 1 and np.isnan(item.min()):
                    thumbnail = smooth.thumbnail(item[None], self.channel_means)
                yield from (Tile(self, same[first : first + count], b, thumbnail) for b in boxes)

    def restore(self, items: Sequence[Array], tile: Tile, outputs: Sequence[Array]) -> None:
        """Restore the tile with a margin around it, so that no seam shows, and write it out."""
        outer, inner = grid.with_margin(tile.box, self._margin, items[tile.numbers[0]].shape[:-1])
        given = np.stack([items[number][outer] for number in tile.numbers])
        given = self.damage.without_impulses(grid.as_float(given))
        sides, observed = self.damage.sides(given), self.stabiliser.forward(given)
        # Spikes are signal. They sit out as holes, and come back as they were.
        spikes = lone_spikes(observed, self.contrast)
        observed[spikes] = np.nan
        if sides.any():
            observed = declip(observed, np.where(spikes, 0, sides))
        restored = self.stabiliser.inverse(self._restore(observed, tile, outer))
        is_clean = (self.stabiliser.deviations == 0) & ~np.isnan(given) & (sides == 0)
        restored = np.where(spikes | is_clean, given, restored)
        if sides.any():
            restored = self.damage.beyond_levels(restored, sides, outputs[0].dtype.type)
        for number, item in zip(tile.numbers, restored, strict=True):
            outputs[number][tile.box] = item[inner]

    @property
    def noise(self) -> float:
        return self.stabiliser.level

    @property
    def _margin(self) -> int:
        return max(self._radius, *self.patch_shape)

    @property
    def _radius(self) -> int:
        return _SEARCH_RADIUS[len(self.patch_shape)]

    def _group_shape(self, share: float) -> Shape:
        shape = grid.shrunk(self.patch_shape, _MOST_GROUP_ENTRIES // len(self.channel_means))
        return tuple(math.ceil(share * side) for side in shape)

    def _restore(self, observed: Array, tile: Tile, outer: Box) -> Array:
        missing = np.isnan(observed)
        if not (self.noise or missing.any()):
            return observed
        guess = self._guess(observed, tile, outer)
        draft = self._draft(observed, guess)
        if missing.any():
            for settings in self._passes_over_holes():
                draft = groups.refine(observed, draft, settings)
        filled = np.where(missing, draft + self.smooth_share * (guess - draft), observed)
        if not self.noise:
            return filled
        for settings in self._passes_over_noise():
            draft = groups.refine(filled, draft, settings)
        return draft

    def _guess(self, observed: Array, tile: Tile, outer: Box) -> Array:
        known, missing = observed, np.isnan(observed)
        if tile.thumbnail:
            # Deep in a hole, only the whole item can say what neighbouring tiles should agree on.
            is_deep = ndimage.minimum_filter(missing, (1, *[self._margin] * len(outer), 1))
            coarse = self.stabiliser.forward(smooth.enlarge(*tile.thumbnail, outer))
            known = np.where(is_deep, coarse, observed)
        guess = smooth.fill_smoothly(known, self.stabiliser.forward(self.channel_means))
        return guess if self.noise else smooth.least_curvature(guess, np.isnan(known))

    def _draft(self, observed: Array, guess: Array) -> Array:
        """The average of the patches as their codes rebuild them."""
        shape, n_channels = observed.shape[1:-1], observed.shape[-1]
        # Averaging many overlaps removes noise, but fills holes no better than a few do.
        strides = [max(self.stride, 1 if self.noise else side // 2) for side in self.patch_shape]
        starts = grid.patch_starts(shape, self.patch_shape, strides)
        corners, offsets = grid.corners_and_offsets(observed.shape, self.patch_shape, starts)
        sums, weights = np.zeros((2, observed.size))
        count = grid.patches_per_block(max(self.n_codes, len(offsets)))
        for first in range(0, len(corners), count):
            index = corners[first : first + count, None] + offsets
            rows = observed.take(index)
            share_seen = 1 - np.isnan(rows).mean(axis=1)
            # A patch that is mostly hole would be a poor guess, and a clean, whole one needs none.
            useful = (share_seen >= 0.25) & ((share_seen < 1) | (self.noise > 0))
            if not useful.any():
                continue
            index, rows = index[useful], rows[useful]
            means = guess.take(index).reshape(len(index), -1, n_channels).mean(axis=1)
            means = np.tile(means, len(offsets) // n_channels)
            rebuilt = self.rebuild(rows - means) + means
            sums += np.bincount(index.ravel(), rebuilt.ravel(), observed.size)
            weights += np.bincount(index.ravel(), minlength=observed.size)
        draft = np.where(weights > 0, sums / np.maximum(weights, 1), guess.ravel())
        draft = draft.reshape(observed.shape)
        # Codes that remove more than the noise also remove detail, so put that share back.
        detail = 1 - (self.noise / self.coding_noise) ** 2
        return draft + detail * np.nan_to_num(observed - draft)

    def _passes_over_holes(self) -> Iterator[groups.Pass]:
        """The draft is trusted more with each pass."""
        shape = self._group_shape(0.75)
        for slack in _SLACKS:
            yield groups.Pass(
                patch_shape=shape,
                step=6,
                radius=(self._radius + 1) // 2,
                # Near copies of a signal's patch are mostly its own shifts, which share its hole.
                group_size=150 if len(shape) == 1 else 48,
                n_restored=12,
                noise=self.noise,
                slack=slack * self.contrast,
            )

    def _passes_over_noise(self) -> Iterator[groups.Pass]:
        """Smaller patches and groups in the second pass recover finer detail."""
        for share, group_size in ((1, 40), (0.75, 24)):
            shape = self._group_shape(share)
            yield groups.Pass(
                patch_shape=shape,
                step=min((max(shape) + 1) // 2, 4),
                radius=self._radius,
                group_size=group_size,
                n_restored=group_size,
                noise=self.noise,
            )
