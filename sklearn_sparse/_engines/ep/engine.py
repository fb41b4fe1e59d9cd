"""The likelihood, the posterior, predictions and the gradient by expectation propagation (EP).

Rows are grouped by which features they observe. Each group is projected onto the span of its
atoms, where `kernel` works. What lies outside that span is plain Gaussian noise. The projection
is slow, so rows with holes skip it where that would not shorten them much.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._model.standard import Problem
from ..._parallel import add_up
from ..._types import Array
from ..._vectors import by_pattern
from ..interface import (
    Draw,
    Engine,
    Gradient,
    Likelihood,
    Neighbours,
    Posterior,
    Prediction,
    Request,
    Task,
)
from ..tilted import log_masses
from . import mean_field, predictive
from .frames import FeatureFrame, SingularFrame, visible
from .kernel import CONVERGED, FAILED, Results
from .runner import Accuracy, Runner, sweep_cost

_LOG_TWO_PI = np.log(2 * np.pi)

ACCURACY = {
    Task.POSTERIOR: Accuracy(1e-5, 300),
    Task.PREDICTION: Accuracy(1e-5, 300),
    Task.DRAW: Accuracy(1e-5, 300),
    Task.LIKELIHOOD: Accuracy(1e-3, 200),
    Task.GRADIENT: Accuracy(4e-3, 20, retries_rough_rows=False),
}
_ROUGH_LIKELIHOOD = Accuracy(1e-3, 40, retries_rough_rows=False)


class _Inference(NamedTuple):
    log_likelihood: Array
    mean: Array
    std: Array
    site_variances: Array  # zero for a code that has no site
    converged: Array

    def put(self, index: Array, atoms: Array, results: Results) -> None:
        """Add the kernel's results for these rows and atoms."""
        cells = index if len(atoms) == self.mean.shape[1] else np.ix_(index, atoms)
        self.log_likelihood[index] += results.log_likelihood
        self.mean[cells], self.std[cells] = results.means, np.sqrt(results.variances)
        self.site_variances[cells] = results.site_variances
        self.converged[index] = results.status == CONVERGED


class ExpectationPropagation(Engine):
    tasks = frozenset(ACCURACY)

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.is_for_gradient = request.task is Task.GRADIENT
        accuracy = _ROUGH_LIKELIHOOD if request.rough else ACCURACY[request.task]
        self.runner = Runner(problem, accuracy, self.is_for_gradient)

    @cached_property
    def whole(self) -> SingularFrame:
        return SingularFrame(self.problem.atoms, rough=self.is_for_gradient or self.request.rough)

    @cached_property
    def unrotated(self) -> FeatureFrame:
        return FeatureFrame(self.problem.atoms)

    @property
    def row_cost(self) -> int:
        return sweep_cost(*self.problem.atoms.shape)

    def _groups(self, rows: Array) -> Iterator[tuple[Array, Array, SingularFrame]]:
        """The rows' indices, the observed features and the frame of each pattern."""
        for index, seen in by_pattern(rows):
            frame = self.whole if seen.all() else SingularFrame(self.problem.atoms[:, seen])
            yield index, seen, frame

    def posterior(self, rows: Array) -> Posterior:
        found = self._infer(rows)
        return Posterior(found.mean, found.std, found.converged)

    def likelihood(self, rows: Array) -> Likelihood:
        found = self._infer(rows)
        return Likelihood(found.log_likelihood, found.converged)

    def prediction(self, rows: Array) -> Prediction:
        found, atoms = self._infer(rows), self.problem.atoms
        std = np.zeros_like(rows)
        for i, holes in enumerate(np.isnan(rows)):
            if self.request.with_std and holes.any():
                factor = predictive.factor(atoms, holes, found.std[i], found.site_variances[i])
                std[i, holes] = np.sqrt(1 + np.sum(factor**2, axis=0))
        return Prediction(found.mean @ atoms, std, found.converged)

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        """Codes that bear on an observed entry are Gaussian. The others come from the prior."""
        found, atoms = self._infer(rows), self.problem.atoms
        values = np.zeros_like(rows)
        for i, (holes, rng) in enumerate(zip(np.isnan(rows), rngs, strict=True)):
            if holes.any():
                codes, std = found.mean[i], found.std[i]
                unseen = ~visible(np.sum(atoms[:, ~holes] ** 2, axis=1))
                codes[unseen], std[unseen] = self.problem.density.sample((unseen.sum(),), rng), 0
                factor = predictive.factor(atoms, holes, std, found.site_variances[i])
                values[i, holes] = codes @ atoms[:, holes] + rng.standard_normal(holes.sum())
                values[i, holes] += rng.standard_normal(len(factor)) @ factor
        return Draw(values, found.converged)

    def _infer(self, rows: Array) -> _Inference:
        shape = (len(rows), len(self.problem.atoms))
        out = _Inference(
            np.zeros(len(rows)),
            np.empty(shape),
            np.empty(shape),
            np.zeros(shape),
            np.ones(len(rows), bool),
        )
        failed, left = np.zeros(len(rows), bool), self._infer_unrotated(rows, out)
        for places, seen, frame in self._groups(rows[left]):
            index = left[places]
            inside, outside = frame.split(rows[index][:, seen])
            out.log_likelihood[index] = -0.5 * (
                np.sum(outside**2, axis=1) + (seen.sum() - frame.rank) * _LOG_TWO_PI
            )
            if len(frame.visible) < shape[1]:
                out.mean[index], out.std[index] = self.problem.density.summary
            if frame.rank:
                results = self.runner.run(frame, inside)
                out.put(index, frame.visible, results)
                failed[index] = results.status == FAILED
        if failed.any():
            bound = mean_field.posterior(self.problem, self.runner.prior, rows[failed])
            out.log_likelihood[failed], out.mean[failed], out.std[failed] = bound
        return out

    def _infer_unrotated(self, rows: Array, out: _Inference) -> Array:
        """Fill in the rows with holes that can do without a projection. Returns the other rows."""
        done = np.zeros(len(rows), bool)
        for index, entries, features in self.unrotated.groups(rows):
            results = self.runner.run(self.unrotated, entries, features)
            # The zeros that fill up a row are no data, and must not count as noise.
            out.log_likelihood[index] = np.sum(features == rows.shape[1], axis=1) * _LOG_TWO_PI / 2
            out.put(index, np.arange(len(self.problem.atoms)), results)
            done[index] = results.status != FAILED
        return np.flatnonzero(~done)

    def gradient(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        """A row on which EP fails adds nothing within the atoms' span."""
        if not np.isnan(rows).any():
            return self._group_gradient(rows, self.whole, neighbours)
        parts, is_left = [], np.ones(len(rows), bool)
        for index, entries, features in self.unrotated.groups(rows):
            out = self.runner.run(self.unrotated, entries, features)
            is_left[index] = out.status == FAILED
            parts.append(self._unrotated_gradient(out, features, neighbours))
        rows = rows[is_left]
        for index, seen, frame in self._groups(rows):
            part = self._group_gradient(rows[index][:, seen], frame, neighbours)
            parts.append(_in_all_features(part, seen))
        return add_up(parts)

    def _unrotated_gradient(
        self, out: Results, features: Array, neighbours: Neighbours
    ) -> Gradient:
        """Of the rows that the kernel solved."""
        atoms, solved = self.problem.atoms, out.status != FAILED
        n_atoms, n_features = atoms.shape
        alphas = np.zeros((len(features), n_features + 1))
        np.put_along_axis(alphas, features, out.alphas, axis=1)
        alphas, shrinkage = alphas[:, :-1], out.shrinkage[:n_features, :n_atoms].T
        n_observed = np.bincount(features[solved].ravel(), minlength=n_features + 1)[:-1]
        return Gradient(
            n_rows=int(solved.sum()),
            atoms=out.means.T @ alphas - shrinkage,
            width_observed=np.einsum("ij,ij->j", out.means, alphas @ atoms.T),
            width_expected=np.sum(shrinkage * atoms, axis=1),
            noise_observed=np.einsum("ij,ij->j", alphas, alphas),
            noise_expected=n_observed - np.sum(shrinkage * atoms, axis=0),
            shape=self.compare_shapes(
                neighbours, out.cavity_means[solved], out.cavity_variances[solved]
            ),
        )

    def _group_gradient(
        self, rows: Array, frame: SingularFrame, neighbours: Neighbours
    ) -> Gradient:
        """In the features that the rows and the frame have."""
        atoms = np.zeros((len(self.problem.atoms), rows.shape[1]))
        width_observed, width_expected = np.zeros((2, len(atoms)))
        inside, alphas = frame.split(rows)
        noise_expected, shape = np.full(rows.shape[1], float(len(rows))), 0.0
        if frame.rank:
            out = self.runner.run(frame, inside)
            solved = out.status != FAILED
            shrinkage = out.shrinkage[: frame.rank, : len(frame.visible)].T
            alphas += out.alphas @ frame.axes.T
            by_feature = shrinkage @ frame.axes.T
            atoms[frame.visible] = out.means.T @ alphas - by_feature
            correlations = out.alphas @ frame.by_atom.T
            width_observed[frame.visible] = np.einsum("ij,ij->j", out.means, correlations)
            width_expected[frame.visible] = np.einsum("ij,ij->i", shrinkage, frame.by_atom)
            # The diagonal of C⁻¹ = I − C⁻¹ B diag(v) Bᵀ, summed over the rows.
            noise_expected -= np.einsum("ij,ij->j", by_feature, frame.atoms)
            if not solved.all():
                noise_expected -= np.sum(~solved) * np.sum(frame.axes**2, axis=1)
            if neighbours:
                cavities = out.cavity_means[solved], out.cavity_variances[solved]
                shape = self.compare_shapes(neighbours, *cavities)
        noise_observed = np.einsum("ij,ij->j", alphas, alphas)
        return Gradient(
            len(rows), atoms, width_observed, width_expected, noise_observed, noise_expected, shape
        )

    def compare_shapes(self, neighbours: Neighbours, centres: Array, spreads: Array) -> float:
        """The log-likelihood under the second neighbour less that under the first."""
        if not neighbours:
            return 0.0
        priors = map(self.runner.site_prior, neighbours)
        low, high = (log_masses(prior, centres, spreads).sum() for prior in priors)
        return float(high - low)


def _in_all_features(part: Gradient, seen: Array) -> Gradient:
    """With zeros for the features that were not seen."""

    def widened(values: Array) -> Array:
        whole = np.zeros((*values.shape[:-1], len(seen)))
        whole[..., seen] = values
        return whole

    return part._replace(
        atoms=widened(part.atoms),
        noise_observed=widened(part.noise_observed),
        noise_expected=widened(part.noise_expected),
    )
