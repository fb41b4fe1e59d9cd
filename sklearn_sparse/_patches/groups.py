"""Improving a draft by restoring similar patches together.

A patch coded by itself must pick its atoms from noisy evidence, and often picks wrongly. Similar
patches should share them. So the drafts of a group, which lie in the span of the few atoms that
they use, give the mean `m` and covariance `C` of one Gaussian prior for all its members. Each then
gets its posterior mean, given its observed entries `o`:

    m + C[:, o] (C[o, o] + σ² I)⁻¹ (x[o] − m[o])

This is the second step of non-local Bayes (Lebrun, Buades and Morel, 2013), with holes allowed.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.simd import padded
from .._types import Array, Shape
from . import grid
from .group_kernel import Canvas, Work, find_similar, restore_groups

_LARGEST_SINGLE = 1e15  # squared distances must stay finite in float32


class Pass(NamedTuple):
    """The settings of one sweep over a tile."""

    patch_shape: Shape
    step: int  # between the patches that each seed a group
    radius: int  # of the search for similar patches
    group_size: int
    n_restored: int  # how many of a group, from the most similar on
    noise: float  # the deviation to remove
    slack: float = 0.0  # a deviation that the prior gains in every direction, for a rough draft


def refine(observed: Array, draft: Array, settings: Pass) -> Array:
    """A better draft of a stack. With `slack`, only patches that have holes seed a group."""
    unit = math.hypot(settings.noise, settings.slack)
    scaled, patch_shape = draft / unit, settings.patch_shape
    shape, items = draft.shape[1:-1], np.arange(len(draft))
    every_start = grid.patch_starts(shape, patch_shape, [1] * len(shape))
    counts = tuple(map(len, every_start))
    corners, offsets = grid.corners_and_offsets(draft.shape, patch_shape, every_start)
    seed_starts = grid.patch_starts(shape, patch_shape, [settings.step] * len(shape))
    seeds = grid.flat_index([items, *seed_starts], (len(items), *counts))
    if settings.slack:
        seeds = seeds[np.isnan(observed).take(corners[seeds, None] + offsets).any(axis=1)]
    groups = _find_groups(scaled, seeds, counts, settings)

    sums, weights = np.zeros((2, draft.size))
    canvas = Canvas((observed / unit).ravel(), scaled.ravel(), sums, weights, corners, offsets)
    work = Work.allocate(len(offsets), groups.shape[1])
    restore_groups(canvas, groups, settings.n_restored, (settings.noise / unit) ** 2, 1.0, work)
    restored = unit * sums / np.maximum(weights, 1)
    return np.where(weights > 0, restored, draft.ravel()).reshape(draft.shape)


def _find_groups(draft: Array, seeds: Array, counts: Shape, settings: Pass) -> Array:
    centred = draft - np.median(draft, grid.spatial_axes(draft), keepdims=True)
    single = centred.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype(np.float32)
    view = grid.windows(single, settings.patch_shape)
    n_patches = len(draft) * math.prod(counts)
    size = math.prod(settings.patch_shape) * draft.shape[-1]
    patches = padded(n_patches, size, dtype=np.float32)
    patches[:n_patches, :size].reshape(view.shape)[...] = view
    # A patch in a corner has the fewest others within reach.
    group_size = min(settings.group_size, math.prod(min(n, settings.radius + 1) for n in counts))
    groups = np.zeros((len(seeds), group_size), np.intp)
    three_counts = np.array([1, 1, *counts][-3:])
    radii = np.full(3, settings.radius)
    find_similar(patches, three_counts, radii, seeds, groups, np.zeros(group_size, np.float32))
    return groups
