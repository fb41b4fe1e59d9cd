"""Entries that are not to be taken at face value: impulses, clipped samples and lone spikes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from .._checks import check_finite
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


def read_clip_levels(value: Any, stacks: list[Array]) -> tuple[float, float]:
    """The low and the high level, infinite where there is none."""
    if value is None:
        return -math.inf, math.inf
    levels = value.tolist() if isinstance(value, np.ndarray) else value
    if not (isinstance(levels, tuple | list) and len(levels) == 2):
        raise ValueError(
            f"clip_levels must be None or (low, high), where either may be None, got {value!r}."
        )
    low = -math.inf if value[0] is None else value[0]
    high = math.inf if value[1] is None else value[1]
    for level in (low, high):
        if level not in (-math.inf, math.inf):
            check_finite("Each of clip_levels", level)
    if low >= high:
        raise ValueError(f"clip_levels must have its low level below its high one, got {value!r}.")
    # In float32, a sample that was clipped at 0.7 lies a little short of it.
    for dtype in {stack.dtype for stack in stacks if stack.dtype.kind == "f"}:
        with np.errstate(over="ignore"):
            low, high = max(low, float(dtype.type(low))), min(high, float(dtype.type(high)))
    return float(low), float(high)


def lone_spikes(stack: Array, contrast: float) -> Array:
    """A mask of entries so far from their neighbours that they would spoil every patch on them."""
    axes, limit = grid.spatial_axes(stack), _SPIKE * contrast
    if not (np.fmax.reduce(stack, axes) - np.fmin.reduce(stack, axes) > limit).any():
        return np.zeros(stack.shape, bool)
    size = (1, *[5 if len(axes) == 1 else 3] * len(axes), 1)
    filled = smooth.fill_smoothly(stack, np.zeros(1))
    return np.abs(stack - ndimage.median_filter(filled, size, mode="mirror")) > limit
