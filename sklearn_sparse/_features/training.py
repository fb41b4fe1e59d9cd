"""Training the atoms, the metric and a linear model together, by stochastic gradient descent."""

from __future__ import annotations

import numpy as np

from .._learner.monitor import LOSS_EVERY
from .._types import Array
from .._vectors import normalised
from .coder import Coder
from .judge import rms_length
from .targets import Targets

_RATE = 0.028  # about how far one step moves an atom of unit length
_WARM_UP_STEPS = 20
_NOISE = 0.2  # the length of the noise added to a row, so that no row can be learned by heart
_FEATURE_LENGTH = 5.0  # at which the linear model that is trained along sees the codes
_AVERAGING = 8  # the average is mostly over the last 1/8 of the steps


def jittered(coordinates: Array, rng: np.random.Generator) -> Array:
    return coordinates + rng.normal(0, _NOISE / np.sqrt(coordinates.shape[1]), coordinates.shape)


class _Adam:
    """Adam (Kingma and Ba, 2015) with one rate for a whole matrix, so that no axis is special."""

    def __init__(self, rate: float) -> None:
        self.rate, self.mean, self.power, self.n_steps = rate, np.zeros(()), 0.0, 0

    def step(self, gradient: Array) -> Array:
        self.n_steps += 1
        self.mean = self.mean + (gradient - self.mean) * max(0.1, 1 / self.n_steps)
        self.power += (np.mean(gradient**2) - self.power) * max(0.01, 1 / self.n_steps)
        rate = self.rate * min(self.n_steps / _WARM_UP_STEPS, 1)
        return self.mean * (-rate / (np.sqrt(self.power) or 1))


class Trainer:
    """Its `coder` is an average of the recent steps, and so is ready for use after any step.

    It holds no rows, so a copy is cheap.
    """

    def __init__(
        self, start: Coder, targets: Targets, batch_size: int, rng: np.random.Generator
    ) -> None:
        self.coder = self._latest = start
        self.batch_size, self.rng, self.n_steps = batch_size, rng, 0
        self._head = np.zeros((len(start.atoms) + 1, targets.n_outputs))  # the intercept is last
        rate = _RATE / np.sqrt(start.atoms.shape[1])
        self._atoms_rule = _Adam(rate)
        self._metric_rule = _Adam(rate * start.metric[0, 0])
        self._head_rule = _Adam(targets.learning_rate)
        self._length = 0.0
        self.losses: list[float] = []  # on every tenth batch, before it is learned from

    def step(self, all_coordinates: Array, targets: Targets, cumulative_weights: Array) -> None:
        """Learn from a batch of rows, drawn in proportion to their weights."""
        coder, rng, count, total = self._latest, self.rng, self.batch_size, cumulative_weights[-1]
        rows = np.searchsorted(cumulative_weights, (1 - rng.random(count)) * total)
        coordinates = jittered(all_coordinates[rows], rng)
        codes = coder.codes(coordinates)
        self._length = self._length or rms_length(codes, np.ones(count))
        features = np.hstack([codes * (_FEATURE_LENGTH / self._length), np.ones((count, 1))])
        losses, errors = targets.loss(features @ self._head, rows)
        if self.n_steps % LOSS_EVERY == 0:
            self.losses.append(float(losses.mean()))
        in_metric, in_atoms = coder.gradients(coordinates, codes, errors @ self._head[:-1].T)
        shrinking = self._head * count / total  # the batch's share of the penalty
        self._head += self._head_rule.step(features.T @ errors + shrinking)
        self._latest = coder = coder._replace(
            metric=coder.metric + self._metric_rule.step(in_metric),
            atoms=normalised(coder.atoms + self._atoms_rule.step(in_atoms))[0],
        )
        self.n_steps += 1
        share = _AVERAGING / (self.n_steps + _AVERAGING - 1)
        self.coder = coder._replace(
            metric=self.coder.metric + share * (coder.metric - self.coder.metric),
            atoms=normalised(self.coder.atoms + share * (coder.atoms - self.coder.atoms))[0],
        )
