"""Choosing the ridge, the number of atoms and the width of the intervals.

Some observed entries are hidden, and each choice is judged by how well it predicts them. The rows
are standardised, and have at least one observed entry.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .._types import Array
from . import covariance, wide
from .covariance import Estimate
from .factors import Factors

_N_PARTS = 10  # a fold hides one of this many parts of the observed entries
_ENOUGH_ENTRIES = 5000  # folds are added until this many entries have been hidden
_SHRINKAGES = np.geomspace(1, 1e-3, 7)
_TRIAL_STEPS, _MAX_STEPS = 3, 20  # of EM: for each shrinkage, and then for the chosen one
_SMALL_GAIN = 0.004  # as a share of the error
_SIZE_TOLERANCE = 0.002  # the share by which a smaller model may raise the error
_HOPELESS = 1.1  # a size with this many times the least error ends the search
_COVERAGE, _UPPER_END = 0.9, 0.95  # of an interval, and the quantile at which it ends


class _Trial(NamedTuple):
    """Each fold's estimate, and what it makes of the fold's rows."""

    estimates: list[Any]  # these two are of `covariance` or of `wide`
    completions: list[Any]
    error: float  # the RMS over the hidden entries
    std: Array  # of each hidden entry
    z_scores: Array


class HeldOut(NamedTuple):
    """What the hidden entries say of a chosen model."""

    error: float
    spread_for: Callable[[Any], float]  # a final estimate's factor on its deviations


class _Folds:
    def __init__(
        self,
        rows: Array,
        complete: Callable[[Any, Array], Any],
        rng: np.random.Generator,
        on_step: Callable[[], object],
    ) -> None:
        self.complete, self.entries_per_column = complete, np.sum(~np.isnan(rows)) / rows.shape[1]
        observed = np.flatnonzero(~np.isnan(rows))
        size = math.ceil(len(observed) / _N_PARTS)
        n_folds = min(math.ceil(_ENOUGH_ENTRIES / size), _N_PARTS, len(observed))
        chosen = rng.choice(observed, min(n_folds * size, len(observed)), replace=False)
        self.hidden = np.array_split(chosen, n_folds)
        self.truth, self.on_step = rows.flat[np.concatenate(self.hidden)], on_step
        self.tables = [rows.copy() for _ in self.hidden]
        for table, hidden in zip(self.tables, self.hidden, strict=True):
            table.flat[hidden] = np.nan

    def evaluate(self, estimates: list[Any]) -> _Trial:
        found = list(map(self.complete, estimates, self.tables))
        pairs = list(zip(found, self.hidden, strict=True))
        errors = np.concatenate([each.rows.flat[hidden] for each, hidden in pairs]) - self.truth
        std = np.concatenate([each.std.flat[hidden] for each, hidden in pairs])
        self.on_step()
        return _Trial(estimates, found, float(np.sqrt(np.mean(errors**2))), std, errors / std)

    def improve(self, trial: _Trial, update: Callable[[Any], Any], steps: int) -> _Trial:
        """Take steps of EM for as long as they pay."""
        for _ in range(steps):
            previous = trial.error
            trial = self.evaluate(list(map(update, trial.completions)))
            if trial.error > (1 - _SMALL_GAIN) * previous:
                break
        return trial

    def spread(self, trial: _Trial, final: Any) -> float:
        """The factor on the deviations of `final`, which has gone on to learn from all entries.

        Its errors on the hidden ones mean nothing by then, and its deviations may have moved.
        So they are brought to the size that suited the trial's errors.
        """
        change = np.median(self.evaluate([final] * len(self.tables)).std / trial.std)
        return _spread(trial.z_scores) * _allowance(self.entries_per_column) / float(change)


def choose(
    rows: Array, rng: np.random.Generator, on_step: Callable[[], object]
) -> tuple[float, int, Estimate, HeldOut]:
    """The shrinkage, the number of atoms, an estimate to go on from, and how well it did."""
    folds = _Folds(rows, covariance.complete, rng, on_step)
    shrinkage, trial = _choose_shrinkage(folds)
    n_atoms, trial = _choose_size(folds, trial)
    trial = folds.improve(trial, _em_step(shrinkage, n_atoms), _MAX_STEPS)
    held_out = HeldOut(trial.error, partial(folds.spread, trial))
    return shrinkage, n_atoms, trial.estimates[0], held_out


def choose_wide(
    rows: Array, rng: np.random.Generator, on_step: Callable[[], object]
) -> tuple[wide.Estimate, HeldOut]:
    """Add atoms, half as many again each time, until it fails twice running."""
    folds = _Folds(rows, wide.complete, rng, on_step)
    start = folds.evaluate([wide.independent(rows.shape[1])] * len(folds.tables))
    n_atoms, best = 1, folds.improve(start, partial(wide.update, n_atoms=1), _MAX_STEPS)
    n_failures = 0
    while n_failures < 2 and (n_atoms := math.ceil(1.5 * n_atoms)) < min(rows.shape):
        trial = folds.improve(best, partial(wide.update, n_atoms=n_atoms), _MAX_STEPS)
        pays = trial.error < (1 - _SIZE_TOLERANCE) * best.error
        best, n_failures = (trial, 0) if pays else (best, n_failures + 1)
    return best.estimates[0], HeldOut(best.error, partial(folds.spread, best))


def _em_step(shrinkage: float, n_atoms: int | None = None) -> Callable[[Any], Estimate]:
    return partial(covariance.update, shrinkage=shrinkage, n_atoms=n_atoms)


def _choose_shrinkage(folds: _Folds) -> tuple[float, _Trial]:
    """Lower it until the error rises. Each run of EM sets out from the one before."""
    start = folds.evaluate([Estimate.independent(folds.tables[0].shape[1])] * len(folds.tables))
    chosen, best = _SHRINKAGES[0], folds.improve(start, _em_step(_SHRINKAGES[0]), 1)
    for shrinkage in _SHRINKAGES[1:]:
        trial = folds.improve(best, _em_step(shrinkage), _TRIAL_STEPS)
        if trial.error >= best.error:
            break
        chosen, best = shrinkage, trial
    return float(chosen), best


def _choose_size(folds: _Folds, exact: _Trial) -> tuple[int, _Trial]:
    """Halve the atoms again and again, and take the fewest that are next to the best."""
    factors = [Factors(estimate.covariance) for estimate in exact.estimates]
    n_atoms = factors[0].exact_size
    chosen, least_error = (n_atoms, exact), exact.error
    while n_atoms > 1:
        n_atoms, pairs = (n_atoms + 1) // 2, zip(exact.estimates, factors, strict=True)
        trial = folds.evaluate([old._replace(covariance=f.covariance(n_atoms)) for old, f in pairs])
        least_error = min(least_error, trial.error)
        if trial.error <= (1 + _SIZE_TOLERANCE) * least_error:
            chosen = n_atoms, trial
        elif trial.error > _HOPELESS * least_error:
            break
    return chosen


def _spread(z_scores: Array) -> float:
    """The factor on the deviations that puts 90% of the hidden entries in their 90% intervals.

    Where most errors are next to zero, as in rare binary columns, that would understate the rest.
    So it stays near the errors' RMS, which is measured without the pull of outliers.
    """
    sizes = np.abs(z_scores)
    # A new error lies below the k-th of n others with probability k / (n + 1).
    by_coverage = np.quantile(sizes, _COVERAGE, method="weibull") / ndtri(_UPPER_END)
    return float(max(by_coverage, 0.8 * np.sqrt(np.mean(np.minimum(sizes, 5) ** 2)), 0.1))


def _allowance(entries_per_column: float) -> float:
    """A short column's own deviation is uncertain, which widens its intervals to Student's."""
    return float(stdtrit(max(entries_per_column - 1, 1), _UPPER_END) / ndtri(_UPPER_END))
