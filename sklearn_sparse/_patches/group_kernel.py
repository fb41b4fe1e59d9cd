"""Compiled loops: finding similar patches, and restoring each group of them together."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import inline, kernel, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import (
    LEFT_IS_UPPER,
    ONLY_UPPER_NEEDED,
    add_scaled,
    combine,
    dot,
    inverse_cholesky,
    multiply,
)
from .._kernels.simd import lane_sum, lanes, load, padded, splat
from .._types import Array

_LEAST_RIDGE = 1e-9  # as a share of a group's largest variance. It keeps the inverse accurate.


@inline
def _distance(patches: Array, first: int, second: int) -> float:
    even = odd = splat(patches, 0)
    width = lanes(patches)
    for j in range(0, patches.shape[1], 2 * width):
        a = load(patches, (first, j)) - load(patches, (second, j))
        b = load(patches, (first, j + width)) - load(patches, (second, j + width))
        even, odd = even + a * a, odd + b * b
    return lane_sum(even + odd)


@inline
def _replace_worst(members: Array, distances: Array, member: int, distance: float) -> None:
    """Put a patch at the top of a heap, whose top is its most distant patch, and let it sink."""
    place = 0
    while 2 * place + 1 < len(members):  # `place` at least doubles, so this ends
        left = 2 * place + 1
        right = min(left + 1, len(members) - 1)
        child = right if distances[right] > distances[left] else left
        if distances[child] <= distance:
            break
        members[place], distances[place] = members[child], distances[child]
        place = child
    members[place], distances[place] = member, distance


@kernel
def find_similar(
    patches: Array, grid: Array, radius: Array, seeds: Array, groups: Array, distances: Array
) -> None:
    """Fill each row of `groups` with the patches that are most like its seed, nearest first.

    `patches` has a padded row for each point of a `grid` with three axes, item after item. The
    search goes `radius` points each way in the seed's item, and must meet enough to fill a group.
    """
    for g, seed in enumerate(seeds):
        allow_interrupt()
        members = groups[g]
        distances[:] = math.inf
        x, y, z = seed // (grid[1] * grid[2]), seed // grid[2] % grid[1], seed % grid[2]
        first = x - x % grid[0]
        for i in range(max(x - radius[0], first), min(x + radius[0] + 1, first + grid[0])):
            for j in range(max(y - radius[1], 0), min(y + radius[1] + 1, grid[1])):
                line = (i * grid[1] + j) * grid[2]
                for k in range(max(z - radius[2], 0), min(z + radius[2] + 1, grid[2])):
                    # The seed comes first even among equals, so that it is always restored.
                    distance = -1.0 if line + k == seed else _distance(patches, seed, line + k)
                    if distance < distances[0]:
                        _replace_worst(members, distances, line + k, distance)
        for last in range(len(members) - 1, 0, -1):
            member, distance = members[last], distances[last]
            members[last] = members[0]
            _replace_worst(members[:last], distances, member, distance)


class Canvas(NamedTuple):
    """Flat arrays over a tile. The patch at grid point `p` is ``corners[p] + offsets``."""

    observed: Array  # NaN where missing
    draft: Array
    sums: Array
    weights: Array
    corners: Array
    offsets: Array


class Work(NamedTuple):
    members: Array  # a row for each patch of the draft, less their mean
    members_t: Array
    covariance: Array
    root: Array  # the inverse of the covariance's Cholesky factor
    root_t: Array
    precision: Array
    factor: Array  # the Cholesky factor of the precision among a patch's holes
    holes: Array
    mean: Array
    patch: Array
    solved: Array
    column: Array
    sums: Array

    @classmethod
    def allocate(cls, n_entries: int, group_size: int) -> "Work":
        squares = (padded(n_entries, n_entries) for _ in range(5))
        vectors = (padded(n_entries) for _ in range(5))
        members, members_t = padded(group_size, n_entries), padded(n_entries, group_size)
        return cls._make((members, members_t, *squares, np.zeros(n_entries, np.intp), *vectors))


@step
def _fit_gaussian(canvas: Canvas, group: Array, ridge: float, work: Work) -> None:
    """Set the mean and precision of a group of the draft, with `ridge` added to its variances."""
    size, members, mean = len(canvas.offsets), work.members, work.mean
    mean[:] = 0
    for i in range(len(group)):
        corner = canvas.corners[group[i]]
        for j in range(size):
            members[i, j] = canvas.draft[corner + canvas.offsets[j]]
        add_scaled(mean, 1 / len(group), members[i], size)
    for i in range(len(group)):
        add_scaled(members[i], -1.0, mean, size)
        for j in range(size):
            work.members_t[j, i] = members[i, j] / len(group)
    multiply(work.covariance, work.members_t, members, ONLY_UPPER_NEEDED)
    for j in range(size):
        ridge = max(ridge, _LEAST_RIDGE * work.covariance[j, j])
    for j in range(size):
        work.covariance[j, j] += ridge
    inverse_cholesky(work.root, work.covariance, size, work.column, work.sums)
    for i in range(size):
        for j in range(i + 1):
            work.root_t[j, i] = work.root[i, j]
    multiply(work.precision, work.root_t, work.root, LEFT_IS_UPPER)


@step
def _fill_holes(n_holes: int, size: int, work: Work) -> None:
    """Set the holes of `work.patch`, which are zero, to their mean given the other entries."""
    factor, holes, column, sums = work.factor, work.holes, work.column, work.sums
    for i in range(n_holes):
        line = work.precision[holes[i]]
        total = -dot(line, work.patch, size)
        for p in range(i):
            column[p] = factor[p, i]
            total -= column[p] * work.solved[p]
        combine(sums, column, factor, i, i, n_holes)
        scale = 1 / math.sqrt(line[holes[i]] - sums[i])
        for j in range(i + 1, n_holes):
            factor[i, j] = (line[holes[j]] - sums[j]) * scale
        factor[i, i], work.solved[i] = scale, total * scale
    for i in range(n_holes - 1, -1, -1):
        total = work.solved[i]
        for j in range(i + 1, n_holes):
            total -= factor[i, j] * work.solved[j]
        work.solved[i] = work.patch[holes[i]] = total * factor[i, i]


@kernel
def restore_groups(
    canvas: Canvas, groups: Array, n_restored: int, noise: float, ridge: float, work: Work
) -> None:
    """Add the posterior means of each group's first `n_restored` patches to the canvas.

    `noise` is a variance, and `ridge` is at least as large.
    """
    size, patch = len(canvas.offsets), work.patch
    for g in range(len(groups)):
        _fit_gaussian(canvas, groups[g], ridge, work)
        for member in groups[g, :n_restored]:
            allow_interrupt()
            corner, n_holes = canvas.corners[member], 0
            for j in range(size):
                value = canvas.observed[corner + canvas.offsets[j]] - work.mean[j]
                patch[j] = 0.0 if math.isnan(value) else value
                work.holes[n_holes] = j
                n_holes += math.isnan(value)
            _fill_holes(n_holes, size, work)
            combine(work.solved, patch, work.precision, size, 0, size)
            for j in range(size):
                entry = corner + canvas.offsets[j]
                canvas.sums[entry] += work.mean[j] + patch[j] - noise * work.solved[j]
                canvas.weights[entry] += 1
