"""From a table in its own units to a mean, atoms and a sigma for each column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._learning.moments import Moments
from .._learning.wild_rows import fit_screen
from .._types import Array
from . import covariance, validation
from .factors import Factors

_MAX_ROWS = 20_000  # a longer table is sampled
_FINAL_STEPS = 3  # of EM, once the hidden entries are back
_CONSTANT_SIGMA = 1e-9  # as a share of the column's value. The model needs some noise everywhere.
# A table may hold a small group of rows far from the rest, and EM copes with outliers. So only
# rows that lie this many times as far out as the ordinary ones count as wild.
_LEAST_WILD = 50.0


class TableModel(NamedTuple):
    mean: Array
    atoms: Array  # for Gaussian codes of unit variance
    sigma: Array
    rows: Array  # those that it was fitted to, with their holes filled
    n_wild: int


def fit_table(data: Rows, seed: int, on_step: Callable[[], object]) -> TableModel:
    """Every column must have an observed entry."""
    rng = np.random.default_rng(seed)
    sample, n_wild = _without_wild_rows(data.take(data.draw(_MAX_ROWS, rng)))
    # The whole table stands in for a column that the sample has too little of.
    moments, whole = Moments.of(sample), data.fold(Moments.of, Moments.merge, None)
    mean = np.where(moments.counts > 0, moments.means, whole.means)
    spreads = np.where(moments.counts > 1, moments.column_spreads, whole.column_spreads)
    varies, rows = spreads > 0, np.tile(mean, (len(sample), 1))
    standard = (sample[:, varies] - mean[varies]) / spreads[varies]
    sigma = _CONSTANT_SIGMA * np.where(mean != 0, np.abs(mean), spreads.max() or 1.0)
    if np.isnan(standard).all():  # no column varies, and an atom that joins none of them will do
        return TableModel(mean, np.eye(1, len(mean)) * sigma, sigma, rows, n_wild)

    choice = validation.choose(standard, rng, on_step)
    completion = covariance.complete(choice.estimate, standard)
    for _ in range(_FINAL_STEPS):
        estimate = covariance.update(completion, choice.shrinkage, choice.n_atoms)
        completion = covariance.complete(estimate, standard)
        on_step()
    estimate = covariance.update(completion, choice.shrinkage)

    atoms, units = np.zeros((choice.n_atoms, len(mean))), choice.spread * spreads[varies]
    standard_atoms, standard_sigma = Factors(estimate.covariance).split(choice.n_atoms)
    atoms[:, varies], sigma[varies] = standard_atoms * units, standard_sigma * units
    rows[:, varies] += completion.rows * spreads[varies]
    mean[varies] += estimate.mean * spreads[varies]
    return TableModel(mean, atoms, sigma, rows, n_wild)


def _without_wild_rows(sample: Array) -> tuple[Array, int]:
    screen = fit_screen(sample, per_feature=True)
    is_wild = screen._replace(limit=max(screen.limit, _LEAST_WILD)).is_wild(sample)
    return sample[~is_wild], int(is_wild.sum())
