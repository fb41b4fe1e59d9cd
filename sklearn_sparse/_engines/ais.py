"""The likelihood by annealed importance sampling (AIS): slow, and exact in the limit.

Chains draw each code's mixture variance ``v`` from the prior, and anneal.

- Two-sided codes are integrated out. The covariance ``I + Bᵀ diag(v^t v₀^(1 − t)) B`` goes
  from t = 0 to 1, and each variance is redrawn in turn given the others. A straight path from
  ``v₀`` to ``v`` would not do: heavy tails let a code switch on at a t too small to step through.
- One-sided codes cannot be, so the likelihood is raised to the power t, and codes move one at
  a time.

A last weight swaps the mixture for the prior itself, so the mixture's error drops out.

Reference: Neal (2001), "Annealed importance sampling".
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from .._kernels.compile import kernel, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import (
    LEFT_IS_UPPER,
    ONLY_UPPER_NEEDED,
    add_scaled,
    dot,
    inverse_cholesky,
    matrix_vector,
    multiply,
    scale_columns,
    vector_matrix,
)
from .._kernels.simd import padded, padded_copy
from .._kernels.special import exp_negative
from .._model.standard import Problem
from .._types import Array
from .interface import Engine, Task
from .tilted import SitePrior, as_mixture, draw_variances


class AnnealedImportanceSampling(Engine):
    tasks = frozenset({Task.AUDIT})

    def audit(self, row: Array, rng: np.random.Generator) -> tuple[float, float]:
        return _estimate(self.problem, row, self.request.n_chains, self.request.n_steps, rng)


def summarise_chains(log_weights: Array) -> tuple[float, float]:
    """The logarithm of the chains' mean weight, and its standard error by the jackknife."""
    n_chains = len(log_weights)
    left_out = logsumexp(np.where(np.eye(n_chains, dtype=bool), -np.inf, log_weights), axis=1)
    return logsumexp(log_weights) - math.log(n_chains), math.sqrt((n_chains - 1) * left_out.var())


def _estimate(
    problem: Problem, row: Array, n_chains: int, n_steps: int, rng: np.random.Generator
) -> tuple[float, float]:
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0, 0.0
    density, atoms, data = problem.density, problem.atoms[:, seen], row[seen]
    prior, constant = as_mixture(density), -len(data) * math.log(2 * math.pi) / 2
    if len(atoms) < len(data):  # beyond the atoms' span there is only noise
        axes = np.linalg.qr(atoms.T)[0]
        constant -= np.sum((data - axes @ (data @ axes)) ** 2) / 2
        atoms, data = atoms @ axes, data @ axes
    weights = np.exp(prior.log_weights)
    components = rng.choice(len(weights), (n_chains, len(atoms)), p=weights / weights.sum())
    anneal = _anneal_likelihood if density.positive else _anneal_covariance
    log_weights, codes = anneal(prior, atoms, data, components, n_steps, rng)

    swap = (
        density.log_density(codes)
        - density.mixture.log_density(codes)
        - density.positive * math.log(2)
    )
    return summarise_chains(log_weights + swap.sum(axis=1) + constant)


class _Work(NamedTuple):
    by_feature: Array
    by_atom: Array
    scaled: Array
    precision: Array  # C, and then C⁻¹
    inverse: Array  # L⁻¹
    per_atom: Array
    alpha: Array  # C⁻¹ x
    scratch: Array
    exponents: Array  # by mixture component
    chances: Array


def _anneal_covariance(
    prior: SitePrior,
    atoms: Array,
    data: Array,
    components: Array,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    n_atoms, n_features = atoms.shape
    work = _Work(
        padded_copy(atoms.T),
        padded_copy(atoms),
        padded(n_features, n_atoms),
        *(padded(n_features, n_features) for _ in range(2)),
        *(padded(length) for length in (n_atoms, n_features, n_features)),
        *np.empty((2, len(prior.variances))),
    )
    # Start from the Gaussian that has the row's own power.
    base = max(data @ data - n_features, 0.1 * (data @ data)) / max(np.vdot(atoms, atoms), 1e-300)
    ladder = (
        prior.variances
        * (max(base, 1e-12) / prior.variances) ** np.linspace(1, 0, n_steps + 1)[1:, None]
    )
    log_weights, codes = np.zeros(len(components)), np.empty(components.shape)
    for chain, chosen in enumerate(components):
        uniforms = rng.random((n_steps, n_atoms))
        log_weights[chain] = _run_chain(prior.log_weights, ladder, work, data, uniforms, chosen)
        own = prior.variances[chosen]
        # The kernel has left C⁻¹ behind, which turns a draw from the prior into the posterior's.
        draw = np.sqrt(own) * rng.standard_normal(n_atoms)
        error = data - draw @ atoms - rng.standard_normal(n_features)
        codes[chain] = draw + own * (atoms @ (work.precision[:n_features, :n_features] @ error))
    return log_weights, codes


@kernel
def _run_chain(
    log_priors: Array, ladder: Array, work: _Work, data: Array, uniforms: Array, chosen: Array
) -> float:
    """A row of `ladder` holds the components' variances at one step. Returns the log weight."""
    log_weight = previous = 0.0  # the second is the log density after the last step's moves
    for turn in range(len(ladder)):
        current = _factorise(work, data, ladder[turn], chosen)
        log_weight += current - previous
        for j in range(len(chosen)):
            allow_interrupt()
            current += _redraw(log_priors, ladder[turn], work, chosen, j, uniforms[turn, j])
        previous = current
    return log_weight


@step
def _factorise(work: _Work, data: Array, variances: Array, chosen: Array) -> float:
    """Set ``C⁻¹`` and ``α``, and return ``−(log det C + x · α) / 2``."""
    for j in range(len(chosen)):
        work.per_atom[j] = variances[chosen[j]]
    scale_columns(work.scaled, work.by_feature, work.per_atom)
    multiply(work.precision, work.scaled, work.by_atom, ONLY_UPPER_NEEDED)
    for f in range(len(data)):
        work.precision[f, f] += 1
    log_det = inverse_cholesky(work.inverse, work.precision, len(data), work.alpha, work.scratch)
    multiply(work.precision, work.inverse.T, work.inverse, LEFT_IS_UPPER)
    for f in range(len(data)):
        work.scratch[f] = data[f]
    matrix_vector(work.alpha, work.precision, work.scratch)
    return -(log_det + dot(work.alpha, work.scratch, len(data))) / 2


@step
def _redraw(
    log_priors: Array, variances: Array, work: _Work, chosen: Array, j: int, uniform: float
) -> float:
    """Draw variance `j` given the others, and return the change in the log density.

    Adding δ to its term of ``C`` changes that by ``(δ g² / (1 + δ q) − log(1 + δ q)) / 2``,
    where ``q = bᵀ C⁻¹ b`` and ``g = b · α``. So a code can switch on or off in a single move.
    """
    atom, image, width = work.by_atom[j], work.scratch, len(work.scratch)
    vector_matrix(image, atom, work.precision)
    q, g = dot(atom, image, width), dot(atom, work.alpha, width)
    old, peak = variances[chosen[j]], -math.inf
    for i in range(len(variances)):
        change = variances[i] - old
        work.chances[i] = 1 / max(1 + change * q, 1e-15)
        work.exponents[i] = log_priors[i] + change * g * g * work.chances[i] / 2
        peak = work.exponents[i] if work.exponents[i] > peak else peak
    total = 0.0
    for i in range(len(variances)):
        work.chances[i] = math.sqrt(work.chances[i]) * exp_negative(work.exponents[i] - peak)
        total += work.chances[i]
    pick, left = 0, uniform * total - work.chances[0]
    while left > 0 and pick + 1 < len(variances):
        pick += 1
        left -= work.chances[pick]

    chosen[j], change = pick, variances[pick] - old
    growth = max(1 + change * q, 1e-15)
    for f in range(len(work.precision)):
        add_scaled(work.precision[f], -change / growth * image[f], image, width)
    add_scaled(work.alpha, -change / growth * g, image, width)
    return (change * g * g / growth - math.log(growth)) / 2


def _anneal_likelihood(
    prior: SitePrior,
    atoms: Array,
    data: Array,
    components: Array,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    variances = prior.variances[components]
    codes = np.sqrt(variances) * np.abs(rng.standard_normal(variances.shape))
    residuals = data - codes @ atoms
    squared_norms = np.einsum("ij,ij->i", atoms, atoms)
    # Steps are even in log t from where the likelihood begins to matter, and even in t before.
    onset = 1 / (1 + data @ data + np.median(prior.variances) * squared_norms.sum())
    schedule = onset * np.expm1(np.linspace(0, np.log1p(1 / onset), n_steps + 1))
    log_weights = np.zeros(len(codes))
    for t, increase in zip(schedule[1:], np.diff(schedule), strict=True):
        log_weights -= increase * np.sum(residuals**2, axis=1) / 2
        roots = 1 / np.sqrt(t * squared_norms + 1 / variances)
        log_uniforms = -rng.standard_exponential(codes.shape)
        for j, atom in enumerate(atoms):
            z = roots[:, j] * t * (residuals @ atom + squared_norms[j] * codes[:, j])
            drawn = roots[:, j] * np.maximum(z - ndtri_exp(log_uniforms[:, j] + log_ndtr(z)), 0)
            residuals -= np.outer(drawn - codes[:, j], atom)
            codes[:, j] = drawn
        variances = draw_variances(prior, codes, 0.0, rng)
    return log_weights, codes
