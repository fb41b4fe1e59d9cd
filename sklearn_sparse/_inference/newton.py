"""MAP codes for penalties that are not concave: truncated Newton, one row at a time.

Each step solves ``(G + diag φ'') p = c − φ'`` roughly, by conjugate gradients with a diagonal
preconditioner, and then backtracks on the objective. Codes stop at zero where the prior is
one-sided or has a kink there.
"""

from typing import NamedTuple

from .._kernels.compile import inline, kernel, step
from .._kernels.linalg import dot, matrix_vector, vector_matrix
from .._kernels.simd import padded
from .._model import Array
from .penalty import Table, evaluate

_TOLERANCE = 2e-7  # on the gradient, as a share of the largest correlation of the residual
_MAX_STEPS = 300


class _Work(NamedTuple):
    # By atom, and by feature.
    code: Array
    trial: Array
    slopes: Array
    curvatures: Array
    pulls: Array
    residual: Array


class _Search(NamedTuple):
    """The conjugate gradients' arrays, which may be float32 since a rough direction will do."""

    by_feature: Array
    move: Array
    remainder: Array
    direction: Array
    product: Array
    curvatures: Array
    preconditioner: Array
    image: Array


class Rows(NamedTuple):
    """A padded block of problems. The last two have one row for all, or one for each."""

    data: Array
    observed: Array
    squared_norms: Array


def refine(
    by_feature: Array, rough: Array, rows: Rows, table: Table, positive: bool, codes: Array
) -> None:
    """Move `codes` to a stationary point. `rough` is `by_feature` in the search's precision."""
    n_features, n_atoms = by_feature.shape
    work = _Work(*(padded(n_atoms) for _ in range(5)), padded(n_features))
    search = _Search(
        rough,
        *(padded(n_atoms, dtype=rough.dtype) for _ in range(6)),
        padded(n_features, dtype=rough.dtype),
    )
    _refine_rows(by_feature, rows, table, positive, work, search, codes)


@kernel
def _refine_rows(
    by_feature: Array,
    rows: Rows,
    table: Table,
    positive: bool,
    work: _Work,
    search: _Search,
    codes: Array,
) -> None:
    n_atoms = codes.shape[1]
    for i in range(len(codes)):
        rule = min(i, len(rows.observed) - 1)
        data, observed, norms = rows.data[i], rows.observed[rule], rows.squared_norms[rule]
        for j in range(n_atoms):
            work.trial[j] = codes[i, j]
        objective = _try(by_feature, data, observed, table, work, n_atoms)
        for _ in range(_MAX_STEPS):
            for j in range(n_atoms):
                codes[i, j] = work.code[j] = work.trial[j]
            vector_matrix(work.pulls, work.residual, by_feature)
            error, force = _linearise(norms, table.kink, positive, work, search)
            if error <= _TOLERANCE * force:
                break
            accuracy = max(min(0.3, (error / force) ** 0.5), 0.3 * _TOLERANCE * force / error)
            _conjugate_gradients(observed, accuracy, search, 20 + 2 * n_atoms)
            length, lowered = error, False
            for _ in range(40):
                for j in range(n_atoms):
                    moved = work.code[j] + length * search.move[j]
                    work.trial[j] = 0.0 if moved * work.pulls[j] < 0 else moved
                value = _try(by_feature, data, observed, table, work, n_atoms)
                lowered = value <= objective * (1 + 1e-14)
                if lowered:
                    objective = value
                    break
                length *= 0.4
            if not lowered:
                break


@step
def _try(
    by_feature: Array, data: Array, observed: Array, table: Table, work: _Work, n_atoms: int
) -> float:
    """The objective at `trial`. Leaves its residual, slopes and curvatures in `work`."""
    matrix_vector(work.residual, by_feature, work.trial)
    total = 0.0
    for f in range(len(data)):
        work.residual[f] = observed[f] * (data[f] - work.residual[f])
        total += work.residual[f] ** 2 / 2
    for j in range(n_atoms):
        cost, work.slopes[j], work.curvatures[j] = evaluate(table, abs(work.trial[j]))
        total += cost
    return total


@step
def _linearise(
    norms: Array, kink: float, positive: bool, work: _Work, search: _Search
) -> tuple[float, float]:
    """Set up Newton's equations, scaled by the gradient's size. Return that, and the pulls' size.

    `pulls` is left holding the side of zero that each code must keep to, or 0 if it is free.
    """
    error = force = 0.0
    for j in range(len(norms)):
        code, pull, curvature = work.code[j], work.pulls[j], work.curvatures[j]
        side = 1.0 if positive or code > 0 or (code == 0 and pull > 0) else -1.0
        descent = pull - side * work.slopes[j]
        stiffness = norms[j] + max(curvature, 0.0)
        # A code that rounding cannot tell from its optimum is held too: |s|**1.1 has many.
        held = (code == 0 and side * descent <= 0) or abs(descent) < 1e-15 * stiffness * abs(code)
        work.trial[j] = 0.0 if held else descent
        search.curvatures[j] = 0.0 if held else min(curvature, 1e30)
        search.preconditioner[j] = 0.0 if held or stiffness == 0 else 1 / stiffness
        bounded = positive or kink > 0 or curvature * abs(code) < 0.9 * work.slopes[j]
        work.pulls[j] = side if bounded else 0.0
        error, force = max(error, abs(work.trial[j])), max(force, abs(pull))
    for j in range(len(norms)):
        search.remainder[j] = work.trial[j] / error
    return error, force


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
        matrix_vector(search.image, search.by_feature, direction)
        for f in range(len(observed)):
            search.image[f] *= observed[f]
        vector_matrix(product, search.image, search.by_feature)
        for j in range(len(move)):
            product[j] += search.curvatures[j] * direction[j]
        curvature = dot(product, direction, len(move))
        if not curvature > 0:
            # Downhill and bending down: go on by what the preconditioner alone would ask for.
            for j in range(len(move)):
                move[j] += direction[j]
            return
        length = size / curvature
        for j in range(len(move)):
            move[j] += length * direction[j]
            search.remainder[j] -= length * product[j]
        previous, size = size, _preconditioned_size(search)
        if size <= goal:
            return
        carry = size / previous
        for j in range(len(move)):
            direction[j] = product[j] + carry * direction[j]
