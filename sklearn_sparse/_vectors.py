"""Arithmetic on many vectors at once. Each is a row: an atom, a sample or a gradient."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ._types import Array


def normalised(vectors: Array) -> tuple[Array, Array]:
    """Unit vectors, and their norms before. A vector of zeros stays so."""
    norms = np.linalg.norm(vectors, axis=1)
    return vectors / np.where(norms > 0, norms, 1)[:, None], norms


def row_dots(left: Array, right: Array) -> Array:
    """The inner products of matching rows, as a column."""
    return np.einsum("ij,ij->i", left, right)[:, None]


def row_sizes(rows: Array) -> Array:
    """The RMS of each row's observed entries."""
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
    if (holed := np.isnan(sizes)).any():
        counts = np.maximum(np.sum(~np.isnan(rows), axis=1)[holed], 1)
        sizes[holed] = np.sqrt(np.nansum(rows[holed] ** 2, axis=1) / counts)
    return sizes


def by_pattern(rows: Array) -> Iterator[tuple[Array, Array]]:
    """For each pattern of missing entries: the rows that have it, and which features they see."""
    observed = ~np.isnan(rows)
    if len(rows) and observed.all():
        yield np.arange(len(rows)), observed[0]
        return
    patterns: dict[bytes, list[int]] = {}
    for number, seen in enumerate(observed):
        patterns.setdefault(seen.tobytes(), []).append(number)
    for index in patterns.values():
        yield np.array(index), observed[index[0]]


def shrunk_rows(rows: Array, most: float) -> Array:
    """With those whose RMS is above `most` scaled down to it."""
    return rows / np.maximum(row_sizes(rows) / most, 1)[:, None]


def principal_axes(rows: Array) -> tuple[Array, Array]:
    """The rows' mean square along each of their principal axes, largest first, and those axes."""
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    return sizes**2 / len(rows), axes


def along_sphere(gradient: Array, atoms: Array) -> Array:
    """The part of a gradient that turns unit atoms and does not stretch them."""
    return gradient - atoms * row_dots(gradient, atoms)


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    right: Array,
    max_steps: int,
    dot: Callable[[Array, Array], Any] = row_dots,
    goal: float = 0.0,
) -> Array:
    """Solve ``times(x) = right`` for each problem that `dot` tells apart. SciPy's takes only one.

    It stops early once the remainders' preconditioned squares add up to no more than `goal`.
    """
    solution, direction, remainder = np.zeros_like(right), np.zeros_like(right), right.copy()
    size, tiny = np.inf, np.finfo(right.dtype).tiny
    for turn in range(max_steps):
        smoothed = precondition(remainder)
        before, size = size, dot(smoothed, remainder)
        if turn and np.sum(size) <= goal:
            break
        direction *= size / (before + tiny)
        direction += smoothed
        product = times(direction)
        length = size / (dot(direction, product) + tiny)
        solution += length * direction
        remainder -= length * product
    return solution
