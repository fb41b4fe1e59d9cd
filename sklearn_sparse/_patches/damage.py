"""Entries that are not to be taken at face value: impulses, clipped samples and lone spikes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._types import Array
from . import grid, smooth
from .impulses import Impulses

_SPIKE = 20  # contrasts from the median of the neighbours


class Damage(NamedTuple):
    """What the user asked to have removed."""

    impulses: Sequence[Impulses] = ()  # one for each channel, or none
    low: float = -math.inf
    high: float = math.inf

    def without_impulses(self, stack: Array) -> Array:
        """The stack with NaN in their place."""
        if not self.impulses:
            return stack
        found = [each.find(stack[..., channel]) for channel, each in enumerate(self.impulses)]
        return np.where(np.stack(found, axis=-1), np.nan, stack)

    def sides(self, stack: Array) -> Array:
        """1 where an entry was cut off from above, -1 from below, and otherwise 0."""
        return (stack >= self.high).astype(np.int8) - (stack <= self.low)

    def beyond_levels(self, restored: Array, sides: Array, dtype: type) -> Array:
        """Move the clipped entries that fall short of their level to just beyond it."""
        low = np.nextafter(dtype(self.low), dtype(-math.inf))
        high = np.nextafter(dtype(self.high), dtype(math.inf))
        return restored.clip(np.where(sides > 0, high, -np.inf), np.where(sides < 0, low, np.inf))


def lone_spikes(stack: Array, contrast: float) -> Array:
    """A mask of entries so far from their neighbours that they would spoil every patch on them."""
    axes, limit = grid.spatial_axes(stack), _SPIKE * contrast
    if not (np.fmax.reduce(stack, axes) - np.fmin.reduce(stack, axes) > limit).any():
        return np.zeros(stack.shape, bool)
    size = (1, *[5 if len(axes) == 1 else 3] * len(axes), 1)
    filled = smooth.fill_smoothly(stack, np.zeros(1))
    return np.abs(stack - ndimage.median_filter(filled, size, mode="mirror")) > limit
