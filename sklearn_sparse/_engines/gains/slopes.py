"""How fast the log density falls as a row is made louder: ``−d log P₀(t x) / d log t`` at t = 1.

That slope is ``x · (x − s B)``, where ``s`` is the posterior mean. A row is at its most likely gain
where the slope equals its number of observed entries. Each row gets the quickest estimate of ``s``
that is accurate for it.
"""

from functools import cached_property

import numpy as np

from ..._model.standard import Problem
from ..._parallel import stop_if_interrupted
from ..._types import Array
from ...priors._density import Density
from ...priors._spike_slab import SpikeSlabDensity
from ..choose import choose_engine
from ..ep.engine import ExpectationPropagation
from ..ep.shared import SharedPasses, Sites
from ..interface import Request, Task
from ..large.size import is_crowded, is_large

# The code exceeded 3% of the time, over the median. Laplace has 5, and a power of 0.5 has 10.
_MAX_TAIL_RATIO = 12.0
_MAX_PASSES, _SETTLED = 8, 0.08  # passes end once one changes the slope by less than this share


class SlopesFromCodes:
    """From MAP codes. This serves any problem, and is close where codes are truly sparse."""

    def __init__(self, problem: Problem) -> None:
        self.engine = choose_engine(problem, Request(Task.CODES))

    def slopes(self, rows: Array) -> Array:
        return np.nansum(rows * self.engine.sparse_codes(rows).residuals, axis=1)


class GaussianSlopes:
    """As if the codes were Gaussian. Many Laplace codes for each feature add up to nearly that."""

    def __init__(self, problem: Problem) -> None:
        atoms, (mean, deviation) = problem.atoms, problem.density.summary
        self.mean = mean * atoms.sum(axis=0)
        self.covariance = np.eye(atoms.shape[1]) + deviation**2 * (atoms.T @ atoms)
        self.precision = np.linalg.pinv(self.covariance, hermitian=True)

    def slopes(self, rows: Array) -> Array:
        found = np.einsum("ij,ij->i", rows, (rows - self.mean) @ self.precision)
        for i in np.flatnonzero(np.isnan(found)).tolist():
            stop_if_interrupted()
            seen = ~np.isnan(rows[i])
            own, row = self.covariance[np.ix_(seen, seen)], rows[i, seen]
            found[i] = row @ np.linalg.solve(own, row - self.mean[seen])
        return found


class SlopesFromEp:
    """From expectation propagation, stopped as early as for a gradient.

    A slope is a small difference of large terms, so where EP has not converged it can have any
    size or sign. There it is held near the slope from MAP codes, which is always positive.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.engine = ExpectationPropagation(problem, Request(Task.GRADIENT))

    def slopes(self, rows: Array) -> Array:
        means, _, converged = self.engine.posterior(rows)
        found = np.nansum(rows * (rows - means @ self.problem.atoms), axis=1)
        if not converged.all():
            safe = self.from_codes.slopes(rows[~converged])
            found[~converged] = np.clip(found[~converged], safe / 4, 2 * safe)
        return found

    @cached_property
    def from_codes(self) -> SlopesFromCodes:
        return SlopesFromCodes(self.problem)


class SharedSlopes:
    """For complete rows, from passes of EP in which all rows share one factorisation.

    The passes fail under one-sided or very heavy-tailed priors.
    Elsewhere they may swing on a row with a few huge codes, which then gets `full` EP.
    """

    def __init__(self, full: SlopesFromEp) -> None:
        self.full, self.frame, self.atoms = full, full.engine.whole, full.problem.atoms
        self.shared = SharedPasses(full.engine, full.engine.runner.prior)
        self.damping = 1.0 if full.problem.density.log_concave else 0.7

    @staticmethod
    def suit(density: Density) -> bool:
        tail, median = density.exceeded_with(np.array([0.03, 0.5]))
        return not density.positive and bool(tail < _MAX_TAIL_RATIO * median)

    def gaussian_slopes(self, rows: Array) -> Array:
        """As if the codes were Gaussian."""
        inside, outside = self.frame.split(rows)
        return inside**2 @ (1 / self.shared.spectrum) + np.einsum("ij,ij->i", outside, outside)

    def slopes(self, rows: Array) -> Array:
        found, index = self.gaussian_slopes(rows), np.arange(len(rows))
        first, of_rows = found.copy(), rows @ self.shared.solved.T
        codes = Sites(np.zeros_like(of_rows), of_rows.copy(), np.empty_like(of_rows))
        for _ in range(_MAX_PASSES):
            self.shared.update(codes, self.damping)
            new = first[index] - np.einsum("ij,ij->i", codes.centres, of_rows[index])
            moves, found[index] = ~(np.abs(new - found[index]) < _SETTLED * new), new
            if not moves.any():
                return found
            index, codes = index[moves], Sites(*(part[moves] for part in codes))
            codes.correlations[:] = (
                rows[index] - codes.centres @ self.atoms
            ) @ self.shared.solved.T
        found[index] = self.full.slopes(rows[index])
        return found


def choose_slopes(
    problem: Problem,
) -> tuple[SharedSlopes | None, SlopesFromCodes | GaussianSlopes | SlopesFromEp]:
    """The method for complete rows, if there is a special one, and the method for all others."""
    density = problem.density
    if density.is_laplace and is_crowded(*problem.atoms.shape):
        return None, GaussianSlopes(problem)
    if isinstance(density, SpikeSlabDensity) or is_large(*problem.atoms.shape):
        return None, SlopesFromCodes(problem)
    try:
        density.check_posterior()
    except ValueError:  # a prior that serves only for MAP codes
        return None, SlopesFromCodes(problem)
    full = SlopesFromEp(problem)
    can_share = SharedSlopes.suit(density) and problem.atoms.any()
    return SharedSlopes(full) if can_share else None, full
