"""What the features are trained to predict, and the loss of a linear model that does so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._types import Array


@dataclass(frozen=True)
class Quantities:
    """Standardised columns of numbers, under the squared error of `Ridge`."""

    values: Array  # rows × outputs

    curvature = 1.0  # of the loss in a score
    usual_length = 3.0  # of a row of features, for a linear model's default penalty
    learning_rate = 0.006  # of the linear model's coefficients

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    @property
    def strata(self) -> Array:
        """Rows that are alike in this are spread evenly over the folds."""
        return self.values[:, 0]

    def commonness(self, rows: Array) -> Array:
        """A row is the less likely to become a first atom, the larger this is."""
        return np.ones(len(rows))

    def columns(self, rows: Array | slice, count: int | None = None) -> Array:
        """What a perfect model would predict for these rows, in the first `count` outputs."""
        return self.values[rows, :count]

    def loss(self, scores: Array, rows: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient in the scores, which is the prediction's error."""
        errors = scores - self.values[rows].astype(scores.dtype)
        return np.sum(errors**2, axis=1) / 2, errors


@dataclass(frozen=True)
class Classes:
    """Class numbers, the commonest first, under the cross-entropy of `LogisticRegression`."""

    values: Array
    n_classes: int

    curvature = 0.02  # typically
    usual_length = 6.0
    learning_rate = 0.03

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def strata(self) -> Array:
        return self.values

    def commonness(self, rows: Array) -> Array:
        """So a class gets atoms in proportion to the root of its size, and a rare one has some."""
        return np.sqrt(np.bincount(self.values)[self.values[rows]])

    def columns(self, rows: Array | slice, count: int | None = None) -> Array:
        return (self.values[rows, None] == np.arange(self.n_outputs)[:count]).astype(float)

    def loss(self, scores: Array, rows: Array) -> tuple[Array, Array]:
        if self.n_classes == 2:  # the second class has the score 0
            scores = np.hstack([scores, np.zeros_like(scores)])
        right = np.arange(len(rows)), self.values[rows]
        scores = scores - scores.max(axis=1, keepdims=True)
        errors = np.exp(np.maximum(scores, -40))  # smaller chances would be slow subnormal numbers
        totals = errors.sum(axis=1)
        errors /= totals[:, None]
        errors[right] -= 1
        return np.log(totals) - scores[right], errors[:, : self.n_outputs]


Targets = Quantities | Classes


def classes(labels: Array) -> Classes:
    """The numbering does not depend on what the labels are called."""
    _, firsts, numbers, counts = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return Classes(np.argsort(np.lexsort((firsts, -counts)))[numbers], len(counts))


def quantities(values: Array, weights: Array) -> Quantities:
    values = values.reshape(len(values), -1).astype(float)
    values = values - np.average(values, 0, weights)
    values /= np.abs(values).max(axis=0).clip(np.finfo(float).tiny)
    deviations = np.sqrt(np.average(values**2, 0, weights))
    return Quantities(values / np.where(deviations > 0, deviations, 1))
