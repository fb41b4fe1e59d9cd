"""MAP codes for penalties that are not concave: truncated Newton, one row at a time.

Each step solves ``(G + diag φ'') p = c − φ'`` roughly, by conjugate gradients with a diagonal
preconditioner, and then backtracks on the objective. Codes stop at zero where the prior is
one-sided or has a kink there.

Reference: Dembo and Steihaug (1983), "Truncated-Newton algorithms for large-scale unconstrained
optimization".
"""

from typing import NamedTuple

from ..._kernels.compile import inline, kernel, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import add_scaled, back_project, dot, largest
from ..._kernels.simd import if_greater, lanes, load, maximum, padded, padded_copy, splat, store
from ..._types import Array
from .penalty import Table, evaluate

_TOLERANCE = 8e-7  # on the gradient; what `fallback` accepts, less room for the table's error
_MAX_STEPS = 300


class _Work(NamedTuple):
    code: Array
    trial: Array
    slopes: Array
    curvatures: Array
    correlations: Array
    sides: Array  # of zero, that each code must keep to; 0 if it is free


class _Search(NamedTuple):
    """The conjugate gradients' arrays, which may be float32 since a rough direction will do."""

    by_feature: Array
    move: Array
    remainder: Array
    direction: Array
    product: Array
    curvatures: Array
    preconditioner: Array
    zeros: Array  # by feature


class Block(NamedTuple):
    """A block of problems. The last two have one row for all, or one for each."""

    data: Array
    observed: Array
    squared_norms: Array


def refine(
    by_feature: Array, rough: Array, rows: Block, table: Table, positive: bool, codes: Array
) -> None:
    """Move `codes` to a stationary point. `rough` is `by_feature` in the search's precision."""
    n_features, n_atoms = by_feature.shape
    count = len(rows.observed)
    norms = padded(count, n_atoms)[:count]
    norms[:, : codes.shape[1]] = rows.squared_norms
    rows = Block(padded_copy(rows.data), padded_copy(rows.observed), norms)
    work = _Work(*(padded(n_atoms) for _ in range(6)))
    lengths = [n_atoms] * 6 + [n_features]
    search = _Search(rough, *(padded(length, dtype=rough.dtype) for length in lengths))
    _refine_rows(by_feature, rows, table, positive, work, search, codes)


@kernel
def _refine_rows(
    by_feature: Array,
    rows: Block,
    table: Table,
    positive: bool,
    work: _Work,
    search: _Search,
    codes: Array,
) -> None:
    n_atoms = codes.shape[1]
    for i in range(len(codes)):
        rule = min(i, len(rows.squared_norms) - 1)
        data, observed, norms = rows.data[i], rows.observed[rule], rows.squared_norms[rule]
        for j in range(n_atoms):
            work.trial[j] = codes[i, j]
        objective = _try(by_feature, data, observed, table, work, n_atoms)
        for _ in range(_MAX_STEPS):
            for j in range(n_atoms):
                codes[i, j] = work.code[j] = work.trial[j]
            error, peak = _linearise(norms, table.kink, positive, work, search)
            if error <= _TOLERANCE * peak:
                break
            accuracy = max(min(0.3, error / peak), 0.4 * _TOLERANCE * peak / error)
            _conjugate_gradients(observed, accuracy, search, 20 + 2 * n_atoms)
            length, lowered = error, False
            for _ in range(40):
                _advance(work.trial, work.code, length, search.move, work.sides)
                value = _try(by_feature, data, observed, table, work, n_atoms)
                lowered = value <= objective * (1 + 1e-14)
                if lowered:
                    objective = value
                    break
                length *= 0.4
            if not lowered:
                break


@step
def _advance(trial: Array, code: Array, length: float, move: Array, sides: Array) -> None:
    for j in range(len(code)):
        moved = code[j] + length * move[j]
        trial[j] = 0.0 if moved * sides[j] < 0 else moved


@step
def _try(
    by_feature: Array, data: Array, observed: Array, table: Table, work: _Work, n_atoms: int
) -> float:
    """The objective at `trial`. Leaves its correlations, slopes and curvatures in `work`."""
    for j in range(len(work.correlations)):
        work.correlations[j] = 0
    total = back_project(work.correlations, by_feature, work.trial, data, observed) / 2
    for j in range(n_atoms):
        cost, work.slopes[j], work.curvatures[j] = evaluate(table, abs(work.trial[j]))
        work.correlations[j] = -work.correlations[j]
        total += cost
    return total


@step
def _linearise(
    norms: Array, kink: float, positive: bool, work: _Work, search: _Search
) -> tuple[float, float]:
    """Set up Newton's equations, scaled by the gradient. Return its size and the correlations'."""
    zero, one = splat(norms, 0), splat(norms, 1)
    minus, sticky = splat(norms, 1 if positive else -1), splat(norms, positive or kink > 0)
    for j in range(0, len(norms), lanes(norms)):
        code, correlation, slope = (
            load(work.code, j),
            load(work.correlations, j),
            load(work.slopes, j),
        )
        curvature, size = load(work.curvatures, j), maximum(code, zero - code)
        side = if_greater(if_greater(size, zero, code, correlation), zero, one, minus)
        descent = correlation - side * slope
        stiffness = load(norms, j) + maximum(curvature, zero)
        # A code at zero is held there unless the objective falls on its own side.
        free = if_greater(maximum(size, side * descent), zero, stiffness, zero)
        store(work.trial, j, if_greater(free, zero, descent, zero))
        store(work.curvatures, j, if_greater(free, zero, curvature, zero))
        store(work.slopes, j, if_greater(free, zero, one / stiffness, zero))
        # Where the slope is steeper near zero than Newton's method expects, it overshoots.
        stops = if_greater(splat(norms, 0.9) * slope, curvature * size, one, sticky)
        store(work.sides, j, side * stops)
    error = largest(work.trial)
    _convert(search.remainder, work.trial, 1 / error)
    _convert(search.curvatures, work.curvatures, 1.0)
    _convert(search.preconditioner, work.slopes, 1.0)
    return error, largest(work.correlations)


@step
def _convert(out: Array, values: Array, factor: float) -> None:
    for j in range(len(values)):
        value = values[j] * factor
        out[j] = value if value < 1e30 else 1e30


@inline
def _preconditioned_size(search: _Search) -> float:
    for j in range(len(search.move)):
        search.product[j] = search.preconditioner[j] * search.remainder[j]
    return dot(search.product, search.remainder, len(search.move))


@step
def _conjugate_gradients(observed: Array, accuracy: float, search: _Search, limit: int) -> None:
    """Solve for `move`. Stops early where the objective curves downwards."""
    move, direction, product = search.move, search.direction, search.product
    size = _preconditioned_size(search)
    goal = accuracy**2 * size
    for j in range(len(move)):
        move[j], direction[j] = 0, product[j]
    for _ in range(limit):
        allow_interrupt()
        for j in range(len(move)):
            product[j] = search.curvatures[j] * direction[j]
        back_project(product, search.by_feature, direction, search.zeros, observed)
        curvature = dot(product, direction, len(move))
        if not curvature > 0:
            # Downhill and bending down: go on by what the preconditioner alone would ask for.
            for j in range(len(move)):
                move[j] += direction[j]
            return
        length = size / curvature
        add_scaled(move, length, direction, len(move))
        add_scaled(search.remainder, -length, product, len(move))
        previous, size = size, _preconditioned_size(search)
        if size <= goal:
            return
        carry = size / previous
        for j in range(len(move)):
            direction[j] = product[j] + carry * direction[j]
