"""Every task that a user can ask for, with the row's gain integrated out.

Codes are found at the estimated gain. Everything else is a mixture over a few gains: those of the
Gaussian quadrature of the row's approximate posterior. The real likelihood at each corrects its
weight, so the approximation only has to be near. Where it proves not to be, it is moved.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._model.gains import GainPrior
from ..._model.standard import StandardForm
from ..._types import Array
from ...priors._spike_slab import SpikeSlabDensity
from ..choose import choose_engine
from ..interface import (
    Draw,
    Engine,
    Likelihood,
    Posterior,
    Prediction,
    Request,
    SparseCodes,
    Support,
    Task,
)
from . import audit
from .curves import CurveFinder, Curves
from .posterior import estimate, posterior

_SHORT_ROW = 24  # fewer entries than this leave a wide and skewed posterior, which needs more gains
_MAX_MOVES = 5
_MAX_MISS = 0.8  # of the approximate posterior's mean, in its standard deviations
_NEGLIGIBLE = 0.02  # the weight of gains at which the engine may fail without a warning


def engine_for(form: StandardForm, request: Request) -> Engine:
    """The engine for a model, whether it has gains or not."""
    prior = form.model.gains
    if prior is None:
        return choose_engine(form.problem, request)
    if request.task is Task.AUDIT:  # `audit` shares the chains out in pairs
        return WithGains(choose_engine(form.problem, replace(request, n_chains=2)), request, prior)
    return WithGains(choose_engine(form.problem, request), request, prior)


class _Mixture(NamedTuple):
    """The first two are rows × gains. A row with fewer gains than others has weights of zero."""

    gains: Array
    weights: Array
    log_density: Array
    converged: Array


class WithGains(Engine):
    def __init__(self, inner: Engine, request: Request, prior: GainPrior) -> None:
        super().__init__(inner.problem, request)
        self.inner, self.prior, self.finder = inner, prior, CurveFinder(inner.problem)
        self.scorer = inner
        if request.task in (Task.POSTERIOR, Task.PREDICTION, Task.DRAW, Task.SUPPORT):
            self.scorer = choose_engine(self.problem, Request(Task.LIKELIHOOD))
        density = self.problem.density
        is_smooth = not isinstance(density, SpikeSlabDensity) and density.log_concave
        self.least_count = 2 if is_smooth and not density.positive else 3

    @property
    def block_rows(self) -> int:
        return self.inner.block_rows

    def gains(self, rows: Array) -> Array:
        return estimate(self.finder.find(rows), self.prior)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        if self.request.task is Task.POSTERIOR:
            return super().sparse_codes(rows)
        gains = self.gains(rows)
        codes, residuals, verified = self.inner.sparse_codes(rows / gains[:, None])
        codes.data *= np.repeat(gains, np.diff(codes.indptr))
        return SparseCodes(codes, residuals * gains[:, None], verified)

    def likelihood(self, rows: Array) -> Likelihood:
        mixture, is_empty = self._mixture(rows), np.isnan(rows).all(axis=1)
        return Likelihood(np.where(is_empty, 0, mixture.log_density), mixture.converged)

    def posterior(self, rows: Array) -> Posterior:
        return Posterior(*self._moments(self.inner.posterior, rows))

    def prediction(self, rows: Array) -> Prediction:
        found = Prediction(np.zeros_like(rows), np.zeros_like(rows), np.ones(len(rows), bool))
        if (holed := np.isnan(rows).any(axis=1)).any():
            parts = self._moments(self.inner.prediction, rows[holed])
            found.mean[holed], found.std[holed], found.converged[holed] = parts
        return found

    def support(self, rows: Array) -> Support:
        mixture = self._mixture(rows)
        (chances,), converged = _at_each_gain(self.inner.support, rows, mixture)
        return Support(np.minimum(np.einsum("ij,ijk->ik", mixture.weights, chances), 1), converged)

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        gains, converged = np.ones((len(rows), 1)), np.ones(len(rows), bool)
        if (holed := np.flatnonzero(np.isnan(rows).any(axis=1))).size:
            mixture = self._mixture(rows[holed])
            converged[holed] = mixture.converged
            for i, own, weights in zip(holed.tolist(), *mixture[:2], strict=True):
                gains[i] = rngs[i].choice(own, p=weights)
        found = self.inner.draw(rows / gains, rngs)
        return Draw(found.values * gains, found.converged & converged)

    def audit(self, row: Array, rng: np.random.Generator) -> tuple[float, float]:
        points = posterior(self.finder.find(row[None]), self.prior)
        return audit.estimate(self.inner, self.prior, points, row, self.request.n_chains, rng)

    def _moments(self, method: Callable[[Array], Any], rows: Array) -> tuple[Array, Array, Array]:
        """Mix the means and the deviations that `method` gives."""
        mixture = self._mixture(rows)
        (means, stds), converged = _at_each_gain(method, rows, mixture)
        means, stds = means * mixture.gains[..., None], stds * mixture.gains[..., None]
        mean = np.einsum("ij,ijk->ik", mixture.weights, means)
        variance = np.einsum("ij,ijk->ik", mixture.weights, stds**2 + (means - mean[:, None]) ** 2)
        return mean, np.sqrt(variance), converged

    def _mixture(self, rows: Array) -> _Mixture:
        curves = self.finder.find(rows)
        counts = self.least_count + _SHORT_ROW // (curves.counts + 2)
        shape = len(rows), counts.max(initial=1)
        out = _Mixture(np.ones(shape), np.zeros(shape), np.zeros(shape[0]), np.ones(shape[0], bool))
        for count in np.unique(counts):
            index = np.flatnonzero(counts == count)
            own = curves.of_rows(index)
            for _ in range(1 + _MAX_MOVES):
                found, own, has_missed = self._weigh(rows[index], own, count)
                out.gains[index, :count], out.weights[index, :count] = found[:2]
                out.log_density[index], out.converged[index] = found[2:]
                index, own = index[has_missed], own.of_rows(has_missed)
                if not len(index):
                    break
            out.converged[index] = False  # those whose gains still miss the posterior
        return out

    def _weigh(self, rows: Array, curves: Curves, count: int) -> tuple[_Mixture, Curves, Array]:
        """The mixture that these curves lead to, better curves, and which rows need those."""
        points = posterior(curves, self.prior)
        places, shares = points.rule(count)
        found = [self.scorer.likelihood(rows * np.exp(-each[:, None])) for each in places.T]
        real, converged = (np.column_stack(field) for field in zip(*found, strict=True))
        errors = real - curves.counts[:, None] * places - curves.log_likelihood(places)
        logs = errors + np.log(np.maximum(shares, 1e-300))
        total = np.logaddexp.reduce(logs, axis=1)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        is_sound = np.sum(weights * ~converged, axis=1) < _NEGLIGIBLE
        mixture = _Mixture(np.exp(places), weights, points.log_mass + total, is_sound)

        # A trend in the errors is slope that the curve lacks.
        middle = points.mean[:, None]
        variances = np.sum(shares * (places - middle) ** 2, axis=1)
        trends = np.sum(shares * (places - middle) * (errors - total[:, None]), axis=1) / variances
        slopes = curves.slopes(middle)[:, 0]
        with np.errstate(divide="ignore"):
            levels = np.log(np.maximum(slopes + trends, slopes / 10)) + curves.powers * middle[:, 0]
        has_missed = (np.abs(trends) * np.sqrt(variances) > _MAX_MISS) & (slopes > 0)
        return mixture, curves._replace(levels=levels), has_missed


def _at_each_gain(
    method: Callable[[Array], Any], rows: Array, mixture: _Mixture
) -> tuple[list[Array], Array]:
    """The method's results as rows × gains × columns, and which rows are to be trusted."""
    results: list[Array] = []
    failed = np.zeros(len(rows))
    for j, (gains, weights) in enumerate(zip(mixture.gains.T, mixture.weights.T, strict=True)):
        if not (used := weights > 0).any():
            continue
        *parts, converged = method(rows[used] / gains[used, None])
        results = results or [np.zeros((*mixture.gains.shape, part.shape[1])) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[used, j] = part
        failed[used] += weights[used] * ~converged
    return results, mixture.converged & (failed < _NEGLIGIBLE)
