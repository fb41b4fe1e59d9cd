"""Orthogonal matching pursuit without a Gram matrix.

Finding the best of all atoms would take a product for each step. Here one product gives a
shortlist that serves several steps: for as long as its best atom correlates more with the residual
than any unlisted atom did. So a step can pass over an atom that has gained since the last product.
The values are checked in float64 to be those of least squares on the chosen atoms.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.compile import kernel, step
from ..._kernels.linalg import inner
from ..._kernels.simd import padded
from ..._model.standard import Problem
from ..._types import Array
from ..interface import Request, SparseCodes, Task
from ..refit import Factors, add_member, continue_pursuit, set_values, solve_row
from ..supports import Supports
from .screen import INVISIBLE, Screen, ShortlistEngine, Shortlists, scan
from .size import is_large

_ATOMS_PER_LISTED = 64
_FEATURES_PER_STEP = 24  # a list goes stale as the steps taken with it span more of the space
_NEGLIGIBLE = 1e-12  # a correlation below this share of |x| is only rounding
_PENDING, _VERIFIED, _IN_DOUBT = range(3)


class _Round(NamedTuple):
    pending: Array
    lists: Shortlists
    goals: Array  # the squared residual at which a row stops
    status: Array


class _Work(NamedTuple):
    factors: Factors
    mirror: float  # −1 if a negative correlation counts too, or else 1
    # By place in the list.
    weights: Array  # 1 over the observed share of the atom's length, or 0 once it cannot enter
    scores: Array
    # By feature.
    unit: Array


class ShortlistPursuit(ShortlistEngine):
    tasks = frozenset({Task.PURSUIT})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.atoms = np.ascontiguousarray(problem.atoms)
        self.screen = Screen(self.atoms, np.sqrt(problem.squared_norms))

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        return is_large(*problem.atoms.shape)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        (n_atoms, n_features), count = self.atoms.shape, self.request.n_nonzero
        capacity = min(n_atoms, n_features, count or n_atoms)
        found = Supports.empty(rows, capacity)
        goals = found.observed.sum(axis=1) if count is None else np.full(len(rows), -np.inf)
        length, positive = max(n_atoms // _ATOMS_PER_LISTED, 64), self.problem.density.positive
        work = _Work(
            Factors.empty(capacity, n_features),
            1.0 if positive else -1.0,
            np.zeros(length),
            np.zeros(length + 4),
            padded(n_features, dtype=np.float32),
        )
        status = np.full(len(rows), _PENDING)
        while len(pending := np.flatnonzero(status == _PENDING)):
            observed = None if found.observed[pending].all() else found.observed[pending]
            lists = self.screen.shortlists(
                found.residuals[pending], np.full(len(pending), length), not positive, observed
            )
            this_round = _Round(pending, lists, goals, status)
            _pursue_rows(self.atoms, self.screen.atoms, found, this_round, work)
        verified = status == _VERIFIED
        for i in np.flatnonzero(~verified).tolist():
            verified[i] = solve_row(self.atoms, found, i, False)
        if positive:
            continue_pursuit(self.atoms, found, goals)
        return found.as_codes(n_atoms, verified)


@kernel
def _pursue_rows(atoms: Array, screen: Array, found: Supports, this: _Round, work: _Work) -> None:
    capacity = found.values.shape[1]
    for place, i in enumerate(this.pending):
        row, residual, start = found.rows[i], found.residuals[i], found.sizes[i]
        listed = this.lists.atoms[place][: this.lists.counts[place]]
        floor = this.lists.floors[place] * math.sqrt(inner(residual, residual))
        for f in range(len(row)):
            residual[f] = row[f]
        for a in range(start):
            add_member(atoms, found, i, np.intp(found.members[i, a]), work.factors, a)
        _set_weights(screen, listed, found.observed[i], work.weights)

        size, least = start, _NEGLIGIBLE * math.sqrt(inner(row, row))
        end = min(start + max(len(row) // _FEATURES_PER_STEP, 1), capacity)
        while size < end and inner(residual, residual) > this.goals[i]:
            best, correlation = _most_correlated(screen, listed, residual, work)
            if not correlation > (max(least, floor) if size > start else least):
                break
            work.weights[best] = 0
            size += add_member(atoms, found, i, np.intp(listed[best]), work.factors, size)
        found.sizes[i] = size
        if size in (start, capacity) or inner(residual, residual) <= this.goals[i]:
            this.status[i] = _VERIFIED if set_values(atoms, found, i, work.factors) else _IN_DOUBT


@step
def _set_weights(screen: Array, listed: Array, observed: Array, weights: Array) -> None:
    has_holes = inner(observed, observed) < len(observed)
    for k, j in enumerate(listed):
        energy = 0.0 if has_holes else 1.0
        for f in range(len(observed) if has_holes else 0):
            energy += observed[f] * screen[j, f] ** 2
        weights[k] = 1 / math.sqrt(energy) if energy > INVISIBLE else 0.0


@step
def _most_correlated(
    screen: Array, listed: Array, residual: Array, work: _Work
) -> tuple[int, float]:
    """A place in the list, and that atom's correlation for its observed length."""
    length, best, score = scan(screen, listed, residual, work.unit, work.scores), 0, 0.0
    for k in range(len(listed)):
        own = max(work.scores[k], work.mirror * work.scores[k]) * work.weights[k]
        if own > score:
            best, score = k, own
    return best, score * length
