"""What the features are trained to predict, and the loss of a linear model that does so."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtri
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from .._data.arrays import read_array
from .._types import Array
from .table import MAX_AXES

_FEWEST_VALUES, _MANY_CLASSES = 5, 20  # few values are classes, and many must show that they are
_SMOOTH, _VERY_SMOOTH = 4, 20  # of a ratio of variances that is about 1 for classes


@dataclass(frozen=True)
class Quantities:
    """Standardised columns of numbers, under the squared error of `Ridge`."""

    values: Array  # rows × outputs

    curvature = 1.0  # of the loss in a score
    usual_length = 3.0  # of a row of features, for a linear model's default penalty
    learning_rate = 0.006  # of the linear model's coefficients
    noise = 0.1  # its length is added to a row in training, so that none is learned by heart
    intercept = 0.0  # from which it starts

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

    def columns(self) -> Array:
        """What a perfect model would predict, in as many outputs as may become inputs."""
        return self.values[:, :MAX_AXES]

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
    noise = 0.2

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def strata(self) -> Array:
        return self.values

    def commonness(self, rows: Array) -> Array:
        """So a class gets atoms in proportion to the root of its size, and a rare one has some."""
        return np.sqrt(np.bincount(self.values)[self.values[rows]])

    @property
    def intercept(self) -> Array:
        counts = np.bincount(self.values)
        return np.log(counts / counts[-1])[: self.n_outputs]

    def columns(self) -> Array:
        return (self.values[:, None] == np.arange(self.n_outputs)[:MAX_AXES]).astype(float)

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


def read_targets(y: Any, target_type: str, n_rows: int) -> tuple[Array, str]:
    """`y` as an array, and its type: "continuous", "binary" or "multiclass".

    Under "auto", whole numbers count as classes until `behave_as_quantities` has seen the rows.
    """
    y = read_array(y)
    if hasattr(y, "isna") and np.any(y.isna()):  # scikit-learn's check fails on pandas.NA
        raise ValueError("Input y contains NaN. Leave out the rows without a label.")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    y = np.array(y.tolist()) if y.dtype == object else y
    y = y.ravel() if y.shape[1:] == (1,) else y
    if len(y) != n_rows:
        raise ValueError(f"y must have an entry for each of the {n_rows} rows of X, got {len(y)}.")
    is_numeric = y.dtype.kind in "biuf"
    if target_type == "auto":
        target_type = "continuous" if y.ndim == 2 else type_of_target(y, "y", raise_unknown=True)
    if target_type == "continuous":
        if not is_numeric:
            raise ValueError(f"y must hold numbers if it is continuous or 2D, got {y.dtype}.")
        return y.astype(float), target_type
    if y.ndim == 2 or y.dtype == object:
        raise ValueError(f"y must be one column of labels of one type for {target_type=}.")
    if target_type == "binary" and (count := len(np.unique(y))) > 2:
        raise ValueError(f"target_type='binary' needs at most 2 classes in y, got {count}.")
    return y, target_type


def behave_as_quantities(numbers: Array, coordinates: Array) -> bool:
    """Whether whole numbers measure something, as prices and counts do, or only name classes.

    The mean row at each value of a quantity follows a smooth curve, and the means of classes
    scatter about any such curve. An analysis of variance tells them apart.
    """
    _, ranks, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    is_many = len(counts) > _MANY_CLASSES
    is_few = not is_many and np.sum(counts >= _FEWEST_VALUES) < _FEWEST_VALUES
    if is_few or numbers.dtype.kind not in "iuf":
        return False
    centred = coordinates - coordinates.mean(axis=0)
    means = np.column_stack([np.bincount(ranks, column) / counts for column in centred.T])[ranks]
    powers = np.vander(ranks / len(counts), 3)
    curve = powers @ np.linalg.lstsq(powers, centred)[0]
    degrees = len(counts) - 3, max(len(ranks) - len(counts), 1)
    along, about = np.sum(curve**2) / 2, np.sum((means - curve) ** 2) / degrees[0]
    within = np.sum((centred - means) ** 2) / degrees[1]
    could_be_noise = about <= within * fdtri(*degrees, 0.999) or 2 * len(counts) > len(ranks)
    if could_be_noise:
        return bool(is_many or along > _SMOOTH * about)
    return bool(along > _VERY_SMOOTH * about)
