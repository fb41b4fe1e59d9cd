"""A smooth first guess at holes of any size.

`fill_smoothly` takes it from ever coarser copies of the item. That averages noise away, but is flat
around each observed entry. `least_curvature` then makes its slope continuous.
"""

import math

import numpy as np
from scipy import ndimage

from .._types import Array
from .._vectors import conjugate_gradients
from . import grid
from .grid import Box

_BLUR = 0.6  # in entries
_COARSE_WEIGHT = 0.01  # of the coarser copy, against 1 for a fully observed neighbourhood
_MOST_STEPS, _TOLERANCE = 300, 1e-4  # of `least_curvature`
_THUMBNAIL_ENTRIES = 2**16
_LEAST_FACTOR = 8  # by which a thumbnail is smaller, since those of all items are held at once
_BLOCK_ENTRIES = 2**18


def fill_smoothly(stack: Array, fallback: Array) -> Array:
    """The stack without NaN. A channel with nothing observed gets its entry of `fallback`."""
    missing = np.isnan(stack)
    if not missing.any():
        return stack
    if stack[0].size == stack.shape[-1]:
        return np.where(missing, fallback, stack)
    whole = tuple(slice(0, length) for length in stack.shape[1:-1])
    guess = enlarge(fill_smoothly(_reduce(stack, 2), fallback), 2, whole)
    blur = (0, *[_BLUR] * len(whole), 0)
    sums = ndimage.gaussian_filter(np.where(missing, 0, stack), blur) + _COARSE_WEIGHT * guess
    weights = ndimage.gaussian_filter(1.0 - missing, blur) + _COARSE_WEIGHT
    return np.where(missing, sums / weights, stack)


def least_curvature(stack: Array, free: Array) -> Array:
    """Move the `free` entries to lower the squared Laplacian, by conjugate gradients.

    The steps are few, so the middle of a large hole stays where it was, and does not overshoot.
    Every item and channel takes its own, and stops by itself.
    """
    axes = grid.spatial_axes(stack)

    def gradient(values: Array) -> Array:
        return free * _laplacian(_laplacian(values))

    def dot(first: Array, second: Array) -> Array:
        return np.sum(first * second, axes, keepdims=True)

    def unfinished(residuals: Array) -> Array:
        return residuals * (dot(residuals, residuals) > goal)

    downhill = -gradient(stack)
    goal = _TOLERANCE**2 * dot(downhill, downhill)
    return stack + conjugate_gradients(gradient, unfinished, downhill, _MOST_STEPS, dot)


def thumbnail(stack: Array, fallback: Array) -> tuple[Array, int]:
    """A small copy of one large item without holes, and the factor by which it is smaller."""
    factor, lengths = _LEAST_FACTOR, stack.shape[1:-1]
    while math.prod(shape := [-(-n // factor) for n in lengths]) > _THUMBNAIL_ENTRIES:
        factor *= 2
    small = np.empty((1, *shape, stack.shape[-1]))
    cell_size = math.prod(min(factor, length) for length in lengths) * stack.shape[-1]
    for box in grid.split((1, *shape), max(_BLOCK_ENTRIES // cell_size, 1)):
        part = stack[tuple(slice(each.start * factor, each.stop * factor) for each in box)]
        small[box] = _reduce(grid.as_float(part), factor)
    return fill_smoothly(small, fallback), factor


def enlarge(small: Array, factor: int, box: Box) -> Array:
    """A part of a stack's items as they are when stretched by `factor`, by linear interpolation."""
    for axis, part in enumerate(box, 1):
        last = small.shape[axis] - 1
        places = np.clip((np.arange(part.start, part.stop) + 0.5) / factor - 0.5, 0, last)
        below = places.astype(int)
        share = (places - below).reshape(-1, *[1] * (small.ndim - 1 - axis))
        low, high = small.take(below, axis), small.take(np.minimum(below + 1, last), axis)
        small = low + share * (high - low)
    return small


def _reduce(stack: Array, factor: int) -> Array:
    """The mean of what is observed in each cell of `factor` entries a side."""
    sums, counts = np.nan_to_num(stack), 1.0 - np.isnan(stack)
    for axis in grid.spatial_axes(stack):
        edges = np.arange(0, stack.shape[axis], factor)
        sums, counts = np.add.reduceat(sums, edges, axis), np.add.reduceat(counts, edges, axis)
    return sums / np.where(counts, counts, np.nan)


def _laplacian(stack: Array) -> Array:
    total = np.zeros_like(stack)
    for axis in grid.spatial_axes(stack):
        steps, view = np.diff(stack, axis=axis).swapaxes(0, axis), total.swapaxes(0, axis)
        view[:-1] += steps
        view[1:] -= steps
    return total
