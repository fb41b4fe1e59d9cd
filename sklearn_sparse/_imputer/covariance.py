"""The mean and covariance of standardised columns with holes, by expectation maximisation (EM).

Two things keep the estimate from fitting its own rows too well:

- A ridge on the diagonal. Each column's is in proportion to the deviation that the other columns
  leave unexplained, so that columns which nearly determine each other keep doing so.
- Smaller weights for outliers. A row that sets a direction all by itself would otherwise confirm
  whatever was first put in its holes.

Reference: Schneider (2001), "Analysis of incomplete climate data", for EM with a ridge.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._engines.gaussian import conditionals, inverse
from .._types import Array
from .._vectors import row_dots
from .factors import Factors

_OUTLIER = 2.0  # a row's squared Mahalanobis distance per entry, as a multiple of the median
# A direction that k of n rows share puts each at a squared distance of about n / k. This many
# rows make it a part of the data, as the ones of a rare binary column are.
GROUP = 4
_ROWS_AT_ONCE = 1024


class Estimate(NamedTuple):
    mean: Array
    covariance: Array  # with the ridge
    ridge: Array

    @classmethod
    def independent(cls, n_columns: int) -> Estimate:
        return cls(np.zeros(n_columns), np.eye(n_columns), np.zeros(n_columns))


class Completion(NamedTuple):
    """What an estimate makes of the rows."""

    rows: Array  # with each hole at its conditional mean
    std: Array  # zero where observed
    weights: Array
    hidden_scatter: Array  # the holes' conditional covariances less the ridge, summed over rows
    unexplained: Array  # each column's variance given all the others


def complete(estimate: Estimate, rows: Array) -> Completion:
    """The E step."""
    precision, missing = inverse(estimate.covariance), np.isnan(rows)
    filled, variances, width = rows - estimate.mean, np.zeros_like(rows), rows.shape[1]
    scatter, distances = -np.diag(estimate.ridge * missing.sum(axis=0)), np.zeros(len(rows))
    for part, variance, distance in zip(*map(_parts, (filled, variances, distances)), strict=True):
        for index, holes, mean, covariance in conditionals(precision, part):
            part[index, holes], variance[index, holes] = mean, np.einsum("ijj->ij", covariance)
            cells = holes[:, :, None] * width + holes[:, None]
            np.add.at(scatter.reshape(-1), cells.ravel(), covariance.ravel())
        distance[:] = row_dots(part @ precision, part)[:, 0]
    weights = _weights(distances, np.sum(~missing, axis=1))
    return Completion(
        filled + estimate.mean, np.sqrt(variances), weights, scatter, 1 / precision.diagonal()
    )


def _parts(rows: Array) -> list[Array]:
    """Ctrl-C has to wait for a matrix product to end, so a large one is taken in parts."""
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _weights(distances: Array, n_observed: Array) -> Array:
    typical = np.median(distances / np.maximum(n_observed, 1))
    limits = np.maximum(_OUTLIER * typical * n_observed, len(distances) / GROUP)
    return limits / np.maximum(distances, limits)


def update(completion: Completion, shrinkage: float, n_atoms: int | None = None) -> Estimate:
    """The M step. With `n_atoms`, the covariance is that of so many atoms plus noise."""
    rows, weights = completion.rows, completion.weights
    mean = weights @ rows / weights.sum()
    weighted = (rows - mean) * np.sqrt(weights)[:, None]
    scatter = sum(part.T @ part for part in _parts(weighted)) + completion.hidden_scatter
    ridge = shrinkage * np.sqrt(completion.unexplained)
    full = scatter / len(rows) + np.diag(ridge)
    return Estimate(mean, Factors(full).covariance(n_atoms) if n_atoms else full, ridge)
