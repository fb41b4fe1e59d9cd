"""Running the EP kernel on a group of rows: its precision, its settings and its work arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._kernels.simd import padded
from ..._model.standard import Problem
from ..._types import Array
from ...priors._density import Density
from ..tilted import SitePrior, Tilted, rough_site_prior, site_prior
from . import kernel
from .frames import FeatureFrame, SingularFrame
from .kernel import FAILED, Results, Settings, Work

_MIN_FLOAT32_COST = 100_000  # rank² × atoms from which float32 matrices are worth their rounding
# The signal-to-noise ratio of one code that float32 can carry, and that float64 can carry
# outside the singular basis.
_MAX_FLOAT32_SIGNAL, _MAX_UNROTATED_SIGNAL = 2000.0, 1e7
_MAX_FLOAT32_GRADIENT_SIGNAL = 1e5  # a batch's noise is far larger than the rounding even there
_NO_HOLES = np.zeros((0, 0), np.intp)

Frame = SingularFrame | FeatureFrame


class Accuracy(NamedTuple):
    divergence_per_atom: float
    max_sweeps: int
    retries_rough_rows: bool = True  # in a higher precision


def sweep_cost(n_atoms: int, n_features: int) -> int:
    """The multiplications in one factorisation for one row, roughly."""
    return min(n_atoms, n_features) ** 2 * n_atoms


class Runner:
    def __init__(self, problem: Problem, accuracy: Accuracy, for_gradient: bool) -> None:
        self.density, self.accuracy, self.for_gradient = problem.density, accuracy, for_gradient
        # Knowing every other code would leave 1 / |b|², so no cavity is narrower than that.
        self.least_spread = 1 / (problem.squared_norms.max() or 1)
        self.priors: dict[Density, SitePrior] = {}
        self.prior = self.site_prior(problem.density)

    def site_prior(self, density: Density) -> SitePrior:
        if not self.for_gradient:
            return site_prior(density)
        if density not in self.priors:
            self.priors[density] = rough_site_prior(density, self.least_spread)
        return self.priors[density]

    def run(self, frame: Frame, rows: Array, features: Array = _NO_HOLES) -> Results:
        """Use float32 matrices where they pay, and float64 for the rows that prove to need it."""
        if not self._float32_pays(frame):
            return self._run_in(np.float64, frame, rows, features)
        out = self._run_in(np.float32, frame, rows, features)
        again = out.status == FAILED
        if again.any():
            redone = self._run_in(np.float64, frame, rows[again], features[again[: len(features)]])
            for array, part in zip(out[:-1], redone[:-1], strict=True):
                array[again[: len(array)]] = part
            out.shrinkage[:, : redone.shrinkage.shape[1]] += redone.shrinkage
        return out

    def _float32_pays(self, frame: Frame) -> bool:
        """Whether the matrices are large enough to gain, and well enough conditioned."""
        is_gaussian = len(self.prior.variances) == 1  # its results are exact, and stay so
        signal = self.density.width**2 * np.vdot(frame.by_atom, frame.by_atom)
        return (
            not is_gaussian
            and 1e-3 < signal < _MAX_FLOAT32_SIGNAL * len(frame.by_atom) / 100
            and sweep_cost(*frame.by_atom.shape) >= _MIN_FLOAT32_COST
        )

    def _settings(self, dtype: DTypeLike, n_atoms: int, has_holes: bool) -> Settings:
        density, limit = self.density, _MAX_UNROTATED_SIGNAL if has_holes else np.inf
        if dtype == np.float32:
            limit = _MAX_FLOAT32_GRADIENT_SIGNAL if self.for_gradient else _MAX_FLOAT32_SIGNAL
        retries = limit < np.inf and self.accuracy.retries_rough_rows
        return Settings(
            start_mean=density.width * density.positive,
            start_variance=density.typical_variance if has_holes else density.width**2,
            variance_limit=limit,
            damping=1.0 if density.log_concave else 0.7,
            shared_passes=2 if density.log_concave else 3 if has_holes else 5,
            # Small problems are cheap, and have few errors to average over.
            tolerance=self.accuracy.divergence_per_atom * n_atoms * min(1, n_atoms / 128),
            # A row that is to be run again must leave no results.
            rough_tolerance=0.0 if retries else 1 + 0.05 * n_atoms,
            max_sweeps=self.accuracy.max_sweeps,
        )

    def _run_in(self, dtype: DTypeLike, frame: Frame, rows: Array, features: Array) -> Results:
        (count, rank), n_atoms = rows.shape, len(frame.by_atom)
        basis = frame.basis(dtype, rank)
        work = Work(
            *np.zeros((6, n_atoms)),
            *padded(3, n_atoms, dtype=dtype)[:3],
            *padded(3, rank, dtype=dtype)[:3],
            *(padded(rank, length, dtype=dtype) for length in (n_atoms, n_atoms, rank, rank)),
        )
        extra = count * self.for_gradient
        out = Results(
            status=np.empty(count, np.int8),
            log_likelihood=np.empty(count),
            means=np.zeros((count, n_atoms)),
            variances=np.zeros((count, n_atoms)),
            site_variances=np.zeros((count, n_atoms)),
            cavity_means=np.empty((extra, n_atoms)),
            cavity_variances=np.empty((extra, n_atoms)),
            alphas=np.zeros((extra, rank)),
            shrinkage=np.zeros(basis.all_features.shape if self.for_gradient else (0, 0)),
        )
        settings = self._settings(dtype, n_atoms, has_holes=len(features) > 0)
        tilted = Tilted.blank(n_atoms)
        kernel.run_rows(basis, rows, features, self.prior, settings, work, tilted, out)
        return out
