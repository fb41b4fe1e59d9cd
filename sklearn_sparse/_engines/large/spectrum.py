"""The likelihood of a crowded Laplace model, by expectation propagation with one site variance.

Full EP gives each code a Gaussian site ``N(μ_j, v_j)``, and factorises ``C = I + Bᵀ diag(v) B``
in every sweep of every row. With many atoms to a feature a row says little about any one code, so
the ``v_j`` hardly differ. Here they are equal within a row. The eigenvectors of ``BᵀB`` then
factorise every ``C``, and a sweep takes three matrix products:

    α = C⁻¹ (x − μ B)     g_j = b_j · α     q_j = b_jᵀ C⁻¹ b_j

Code `j` has the cavity ``N(μ_j + g_j / q_j, 1 / q_j − v)``. Each ``μ_j`` is set so that its mean
agrees with the tilted one, and ``v`` so that the variances agree in sum. The estimate is
stationary in the sites, so its error is of second order in what is left of their differences.

Reference: Opper and Winther (2005), "Expectation consistent approximate inference".
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._model.standard import Problem
from ..._types import Array
from ..._vectors import by_pattern, row_dots
from ..ep.engine import ExpectationPropagation
from ..interface import Engine, Gradient, Likelihood, Posterior, Request, Task
from ..tilted import SitePrior, site_prior, tilt_cavities
from .size import MAX_GRAM_ATOMS, is_crowded

_BLOCK_ENTRIES = 2**17
_MAX_SWEEPS = 300
# The squared distance of the means from the tilted ones, in variances: about twice the nats left.
_TOLERANCES = {Task.LIKELIHOOD: 1e-3, Task.POSTERIOR: 1e-6, Task.GRADIENT: 3e-2}


class _Spectrum(NamedTuple):
    """Of ``BᵀB``, over the features that some rows observe."""

    atoms: Array
    values: Array
    axes: Array  # as columns
    energies: Array  # each atom's square along each axis

    @classmethod
    def of(cls, atoms: Array) -> "_Spectrum":
        values, axes = np.linalg.eigh(atoms.T @ atoms)
        energies = atoms @ axes
        return cls(atoms, np.maximum(values, 0), axes, np.square(energies, out=energies))


class _Sweep(NamedTuple):
    """For each row."""

    log_density: Array
    # By atom.
    means: Array
    variances: Array
    correlations: Array  # g
    spreads: Array  # the cavities' variances
    # By feature or axis.
    residuals: Array  # α
    inverses: Array  # the eigenvalues of C⁻¹


class SharedSpectrum(Engine):
    tasks = frozenset({Task.LIKELIHOOD, Task.POSTERIOR})

    def __init__(
        self, problem: Problem, request: Request, mixture: SitePrior | None = None
    ) -> None:
        """A two-sided `mixture` stands in for the problem's density, for a few sweeps.

        It may have several modes, among which steps of a fixed length find the best far more often.
        """
        super().__init__(problem, request)
        if mixture:
            variance = float(np.exp(mixture.log_weights) @ mixture.variances)
            self.prior, self.start = mixture, (0.0, variance)
            self.first_step, self.step_range, self.max_sweeps = 0.7, (0.7, 0.7), 40
        else:
            mean, deviation = problem.density.summary
            self.prior, self.start = site_prior(problem.density), (mean, deviation**2)
            self.first_step, self.step_range, self.max_sweeps = 0.5, (0.02, 3.0), _MAX_SWEEPS
        self.tolerance = _TOLERANCES[Task.GRADIENT if request.rough else request.task]

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        return is_crowded(*problem.atoms.shape) and problem.density.is_laplace

    @cached_property
    def full(self) -> ExpectationPropagation:
        return ExpectationPropagation(self.problem, self.request)

    @cached_property
    def whole(self) -> _Spectrum:
        return _Spectrum.of(self.problem.atoms)

    @property
    def block_rows(self) -> int:
        return max(_BLOCK_ENTRIES // len(self.problem.atoms), 16)

    def likelihood(self, rows: Array) -> Likelihood:
        values, converged = np.zeros(len(rows)), np.zeros(len(rows), bool)
        for index, seen, _, sweep, has_converged in self._infer(rows):
            values[index], converged[index] = sweep.log_density, has_converged
            for place in np.flatnonzero(~has_converged).tolist():
                moments = sweep.means[place], sweep.variances[place]
                values[index[place]] = self._bound(rows[index[place]], seen, *moments)
        if (lost := self._lost(converged)).size:
            values[lost], converged[lost] = self.full.likelihood(rows[lost])
        return Likelihood(values, converged)

    def posterior(self, rows: Array) -> Posterior:
        means, variances = np.zeros((2, len(rows), len(self.problem.atoms)))
        converged = np.zeros(len(rows), bool)
        for index, _, _, sweep, has_converged in self._infer(rows):
            means[index], variances[index] = sweep.means, sweep.variances
            converged[index] = has_converged
        deviations = np.sqrt(variances)
        if (lost := self._lost(converged)).size:
            means[lost], deviations[lost], converged[lost] = self.full.posterior(rows[lost])
        return Posterior(means, deviations, converged)

    def means(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Rows as they finish: their indices, and their posterior means, converged or not."""
        for first in range(0, len(rows), self.block_rows):
            for index, _, _, sweep, _ in self._infer(rows[first:][: self.block_rows]):
                yield first + index, sweep.means

    def _bound(self, row: Array, seen: Array, means: Array, variances: Array) -> float:
        """A lower bound, since a sweep that has not converged can overstate by any amount.

        It is ``E log P(x | s) − KL(q, prior)``, for independent codes of the prior's own shape.
        """
        atoms, rate = self.problem.atoms[:, seen], self.prior.rate
        if self.prior.positive:
            scales = sizes = means = np.maximum(means, 1e-12 / rate)
            variances = scales**2
        else:
            scales = np.maximum(np.sqrt(np.abs(variances) / 2), 1e-12 / rate)
            sizes = np.abs(means) + scales * np.exp(-np.abs(means) / scales)
            variances = 2 * scales**2
        misfit = np.sum((row[seen] - means @ atoms) ** 2 + variances @ atoms**2 + np.log(2 * np.pi))
        return float(-misfit / 2 - np.sum(rate * sizes - np.log(rate * scales) - 1))

    def _lost(self, converged: Array) -> Array:
        """The rows for full EP, whose last resort needs a Gram matrix."""
        is_affordable = len(self.problem.atoms) <= MAX_GRAM_ATOMS and not self.request.rough
        return np.flatnonzero(~converged & is_affordable)

    def scale_gradient(self, rows: Array) -> Gradient:
        """In the widths and the noise. That in the atoms is left empty."""
        n_atoms, n_features = self.problem.atoms.shape
        by_atom, by_feature = np.zeros((2, n_atoms)), np.zeros((2, n_features))
        for _, seen, spectrum, sweep, _ in self._infer(rows):
            by_atom[0] += np.sum(sweep.means * sweep.correlations, axis=0)
            by_atom[1] += np.sum(sweep.variances / sweep.spreads, axis=0)
            by_feature[0, seen] += np.sum(sweep.residuals**2, axis=0)
            by_feature[1, seen] += spectrum.axes**2 @ sweep.inverses.sum(axis=0)
        return Gradient(
            len(rows), np.zeros(0), by_atom[0], by_atom[1], by_feature[0], by_feature[1], 0.0
        )

    def _infer(self, rows: Array) -> Iterator[tuple[Array, Array, _Spectrum, _Sweep, Array]]:
        """Rows as they finish: their indices, features, spectrum, last sweep and convergence."""
        for index, seen in by_pattern(rows):
            spectrum = self.whole if seen.all() else _Spectrum.of(self.problem.atoms[:, seen])
            for done, sweep, converged in self._iterate(spectrum, rows[np.ix_(index, seen)]):
                yield index[done], seen, spectrum, sweep, converged

    def _iterate(self, spectrum: _Spectrum, rows: Array) -> Iterator[tuple[Array, _Sweep, Array]]:
        """Move the sites by steps whose lengths come from the last two (Barzilai and Borwein)."""
        index, shape = np.arange(len(rows)), (len(rows), len(spectrum.atoms))
        centres, variance = np.full(shape, self.start[0]), np.full((len(rows), 1), self.start[1])
        steps, moves = np.full((len(rows), 1), self.first_step), None
        for sweeps_left in reversed(range(self.max_sweeps)):
            sweep = self._sweep(spectrum, rows, centres, variance)
            gaps = sweep.means - centres - variance * sweep.correlations
            # The degrees of freedom that the codes take, and that the sites allow them.
            taken = np.sum(sweep.variances / sweep.spreads, axis=1, keepdims=True)
            allowed = np.sum(1 - sweep.inverses, axis=1, keepdims=True)
            ratios = (taken + 1e-12) / (allowed + 1e-12)
            errors = (
                row_dots(gaps, gaps / (sweep.variances + 1e-100)) + allowed * np.log(ratios) ** 2
            )
            converged = errors[:, 0] < self.tolerance
            is_done = converged | (sweeps_left == 0)
            if is_done.any():
                yield index[is_done], _Sweep(*(part[is_done] for part in sweep)), converged[is_done]
            if is_done.all():
                return
            before, moves = moves, gaps * (1 + variance / sweep.spreads)
            if before is not None:
                change = before - moves
                steps *= np.abs(row_dots(before, change)) / (row_dots(change, change) + 1e-300)
                steps = np.clip(steps, *self.step_range)
            # The centres make up for the change of variance, so that it moves no code's mean.
            growth = variance * (np.clip(ratios, 0.5, 2) - 1)
            centres += steps * moves - growth * sweep.correlations
            variance += growth
            if is_done.any():
                index, rows, centres, variance, steps, moves = (
                    part[~is_done] for part in (index, rows, centres, variance, steps, moves)
                )

    def _sweep(self, spectrum: _Spectrum, rows: Array, centres: Array, variance: Array) -> _Sweep:
        inverses = 1 / (1 + variance * spectrum.values)
        rotated = (rows - centres @ spectrum.atoms) @ spectrum.axes
        residuals = (rotated * inverses) @ spectrum.axes.T
        correlations = residuals @ spectrum.atoms.T
        reach = 1 / np.maximum(inverses @ spectrum.energies.T, 1e-100)  # 1 / q
        offsets, spreads = correlations * reach, np.maximum(reach - variance, 1e-13 * reach)
        tilted = tilt_cavities(self.prior, centres + offsets, spreads)
        sites = np.log(tilted.mass * np.sqrt(2 * np.pi * reach)) + tilted.exponent
        gaussian = np.sum(np.log(inverses / (2 * np.pi)) - rotated**2 * inverses, axis=1)
        log_density = sites.sum(axis=1) + (row_dots(correlations, offsets)[:, 0] + gaussian) / 2
        return _Sweep(
            log_density, tilted.mean, tilted.variance, correlations, spreads, residuals, inverses
        )
