"""The training rows, centred and scaled, and the directions in them that are worth keeping.

Everything is done by products with the rows, so a sparse matrix stays sparse and no array is
features × features.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from .._types import Array

MAX_AXES = 64
_SPARE_AXES, _POWER_STEPS = 16, 4  # of the randomised SVD (Halko, Martinsson and Tropp, 2011)
_REACH = 1  # which puts a Gaussian column's limits at four deviations
_RIDGE_STEPS = 30  # of conjugate gradients


@dataclass(frozen=True)
class Table:
    """The matrix ``values − offset``, whose rows have weights with a mean of 1."""

    values: Any  # an array or a CSR matrix, which centring would fill
    offset: Array
    weights: Array

    def part(self, rows: Array) -> Table:
        return Table(self.values[rows], self.offset, self.weights[rows])

    def times(self, matrix: Array) -> Array:
        return self.values @ matrix - self.offset @ matrix

    def transposed_times(self, matrix: Array, weights: Array) -> Array:
        weighted = weights[:, None] * matrix
        return self.values.T @ weighted - np.outer(self.offset, weighted.sum(axis=0))


def column_limits(X: Any) -> Array:
    """For each column, a low and a high limit, and the unit in which it is compressed beyond them.

    The limits lie outside the middle four fifths of its distinct values. So a placeholder
    such as −999 counts once, however common it is, and so do a sparse column's zeros.
    """
    limits = np.tile([[-np.inf], [np.inf], [0]], X.shape[1])
    is_sparse = sparse.issparse(X)
    X = X.tocsc() if is_sparse else X
    for j in np.flatnonzero(np.diff(X.indptr) >= 9) if is_sparse else range(X.shape[1]):
        values = X.data[X.indptr[j] : X.indptr[j + 1]] if is_sparse else X[:, j]
        values = np.append(values, [0] * (len(values) < X.shape[0]))
        values = np.unique(values[~np.isnan(values)])
        if tenth := len(values) // 10:
            low, high = values[tenth], values[-1 - tenth]
            margin = _REACH * (high - low)
            limits[:, j] = low - margin, high + margin, high - low
    return limits


def compressed(values: Any, limits: Array) -> Array:
    """A copy in which no value is so far out as to drown the others. Their order is kept."""
    low, high, unit = limits
    result = np.clip(values, low, high)
    far = (values < low) | (values > high)
    excess, unit = values[far] - result[far], np.broadcast_to(unit, far.shape)[far]
    result[far] += np.sign(excess) * unit * np.log1p(np.log1p(np.abs(excess) / unit.clip(1e-200)))
    return result


def limited(X: Any, limits: Array) -> Any:
    """A compressed copy. A sparse one is shifted by what zero becomes, so that it stays sparse."""
    if not sparse.issparse(X):
        return compressed(X, limits)
    values = compressed(X.data, limits[:, X.indices]) - compressed_zeros(limits)[X.indices]
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def compressed_zeros(limits: Array) -> Array:
    return compressed(np.zeros(limits.shape[1]), limits)


def column_scales(X: Any, weights: Array) -> tuple[Array, Array]:
    """Each column's mean, and a factor that frees it of its units. Rows get an RMS length of 1.

    A column is divided by the geometric mean of its deviation and its range. The deviation alone
    would blow up a pixel or a word that is nearly always zero, and the range alone would let a
    long tail quieten a column. A column that does not vary gets the factor 0.
    """
    if sparse.issparse(X):
        low, high = min_max_axis(X, 0, ignore_nan=True)
    else:
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    varies = high - low > 1e-14 * np.maximum(np.abs(low), np.abs(high))
    ranges = np.where(varies, high - low, 1)
    means, variances = _moments(scale_columns(X, 1 / ranges), weights)
    deviations = np.sqrt(np.where(varies, variances, 0))
    factors = np.divide(1, np.sqrt(deviations), out=np.zeros(len(ranges)), where=deviations > 0)
    return np.nan_to_num(means) * ranges, factors / ranges / np.sqrt(deviations.sum() or 1)


def _moments(X: Any, weights: Array) -> tuple[Array, Array]:
    """Of each column's observed entries. A dense `X` is overwritten."""
    if sparse.issparse(X):
        return mean_variance_axis(X, 0, weights=weights)
    missing = np.isnan(X)
    X[missing] = 0
    totals = np.maximum(np.einsum("i,ij->j", weights, ~missing), np.finfo(float).tiny)
    means = weights @ X / totals
    X -= means
    X[missing] = 0
    return means, weights @ np.square(X, out=X) / totals


def scale_columns(X: Any, factors: Array) -> Any:
    """A scaled copy."""
    if not sparse.issparse(X):
        return X * factors
    return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)


def principal_axes(table: Table, rng: np.random.Generator) -> tuple[Array, Array]:
    """Up to `MAX_AXES` orthonormal columns, and the rows' variance along each."""
    n_rows, n_features = table.values.shape
    axes = rng.normal(size=(n_features, min(MAX_AXES + _SPARE_AXES, n_features, n_rows)))
    for _ in range(_POWER_STEPS):
        axes = table.transposed_times(table.times(axes), table.weights)
        axes = linalg.qr(axes, mode="economic", overwrite_a=True, check_finite=False)[0]
    coordinates = table.times(axes)
    variances, turn = np.linalg.eigh(coordinates.T @ (table.weights[:, None] * coordinates))
    count = np.clip(np.sum(variances > 1e-10 * n_rows), 1, MAX_AXES)
    axes = axes @ turn[:, ::-1][:, :count]
    axes *= np.copysign(1, rng.normal(size=n_features) @ axes)  # signs that rounding cannot flip
    return axes, np.maximum(variances[::-1][:count] / n_rows, 1e-10)


def predicting_axes(table: Table, columns: Array, weights: Array) -> Array:
    """The coefficients of a ridge regression, scaled so that its predictions have unit RMS length.

    They find what the principal axes miss: the few words or columns that tell the classes apart.
    `weights` is zero for rows whose targets must not be seen.
    """
    residual = table.transposed_times(columns - np.average(columns, 0, weights), weights)
    axes, direction, size = np.zeros_like(residual), residual, np.sum(residual**2)
    good_enough = 1e-8 * size
    for _ in range(_RIDGE_STEPS):
        if size <= good_enough:
            break
        curved = table.transposed_times(table.times(direction), weights) + direction
        length = size / np.sum(direction * curved)
        axes, residual = axes + length * direction, residual - length * curved
        size, previous = np.sum(residual**2), size
        direction = residual + size / previous * direction
    return axes / np.sqrt(np.average(np.sum(table.times(axes) ** 2, 1), weights=weights) or 1)
