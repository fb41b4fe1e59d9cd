"""The training rows, centred and scaled, and the directions in them that are worth keeping.

A sparse matrix stays sparse, so it is centred by an offset that is kept beside it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from .._types import Array

MAX_AXES = 64
MOST_COLUMNS = 96  # of a narrow table, which are all inputs
_BEST_COLUMNS = 32  # of a wider one
_GAP = 8  # a value is cut off if it lies this many times as far out as the one before it
_RIDGE_PENALTIES = np.logspace(-7, 2, 19)
_LOGISTIC_PENALTY, _NEWTON_STEPS, _FEW_CLASSES = 0.05, 6, 10
_NEAR_BEST = 1.03
_RIDGE_ROWS, _MOST_DIRECT = 1000, 2000  # that choose the penalty; unknowns of a direct solution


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

    def combined(self, mixtures: Array) -> Array:
        return mixtures @ self.values - np.outer(mixtures.sum(axis=1), self.offset)


def column_limits(X: Any) -> Array:
    """A low and a high limit for each column, beyond which a value would drown all the others.

    They lie well outside its distinct values, up to the first wide gap in either outer tenth. So a
    long tail is kept, and a value such as −999 is cut off however common it is.
    """
    limits = np.tile([[-np.inf], [np.inf]], X.shape[1])
    is_sparse = sparse.issparse(X)
    X = X.tocsc() if is_sparse else X
    for j in np.flatnonzero(np.diff(X.indptr) >= 9) if is_sparse else range(X.shape[1]):
        values = X.data[X.indptr[j] : X.indptr[j + 1]] if is_sparse else X[:, j]
        values = np.append(values, [0] * (len(values) < X.shape[0]))
        values = np.unique(values[~np.isnan(values)])
        if tenth := len(values) // 10:
            limits[:, j] = -_upper_limit(-values[::-1], tenth), _upper_limit(values, tenth)
    return limits


def _upper_limit(values: Array, tenth: int) -> float:
    """It is rounded up, since a table's extremes may all lie in one record."""
    spans = values[-1 - tenth :] - values[tenth]
    last = np.argmax(np.append(spans[1:] > _GAP * spans[:-1], True))
    return float(values[tenth] + spans[0] * 2 ** np.ceil(np.log2(spans[last] / spans[0]) + 0.5))


def limited(X: Any, limits: Array) -> Any:
    """A clipped copy. A sparse one is shifted by what zero is clipped to, so that it stays so."""
    if not sparse.issparse(X):
        return np.clip(X, *limits)
    at_entries = limits[:, X.indices]
    values = np.clip(X.data, *at_entries) - np.clip(0, *at_entries)
    return sparse.csr_array((values, X.indices, X.indptr), X.shape)


def column_scales(X: Any, weights: Array) -> tuple[Array, Array]:
    """Each column's mean, and a factor that frees it of its units. Rows get an RMS length of 1.

    A column is divided by the geometric mean of its deviation and its range. The deviation alone
    would blow up a pixel or a word that is nearly always zero, and the range alone would let a
    long tail quieten a column. In a wide table, which is mostly of pixels or words, only the range
    counts. A column that does not vary gets the factor 0.
    """
    if sparse.issparse(X):
        low, high = min_max_axis(X, 0, ignore_nan=True)
    else:
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    varies = high - low > 1e-14 * np.maximum(np.abs(low), np.abs(high))
    ranges = np.where(varies, high - low, 1)
    means, variances = _moments(scale_columns(X, 1 / ranges), weights)
    deviations = np.sqrt(np.where(varies, variances, 0))
    spreads = np.sqrt(deviations) if len(ranges) <= MOST_COLUMNS else np.sign(deviations)
    factors = np.divide(1, spreads, out=np.zeros(len(ranges)), where=spreads > 0)
    length = np.linalg.norm(factors * deviations) or 1
    return np.nan_to_num(means) * ranges, factors / ranges / length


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


def principal_axes(table: Table, seed: int) -> tuple[Array, Array]:
    """Up to `MAX_AXES` orthonormal columns, and the rows' variance along each."""
    weighted = sparse.diags_array(np.sqrt(table.weights)) @ table.values
    count = min(MAX_AXES + 1, *weighted.shape)  # a sparse table's mean takes up one
    axes = randomized_svd(weighted, count, n_iter=4, random_state=seed % 2**32)[2].T
    coordinates = table.times(axes)
    variances, turn = np.linalg.eigh(coordinates.T @ (table.weights[:, None] * coordinates))
    count = np.clip(np.sum(variances > 1e-10 * len(coordinates)), 1, MAX_AXES)
    axes = axes @ turn[:, ::-1][:, :count]
    probe = np.random.default_rng(seed).normal(size=len(axes))
    axes *= np.copysign(1, probe @ axes)  # signs that rounding cannot flip
    return axes, np.maximum(variances[::-1][:count] / len(coordinates), 1e-10)


def best_columns(table: Table, targets: Array) -> Array:
    """Axes that pick out all columns, or of many those that, or whose squares, follow `targets`."""
    chosen = columns = np.arange(len(table.offset))
    if len(columns) > MOST_COLUMNS:
        shares, scores = table.weights / table.weights.sum(), np.zeros(len(columns))
        centred = shares[:, None] * (targets - shares @ targets)
        for values in table.values, table.values**2:
            variances = shares @ values**2 - (shares @ values) ** 2
            scores += np.sum((values.T @ centred) ** 2, axis=1) / np.maximum(variances, 1e-15)
        chosen = np.sort(np.argsort(-scores)[:_BEST_COLUMNS])
    return (columns[:, None] == chosen).astype(float)


def ridge_penalty(table: Table, targets: Array, order: Array, copies: Array) -> float:
    """The largest that is about as good as any, by leaving one out of rows that are no copies.

    With less, the training rows' predictions would look surer than those of new rows.
    """
    distinct = order[np.sort(np.unique(copies[order], return_index=True)[1])]
    rows = distinct[:_RIDGE_ROWS]
    model = RidgeCV(_RIDGE_PENALTIES, store_cv_results=True)
    errors = model.fit(table.values[rows], targets[rows], table.weights[rows]).cv_results_
    errors = np.minimum(errors, 4).sum(axis=(0, 1))  # codes saturate, and so do their errors
    return float(_RIDGE_PENALTIES[errors <= _NEAR_BEST * errors.min()][-1])


def predicting_axes(
    table: Table, targets: Array, weights: Array, penalty: float, are_classes: bool
) -> Array:
    """The coefficients of a linear model, scaled so that its predictions have unit RMS length.

    They find what the principal axes miss, such as a few words or a weak line in a spectrum.
    `weights` is zero for rows whose targets must not be seen.
    """
    X = table.values
    is_direct = not sparse.issparse(X) and min(X.shape) <= _MOST_DIRECT
    model = Ridge(penalty, solver="cholesky" if is_direct else "lsqr", max_iter=200)
    if are_classes and X.shape[1] <= MOST_COLUMNS and targets.shape[1] <= _FEW_CLASSES:
        model.set_params(alpha=penalty * _LOGISTIC_PENALTY)
        axes = np.column_stack([_logistic(model, X, column, weights) for column in targets.T])
    else:
        axes = np.atleast_2d(model.fit(X, targets, weights).coef_).T
    return axes / np.sqrt(np.average(np.sum(table.times(axes) ** 2, 1), weights=weights) or 1)


def _logistic(model: Ridge, X: Array, is_member: Array, weights: Array) -> Array:
    """A few steps of Newton's method. ``LogisticRegression`` would warn of not converging."""
    scores = np.zeros(len(X))
    for _ in range(_NEWTON_STEPS):
        chances = expit(scores)
        curvatures = np.maximum(chances * (1 - chances), 1e-3)
        model.fit(X, scores + (is_member - chances) / curvatures, weights * curvatures)
        scores = model.predict(X)
    return model.coef_
