"""Every task under the spike-and-slab prior.

The posterior and the likelihood come from sampling, but each chain is seeded by its own row. So a
result does not depend on the other rows, on the threads or on the call.
"""

from collections.abc import Sequence

import numpy as np

from ..._kernels.simd import padded
from ..._model.standard import Problem
from ..._types import Array
from ...priors._spike_slab import SpikeSlabDensity
from ..ais import summarise_chains
from ..gram import Layouts
from ..interface import (
    Draw,
    Engine,
    Likelihood,
    Posterior,
    Prediction,
    Request,
    SparseCodes,
    Statistics,
    Support,
    Task,
)
from . import kernels
from .support import HAS_HOLES, Chain, make_chain

_TOLERANCE = 1e-7  # on a code's optimality, as a share of the largest possible correlation
_SWEEP_BUDGET = 40_000  # sweeps × atoms for one row
_SWEEP_RANGE = (300, 1000)
_ROUGH_STEPS = 40
_ONE_SIDED = 3  # times the steps of annealing, whose weights are noisier if the codes are drawn
_SPARES = 16


class SupportSampler(Engine):
    tasks = frozenset(Task) - {Task.PURSUIT, Task.REFIT, Task.GRADIENT}

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        density, n_atoms = problem.density, len(problem.atoms)
        assert isinstance(density, SpikeSlabDensity)
        self.layouts = Layouts(problem.atoms)
        self.squares = self.layouts.by_feature**2
        self.logits = density.logits(n_atoms)
        self.variance = density.usable_variance(self.squares.sum(axis=0).max())
        self.is_exact = self.variance == density.width**2
        self.n_sweeps = int(np.clip(_SWEEP_BUDGET / n_atoms, *_SWEEP_RANGE))

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        return isinstance(problem.density, SpikeSlabDensity)

    @property
    def row_cost(self) -> int:
        sweeps = 1 if self.request.task is Task.CODES else self.n_sweeps
        return 200 * sweeps * len(self.logits)

    def _prepare(self, rows: Array, seeds: Array | None = None) -> tuple[Chain, kernels.Block]:
        has_holes = np.isnan(rows).any()
        dictionary = self.layouts.blank() if has_holes else self.layouts.shared()
        dictionary = dictionary._replace(by_feature=self.layouts.by_feature)
        chain = make_chain(dictionary, self.logits, rows.shape[1], self.problem.density.positive)
        chain.numbers[HAS_HOLES] = has_holes
        seeds = _row_seeds(rows) if seeds is None else seeds
        return chain, kernels.Block(np.ascontiguousarray(rows), seeds, self.squares, self.variance)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        if self.request.task is Task.POSTERIOR:
            return super().sparse_codes(rows)
        codes, verified = np.zeros((len(rows), len(self.logits))), np.zeros(len(rows), bool)
        kernels.find_codes(*self._prepare(rows), codes, verified)
        verified &= self.is_exact & self._are_posterior_means(rows, codes)
        return SparseCodes.from_dense(codes, self.problem.atoms, rows, verified)

    def _are_posterior_means(self, rows: Array, codes: Array) -> Array:
        """Check the values on each support against the atoms themselves. Clears diverged codes."""
        atoms = self.problem.atoms
        has_diverged = ~(np.abs(codes).max(axis=1) < 1e150)
        codes[has_diverged] = 0
        correlations = np.nan_to_num(rows - codes @ atoms) @ atoms.T
        errors = np.abs(correlations - codes / self.variance) * (codes != 0)
        scale = np.sqrt(np.nansum(rows**2, axis=1) * self.squares.sum(axis=0).max())
        return (errors.max(axis=1) <= _TOLERANCE * scale) & ~has_diverged

    def _sample(self, rows: Array) -> tuple[Array, Array]:
        """The codes' means, variances and chances that they are not zero; and which rows hold."""
        results = np.zeros((3, len(rows), len(self.logits)))
        kernels.sample_posterior(*self._prepare(rows), self.n_sweeps, *results)
        is_finite = np.isfinite(results.sum(axis=(0, 2)))
        return np.where(is_finite[:, None], results, 0), is_finite & self.is_exact

    def posterior(self, rows: Array) -> Posterior:
        (means, variances, _), trusted = self._sample(rows)
        return Posterior(means, np.sqrt(variances), trusted)

    def support(self, rows: Array) -> Support:
        (_, _, chances), trusted = self._sample(rows)
        return Support(np.minimum(chances, 1), trusted)

    def _sample_entries(self, rows: Array, seeds: Array | None) -> tuple[Array, Array, Array]:
        """The mean and the variance of each entry of ``s B``, and each chain's last code."""
        sums = padded(*rows.shape), padded(*rows.shape)
        codes = np.zeros((len(rows), len(self.logits)))
        kernels.sample_entries(*self._prepare(rows, seeds), self.n_sweeps, *sums, codes)
        means, squares = (each[: len(rows), : rows.shape[1]] / self.n_sweeps for each in sums)
        return means, np.maximum(squares - means**2, 0), codes

    def prediction(self, rows: Array) -> Prediction:
        (means, variances), has_holes = np.zeros((2, *rows.shape)), np.isnan(rows).any(axis=1)
        means[has_holes], variances[has_holes], _ = self._sample_entries(rows[has_holes], None)
        is_finite = np.isfinite(variances).all(axis=1)
        means[~is_finite] = variances[~is_finite] = 0
        return Prediction(means, np.sqrt(1 + variances), is_finite & self.is_exact)

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        """Draw a support, and then its codes, which are Gaussian. A one-sided chain has both."""
        values, holed = np.zeros_like(rows), np.flatnonzero(np.isnan(rows).any(axis=1))
        seeds = np.concatenate([_seeds(rows[:1], rng) for rng in rngs])
        lasts = self._sample_entries(rows[holed], seeds[holed])[2]
        for i, last in zip(holed.tolist(), lasts, strict=True):
            atoms, codes = self.problem.atoms[last != 0], last[last != 0]
            seen = ~np.isnan(rows[i])
            if not self.problem.density.positive:
                precision = atoms[:, seen] @ atoms[:, seen].T + np.eye(len(atoms)) / self.variance
                noise = np.linalg.cholesky(precision) @ rngs[i].standard_normal(len(atoms))
                codes = np.linalg.solve(precision, atoms[:, seen] @ rows[i, seen] + noise)
            values[i] = codes @ atoms + rngs[i].standard_normal(rows.shape[1])
        return Draw(values, np.full(len(rows), self.is_exact))

    def _anneal(self, rows: Array, n_steps: int, seeds: Array | None = None) -> Array:
        log_weights = np.empty(len(rows))
        kernels.anneal(*self._prepare(rows, seeds), n_steps, log_weights)
        return log_weights - np.sum(~np.isnan(rows), axis=1) * np.log(2 * np.pi) / 2

    def likelihood(self, rows: Array) -> Likelihood:
        """One chain for each row. On average it errs low, so a search cannot exploit it."""
        n_steps = _ROUGH_STEPS if self.request.rough else self.n_sweeps
        values = self._anneal(rows, n_steps * (_ONE_SIDED if self.problem.density.positive else 1))
        # The empty support's term alone is a lower bound, and stands in where rounding has won.
        noise_only = -np.nansum(rows**2 + np.log(2 * np.pi), axis=1) / 2
        bounds, is_finite = noise_only - np.logaddexp(0, self.logits).sum(), np.isfinite(values)
        return Likelihood(np.where(is_finite, values, bounds), is_finite & self.is_exact)

    def audit(self, row: Array, rng: np.random.Generator) -> tuple[float, float]:
        copies = np.tile(row, (self.request.n_chains, 1))
        return summarise_chains(self._anneal(copies, self.request.n_steps, _seeds(copies, rng)))

    def statistics(self, rows: Array, rng: np.random.Generator) -> Statistics:
        n_atoms, n_features = self.problem.atoms.shape
        sums = kernels.Sums(
            code_products=np.zeros((n_atoms, n_atoms)),
            gradient=padded(n_atoms, n_features),
            activations=np.zeros(n_atoms),
            squared_errors=padded(n_features),
            worths=np.zeros(n_atoms),
            residuals=np.empty(rows.shape),
        )
        kernels.gather_statistics(*self._prepare(rows, _seeds(rows, rng)), sums)
        worst = np.argsort(-np.einsum("ij,ij->i", sums.residuals, sums.residuals))[:_SPARES]
        return Statistics(
            len(rows),
            sums.code_products / kernels.LEARNING_DRAWS,
            sums.gradient[:n_atoms, :n_features] / kernels.LEARNING_DRAWS,
            sums.activations / kernels.LEARNING_DRAWS,
            sums.squared_errors[:n_features] / kernels.LEARNING_DRAWS,
            np.sum(~np.isnan(rows), axis=0),
            sums.worths,
            list(sums.residuals[worst]),
        )


def _seeds(rows: Array, rng: np.random.Generator) -> Array:
    return rng.integers(2**64, size=len(rows), dtype=np.uint64)


def _row_seeds(rows: Array) -> Array:
    """A hash of each row's leading digits, which a change of units or of precision leaves alone."""
    digits = (np.nan_to_num(rows) + 0.0).view(np.uint64) >> np.uint64(44)  # + 0.0 turns −0 into 0
    return digits @ (_seeds(rows.T, np.random.default_rng(0)) | np.uint64(1))
