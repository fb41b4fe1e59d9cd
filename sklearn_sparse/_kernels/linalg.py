"""Small dense linear algebra on `padded` arrays of float32 or float64.

At the size of one row's problem, a BLAS call spends as long on packing as on arithmetic, and
its rounding depends on the row's place in a block. These loops do neither.
"""

import math

from .._types import Array
from .compile import inline, step
from .interrupts import allow_interrupt
from .simd import lane_max, lane_sum, lanes, load, maximum, splat, store

# Which triangle of a product `multiply` may skip.
LEFT_IS_LOWER, LEFT_IS_UPPER, ONLY_UPPER_NEEDED = range(3)


def float32_error(length: int) -> float:
    """The worst error of a float32 inner product of unit vectors, with the rounding of both."""
    return 1.1 * 2.0**-24 * (length + 2)


@inline
def dot(left: Array, right: Array, count: int) -> float:
    """The inner product of two vectors, of which one is zero beyond `count`."""
    total = splat(left, 0)
    for j in range(0, count, lanes(left)):
        total += load(left, j) * load(right, j)
    return lane_sum(total)


@inline
def inner(left: Array, right: Array) -> float:
    """The inner product of two vectors that need no padding. `right` may be the longer."""
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@inline
def subtract(target: Array, factor: float, source: Array) -> None:
    """``target -= factor * source``, of vectors that need no padding."""
    for f in range(len(target)):
        target[f] -= factor * source[f]


@inline
def largest(vector: Array) -> float:
    """The largest absolute value."""
    peak = zero = splat(vector, 0)
    for j in range(0, len(vector), lanes(vector)):
        peak = maximum(peak, maximum(load(vector, j), zero - load(vector, j)))
    return lane_max(peak)


@inline
def best_lane(vector: Array) -> int:
    """The place of the largest value in the first register."""
    best = 0
    for lane in range(1, lanes(vector)):
        best = lane if vector[lane] > vector[best] else best
    return best


@inline
def add_scaled(target: Array, factor: float, source: Array, count: int) -> None:
    """``target += factor * source``, where `source` is zero beyond `count`."""
    scale = splat(target, factor)
    for j in range(0, count, lanes(target)):
        store(target, j, load(target, j) + scale * load(source, j))


@inline
def add_outer(matrix: Array, factor: float, vector: Array, size: int) -> None:
    """``matrix += factor * outer(vector, vector)``, where `vector` is zero beyond `size`."""
    for j in range(0, size, lanes(matrix)):
        part = splat(matrix, factor) * load(vector, j)
        for a in range(size):
            store(matrix, (a, j), load(matrix, (a, j)) + splat(matrix, vector[a]) * part)


@inline
def move_last_to(matrix: Array, place: int, size: int) -> None:
    """Move the last row and column of a symmetric matrix to `place`, leaving zeros behind."""
    last = size - 1
    for j in range(0, size, lanes(matrix)):
        store(matrix, (place, j), load(matrix, (last, j)))
        store(matrix, (last, j), splat(matrix, 0))
    for a in range(last):
        matrix[a, place] = matrix[a, last]
        matrix[a, last] = 0


@inline
def combine(out: Array, weights: Array, matrix: Array, count: int, start: int, stop: int) -> None:
    """``out[start:stop] = weights[:count] @ matrix[:count, start:stop]``, in whole registers."""
    width = lanes(matrix)
    j = start - start % width
    while j + 3 * width < stop:
        a = b = c = d = splat(matrix, 0)
        for i in range(count):
            weight = splat(matrix, weights[i])
            a += weight * load(matrix, (i, j))
            b += weight * load(matrix, (i, j + width))
            c += weight * load(matrix, (i, j + 2 * width))
            d += weight * load(matrix, (i, j + 3 * width))
        store(out, j, a)
        store(out, j + width, b)
        store(out, j + 2 * width, c)
        store(out, j + 3 * width, d)
        j += 4 * width
    while j < stop:
        a = splat(matrix, 0)
        for i in range(count):
            a += splat(matrix, weights[i]) * load(matrix, (i, j))
        store(out, j, a)
        j += width


@step
def vector_matrix(out: Array, vector: Array, matrix: Array) -> None:
    """``out = vector @ matrix``."""
    combine(out, vector, matrix, matrix.shape[0], 0, matrix.shape[1])


@inline
def _four_dots(matrix: Array, i: int, vector: Array) -> tuple[float, float, float, float]:
    a = b = c = d = splat(matrix, 0)
    for j in range(0, matrix.shape[1], lanes(matrix)):
        part = load(vector, j)
        a += part * load(matrix, (i, j))
        b += part * load(matrix, (i + 1, j))
        c += part * load(matrix, (i + 2, j))
        d += part * load(matrix, (i + 3, j))
    return lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)


@step
def matrix_vector(out: Array, matrix: Array, vector: Array) -> None:
    """``out = matrix @ vector``."""
    leading_dots(out, matrix, vector, matrix.shape[0])


@inline
def leading_dots(out: Array, matrix: Array, vector: Array, count: int) -> None:
    """``out[:count] = matrix[:count] @ vector``. It also sets the rest of the last four."""
    for i in range(0, count, 4):
        out[i], out[i + 1], out[i + 2], out[i + 3] = _four_dots(matrix, i, vector)


@step
def back_project(out: Array, matrix: Array, vector: Array, target: Array, weights: Array) -> float:
    """With ``e = weights * (matrix @ vector − target)``, add ``e @ matrix`` to `out`.

    Returns ``|e|²``. Each four rows are used twice while they are in the nearest cache.
    """
    total = 0.0
    for i in range(0, matrix.shape[0], 4):
        a, b, c, d = _four_dots(matrix, i, vector)
        a, b = weights[i] * (a - target[i]), weights[i + 1] * (b - target[i + 1])
        c, d = weights[i + 2] * (c - target[i + 2]), weights[i + 3] * (d - target[i + 3])
        total += a * a + b * b + c * c + d * d
        for j in range(0, matrix.shape[1], lanes(matrix)):
            sums = load(out, j) + splat(out, a) * load(matrix, (i, j))
            sums += splat(out, b) * load(matrix, (i + 1, j))
            sums += splat(out, c) * load(matrix, (i + 2, j))
            store(out, j, sums + splat(out, d) * load(matrix, (i + 3, j)))
    return total


@step
def multiply(out: Array, left: Array, right: Array, triangle: int) -> None:
    """``out = left @ right``, in tiles of four rows by two registers."""
    width = lanes(right)
    for j in range(0, right.shape[1], 2 * width):
        allow_interrupt()
        n_rows = out.shape[0]
        if triangle == ONLY_UPPER_NEEDED:
            n_rows = min(n_rows, j + 2 * width)
        for i in range(0, n_rows, 4):
            first = i if triangle == LEFT_IS_UPPER else 0
            last = i + 4 if triangle == LEFT_IS_LOWER else right.shape[0]
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(right, 0)
            for p in range(max(first, 0), last):
                low, high = load(right, (p, j)), load(right, (p, j + width))
                a, b = splat(right, left[i, p]), splat(right, left[i + 1, p])
                c, d = splat(right, left[i + 2, p]), splat(right, left[i + 3, p])
                a0, a1, b0, b1 = a0 + a * low, a1 + a * high, b0 + b * low, b1 + b * high
                c0, c1, d0, d1 = c0 + c * low, c1 + c * high, d0 + d * low, d1 + d * high
            for row, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(out, (i + row, j), low)
                store(out, (i + row, j + width), high)


@step
def inverse_cholesky(out: Array, matrix: Array, size: int, column: Array, sums: Array) -> float:
    """Set ``out = L⁻¹``, where ``L Lᵀ = matrix``, and return ``log det matrix``.

    Reads the upper triangle of `matrix` and leaves ``Lᵀ`` there. `out` must be zero above its
    diagonal. `column` and `sums` are scratch. Returns NaN unless the matrix is positive definite.
    """
    log_det = 0.0
    width = lanes(matrix)
    for i in range(size):
        if i % 64 == 63:
            allow_interrupt()
        for p in range(i):
            column[p] = matrix[p, i]
        combine(sums, column, matrix, i, i, size)
        pivot = matrix[i, i] - sums[i]
        if not pivot > 0:
            return math.nan
        log_det += math.log(pivot)
        scale = 1 / math.sqrt(pivot)
        factor = splat(matrix, scale)
        for j in range(i - i % width, size, width):
            store(matrix, (i, j), factor * (load(matrix, (i, j)) - load(sums, j)))
        combine(sums, column, out, i, 0, i)
        factor = splat(matrix, -scale)
        for j in range(0, i, width):
            store(out, (i, j), factor * load(sums, j))
        out[i, i] = scale
    return log_det


@step
def scale_columns(out: Array, matrix: Array, factors: Array) -> None:
    """``out = matrix * factors``."""
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], lanes(matrix)):
            store(out, (i, j), load(matrix, (i, j)) * load(factors, j))


@step
def column_squares(out: Array, matrix: Array) -> None:
    """``out = (matrix**2).sum(axis=0)``."""
    for j in range(0, matrix.shape[1], lanes(matrix)):
        even = odd = splat(matrix, 0)
        for i in range(0, matrix.shape[0], 2):
            a, b = load(matrix, (i, j)), load(matrix, (i + 1, j))
            even, odd = even + a * a, odd + b * b
        store(out, j, even + odd)
