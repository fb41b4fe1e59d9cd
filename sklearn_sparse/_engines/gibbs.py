"""The gradient by block Gibbs sampling, at O(features × atoms) a row and all matrix products.

Given each code's mixture variance ``v`` the model is Gaussian, with ``C = I + Bᵀ diag(v) B``.
To draw the codes, draw ``s₀ ~ N(0, v)`` and ``y = s₀ B + ε`` from the model,
solve ``α = C⁻¹ x`` and ``u = C⁻¹ y`` by conjugate gradients, and set ``s = s₀ + v ∘ B (α − u)``.
The gradient in ``B`` is ``(v ∘ B α) αᵀ − (v ∘ B u) uᵀ``.

Chains start near the MAP code and last a few sweeps, so nothing is kept between batches.

Reference: Papandreou and Yuille (2010), "Gaussian sampling by local perturbations".
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._model.standard import Problem
from .._parallel import add_up, stop_if_interrupted
from .._types import Array
from .._vectors import conjugate_gradients
from ..priors import Laplace
from ..priors._density import Density
from .ep.frames import is_short
from .ep.runner import sweep_cost
from .interface import Engine, Gradient, Neighbours, Request, Task
from .map.engine import MapSolver
from .tilted import as_mixture, draw_variances

_ACCURACY = 0.05  # of the solves, relative to one draw's own noise
_MAX_SOLVER_STEPS = 60
_MAX_EP_COST = 2e7  # multiplications a row, past which EP's lower noise is not worth its time


class BlockGibbs(Engine):
    tasks = frozenset({Task.GRADIENT})
    burn_in, draws = 3, 2  # sweeps

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        # Under a log-concave prior no code jumps from zero, so the lasso stands in for it.
        lasso = replace(problem, density=Density(Laplace(), 1 / problem.density.width))
        start = lasso if problem.density.log_concave else problem
        self.start = MapSolver(start, Request(Task.CODES), sketch=True)
        self.prior = as_mixture(problem.density)

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        """Only where EP is slow: in a large model, or with many holes in long rows."""
        if problem.density.positive:  # the block move needs codes that are Gaussian given v
            return False
        ep_sweeps = 1 if problem.density.log_concave else 4
        n_atoms, n_features = problem.atoms.shape
        if request.many_holes and not is_short(n_features, n_atoms):
            return True
        ep_sweeps += 2 * request.many_holes
        return ep_sweeps * sweep_cost(n_atoms, n_features) > _MAX_EP_COST

    @property
    def row_cost(self) -> int:
        """Its solves take about this many products with the atoms."""
        return 50 * self.problem.atoms.size

    def gradient(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        problem, observed = self.problem, ~np.isnan(rows)
        data, (start, residuals, _) = np.nan_to_num(rows), self.start.sparse_codes(rows)
        # The first variances come from each code's conditional, given the others at their MAP.
        spreads = 1 / np.maximum(self.start.squared_norms[0], 1e-100)
        codes = start.toarray() + spreads * (residuals @ problem.atoms.T)
        variances = draw_variances(self.prior, codes, spreads, rng)
        system = _System(problem.atoms, observed, variances)
        atoms: Array = system.atoms
        dtype: Any = atoms.dtype
        data, parts = data.astype(dtype), []
        for sweep in range(self.burn_in + self.draws):
            if sweep:
                variances = draw_variances(self.prior, codes, 0.0, rng)
            variances = np.minimum(variances, system.largest_variance).astype(dtype)
            codes = np.sqrt(variances) * rng.standard_normal(codes.shape, dtype)
            simulated = (codes @ atoms + rng.standard_normal(data.shape, dtype)) * system.mask
            if sweep < self.burn_in:
                codes += variances * (system.solve(variances, data - simulated) @ atoms.T)
                continue
            alpha, u = system.solve(variances, data), system.solve(variances, simulated)
            data_correlations, model_correlations = alpha @ atoms.T, u @ atoms.T
            codes += variances * (data_correlations - model_correlations)
            shape = 0.0
            if neighbours:
                draws = codes.astype(float)
                low, high = (density.log_density(draws).sum() for density in neighbours)
                shape = high - low
            parts.append(
                Gradient(
                    n_rows=len(rows),
                    atoms=(variances * data_correlations).T @ alpha
                    - (variances * model_correlations).T @ u,
                    width_observed=np.sum(variances * data_correlations**2, axis=0, dtype=float),
                    width_expected=np.sum(variances * model_correlations**2, axis=0, dtype=float),
                    noise_observed=np.sum(alpha**2, axis=0, dtype=float),
                    noise_expected=np.sum(u**2, axis=0, dtype=float),
                    shape=shape,
                )
            )
        return add_up(parts)


class _System:
    """Solves ``C z = right`` for every row at once, preconditioned by the block's typical ``C``."""

    def __init__(self, atoms: Array, observed: Array, variances: Array) -> None:
        longest = np.einsum("ij,ij->i", atoms, atoms).max()
        large = np.quantile(variances, 0.98)
        float32_is_enough = 1e-6 < longest < 1e6 and 1e-6 < large * longest < 1e3
        dtype = np.float32 if float32_is_enough else np.float64
        self.largest_variance = (1e6 if float32_is_enough else 1e13) / max(longest, 1e-100)
        self.atoms, self.mask = atoms.astype(dtype), observed.astype(dtype)
        typical = np.minimum(variances, min(large, self.largest_variance))
        loadings = np.sqrt(typical.mean()) * atoms
        self.is_wide = 2 * len(atoms) < atoms.shape[1]
        if self.is_wide:  # C⁻¹ = I − Vᵀ V, with V of the atoms' size
            spectrum, axes = np.linalg.eigh(loadings @ loadings.T)
            factor = (axes / np.sqrt(1 + np.maximum(spectrum, 0))).T @ loadings
            self.preconditioner = factor.astype(dtype)
        else:
            covariance = loadings.T @ loadings + np.eye(atoms.shape[1])
            self.preconditioner = np.linalg.inv(covariance.astype(dtype))

    def _precondition(self, rows: Array) -> Array:
        if self.is_wide:
            return (rows - rows @ self.preconditioner.T @ self.preconditioner) * self.mask
        return rows @ self.preconditioner * self.mask

    def solve(self, variances: Array, right: Array) -> Array:
        def times(rows: Array) -> Array:
            stop_if_interrupted()
            return rows + ((rows @ self.atoms.T) * variances) @ self.atoms * self.mask

        goal = _ACCURACY**2 * self.mask.sum()
        return conjugate_gradients(times, self._precondition, right, _MAX_SOLVER_STEPS, goal=goal)
