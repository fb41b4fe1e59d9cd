"""From the user's rows, in any units and with missing values, to a few coordinates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._types import Array
from .coder import lift
from .table import Table, column_limits, column_scales, limited, principal_axes, scale_columns
from .warp import Warp

_FILLING_ROUNDS = 3
_LEAST_NOISE = 0.02  # as a share of a column's variance, so that no fill rests on a tiny axis


class Standardiser(NamedTuple):
    """Clips, centres and scales rows, and fills missing values under probabilistic PCA."""

    limits: Array
    mean: Array
    factors: Array
    axes: Array  # features × axes, orthonormal
    variances: Array  # along each axis

    def table(self, X: Any, weights: Array | None = None) -> Table:
        """`X` is a float64 array or CSR matrix, and is left as it is."""
        values = limited(X, self.limits)
        if sparse.issparse(X):
            values = scale_columns(values, self.factors)
            offset = (self.mean - np.clip(0, *self.limits)) * self.factors
            entries = values.tocoo()
            rows, columns = (index[np.isnan(entries.data)] for index in entries.coords)
        else:
            offset = np.zeros(len(self.mean))
            values -= self.mean
            values *= self.factors
            rows, columns = np.nonzero(np.isnan(values))
        table = Table(values, offset, np.ones(X.shape[0]) if weights is None else weights)
        if len(rows):
            values[rows, columns] = offset[columns]
            values[rows, columns] = offset[columns] + self._expected(table, rows, columns)
        return table

    def _expected(self, table: Table, rows: Array, columns: Array) -> Array:
        """The missing entries' means given the rest of their rows, in which they are now zero."""
        noise = max(1 - self.variances.sum(), _LEAST_NOISE) / len(self.axes)
        precision, expected = np.diag(1 + noise / self.variances), np.empty(len(rows))
        coordinates = table.times(self.axes)
        for holes in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows)) + 1):
            unseen = self.axes[columns[holes]]
            seen_precision = precision - unseen.T @ unseen
            expected[holes] = unseen @ np.linalg.solve(seen_precision, coordinates[rows[holes[0]]])
        return expected


def fit_standardiser(X: Any, weights: Array, seed: int) -> tuple[Standardiser, Table]:
    """Missing values start at their column's mean, and are filled again as the axes improve."""
    limits = column_limits(X)
    mean, factors = column_scales(limited(X, limits), weights)
    mean += np.clip(0, *limits) * sparse.issparse(X)
    found = Standardiser(limits, mean, factors, np.zeros((X.shape[1], 1)), np.ones(1))
    table = found.table(X, weights)
    has_holes = np.isnan(X.data if sparse.issparse(X) else X).any()
    for _ in range(_FILLING_ROUNDS if has_holes else 1):
        axes, variances = principal_axes(table, seed)
        found = found._replace(axes=axes, variances=variances)
        table = found.table(X, weights) if has_holes else table
    return found, table


class Projection(NamedTuple):
    """The whole way from the user's rows to the rows that are coded."""

    standardiser: Standardiser
    axes: Array
    warp: Warp | None
    metric: Array
    length: float

    def __call__(self, X: Any) -> Array:
        return self.length * lift(self.coordinates(self.standardiser.table(X)) @ self.metric)

    def coordinates(self, table: Table) -> Array:
        inputs = table.times(self.axes)
        return self.warp(inputs) if self.warp else inputs
