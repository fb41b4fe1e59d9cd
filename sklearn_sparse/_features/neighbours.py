"""Rows that lie near each other: near copies, and the local means from which atoms are made."""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from sklearn.neighbors import NearestNeighbors

from .._parallel import map_blocks
from .._types import Array
from .._vectors import normalised

SEARCHED_ROWS = 16_384
_MOST_COPIES, _FEWEST_GROUPS = 40, 20
_GAP = 7  # times the mean gap. Chance gives one in a thousand.
_MANY, _ALIKE = 0.05, 0.1  # shares of the rows, and of the squared difference of two labels
_AVERAGED_ROWS = 8


def _nearest(points: Array, queries: Array, count: int) -> tuple[Array, Array]:
    """The distances and indices of `count` points for each query, leaving out the very nearest."""
    search = NearestNeighbors(n_neighbors=min(count + 1, len(points)), algorithm="brute").fit(
        points
    )
    found = map_blocks(lambda block: search.kneighbors(queries[block]), len(queries), 1024)
    distances, indices = (
        np.vstack(each)[:, len(points) > 1 :] for each in zip(*found, strict=True)
    )
    return distances, indices


def near_copies(points: Array, labels: Array, are_classes: bool, searched: Array) -> Array:
    """A group number for each row. Copies are a few rows, with a gap between them and all others.

    Among independent rows, ``k log(r[k + 1] / r[k])`` has the same exponential distribution for
    the distance ``r[k]`` to any neighbour. So a gap shows without a unit or a known dimension.
    Where many rows have copies with like `labels`, which are ranks, the others are taken to have
    as many, though no gap shows.
    """
    alone, most = np.arange(len(points)), min(_MOST_COPIES, len(points) // _FEWEST_GROUPS)
    if most < 2:
        return alone
    distances, indices = _nearest(points, points[searched], most)
    gaps = np.arange(1, most) * np.diff(np.log(distances + 1e-6))
    is_gap = gaps > _GAP * gaps.mean()
    counts = is_gap.any(axis=1) * (is_gap.argmax(axis=1) + 1)
    # A gap counts if another row finds the same set before its own, as no row of a lattice does.
    members = np.column_stack([searched, np.where(np.arange(most) < counts[:, None], indices, -1)])
    _, sets, finders = np.unique(np.sort(members), return_inverse=True, return_counts=True, axis=0)
    has_copies = finders[sets] > 1
    changes = (labels[searched] - labels[indices[:, 0]])[has_copies] ** 2
    is_usual = has_copies.mean() > _MANY and changes.mean() < _ALIKE * 2 * labels.var()
    counts = np.where(has_copies, counts, np.median(counts[has_copies]) if is_usual else 0)
    rows, places = np.nonzero(np.arange(most) < counts[:, None])
    links = np.column_stack([searched[rows], indices[rows, places], 2 * counts[rows] + 2])
    joined = DisjointSet(alone.tolist())
    for row, other, largest in links[np.argsort(distances[rows, places])].astype(int).tolist():
        if joined.subset_size(row) + joined.subset_size(other) <= largest:
            joined.merge(row, other)
    groups = np.array([joined[row] for row in alone.tolist()])
    is_class = 2 * np.bincount(groups)[groups] > np.bincount(labels)[labels]  # cannot be held out
    return np.where(is_class & are_classes, len(points) + alone, groups)


def local_means(points: Array, anchors: Array, copies: Array, seed: int) -> Array:
    """The mean of a few rows near each anchor, no two of which are copies.

    Atoms are made from these, so that a saved model does not hold anyone's record. The mean of an
    anchor's own neighbours would point back at it, so the anchor is first moved as far as they are.
    """
    distinct, centres = points[np.unique(copies, return_index=True)[1]], points[anchors]
    moves = normalised(np.random.default_rng(seed).normal(size=centres.shape))[0]
    centres = centres + moves * _nearest(distinct, centres, 1)[0]
    return distinct[_nearest(distinct, centres, _AVERAGED_ROWS)[1]].mean(axis=1)
