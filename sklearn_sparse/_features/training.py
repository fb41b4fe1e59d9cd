"""Training the warps, the metric, the atoms and a linear model by stochastic gradient descent."""

from __future__ import annotations

import numpy as np

from .._types import Array
from .._vectors import normalised
from .coder import Coder
from .held_out import rms_length
from .targets import Targets
from .warp import Bins

_LOSS_EVERY = 10  # steps
_ATOM_RATE, _METRIC_RATE = 0.06, 0.028  # about how far one step moves a vector of unit length
_WARM_UP_STEPS = 20
_FEATURE_LENGTH = 5.0  # at which the linear model that is trained along sees the codes
_AVERAGING = 8  # the average is mostly over the last 1/8 of the steps


def jittered(points: Array, length: float, rng: np.random.Generator) -> Array:
    return points + rng.normal(0, length / np.sqrt(points.shape[1]), points.shape)


class _Adam:
    """Adam (Kingma and Ba, 2015). A `shared` rate for a whole matrix makes no axis special."""

    def __init__(self, rate: float, shared: bool = True) -> None:
        self.rate, self.shared, self.n_steps = rate, shared, 0
        self.mean = self.power = np.zeros(())

    def step(self, gradient: Array) -> Array:
        self.n_steps += 1
        power = np.mean(gradient**2) if self.shared else gradient**2
        self.mean = self.mean + (gradient - self.mean) * max(0.1, 1 / self.n_steps)
        self.power = self.power + (power - self.power) * max(0.01, 1 / self.n_steps)
        rate = self.rate * min(self.n_steps / _WARM_UP_STEPS, 1)
        return -rate * self.mean / np.sqrt(self.power + 1e-16)


class Trainer:
    """Its `coder` and `rises` are averages of the recent steps, and so are always ready for use.

    It holds no rows, so a copy is cheap.
    """

    def __init__(
        self, start: Coder, rises: Array, warp_rate: float, targets: Targets, seed: int
    ) -> None:
        self.coder = self._coder = start
        self.rises = self._rises = rises
        self.rng, self.n_steps = np.random.default_rng(seed), 0
        self._head = np.zeros((len(start.atoms) + 1, targets.n_outputs))
        self._head[-1] = targets.intercept
        unit = 1 / np.sqrt(start.atoms.shape[1])
        self._atoms_rule = _Adam(_ATOM_RATE * unit)
        self._metric_rule = _Adam(_METRIC_RATE * unit * start.metric[0, 0])
        self._input_rule, self._rise_rule = _Adam(warp_rate, False), _Adam(warp_rate, False)
        self._head_rule = _Adam(targets.learning_rate)
        self._length, self._mean_code = 0.0, np.zeros(())
        self.losses: list[float] = []  # on every tenth batch, before it is learned from

    def step(self, bins: Bins, targets: Targets, rows: Array, total_weight: float) -> None:
        """Learn from a batch of rows, which were drawn in proportion to their weights."""
        self.n_steps += 1
        coder, heights = self._coder, bins.heights(self._rises)
        points = jittered(bins.warped(heights, rows), targets.noise, self.rng)
        codes = coder.codes(points)
        in_codes = self._step_head(codes, targets, rows, total_weight)
        in_points, in_metric, in_atoms = coder.gradients(points, codes, in_codes)
        in_rises = bins.gradient(heights, rows, in_points)
        change = self._input_rule.step(in_rises.sum(axis=1, keepdims=True))
        self._rises = self._rises * np.exp(change + self._rise_rule.step(in_rises))
        self._coder = coder = coder._replace(
            metric=coder.metric + self._metric_rule.step(in_metric),
            atoms=normalised(coder.atoms + self._atoms_rule.step(in_atoms))[0],
        )
        share = _AVERAGING / (self.n_steps + _AVERAGING - 1)
        self.rises = self.rises ** (1 - share) * self._rises**share
        self.coder = coder._replace(
            metric=self.coder.metric + share * (coder.metric - self.coder.metric),
            atoms=normalised(self.coder.atoms + share * (coder.atoms - self.coder.atoms))[0],
        )

    def _step_head(self, codes: Array, targets: Targets, rows: Array, total_weight: float) -> Array:
        """Improve the linear model, and return the gradient of its loss in the codes."""
        self._length = self._length or rms_length(codes, np.ones(len(rows)))
        change = codes.mean(axis=0) - self._mean_code
        self._mean_code = self._mean_code + change * max(0.1, 1 / self.n_steps)
        centred = (codes - self._mean_code) * (_FEATURE_LENGTH / self._length)
        features = np.hstack([centred, np.ones((len(rows), 1))])
        losses, errors = targets.loss(features @ self._head, rows)
        if self.n_steps % _LOSS_EVERY == 1:
            self.losses.append(float(losses.mean()))
        in_codes, shrinking = errors @ self._head[:-1].T, self._head * len(rows) / total_weight
        self._head += self._head_rule.step(features.T @ errors + shrinking)
        return in_codes
