"""MAP codes with exact zeros: an active-set method for the lasso and for concave penalties.

It minimises ``|x − s B|² / 2 + Σ φ(|s_j|)``. With ``G = B Bᵀ``, the residual's correlations are
``c = B x − G s``. A code is optimal when ``c_j = sign(s_j) φ'(|s_j|)`` on its support and ``|c_j|``
is under a threshold elsewhere. Each round recomputes ``c`` from scratch, which is the check of
optimality, and then adds the atoms that violate it most. The inverse of the support's Gram block is
kept up to date. Every move lowers the objective, so ties and duplicate atoms need no care, and
an atom in the span of the support pushes another out before it enters. A concave penalty is
handled by replacing each ``φ`` with its current tangent, and a ridge term by adding it to the
diagonal of ``G``.

For wide rows, ``B x`` may come from a float32 product, with a bound on its error. An atom that
could be over its threshold within that bound gets its float64 value before it is considered, so
the code and its check are those of float64.

References: Lee, Battle, Raina and Ng (2006), "Efficient sparse coding algorithms", for the
lasso. Zou and Li (2008), "One-step sparse estimates in nonconcave penalized likelihood models",
for the tangents.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.compile import inline, kernel, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import (
    add_outer,
    add_scaled,
    best_lane,
    combine,
    dot,
    inner,
    largest,
    move_last_to,
)
from ..._kernels.simd import if_greater, lane_max, lanes, load, maximum, padded, splat, store
from ..._types import Array
from ..gram import SKEW, Dictionary, fill_gram_row
from ..supports import Supports, set_residual
from .penalty import Table, evaluate

_TOLERANCE = 1e-9  # on the optimality conditions, as a share of the penalty's slope
_ROUNDING = 2e-15  # added to that, as a share of the terms that make up a correlation
_DEPENDENT = 1e-13  # an atom whose squared sine to the support is below this lies in its span
_MIN_EXCESS_SHARE = 0.3  # a further atom enters if it keeps this share of the round's worst excess
_CHECK_COST_PER_ENTRY = 1000  # a round admits one more atom for each this many products in a check


class Correlations(NamedTuple):
    """A block of rows as the solver sees them. The last two have one row for all, or one each."""

    values: Array  # B x
    margins: Array  # for each row, the largest error in its `values`
    fills_gram: bool  # whether the Gram matrix is blank, and each row fills in what it needs
    thresholds: Array  # the |c| above which an atom enters; infinite in the padding
    entry_slopes: Array  # φ' of an atom that has just entered


class _Work(NamedTuple):
    # By place in the support, and zero beyond its size.
    members: Array  # which atom
    inverse: Array  # of the support's Gram block
    values: Array
    signs: Array
    slopes: Array  # the φ' that the values answer to
    overlaps: Array  # what `inverse` is about to be applied to
    direction: Array  # and the result
    column: Array
    # By atom.
    current: Array  # c
    limits: Array  # the thresholds, but infinite on the support
    margins: Array  # by how much B x may still be wrong; the limits are lowered by it
    known: Array  # whether the row of a blank Gram matrix is filled in
    # By feature.
    masked: Array
    # By lane of a register: the worst excess of |c| over its limit, and the register it was in.
    excesses: Array
    violators: Array


def make_work(n_atoms: int, n_features: int, capacity: int) -> _Work:
    n_vectors = len(_Work._fields) - 2  # one allocation for all, since each takes a microsecond
    vectors = padded(n_vectors, max(n_atoms, n_features) + SKEW)[:n_vectors]
    return _Work(np.zeros(capacity + 1, np.uintp), padded(capacity, capacity + SKEW), *vectors)


def solve(
    dictionary: Dictionary, found: Supports, rows: Correlations, table: Table, positive: bool
) -> Array:
    """Put the codes and their residuals in `found`, and say which of them were verified."""
    work = make_work(rows.values.shape[1], found.rows.shape[1], found.members.shape[1])
    verified = np.zeros(len(found.rows), bool)
    _solve_rows(dictionary, found, rows, table, positive, work, verified)
    return verified


@kernel
def _solve_rows(
    dictionary: Dictionary,
    found: Supports,
    rows: Correlations,
    table: Table,
    positive: bool,
    work: _Work,
    verified: Array,
) -> None:
    for i in range(len(verified)):
        size, verified[i] = _solve_row(dictionary, found, rows, i, table, positive, work)
        put_away(found, i, work, size)
        set_residual(dictionary.atoms, found, i)


@inline
def put_away(found: Supports, i: int, work: _Work, size: int) -> None:
    """Note a row's support, and clear the work arrays."""
    found.sizes[i], zero = size, splat(work.values, 0)
    for a in range(size):
        found.members[i, a], found.values[i, a] = work.members[a], work.values[a]
    for j in range(0, size, lanes(work.values)):
        store(work.values, j, zero)
        store(work.signs, j, zero)
        store(work.overlaps, j, zero)
        for a in range(size):
            store(work.inverse, (a, j), zero)


@inline
def _solve_row(
    dictionary: Dictionary,
    found: Supports,
    rows: Correlations,
    i: int,
    table: Table,
    positive: bool,
    work: _Work,
) -> tuple[int, bool]:
    rule = min(i, len(rows.thresholds) - 1)
    start, thresholds = rows.values[i], rows.thresholds[rule]
    fills_gram, curved = rows.fills_gram, len(table.segments) > 0
    for j in range(0, len(start), lanes(start)):
        store(work.margins, j, splat(start, rows.margins[i]))
        store(work.limits, j, load(thresholds, j) - rows.margins[i])
        store(work.known, j, splat(start, 0))
    peak = largest(start)

    size = 0
    for _ in range(50 + 20 * len(work.members)):
        allow_interrupt()
        excess = _correlate(dictionary.gram, start, positive, work, size)
        mismatch, tolerance = _mismatch(dictionary.gram, peak, table, work, size)
        if not mismatch <= tolerance:
            size = settle(thresholds, work, size)
            if curved and excess <= tolerance:
                size = _follow_tangents(thresholds, table, tolerance, work, size)
        elif excess <= tolerance:
            return size, True

        for turn in range(lanes(start)):
            lane = best_lane(work.excesses)
            promised, j = work.excesses[lane], int(work.violators[lane]) + lane
            if not promised > tolerance:
                break
            work.excesses[lane] = 0
            if work.margins[j]:
                start[j] = inner(found.rows[i], dictionary.atoms[j])
                work.margins[j], work.limits[j] = 0, thresholds[j]
            for a in range(size):
                work.overlaps[a] = dictionary.gram[work.members[a], j]
            correlation = start[j] - dot(work.overlaps, work.values, size)
            remaining = (correlation if positive else abs(correlation)) - thresholds[j]
            if remaining > (_MIN_EXCESS_SHARE * excess if turn else 0.0):
                if fills_gram and not work.known[j]:
                    fill_gram_row(dictionary, found.observed[i], j, work.masked)
                    work.known[j] = 1
                slope = rows.entry_slopes[rule, j]
                size, entered = enter(
                    dictionary.gram[j, j], j, correlation, slope, thresholds, work, size
                )
                if not entered:
                    return size, False
            if size * len(start) < _CHECK_COST_PER_ENTRY * (turn + 1):
                break
    return size, False


@inline
def _correlate(gram: Array, start: Array, positive: bool, work: _Work, size: int) -> float:
    """Set ``current = B x − G s``, note each lane's worst violator, and return the worst excess."""
    width = lanes(start)
    mirror = splat(start, 1.0 if positive else -1.0)
    worst = where = splat(start, 0)
    j = 0
    while j + 4 * width <= len(start):
        a, b = load(start, j), load(start, j + width)
        c, d = load(start, j + 2 * width), load(start, j + 3 * width)
        for place in range(size):
            value, member = splat(start, work.values[place]), work.members[place]
            a -= value * load(gram, (member, j))
            b -= value * load(gram, (member, j + width))
            c -= value * load(gram, (member, j + 2 * width))
            d -= value * load(gram, (member, j + 3 * width))
        worst, where = _note(a, j, mirror, worst, where, work)
        worst, where = _note(b, j + width, mirror, worst, where, work)
        worst, where = _note(c, j + 2 * width, mirror, worst, where, work)
        worst, where = _note(d, j + 3 * width, mirror, worst, where, work)
        j += 4 * width
    while j < len(start):
        a = load(start, j)
        for place in range(size):
            a -= splat(start, work.values[place]) * load(gram, (work.members[place], j))
        worst, where = _note(a, j, mirror, worst, where, work)
        j += width
    store(work.excesses, 0, worst)
    store(work.violators, 0, where)
    return lane_max(worst)


@inline
def _note(
    correlation: Array, j: int, mirror: Array, worst: Array, where: Array, work: _Work
) -> tuple[Array, Array]:
    store(work.current, j, correlation)
    excess = maximum(correlation, mirror * correlation) - load(work.limits, j)
    return maximum(excess, worst), if_greater(excess, worst, splat(work.current, j), where)


@inline
def _mismatch(
    gram: Array, peak: float, table: Table, work: _Work, size: int
) -> tuple[float, float]:
    """Put ``c − sign φ'`` of the support in `overlaps`. Return its size, and what is allowed."""
    mismatch = terms = steepest = 0.0
    for a in range(size):
        member = work.members[a]
        if len(table.segments):
            work.slopes[a] = evaluate(table, abs(work.values[a]))[1]
        work.overlaps[a] = work.current[member] - work.signs[a] * work.slopes[a]
        mismatch += abs(work.overlaps[a])
        terms += abs(work.values[a]) * gram[member, member]
        steepest = max(steepest, work.slopes[a])
    return mismatch / max(size, 1), allowance(steepest, peak, terms)


@inline
def allowance(slope: float, peak: float, terms: float) -> float:
    """On the optimality conditions, where the largest possible correlation is `peak`.

    Its part for rounding grows with the code's `terms`, up to a cap, or a diverged code would pass.
    """
    return _TOLERANCE * slope + _ROUNDING * (peak + min(terms, 1e5 * peak))


@inline
def _first_to_vanish(factor: float, work: _Work, size: int) -> tuple[int, float]:
    """Along ``values + t * factor * direction``, which code reaches zero first, and at what t."""
    first, when = -1, np.inf
    for a in range(size):
        rate = -factor * work.signs[a] * work.direction[a]
        if rate > 0 and work.signs[a] * work.values[a] < when * rate:
            first, when = a, max(work.signs[a] * work.values[a], 0.0) / rate
    return first, when


@inline
def _keeps_signs(factor: float, work: _Work, size: int) -> bool:
    worst = zero = splat(work.values, 0)
    for j in range(0, size, lanes(work.values)):
        moved = load(work.values, j) + splat(work.values, factor) * load(work.direction, j)
        worst = maximum(zero - moved * load(work.signs, j), worst)
    return lane_max(worst) <= 0


@inline
def enter(
    squared_norm: float,
    j: int,
    correlation: float,
    slope: float,
    thresholds: Array,
    work: _Work,
    size: int,
) -> tuple[int, bool]:
    """Grow code `j` until its correlation falls to `slope`, keeping the support optimal.

    With ``g = G[support, j]`` and ``u = G_support⁻¹ g``, the support moves along ``−u`` and the
    correlation falls at the rate ``G_jj − g · u``. Codes that reach zero on the way leave.
    """
    sign = 1.0 if correlation > 0 else -1.0
    excess, amount = abs(correlation) - slope, 0.0
    combine(work.direction, work.overlaps, work.inverse, size, 0, size)
    rate = squared_norm - dot(work.overlaps, work.direction, size)
    length = np.inf
    for _ in range(size + 1):  # each turn but the last takes a code out
        independent = rate > _DEPENDENT * squared_norm and size < len(work.members) - 1
        length = excess / rate if independent else np.inf
        if independent and _keeps_signs(-sign * length, work, size):
            break
        first, when = _first_to_vanish(-sign, work, size)
        if first < 0:
            return size, False
        add_scaled(work.values, -sign * when, work.direction, size)
        amount += when
        excess = max(excess - when * rate, 0.0)
        rate += work.direction[first] ** 2 / work.inverse[first, first]
        size = _leave(first, thresholds, work, size)

    add_scaled(work.values, -sign * length, work.direction, size)
    if size % lanes(work.values) == 0:
        store(work.direction, size, splat(work.values, 0))
    work.direction[size] = -1
    add_outer(work.inverse, 1 / rate, work.direction, size + 1)
    work.members[size], work.values[size] = j, sign * (amount + length)
    work.signs[size], work.slopes[size], work.limits[j] = sign, slope, np.inf
    return size + 1, True


@inline
def _leave(place: int, thresholds: Array, work: _Work, size: int) -> int:
    """Take a code out of the support, and keep `inverse` and `direction` true to the rest."""
    inverse, last = work.inverse, size - 1
    for j in range(0, size, lanes(inverse)):
        store(work.column, j, load(inverse, (place, j)))
    pivot = work.column[place]
    add_scaled(work.direction, -work.direction[place] / pivot, work.column, size)
    add_outer(inverse, -1 / pivot, work.column, size)
    move_last_to(inverse, place, size)
    work.limits[work.members[place]] = thresholds[work.members[place]]
    work.members[place] = work.members[last]
    for vector in (work.values, work.signs, work.slopes, work.direction, work.overlaps):
        vector[place] = vector[last]
        vector[last] = 0
    return last


@step
def settle(thresholds: Array, work: _Work, size: int) -> int:
    """Remove the mismatch in `overlaps` by a Newton step. Codes that reach zero leave."""
    combine(work.direction, work.overlaps, work.inverse, size, 0, size)
    left = 1.0
    while not _keeps_signs(left, work, size):
        first, when = _first_to_vanish(1.0, work, size)
        if first < 0:
            break
        add_scaled(work.values, when, work.direction, size)
        left -= when
        size = _leave(first, thresholds, work, size)
    add_scaled(work.values, left, work.direction, size)
    return size


@step
def _follow_tangents(
    thresholds: Array, table: Table, tolerance: float, work: _Work, size: int
) -> int:
    """Reweight the support until its slopes stand still, without looking at the other atoms."""
    for _ in range(200):
        change = 0.0
        for a in range(size):
            slope = evaluate(table, abs(work.values[a]))[1]
            work.overlaps[a] = work.signs[a] * (work.slopes[a] - slope)
            work.slopes[a] = slope
            change += abs(work.overlaps[a])
        size = settle(thresholds, work, size)
        if change <= tolerance * size:
            break
    return size
