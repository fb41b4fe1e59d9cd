"""The gradient by block Gibbs sampling, at O(features × atoms) a row and all matrix products.

Given each code's mixture variance ``v`` the model is Gaussian, with ``C = I + Bᵀ diag(v) B`` in
units of the noise. To draw the codes, draw ``s₀ ~ N(0, v)`` and ``y = s₀ B + ε`` from the model,
solve ``α = C⁻¹ x`` and ``u = C⁻¹ y`` by conjugate gradients, and set ``s = s₀ + v ∘ B (α − u)``.
The gradient in ``B`` is ``(v ∘ B α) αᵀ − (v ∘ B u) uᵀ``.

Chains start near the MAP code and last a few sweeps, so nothing is kept between batches.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._model import Array, Model, add_up
from ..priors import Laplace
from ..priors._density import Density
from .gradient import Gradient, Neighbours
from .map_codes import Encoder
from .tilted import as_mixture, draw_variances

_ACCURACY = 0.05  # of the solves, relative to one draw's own noise
_MAX_SOLVER_STEPS = 60


class Sampler:
    """What one model needs in order to sample block after block. Threads may share it."""

    def __init__(self, model: Model, burn_in: int = 3, draws: int = 2) -> None:
        self.model, self.burn_in, self.draws = model, burn_in, draws
        # Under a log-concave prior no code jumps from zero, so the lasso stands in for it.
        lasso = replace(model, density=Density(Laplace(), 1 / model.density.width))
        self.encoder = Encoder(lasso if model.density.log_concave else model, sketch=True)
        self.prior = as_mixture(model.density, model.sigma)

    def gradient(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        model = self.model
        observed = ~np.isnan(rows)
        data, codes = np.nan_to_num(rows) / model.sigma, self.encoder(rows)[0] / model.sigma
        # The first variances come from each code's conditional, given the others at their MAP.
        spreads = 1 / np.maximum(self.encoder.squared_norms[0], 1e-100)
        pulls = ((data - codes @ model.atoms) * observed) @ model.atoms.T
        variances = draw_variances(self.prior, codes + spreads * pulls, spreads, rng)
        system = _System(model.atoms, observed, variances)
        atoms: Array = system.atoms
        dtype: Any = atoms.dtype
        data, parts = data.astype(dtype), []
        for sweep in range(self.burn_in + self.draws):
            if sweep:
                variances = draw_variances(self.prior, codes, 0.0, rng)
            variances = np.minimum(variances, system.largest_variance).astype(dtype)
            codes = np.sqrt(variances) * rng.standard_normal(codes.shape, dtype)
            fantasy = (codes @ atoms + rng.standard_normal(data.shape, dtype)) * system.mask
            if sweep < self.burn_in:
                codes += variances * (system.solve(variances, data - fantasy) @ atoms.T)
                continue
            alpha, u = system.solve(variances, data), system.solve(variances, fantasy)
            real, imagined = alpha @ atoms.T, u @ atoms.T
            codes += variances * (real - imagined)
            shape = 0.0
            if neighbours:
                draws = model.sigma * codes.astype(float)
                low, high = (density.log_density(draws).sum() for density in neighbours)
                shape = high - low
            parts.append(
                Gradient(
                    n_rows=len(rows),
                    atoms=(variances * real).T @ alpha - (variances * imagined).T @ u,
                    prior_pull=float(np.sum(variances * real**2)),
                    prior_push=float(np.sum(variances * imagined**2)),
                    noise_pull=float(np.sum(alpha**2)),
                    noise_push=float(np.sum(u**2)),
                    shape=shape,
                )
            )
        return add_up(parts)


class _System:
    """Solves ``C z = right`` for every row at once, preconditioned by the block's typical ``C``."""

    def __init__(self, atoms: Array, observed: Array, variances: Array) -> None:
        longest = np.einsum("ij,ij->i", atoms, atoms).max()
        large = np.quantile(variances, 0.98)
        mild = 1e-6 < longest < 1e6 and 1e-6 < large * longest < 1e3
        dtype = np.float32 if mild else np.float64
        self.largest_variance = (1e6 if mild else 1e13) / max(longest, 1e-100)
        self.atoms, self.mask = atoms.astype(dtype), observed.astype(dtype)
        typical = np.minimum(variances, min(large, self.largest_variance))
        covariance = typical.mean() * (atoms.T @ atoms) + np.eye(atoms.shape[1])
        self.preconditioner = np.linalg.inv(covariance.astype(dtype))

    def solve(self, variances: Array, right: Array) -> Array:
        solution, remainder = np.zeros_like(right), right.copy()
        direction, size = np.zeros_like(right), np.ones((len(right), 1), right.dtype)
        tiny = np.finfo(right.dtype).tiny
        for turn in range(_MAX_SOLVER_STEPS):
            smoothed = (remainder @ self.preconditioner) * self.mask
            previous, size = size, np.einsum("ij,ij->i", smoothed, remainder)[:, None]
            if turn and size.sum() <= _ACCURACY**2 * self.mask.sum():
                break
            direction = smoothed + size / (previous + tiny) * direction
            product = direction + ((direction @ self.atoms.T) * variances) @ self.atoms * self.mask
            length = size / (np.einsum("ij,ij->i", direction, product)[:, None] + tiny)
            solution += length * direction
            remainder -= length * product
        return solution
