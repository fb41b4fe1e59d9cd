"""Lasso codes without a Gram matrix.

In each round a row gets a shortlist for its residual ``r``. The active-set method of
`map.active_set` then finds the best code on its support and that list, in float64, which leaves
the residual ``r'``. An atom ``b`` that is not listed has

    |b · r'| ≤ |b| ((floor + margin) |r| + |r' − r|)

Once that is below the penalty, the code is optimal among all atoms.

Reference: Johnson and Guestrin (2015), "Blitz: a principled meta-algorithm for scaling sparse
optimization", for working sets.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.compile import inline, kernel, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import add_outer, combine, dot, inner, leading_dots
from ..._kernels.simd import lanes, padded, splat, store
from ..._model.standard import Problem
from ..._types import Array
from ..gram import SKEW
from ..interface import Request, SparseCodes, Task
from ..map import fallback
from ..map.active_set import allowance, enter, put_away, settle
from ..supports import Supports
from .screen import Screen, ShortlistEngine, Shortlists, scan
from .size import shortlists_pay

_ATOMS_PER_LISTED = 128  # longer lists cost more to scan than they save in products
_MAX_ROUNDS, _ROUGH_ROUNDS = 100, 2
_ENTRIES_PER_SCAN = 8
_MIN_EXCESS_SHARE = 0.3  # a further atom enters if it keeps this share of the scan's worst excess
_PENDING, _OPTIMAL, _FAILED = range(3)


class _Lasso(NamedTuple):
    atoms: Array
    screen: Array  # the atoms over `longest`, in float32
    longest: float
    margin: float
    penalty: float
    thresholds: Array  # the penalty, once for each atom
    positive: bool


class _Work(NamedTuple):
    # By place in the support, as in `map.active_set`.
    members: Array
    values: Array
    signs: Array
    slopes: Array
    inverse: Array
    overlaps: Array
    direction: Array
    column: Array
    held: Array  # the members' atoms, zero where the row is not observed
    holders: Array  # which atom each row of `held` is, since members move when one leaves
    # By atom: the penalty, but infinite on the support.
    limits: Array
    # By place in the shortlist.
    excesses: Array
    violators: Array
    # By feature.
    residual: Array
    unit: Array


class ShortlistLasso(ShortlistEngine):
    """A `rough` request stops after two rounds, which is near enough for learning."""

    tasks = frozenset({Task.CODES})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        atoms, density = problem.atoms, problem.density
        longest = float(np.sqrt(problem.squared_norms.max()))
        penalty = float(density.cost_gradient(np.ones(1))[0])
        self.screen = Screen(atoms, np.full(len(atoms), longest))
        self.lasso = _Lasso(
            np.ascontiguousarray(atoms),
            self.screen.atoms,
            longest,
            self.screen.margin,
            penalty,
            np.full(len(atoms), penalty),
            density.positive,
        )

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        is_lasso = problem.density.is_laplace and not problem.ridge
        return is_lasso and shortlists_pay(*problem.atoms.shape)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        n_atoms, n_features = self.problem.atoms.shape
        found = Supports.empty(rows, min(n_atoms, n_features))
        status, pending = np.full(len(rows), _PENDING), np.arange(len(rows))
        for _ in range(_ROUGH_ROUNDS if self.request.rough else _MAX_ROUNDS):
            if not len(pending):
                break
            # The members are on the list too, and each must leave room for a rival.
            lengths = max(n_atoms // _ATOMS_PER_LISTED, 16) + 2 * found.sizes[pending]
            lists = self.screen.shortlists(
                found.residuals[pending], lengths, not self.lasso.positive
            )
            _solve_rows(self.lasso, found, pending, lists, self._work(lists), status)
            pending = np.flatnonzero(status == _PENDING)
        failed = status == _FAILED if self.request.rough else status != _OPTIMAL
        codes = found.as_codes(n_atoms, status == _OPTIMAL)
        return fallback.finish_rows(self.problem, rows, codes, failed)

    def _work(self, lists: Shortlists) -> _Work:
        capacity, n_features = min(self.problem.atoms.shape), self.problem.atoms.shape[1]
        by_place = ("values", "signs", "slopes", "overlaps", "direction", "column")
        return _Work(
            members=np.zeros(capacity + 1, np.uintp),
            inverse=padded(capacity, capacity + SKEW),
            limits=self.lasso.thresholds.copy(),
            excesses=np.zeros(lists.atoms.shape[1]),
            violators=np.zeros(lists.atoms.shape[1], np.uint32),
            held=padded(capacity + 1, n_features),
            holders=np.zeros(capacity + 1, np.uintp),
            residual=padded(n_features),
            unit=padded(n_features, dtype=np.float32),
            **{name: padded(capacity) for name in by_place},
        )


@kernel
def _solve_rows(
    lasso: _Lasso, found: Supports, pending: Array, lists: Shortlists, work: _Work, status: Array
) -> None:
    limit = lasso.penalty / lasso.longest
    for place, i in enumerate(pending):
        listed = lists.atoms[place][: lists.counts[place]]
        before, moved = found.residuals[i], 0.0
        length = math.sqrt(inner(before, before))
        if (_best_outsider(found, i, lists, place) + lasso.margin) * length <= limit:
            status[i] = _OPTIMAL
            continue
        size = _take_up(lasso, found, i, work)
        size, is_solved = _solve_row(lasso, found.rows[i], found.observed[i], listed, work, size)

        for f in range(len(before)):
            moved += (work.residual[f] - before[f]) ** 2
            before[f] = work.residual[f]
        if not is_solved:
            status[i] = _FAILED
        elif (lists.floors[place] + lasso.margin) * length + math.sqrt(moved) <= limit:
            status[i] = _OPTIMAL
        elif moved == 0:  # more atoms are in doubt than a list holds
            status[i] = _FAILED
        for a in range(size):
            work.limits[work.members[a]] = lasso.penalty
        put_away(found, i, work, size)


@step
def _best_outsider(found: Supports, i: int, lists: Shortlists, place: int) -> float:
    """A bound on the scores of the atoms outside row `i`'s support."""
    best = lists.floors[place]
    for k in range(lists.counts[place]):
        if lists.scores[place, k] > best:
            is_member = False
            for a in range(found.sizes[i]):
                is_member |= found.members[i, a] == lists.atoms[place, k]
            best = best if is_member else lists.scores[place, k]
    return best


@step
def _take_up(lasso: _Lasso, found: Supports, i: int, work: _Work) -> int:
    """Restore a row's support from the last round, with the inverse of its Gram matrix."""
    for size in range(found.sizes[i]):
        allow_interrupt()
        j, value = found.members[i, size], found.values[i, size]
        squared_norm = _set_overlaps(lasso.atoms, j, found.observed[i], work, size)
        store(work.direction, size - size % lanes(work.values), splat(work.values, 0))
        combine(work.direction, work.overlaps, work.inverse, size, 0, size)
        rate = squared_norm - dot(work.overlaps, work.direction, size)
        work.direction[size] = -1
        add_outer(work.inverse, 1 / rate, work.direction, size + 1)
        work.members[size], work.values[size], work.limits[j] = j, value, np.inf
        work.signs[size] = 1.0 if value > 0 or lasso.positive else -1.0
    return found.sizes[i]


@step
def _set_overlaps(atoms: Array, j: int, observed: Array, work: _Work, size: int) -> float:
    """Atom `j`'s products with the members, over the observed features. Returns its own."""
    _hold_members(atoms, observed, work, size)
    _hold(atoms, j, observed, work, size)
    _member_dots(work.held[size], work, size)
    return dot(work.held[size], work.held[size], len(observed))


@inline
def _hold(atoms: Array, j: int, observed: Array, work: _Work, place: int) -> None:
    for f in range(len(observed)):
        work.held[place, f] = atoms[j, f] * observed[f]
    work.holders[place] = j


@inline
def _hold_members(atoms: Array, observed: Array, work: _Work, size: int) -> None:
    for a in range(size):
        if work.holders[a] != work.members[a]:
            _hold(atoms, np.intp(work.members[a]), observed, work, a)


@inline
def _member_dots(vector: Array, work: _Work, size: int) -> None:
    """Put each member's product with `vector` in `overlaps`."""
    leading_dots(work.overlaps, work.held, vector, size)
    for a in range(size, size + -size % 4):
        work.overlaps[a] = 0


@step
def _solve_row(
    lasso: _Lasso, row: Array, observed: Array, listed: Array, work: _Work, size: int
) -> tuple[int, bool]:
    """The best code on the support and the listed atoms, and whether it was reached."""
    peak = lasso.longest * math.sqrt(inner(row, row))
    for _ in range(50 + 20 * len(work.members)):
        allow_interrupt()
        mismatch, terms = _check_support(lasso, row, observed, work, size)
        tolerance = allowance(lasso.penalty, peak, terms)
        if not mismatch <= tolerance:
            size = settle(lasso.thresholds, work, size)
            continue

        excesses = work.excesses[: _find_violators(lasso, listed, tolerance, work)]
        n_tried, least = 0, tolerance
        while n_tried < _ENTRIES_PER_SCAN:  # each turn clears one of the excesses
            k = _largest(excesses, least)
            if k < 0:
                break
            j, excesses[k] = np.intp(work.violators[k]), 0.0
            squared_norm = _set_overlaps(lasso.atoms, j, observed, work, size)
            correlation = inner(row, work.held[size]) - dot(work.overlaps, work.values, size)
            excess = (correlation if lasso.positive else abs(correlation)) - lasso.penalty
            if excess > least:
                size, has_entered = enter(
                    squared_norm, j, correlation, lasso.penalty, lasso.thresholds, work, size
                )
                if not has_entered:
                    return size, False
                least = max(least, _MIN_EXCESS_SHARE * excess)
            n_tried += excess > least or n_tried > 0
        if n_tried == 0:
            return size, True
    return size, False


@step
def _find_violators(lasso: _Lasso, listed: Array, tolerance: float, work: _Work) -> int:
    """Note and count the listed atoms that may be over their limit, and by how much at most."""
    scale = lasso.longest * scan(lasso.screen, listed, work.residual, work.unit, work.excesses)
    count = 0
    for k, j in enumerate(listed):
        score = work.excesses[k] if lasso.positive else abs(work.excesses[k])
        bound = (score + lasso.margin) * scale
        if bound > lasso.penalty and bound - work.limits[j] > tolerance:
            work.excesses[count], work.violators[count] = bound - lasso.penalty, j
            count += 1
    return count


@step
def _check_support(
    lasso: _Lasso, row: Array, observed: Array, work: _Work, size: int
) -> tuple[float, float]:
    """Set the residual, and put each member's ``correlation − sign × penalty`` in `overlaps`.

    Returns the mean size of those, and the size of the terms that make up a correlation.
    """
    _hold_members(lasso.atoms, observed, work, size)
    combine(work.residual, work.values, work.held, size, 0, len(row))
    for f in range(len(row)):
        work.residual[f] = row[f] - work.residual[f]
    _member_dots(work.residual, work, size)
    mismatch = total = 0.0
    for a in range(size):
        work.overlaps[a] -= work.signs[a] * lasso.penalty
        mismatch += abs(work.overlaps[a])
        total += abs(work.values[a])
    return mismatch / max(size, 1), total * lasso.longest**2


@inline
def _largest(values: Array, least: float) -> int:
    """The place of the largest value above `least`, or −1."""
    best = -1
    for k in range(len(values)):
        if values[k] > least:
            best, least = k, values[k]
    return best
