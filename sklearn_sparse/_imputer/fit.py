"""From a table in its own units to a mean, atoms and a sigma for each column."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.placeholders import Placeholders
from .._data.rows import Rows
from .._engines.gaussian import MAX_FEATURES
from .._learner.long_rows import RobustFrame
from .._learner.moments import Moments
from .._types import Array
from . import covariance, validation, wide
from .factors import Factors
from .filling import evidence

_MAX_ROWS = 20_000  # a longer table is sampled
_MAX_WIDE_ENTRIES = 2**23  # and so is a wide one that has more entries than this
_CHEAP_COVARIANCE = 256  # columns, up to which it is tried even if they outnumber the rows
_STRAYS, _LONGEST = 0.005, 1.5  # a share of the rows, and their limit in lengths of the next one
_FINAL_STEPS = 3  # of EM, once the hidden entries are back
_CONSTANT_SIGMA = 1e-9  # as a share of the column's value. The model needs some noise everywhere.
_ORDINARY_SIZE = 1e15  # a column beyond this, or below its inverse, is fitted in another unit


class _Fit(NamedTuple):
    estimate: wide.Estimate
    widening: float  # the factor on its deviations
    filled: Array  # the rows
    error: float  # on the entries that were hidden


class TableModel(NamedTuple):
    """The first four count in multiples of `units`."""

    mean: Array
    atoms: Array  # for Gaussian codes of unit variance
    sigma: Array
    rows: Array  # those that it was fitted to, with their holes filled, and moved to that mean
    units: Array  # 1, except where a column's squares could underflow or swamp the others'
    n_observed: Array  # in each column of those rows


def fit_table(
    data: Rows, placeholders: Placeholders, seed: int, on_step: Callable[[], object]
) -> TableModel:
    """Every column must have an observed entry."""
    rng = np.random.default_rng(seed)
    is_wide = data.n_features > min(data.n_rows, MAX_FEATURES)
    n_rows = max(_MAX_WIDE_ENTRIES // data.n_features, 256) if is_wide else _MAX_ROWS
    usable = partial(evidence, placeholders)
    sizes = data.fold(lambda rows, _: np.fmax.reduce(np.abs(usable(rows))), np.fmax, None)
    is_extreme = (sizes > _ORDINARY_SIZE) | ((sizes > 0) & (sizes < 1 / _ORDINARY_SIZE))
    units = np.where(is_extreme, np.ldexp(1.0, np.frexp(sizes)[1]), 1)  # which divide exactly
    sample = usable(data.take(data.draw(n_rows, rng))) / units
    sample = _shrink_strays(sample[~np.isnan(sample).all(axis=1)])
    # The whole table stands in for a column that the sample has too little of.
    whole = data.fold(lambda rows, _: Moments.of(usable(rows) / units), Moments.merge, None)
    moments = Moments.of(sample)
    mean = np.where(moments.counts > 0, moments.means, whole.means)
    spreads = np.where(moments.counts > 1, moments.column_spreads, whole.column_spreads)
    varies, rows = spreads > 0, np.tile(mean, (len(sample), 1))
    standard = (sample[:, varies] - mean[varies]) / spreads[varies]
    sigma = _CONSTANT_SIGMA * np.where(mean != 0, np.abs(mean), spreads.max() or 1.0)
    if np.isnan(standard).all():  # no column varies, and an atom that joins none of them will do
        atoms = np.eye(1, len(mean)) * sigma
    else:
        methods = [_fit_wide] if is_wide else []
        if not is_wide or data.n_features <= _CHEAP_COVARIANCE:
            methods.append(_fit_narrow)
        # Copies of one generator hide the same entries, so that the errors can be compared.
        fits = [method(standard, deepcopy(rng), on_step) for method in methods]
        found, widening, filled, _ = min(fits, key=lambda fit: fit.error)
        atoms, spreads = np.zeros((len(found.atoms), len(mean))), spreads[varies]
        atoms[:, varies] = widening * found.atoms * spreads
        sigma[varies] = widening * found.sigma * spreads
        rows[:, varies] += (filled - filled.mean(axis=0) + found.mean) * spreads
        mean[varies] += found.mean * spreads
    return TableModel(mean, atoms, sigma, rows, units, moments.counts)


def _shrink_strays(rows: Array) -> Array:
    """Bring the few rows that are much longer than all others to an ordinary size, in place."""
    if len(rows) < 2 * covariance.GROUP:
        return rows
    frame = RobustFrame.fit(rows[:: 1 + rows.size // 2**21], per_feature=True)
    sizes = frame.sizes(rows)
    # The tail of a skewed column is loud too, and the covariance needs it.
    limit = _LONGEST * np.sort(sizes)[-max(int(_STRAYS * len(rows)), covariance.GROUP)]
    is_stray = sizes > limit
    rows[is_stray] = frame.quietened(rows[is_stray])
    return rows


def _fit_narrow(rows: Array, rng: np.random.Generator, on_step: Callable[[], object]) -> _Fit:
    shrinkage, n_atoms, estimate, held_out = validation.choose(rows, rng, on_step)
    completion = covariance.complete(estimate, rows)
    for _ in range(_FINAL_STEPS):
        completion = covariance.complete(covariance.update(completion, shrinkage, n_atoms), rows)
        on_step()
    final = covariance.update(completion, shrinkage)
    factors = Factors(final.covariance)
    spread = held_out.spread_for(final._replace(covariance=factors.covariance(n_atoms)))
    found = wide.Estimate(final.mean, *factors.split(n_atoms))
    return _Fit(found, spread, completion.rows, held_out.error)


def _fit_wide(rows: Array, rng: np.random.Generator, on_step: Callable[[], object]) -> _Fit:
    estimate, held_out = validation.choose_wide(rows, rng, on_step)
    for _ in range(_FINAL_STEPS):
        completion = wide.complete(estimate, rows)
        # The noise stays as validation left it. With nearly as many atoms as a column has
        # entries, a new estimate would be far too small, and the holes would be filled worse.
        estimate = wide.update(completion, len(estimate.atoms))._replace(sigma=estimate.sigma)
        on_step()
    return _Fit(estimate, held_out.spread_for(estimate), completion.rows, held_out.error)
