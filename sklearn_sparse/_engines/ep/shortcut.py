"""The gradient with one factorisation for all rows, corrected by full EP on a few of them.

Full EP factorises ``C = I + Bᵀ diag(v) B`` for each row, because each row has its own site
variances. Here a block of rows takes a few passes of `shared`. Each atom's gradient then uses its
own tilted moments, with the other codes taken as Gaussian. In the notation of `kernel`, it is

    a_j α − C⁻¹ b_j (c_j + a_j (a_j − m_j − v g_j)) / (q_j τ_j)

The shortcut serves as a control variate: full EP runs on a random few rows, and the difference
there is scaled up to the block. The worse the two agree, the more rows get full EP, up to all.
"""

import math

import numpy as np

from ..._model.standard import Problem
from ..._parallel import add_up
from ..._types import Array
from ..gibbs import BlockGibbs
from ..interface import Engine, Gradient, Neighbours, Request, Task
from ..tilted import merged
from .engine import ExpectationPropagation
from .runner import sweep_cost
from .shared import SharedPasses, Sites

_MIN_COST = 50_000  # of a sweep, below which full EP takes no longer than the shortcut
_ROWS_PER_PROBE = 32  # one row in this many always gets full EP
_MAX_ENTRY = 1e8  # in units of the noise
_LARGE_ROW = 3.5  # squared whitened length, as a multiple of the median
# Past these shares of rows, correcting takes longer than full EP, or than Gibbs, on all of them.
_MAX_SHARE, _MAX_SHARE_BESIDE_GIBBS = 0.6, 0.15
_COMPONENT_RATIO = 8  # between the variances of the shortcut's mixture, cavity included
_DAMPING = 0.7  # all sites move at once, and overshoot without it
_ONE_SIDED_DAMPINGS = [0.4] * 8  # such codes all err the same way, so they overshoot more
_EXTRA_VARIANCE = 0.2  # that the correction may add to the gradient's own


class SharedFactorisation(Engine):
    tasks = frozenset({Task.GRADIENT})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.full = ExpectationPropagation(problem, request)
        prior = self.full.runner.prior
        if len(prior.variances) > 1:  # neighbouring components merge, which the correction undoes
            levels = np.log1p(prior.variances / self.full.runner.least_spread)
            prior = merged(prior, levels // np.log(_COMPONENT_RATIO))
        self.shared = shared = SharedPasses(self.full, prior)
        # The correction makes up for rounding too, so float32 will do wherever it is not swamped.
        is_moderate = shared.spectrum.max(initial=1) < 1e3 and 1e-10 < shared.variance < 1e10
        self.dtype: type = np.float32 if is_moderate else np.float64
        self.atoms, self.axes = (
            each.astype(self.dtype) for each in (problem.atoms, self.full.whole.axes)
        )
        self.solved = shared.solved.T.astype(self.dtype, order="C")

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        if request.many_holes or (problem.density.positive and not problem.density.log_concave):
            return False
        # Heavy tails need full EP on too many rows to afford it in a large model.
        is_affordable = problem.density.log_concave or not BlockGibbs.handles(problem, request)
        return is_affordable and sweep_cost(*problem.atoms.shape) >= _MIN_COST

    @property
    def row_cost(self) -> int:
        if self.problem.density.log_concave:
            return 4 * self.problem.atoms.size
        return self.full.row_cost

    def gradient(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        needs_full_ep = self._needs_full_ep(rows)
        if needs_full_ep.sum() + _ROWS_PER_PROBE > len(rows):
            return self._without_shortcut(rows, neighbours, rng)
        parts = [self._corrected(rng.permutation(rows[~needs_full_ep]), neighbours, rng)]
        if needs_full_ep.any():
            parts.append(self._without_shortcut(rows[needs_full_ep], neighbours, rng))
        return add_up(parts)

    def _needs_full_ep(self, rows: Array) -> Array:
        """Rows with holes, rows that could overflow float32, and rows far larger than most.

        The shortcut's error lies mostly in the few largest rows, which a random probe would miss.
        """
        needs_full_ep = ~(np.abs(rows).max(axis=1) < _MAX_ENTRY)
        if not needs_full_ep.all():
            rotated = rows[~needs_full_ep].astype(self.dtype) @ self.axes
            sizes = rotated**2 @ (1 / self.shared.spectrum)
            needs_full_ep[~needs_full_ep] = sizes > _LARGE_ROW * np.median(sizes)
        return needs_full_ep

    def _without_shortcut(
        self, rows: Array, neighbours: Neighbours, rng: np.random.Generator
    ) -> Gradient:
        if BlockGibbs.handles(self.problem, self.request):
            drawn = BlockGibbs(self.problem, self.request).gradient(rows, neighbours, rng)
            return drawn.times(len(rows) / drawn.n_rows)  # it counts a row once for each draw
        return self.full.gradient(rows, neighbours, rng)

    def _corrected(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        count = len(rows) // _ROWS_PER_PROBE
        full = self.full.gradient(rows[:count], neighbours, rng)
        quick = self.shortcut(rows[:count])
        # Scaling up the error on a share of the rows adds `error / share` to the variance.
        share = self._relative_error(quick, full) / _EXTRA_VARIANCE
        is_large = BlockGibbs.handles(self.problem, self.request)
        if not share < (_MAX_SHARE_BESIDE_GIBBS if is_large else _MAX_SHARE):
            return add_up([full, self._without_shortcut(rows[count:], neighbours, rng)])
        if (needed := math.ceil(share * len(rows))) > 1.5 * count:
            full = add_up([full, self.full.gradient(rows[count:needed], neighbours, rng)])
            quick = add_up([quick, self.shortcut(rows[count:needed])])
        rest = self.shortcut(rows[full.n_rows :])
        ratio = rest.n_rows / full.n_rows
        return add_up([full.times(1 + ratio), rest, quick.times(-ratio)])

    def _relative_error(self, quick: Gradient, full: Gradient) -> float:
        """Squared, and in the metric of the model's covariance, in which the atoms' steps are."""

        def size(gradient: Array) -> float:
            rotated = gradient.astype(self.dtype) @ self.axes
            squares = np.einsum("ij,ij->j", rotated, rotated, dtype=float)
            return float(squares @ self.shared.spectrum)

        return size(quick.atoms - full.atoms) / (size(full.atoms) or math.nan)

    def shortcut(self, rows: Array) -> Gradient:
        """From complete rows. The prior's shape is one number, and is left to the correction."""
        shared, rows = self.shared, rows.astype(self.dtype)
        codes = Sites(*np.zeros((3, len(rows), len(self.atoms)), self.dtype))
        density, residuals = self.problem.density, rows
        dampings = [_DAMPING] * (2 if density.log_concave else 4)
        if density.positive:
            codes.centres[:], dampings = density.summary[0], _ONE_SIDED_DAMPINGS
            residuals = rows - codes.centres @ self.atoms
        for damping in [*dampings, 0.0]:
            np.matmul(residuals, self.solved, out=codes.correlations)
            sums = shared.update(codes, damping)
            residuals = rows - codes.centres @ self.atoms  # after the last pass, the alphas
        weights = sums.expected / shared.precisions
        along_atoms = weights + sums.surplus / shared.precisions
        return Gradient(
            n_rows=len(rows),
            atoms=codes.means.T @ residuals - shared.solved * along_atoms[:, None],
            width_observed=sums.observed,
            width_expected=sums.expected,
            noise_observed=np.einsum("ij,ij->j", residuals, residuals, dtype=float),
            noise_expected=len(rows) - weights @ (shared.solved * self.problem.atoms),
            shape=0.0,
        )
