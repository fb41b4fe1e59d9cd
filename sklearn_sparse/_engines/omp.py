"""Orthogonal matching pursuit (OMP): greedy codes that ignore the prior.

Each step adds the atom that is most correlated with the residual, and refits all the codes by
least squares. The residual itself is never formed. With ``q`` the unit part of the new atom that
is orthogonal to those before, the correlations lose ``(q · x) B q``, and ``B q`` follows from the
Gram matrix. It stops at a given count, or else when the residual is no larger than the noise.
Under a one-sided prior only positive correlations count.

Reference: Rubinstein, Zibulevsky and Elad (2008), "Efficient implementation of the K-SVD algorithm
using batch orthogonal matching pursuit".
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compile import inline, kernel
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import best_lane, combine
from .._kernels.simd import if_greater, lanes, load, maximum, padded, padded_copy, splat, store
from .._model.standard import Problem
from .._types import Array
from .gram import SKEW, Dictionary, Layouts, fill_gram_row
from .interface import Engine, Request, SparseCodes, Task
from .refit import continue_pursuit
from .supports import Supports, set_residual

_DEPENDENT = 1e-10  # an atom whose squared sine to the support is below this lies in its span
_NEGLIGIBLE = 1e-24  # a squared correlation below this share of |x|² is only rounding


class _Block(NamedTuple):
    correlations: Array  # B x, which the kernel overwrites
    powers: Array  # |x|²
    goals: Array  # the squared residual at which to stop
    weights: Array  # of the squared correlations. One row for all, or one for each.
    fills_gram: bool  # whether the Gram matrix is blank, and each row fills in what it needs
    floor: float  # to which correlations are raised: 0 under a one-sided prior


class _Work(NamedTuple):
    members: Array
    images: Array  # B q, for each member
    values: Array  # q · x, and in the end the codes
    column: Array
    weights: Array  # those of the block, but 0 for an atom that cannot enter
    sums: Array
    masked: Array
    best: Array  # by lane of a register: the highest score, and the register that it was in
    places: Array


class MatchingPursuit(Engine):
    tasks = frozenset({Task.PURSUIT})

    def __init__(self, problem: Problem, request: Request, by_angle: bool = True) -> None:
        """Unless it chooses `by_angle`, it favours long atoms, as scikit-learn does."""
        super().__init__(problem, request)
        self.layouts, self.by_angle = Layouts(problem.atoms), by_angle
        self.weights = self._weights(problem.squared_norms[None])

    def _weights(self, norms: Array) -> Array:
        """For atoms whose observed parts have these squared norms. An unseen atom gets 0."""
        is_visible = norms > 1e-24 * self.problem.squared_norms
        divisors = np.where(is_visible, norms, 1) if self.by_angle else norms.max() or 1.0
        return padded_copy(is_visible / divisors)[: len(norms)]

    @property
    def row_cost(self) -> int:
        """Too little to limit a block, which must be large for its matrix product to be fast."""
        return 1

    def sparse_codes(self, rows: Array) -> SparseCodes:
        (n_atoms, n_features), count = self.problem.atoms.shape, self.request.n_nonzero
        capacity = min(n_atoms, n_features, count or n_atoms)
        positive, weights, n_observed = self.problem.density.positive, self.weights, n_features
        found = Supports.empty(rows, capacity, self.request.with_residuals or positive)
        has_holes = not found.observed.all()
        if has_holes:
            n_observed = found.observed.sum(axis=1)
            weights = self._weights(found.observed @ self.problem.atoms.T**2)
        fills_gram = has_holes or self.layouts.are_few(len(rows))
        block = _Block(
            found.rows @ self.layouts.by_feature[:n_features],
            np.einsum("ij,ij->i", found.rows, found.rows),
            np.full(len(rows), n_observed if count is None else -np.inf, float),
            weights,
            fills_gram,
            0.0 if positive else -np.inf,
        )
        work = _Work(
            np.zeros(capacity, np.uintp),
            padded(capacity, n_atoms + SKEW),
            *padded(7, max(n_atoms, n_features) + SKEW)[:7],
        )
        dictionary = self.layouts.blank() if fills_gram else self.layouts.shared()
        _pursue_rows(dictionary, block, work, found)
        if positive:
            continue_pursuit(self.problem.atoms, found, block.goals)
        return found.as_codes(n_atoms, np.ones(len(rows), bool))


@kernel
def _pursue_rows(dictionary: Dictionary, block: _Block, work: _Work, found: Supports) -> None:
    for i in range(len(found.rows)):
        size = found.sizes[i] = _pursue(dictionary, block, i, found.observed[i], work)
        # The images at the members' own places form a triangular factor of their Gram matrix.
        for a in range(size - 1, -1, -1):
            value = work.values[a]
            for later in range(a + 1, size):
                value -= work.images[a, work.members[later]] * work.values[later]
            work.values[a] = value / work.images[a, work.members[a]]
            found.members[i, a], found.values[i, a] = work.members[a], work.values[a]
        set_residual(dictionary.atoms, found, i)


@inline
def _pursue(dictionary: Dictionary, block: _Block, i: int, observed: Array, work: _Work) -> int:
    correlations, left, size = block.correlations[i], block.powers[i], 0
    weights = block.weights[min(i, len(block.weights) - 1)]
    for j in range(0, len(correlations), lanes(correlations)):
        store(work.weights, j, load(weights, j))
    while size < len(work.members) and left > block.goals[i]:
        allow_interrupt()
        j, score = _most_correlated(correlations, block.floor, work)
        if not score > _NEGLIGIBLE * block.powers[i]:
            break
        work.weights[j] = 0
        if block.fills_gram:
            fill_gram_row(dictionary, observed, j, work.masked)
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
def _most_correlated(correlations: Array, floor: float, work: _Work) -> tuple[int, float]:
    """The atom with the largest weighted squared correlation, and that score."""
    width, least = lanes(correlations), splat(correlations, floor)
    even = odd = even_place = odd_place = place = splat(correlations, 0)
    for at in range(0, len(correlations), 2 * width):
        a, b = load(correlations, at), load(correlations, at + width)
        a, b = maximum(least, a), maximum(least, b)
        a, b = a * a * load(work.weights, at), b * b * load(work.weights, at + width)
        even_place, even = if_greater(a, even, place, even_place), maximum(a, even)
        odd_place, odd = if_greater(b, odd, place, odd_place), maximum(b, odd)
        place += splat(correlations, 2 * width)
    store(work.best, 0, maximum(odd, even))
    store(work.places, 0, if_greater(odd, even, odd_place + splat(correlations, width), even_place))
    lane = best_lane(work.best)
    return int(work.places[lane]) + lane, work.best[lane]
