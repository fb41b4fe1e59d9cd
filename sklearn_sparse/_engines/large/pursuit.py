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
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import inner, subtract
from ..._kernels.simd import padded
from ..._model.standard import Problem
from ..._types import Array
from ..interface import Request, SparseCodes, Task
from ..supports import Supports, set_residual
from .screen import INVISIBLE, Screen, Shortlists, scan
from .size import is_large
from .supports import SparseEngine

_ATOMS_PER_LISTED = 64
_FEATURES_PER_STEP = 24  # a list goes stale as the steps taken with it span more of the space
_DEPENDENT = 1e-10  # an atom whose squared sine to the support is below this lies in its span
_NEGLIGIBLE = 1e-12  # a correlation below this share of |x| is only rounding
_TOLERANCE = 1e-9  # on a member's correlation with the residual, as a share of |x|
_PENDING, _VERIFIED, _IN_DOUBT = range(3)


class _Round(NamedTuple):
    pending: Array
    lists: Shortlists
    goals: Array  # the squared residual at which a row stops
    status: Array


class _Work(NamedTuple):
    # By place in the support.
    basis: Array  # orthonormal
    factor: Array  # each member in that basis
    parts: Array  # the row in that basis
    # By place in the list.
    weights: Array  # 1 over the observed share of the atom's length, or 0 once it cannot enter
    scores: Array
    # By feature.
    unit: Array


class ShortlistPursuit(SparseEngine):
    tasks = frozenset({Task.PURSUIT})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.atoms = np.ascontiguousarray(problem.atoms)
        self.screen = Screen(self.atoms, np.sqrt(np.einsum("ij,ij->i", self.atoms, self.atoms)))

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        return is_large(*problem.atoms.shape)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        (n_atoms, n_features), count = self.atoms.shape, self.request.n_nonzero
        capacity = min(n_atoms, n_features, count or n_atoms)
        found = Supports.empty(rows, capacity)
        goals = found.observed.sum(axis=1) if count is None else np.full(len(rows), -np.inf)
        length = max(n_atoms // _ATOMS_PER_LISTED, 64)
        work = _Work(
            np.zeros((capacity, n_features)),
            np.zeros((capacity, capacity)),
            np.zeros(capacity),
            np.zeros(length),
            np.zeros(length + 4),
            padded(n_features, dtype=np.float32),
        )
        status = np.full(len(rows), _PENDING)
        while len(pending := np.flatnonzero(status == _PENDING)):
            observed = None if found.observed[pending].all() else found.observed[pending]
            lists = self.screen.shortlists(
                found.residuals[pending], np.full(len(pending), length), True, observed
            )
            this_round = _Round(pending, lists, goals, status)
            _pursue_rows(self.atoms, self.screen.atoms, found, this_round, work)
        verified = status == _VERIFIED
        for i in np.flatnonzero(~verified).tolist():
            verified[i] = self._refit(found, i)
        return found.as_codes(n_atoms, verified)

    def _refit(self, found: Supports, i: int) -> bool:
        """Least squares by a method that nearly dependent atoms do not upset."""
        row, size = found.rows[i], found.sizes[i]
        atoms = self.atoms[found.members[i, :size]] * found.observed[i]
        norms = np.linalg.norm(atoms, axis=1)
        found.values[i, :size] = np.linalg.lstsq(atoms.T / norms, row, rcond=None)[0] / norms
        found.residuals[i] = row - found.values[i, :size] @ atoms
        correlations = np.abs(atoms @ found.residuals[i]) / norms
        return bool(np.all(correlations <= _TOLERANCE * np.linalg.norm(row)))


@kernel
def _pursue_rows(atoms: Array, screen: Array, found: Supports, this: _Round, work: _Work) -> None:
    for place, i in enumerate(this.pending):
        row, residual, start = found.rows[i], found.residuals[i], found.sizes[i]
        listed = this.lists.atoms[place][: this.lists.counts[place]]
        floor = this.lists.floors[place] * math.sqrt(inner(residual, residual))
        for f in range(len(row)):
            residual[f] = row[f]
        for a in range(start):
            _add(atoms, found, i, np.intp(found.members[i, a]), work, a)
        _set_weights(screen, listed, found.observed[i], work.weights)

        size, least = start, _NEGLIGIBLE * math.sqrt(inner(row, row))
        end = min(start + max(len(row) // _FEATURES_PER_STEP, 1), len(work.parts))
        while size < end and inner(residual, residual) > this.goals[i]:
            best, correlation = _most_correlated(screen, listed, residual, work)
            if not correlation > (max(least, floor) if size > start else least):
                break
            work.weights[best] = 0
            size += _add(atoms, found, i, np.intp(listed[best]), work, size)
        found.sizes[i] = size
        if size in (start, len(work.parts)) or inner(residual, residual) <= this.goals[i]:
            this.status[i] = _VERIFIED if _set_values(atoms, found, i, work) else _IN_DOUBT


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
        if abs(work.scores[k]) * work.weights[k] > score:
            best, score = k, abs(work.scores[k]) * work.weights[k]
    return best, score * length


@step
def _add(atoms: Array, found: Supports, i: int, j: int, work: _Work, size: int) -> bool:
    """Make atom `j` a member by a Gram-Schmidt step, unless it lies in the members' span."""
    allow_interrupt()
    vector = work.basis[size]
    for f in range(len(vector)):
        vector[f] = atoms[j, f] * found.observed[i, f]
    squared_norm = inner(vector, vector)
    for a in range(size):
        work.factor[size, a] = inner(vector, work.basis[a])
        subtract(vector, work.factor[size, a], work.basis[a])
    left = inner(vector, vector)
    if not left > _DEPENDENT * squared_norm:
        return False
    work.factor[size, size] = math.sqrt(left)
    for f in range(len(vector)):
        vector[f] *= 1 / math.sqrt(left)
    work.parts[size], found.members[i, size] = inner(vector, found.residuals[i]), j
    subtract(found.residuals[i], work.parts[size], vector)
    return True


@step
def _set_values(atoms: Array, found: Supports, i: int, work: _Work) -> bool:
    """Solve for the values, and check them against the atoms themselves."""
    row, residual, values, size = found.rows[i], found.residuals[i], found.values[i], found.sizes[i]
    for a in range(size - 1, -1, -1):
        value = work.parts[a]
        for later in range(a + 1, size):
            value -= work.factor[later, a] * values[later]
        values[a] = value / work.factor[a, a]
    set_residual(atoms, found, i)
    allowed, is_met = _TOLERANCE**2 * inner(row, row), True
    for a in range(size):
        squared_norm = inner(work.factor[a][: a + 1], work.factor[a][: a + 1])
        is_met &= inner(residual, atoms[found.members[i, a]]) ** 2 <= allowed * squared_norm
    return is_met
