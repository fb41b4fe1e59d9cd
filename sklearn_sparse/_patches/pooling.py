"""An item's features: the sizes of its patches' codes, averaged over a grid of cells.

Cells are overlapping triangular windows, so a small shift of the item changes its features little.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._tasks import run_tasks
from .._types import Array, Shape
from . import grid


def cell_weights(n_patches: int, n_cells: int) -> Array:
    """Along one axis, the weight of each patch in each cell. A cell's weights add up to 1."""
    patches, cells = ((np.arange(count) + 0.5) / count for count in (n_patches, n_cells))
    weights = np.maximum(1 - np.abs(patches - cells[:, None]) * min(n_patches, n_cells), 0)
    return weights / weights.sum(axis=1, keepdims=True)


class _Block(NamedTuple):
    """Several small items, or a part of a large one."""

    stack: Array
    units: Array  # a divisor for each item
    first_row: int  # of the output
    starts: list[Array]  # of the patches along each axis. Below zero is beyond the border.
    weights: list[Array]


@dataclass(frozen=True)
class Pooler:
    encode: Callable[[Array], Array]  # flattened patches
    n_codes: int
    patch_shape: Shape
    strides: Shape
    n_cells: Shape  # along each axis
    units: Callable[[Array], Array] | None  # a divisor for each item of a stack

    def pool(self, stacks: Sequence[Array], out: Array, n_jobs: int | None, verbose: int) -> None:
        """Add each item's averages to its row of `out`, cell by cell."""

        def collect(block: _Block, sums: Array) -> None:
            out[block.first_row : block.first_row + len(sums)] += sums

        run_tasks(self._sums, collect, list(self._blocks(stacks)), n_jobs, verbose)

    def _blocks(self, stacks: Sequence[Array]) -> Iterator[_Block]:
        first_row = 0
        for stack in stacks:
            # Patches overhang the border, so that what lies there is seen near their middle too.
            margins = [side // 4 for side in self.patch_shape]
            shape = tuple(np.add(stack.shape[1:-1], np.multiply(2, margins)))
            padded_starts = grid.patch_starts(shape, self.patch_shape, self.strides)
            starts = [each - margin for each, margin in zip(padded_starts, margins, strict=True)]
            counts = tuple(map(len, starts))
            weights = list(map(cell_weights, counts, self.n_cells))
            units = self.units(stack) if self.units else np.ones(len(stack))
            width = max(self.n_codes, math.prod(self.patch_shape) * stack.shape[-1])
            most = grid.patches_per_block(width)
            n_items = max(most // max(math.prod(counts), math.prod(self.n_cells)), 1)
            boxes = grid.split(counts, most)
            for first in range(0, len(stack), n_items):
                for box in boxes:
                    yield _Block(
                        stack[first : first + n_items],
                        units[first : first + n_items],
                        first_row + first,
                        [each[part] for each, part in zip(starts, box, strict=True)],
                        [each[:, part] for each, part in zip(weights, box, strict=True)],
                    )
            first_row += len(stack)

    def _sums(self, block: _Block) -> Array:
        stack, counts = block.stack, [len(each) for each in block.starts]
        covered = [
            np.clip(np.arange(starts[0], starts[-1] + side), 0, length - 1)  # repeats the border
            for starts, side, length in zip(
                block.starts, self.patch_shape, stack.shape[1:-1], strict=True
            )
        ]
        tile = grid.as_float(stack[np.ix_(np.arange(len(stack)), *covered)])
        tile /= block.units.reshape(-1, *[1] * (tile.ndim - 1))
        corners, offsets = grid.corners_and_offsets(
            tile.shape, self.patch_shape, [each - each[0] for each in block.starts]
        )
        sums = np.abs(self.encode(tile.take(corners[:, None] + offsets)))
        for axis, weights in enumerate(block.weights):
            n_done = len(stack) * math.prod(self.n_cells[:axis])
            sums = weights @ sums.reshape(n_done, counts[axis], -1)
        return sums.reshape(len(stack), -1)
