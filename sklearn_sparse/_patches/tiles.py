"""Work of a steady size: large items are cut into tiles, and small ones are taken together."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array
from . import grid, smooth
from .grid import Box


class Tile(NamedTuple):
    """The same box in one or more items of one size."""

    stacks: list[Array]
    outputs: list[Array]
    box: Box
    restore: Callable[[Tile], Array]
    thumbnail: tuple[Array, int] | None = None  # of an item that has holes and several tiles

    def with_margin(self, margin: int) -> tuple[Box, Box]:
        """A wider box in the items, and where this tile's box lies in that one."""
        outer = tuple(
            slice(max(part.start - margin, 0), min(part.stop + margin, length))
            for part, length in zip(self.box, self.stacks[0].shape[1:-1], strict=True)
        )
        inner = tuple(
            slice(part.start - around.start, part.stop - around.start)
            for part, around in zip(self.box, outer, strict=True)
        )
        return outer, inner

    def read(self, box: Box) -> Array:
        return np.concatenate([grid.as_float(stack[(slice(None), *box)]) for stack in self.stacks])

    def write(self, restored: Array) -> None:
        parts = np.split(restored, np.cumsum([len(each) for each in self.outputs])[:-1])
        for output, part in zip(self.outputs, parts, strict=True):
            output[(slice(None), *self.box)] = part


def cut(
    stacks: Sequence[Array],
    outputs: Sequence[Array],
    most: int,
    fallback: Array,
    restore: Callable[[Tile], Array],
) -> Iterator[Tile]:
    """Tiles of up to about `most` positions. `fallback` fills an empty thumbnail's channels."""
    by_shape = defaultdict(list)
    for stack, output in zip(stacks, outputs, strict=True):
        by_shape[stack.shape[1:-1]].append((stack, output))
    for shape, pairs in by_shape.items():
        boxes = grid.split(shape, most)
        for inputs, results in _batches(pairs, max(most // math.prod(shape), 1)):
            needs_thumbnail = len(boxes) > 1 and np.isnan(inputs[0].min())
            thumbnail = smooth.thumbnail(inputs[0], fallback) if needs_thumbnail else None
            yield from (Tile(inputs, results, box, restore, thumbnail) for box in boxes)


def _batches(
    pairs: list[tuple[Array, Array]], size: int
) -> Iterator[tuple[list[Array], list[Array]]]:
    """Views of up to `size` items, and of their outputs. They come from one stack or from many."""
    count = max(size // max(len(stack) for stack, _ in pairs), 1)
    for first in range(0, len(pairs), count):
        stacks, outputs = zip(*pairs[first : first + count], strict=True)
        for start in range(0, max(map(len, stacks)), size):
            part = slice(start, start + size)
            yield [each[part] for each in stacks], [each[part] for each in outputs]
