"""Orthogonal matching pursuit (OMP): greedy codes that ignore the prior.

Each step adds the atom that is most correlated with the residual, and refits all the codes by
least squares. The residual itself is never formed. With ``q`` the unit part of the new atom that
is orthogonal to those before, the correlations lose ``(q · x) B q``, and ``B q`` follows from the
Gram matrix. It stops at a given count, or else when the residual is no larger than the noise.

Reference: Rubinstein, Zibulevsky and Elad (2008), "Efficient implementation of the K-SVD algorithm
using batch orthogonal matching pursuit".
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import inline, kernel
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import combine
from .._kernels.simd import if_greater, lanes, load, maximum, padded, padded_copy, splat, store
from .._model.standard import Problem
from .._types import Array
from . import gram
from .gram import SKEW, Dictionary, fill_gram_row
from .interface import Engine, Request, SparseCodes, Task
from .supports import Supports, set_residual

_DEPENDENT = 1e-10  # an atom whose squared sine to the support is below this lies in its span
_NEGLIGIBLE = 1e-24  # a squared correlation below this share of |x|² is only rounding


class _Block(NamedTuple):
    correlations: Array  # B x, which the kernel overwrites
    powers: Array  # |x|²
    goals: Array  # the squared residual at which to stop
    observed: Array  # 1 or 0 for each feature; no rows at all if nothing is missing
    inverse_norms: Array  # 1 / |b|², or 0 for a zero atom. One row for all, or one for each.


class _Work(NamedTuple):
    members: Array
    images: Array  # B q, for each member
    values: Array  # q · x, and in the end the codes
    column: Array
    weights: Array  # the inverse norms, but 0 for an atom that cannot enter
    sums: Array
    masked: Array
    best: Array  # by lane of a register: the highest score, and the register that it was in
    places: Array


class MatchingPursuit(Engine):
    tasks = frozenset({Task.PURSUIT})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.dictionary, self.squares = gram.prepare(problem.atoms), problem.atoms.T**2

    @property
    def row_cost(self) -> int:
        """Too little to limit a block, which must be large for its matrix product to be fast."""
        return 1

    def sparse_codes(self, rows: Array) -> SparseCodes:
        (n_atoms, n_features), count = self.problem.atoms.shape, self.request.n_nonzero
        capacity = min(n_atoms, n_features, count or n_atoms)
        dictionary, found = self.dictionary, Supports.empty(rows, capacity)
        observed, norms = np.zeros((0, n_features)), self.squares.sum(axis=0)[None]
        rows, n_observed = found.rows, found.observed.sum(axis=1)
        if np.any(n_observed < n_features):
            dictionary, observed = gram.for_holes(dictionary), found.observed
            norms = observed @ self.squares
        is_visible = norms > 1e-24 * self.squares.sum(axis=0)
        block = _Block(
            rows @ dictionary.by_feature[:n_features],
            np.einsum("ij,ij->i", rows, rows),
            n_observed if count is None else np.full(len(rows), -np.inf),
            observed,
            padded_copy(is_visible / np.where(is_visible, norms, 1))[: len(norms)],
        )
        work = _Work(
            np.zeros(capacity, np.uintp),
            padded(capacity, n_atoms + SKEW),
            *(padded(size) for size in (capacity, capacity, n_atoms, n_atoms, n_features, 1, 1)),
        )
        _pursue_rows(dictionary, block, work, found)
        return found.as_codes(n_atoms, np.ones(len(rows), bool))


@kernel
def _pursue_rows(dictionary: Dictionary, block: _Block, work: _Work, found: Supports) -> None:
    for i in range(len(found.rows)):
        size = found.sizes[i] = _pursue(dictionary, block, i, work)
        # The images at the members' own places form a triangular factor of their Gram matrix.
        for a in range(size - 1, -1, -1):
            value = work.values[a]
            for later in range(a + 1, size):
                value -= work.images[a, work.members[later]] * work.values[later]
            work.values[a] = value / work.images[a, work.members[a]]
            found.members[i, a], found.values[i, a] = work.members[a], work.values[a]
        set_residual(dictionary.atoms, found, i)


@inline
def _pursue(dictionary: Dictionary, block: _Block, i: int, work: _Work) -> int:
    correlations, left, size = block.correlations[i], block.powers[i], 0
    inverse_norms = block.inverse_norms[min(i, len(block.inverse_norms) - 1)]
    for j in range(0, len(correlations), lanes(correlations)):
        store(work.weights, j, load(inverse_norms, j))
    while size < len(work.members) and left > block.goals[i]:
        allow_interrupt()
        j, score = _most_correlated(correlations, work)
        if not score > _NEGLIGIBLE * block.powers[i]:
            break
        work.weights[j] = 0
        if len(block.observed):
            fill_gram_row(dictionary, block.observed[i], j, work.masked)
        squared_length = dictionary.gram[j, j]
        for a in range(size):
            work.column[a] = work.images[a, j]
            squared_length -= work.column[a] ** 2
        if not squared_length > _DEPENDENT * dictionary.gram[j, j]:
            continue
        scale = 1 / math.sqrt(squared_length)
        value = correlations[j] * scale
        combine(work.sums, work.column, work.images, size, 0, len(correlations))
        for at in range(0, len(correlations), lanes(correlations)):
            image = (load(dictionary.gram, (j, at)) - load(work.sums, at)) * splat(
                correlations, scale
            )
            store(work.images, (size, at), image)
            store(correlations, at, load(correlations, at) - splat(correlations, value) * image)
        work.members[size], work.values[size] = j, value
        left -= value * value
        size += 1
    return size


@inline
def _most_correlated(correlations: Array, work: _Work) -> tuple[int, float]:
    """The atom with the largest squared correlation for its norm, and that score."""
    width = lanes(correlations)
    even = odd = even_place = odd_place = place = splat(correlations, 0)
    for at in range(0, len(correlations), 2 * width):
        a, b = load(correlations, at), load(correlations, at + width)
        a, b = a * a * load(work.weights, at), b * b * load(work.weights, at + width)
        even_place, even = if_greater(a, even, place, even_place), maximum(a, even)
        odd_place, odd = if_greater(b, odd, place, odd_place), maximum(b, odd)
        place += splat(correlations, 2 * width)
    store(work.best, 0, maximum(odd, even))
    store(work.places, 0, if_greater(odd, even, odd_place + splat(correlations, width), even_place))
    lane = 0
    for other in range(1, width):
        lane = other if work.best[other] > work.best[lane] else lane
    return int(work.places[lane]) + lane, work.best[lane]
