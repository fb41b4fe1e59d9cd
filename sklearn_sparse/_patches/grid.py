"""Where patches lie in an item, and cutting them out."""

import math
from collections.abc import Sequence
from itertools import groupby, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._data.rows import LARGEST
from .._types import Array, Shape

Box = tuple[slice, ...]

_BLOCK_ENTRIES = 2**20
_EXCERPT_POSITIONS = 4096


def as_float(values: Array) -> Array:
    """A float64 copy, checked for infinities."""
    values = np.array(values, dtype=float, order="C")
    if (np.abs(values) > LARGEST).any():
        raise ValueError(
            f"X contains infinity or a value beyond {LARGEST:g}. "
            "It accepts finite numbers, and NaN for a missing entry."
        )
    return values


def patches_per_block(width: int) -> int:
    """How many patches to code at once, if each takes `width` numbers."""
    return max(_BLOCK_ENTRIES // width, 1)


def patch_starts(shape: Shape, patch_shape: Shape, strides: Sequence[int]) -> list[Array]:
    """Where patches start along each axis, so that they cover every entry.

    No step is longer than the patch, and the last patch is flush with the border.
    """
    return [
        np.append(np.arange(0, length - side, min(stride, side)), length - side)
        for length, side, stride in zip(shape, patch_shape, strides, strict=True)
    ]


def windows(stack: Array, patch_shape: Shape) -> Array:
    """A view of all patches, with the axes (item, *start, *patch_shape, channel)."""
    n_axes = len(patch_shape)
    view = sliding_window_view(stack, patch_shape, axis=tuple(range(1, n_axes + 1)))
    return np.moveaxis(view, n_axes + 1, -1)


def flat_index(starts: Sequence[Array], shape: Shape) -> Array:
    """The flat position, in an array of this shape, of every combination of `starts`."""
    return np.ravel_multi_index(np.ix_(*starts), shape).ravel()


def corners_and_offsets(
    shape: Shape, patch_shape: Shape, starts: Sequence[Array]
) -> tuple[Array, Array]:
    """For a stack of this shape, patch `p` is ``stack.ravel()[corners[p] + offsets]``."""
    within = [np.arange(side) for side in (1, *patch_shape, shape[-1])]
    corners = flat_index([np.arange(shape[0]), *starts, np.zeros(1, int)], shape)
    return corners, flat_index(within, shape)


def spatial_axes(stack: Array) -> Shape:
    return tuple(range(1, stack.ndim - 1))


def split(shape: Shape, most: int) -> list[Box]:
    """Cut an array into boxes of similar size, with up to about `most` entries each."""
    counts = [1] * len(shape)
    while math.prod(sides := [-(-n // c) for n, c in zip(shape, counts, strict=True)]) > most:
        counts[sides.index(max(sides))] += 1
    by_axis = (
        [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
        for length, count in zip(shape, counts, strict=True)
    )
    return list(product(*by_axis))


def with_margin(box: Box, margin: int, shape: Shape) -> tuple[Box, Box]:
    """A wider box in an array of this shape, and where `box` lies in that one."""
    outer, inner = [], []
    for part, length in zip(box, shape, strict=True):
        start = max(part.start - margin, 0)
        outer.append(slice(start, min(part.stop + margin, length)))
        inner.append(slice(part.start - start, part.stop - start))
    return tuple(outer), tuple(inner)


def shrunk(patch_shape: Shape, most: int) -> Shape:
    """The patch with its longest sides shortened until it has at most `most` positions."""
    while math.prod(patch_shape) > max(most, 1):
        patch_shape = tuple(min(side, max(patch_shape) - 1) for side in patch_shape)
    return patch_shape


def smallest_shape(stacks: Sequence[Array]) -> Shape:
    """The least length of any item, along each spatial axis."""
    return tuple(np.min([stack.shape[1:-1] for stack in stacks], axis=0).tolist())


def sample_patches(
    stacks: Sequence[Array],
    patch_shape: Shape,
    count: int,
    rng: np.random.Generator,
    units: Sequence[Array] | None = None,
) -> Array:
    """Up to `count` different patches, each equally likely, as (patch, *patch_shape, channel).

    `units` has an array for each stack, with a number for each item that divides its patches.
    """
    grids = [(len(stack), *np.subtract(stack.shape[1:-1], patch_shape) + 1) for stack in stacks]
    firsts = np.cumsum([0, *map(math.prod, grids)])
    chosen = np.sort(rng.choice(firsts[-1], min(count, firsts[-1]), replace=False))
    parts = []
    for number, index in enumerate(np.split(chosen, np.searchsorted(chosen, firsts[1:-1]))):
        if len(index):
            places = np.unravel_index(index - firsts[number], grids[number])
            part = as_float(windows(stacks[number], patch_shape)[places])
            parts.append((part.T / units[number][places[0]]).T if units else part)
    return np.concatenate(parts)


def excerpts(stacks: Sequence[Array], most: int, least_shape: Shape, seed: int) -> list[Array]:
    """float64 stacks with about `most` entries in all: the items, or random parts of them.

    A part is several times as long as `least_shape`, where its item allows.
    """
    if (size := sum(stack.size for stack in stacks)) <= most:
        parts = [as_float(stack) for stack in stacks]
    else:
        side = round(_EXCERPT_POSITIONS ** (1 / len(least_shape)))
        largest, rng = np.maximum(side, np.multiply(2, least_shape)), np.random.default_rng(seed)
        shapes = np.minimum(largest, [stack.shape[1:-1] for stack in stacks])
        wanted = np.array([each[..., 0].size for each in stacks]) / shapes.prod(axis=1)
        counts = rng.multinomial(math.ceil(wanted.sum() * most / size), wanted / wanted.sum())
        parts = [
            sample_patches([stacks[number]], tuple(shapes[number]), counts[number], rng)
            for number in np.flatnonzero(counts).tolist()
        ]
    parts.sort(key=np.shape)
    return [np.concatenate(list(same)) for _, same in groupby(parts, np.shape)]


def observed_mean(values: Array, axis: int | Shape) -> Array:
    """The mean of the entries that are not NaN, or NaN if there are none. It keeps the axes."""
    missing = np.isnan(values)
    if not missing.any():
        return values.mean(axis, keepdims=True)
    counts = np.sum(~missing, axis, keepdims=True)
    sums = np.where(missing, 0, values).sum(axis, keepdims=True)
    return sums / np.where(counts, counts, np.nan)
