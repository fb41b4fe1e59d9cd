"""A few atoms plus noise for standardised columns that are too many for a full covariance.

Each step fills the missing entries from the current model, and takes the next model from the
filled table's strongest principal axes, with each column measured in its own noise. The cost is
linear in the rows and in the columns.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._engines.low_rank import predict
from .._types import Array
from .._vectors import row_sizes, shrunk_rows

# Each column's noise is pulled towards that of all columns, as if by this many more entries. A
# column whose noise came out too small by chance would otherwise get an atom to itself.
_PRIOR_ENTRIES = 10


class Estimate(NamedTuple):
    mean: Array
    atoms: Array  # for codes of unit variance
    sigma: Array


class Completion(NamedTuple):
    rows: Array  # with each missing entry at its conditional mean
    std: Array  # zero where observed
    sigma: Array  # of the estimate that filled them


def independent(n_columns: int) -> Estimate:
    return Estimate(np.zeros(n_columns), np.zeros((1, n_columns)), np.ones(n_columns))


def complete(estimate: Estimate, rows: Array) -> Completion:
    mean, atoms, sigma = estimate
    filled, std = predict(atoms / sigma, (rows - mean) / sigma)
    return Completion(np.where(np.isnan(rows), mean + filled * sigma, rows), std * sigma, sigma)


def update(completion: Completion, n_atoms: int) -> Estimate:
    rows, std, sigma = completion
    mean, is_observed = rows.mean(axis=0), std == 0
    scaled = (rows - mean) / sigma
    # The longest of a few rows would otherwise become an atom itself.
    evened = shrunk_rows(scaled, float(np.quantile(row_sizes(scaled), 0.75)) or np.inf)
    axes = randomized_svd(evened, n_atoms, n_iter=2, random_state=0)[2]
    codes = scaled @ axes.T
    atoms = np.linalg.norm(codes, axis=0)[:, None] * axes
    squares = np.sum((scaled - codes @ axes) ** 2, axis=0, where=is_observed) * sigma**2
    freedom = np.maximum(is_observed.sum(axis=0) - n_atoms - 1, 0)
    pooled = (squares.sum() + 1) / (freedom.sum() + 1)
    noise = (squares + _PRIOR_ENTRIES * pooled) / (freedom + _PRIOR_ENTRIES)
    return Estimate(mean, atoms * sigma / np.sqrt(len(rows)), np.sqrt(noise))
