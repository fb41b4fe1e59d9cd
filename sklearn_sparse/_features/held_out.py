"""How good codes are: the held-out error of the linear model that a user would fit to them.

That model has scikit-learn's default penalty, ``C=1`` or ``alpha=1``, so the features' scale sets
how strongly it is regularised. The scale is therefore chosen too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._types import Array
from .neighbours import SEARCHED_ROWS
from .targets import Targets

_MAX_STEPS = 40  # of L-BFGS, which needs few in whitened coordinates
_WHITENED_TOGETHER = 1024  # features. More would keep Ctrl-C waiting.
_N_PARTS = 4  # a fold holds out one of them
_ENOUGH_HELD_OUT = 400  # groups. A small table takes several folds to get there.
_MARGIN = 0.5  # standard errors by which more training, or a less simple candidate, must be ahead
_SHORTEST, _LONGEST = 0.1, 32  # the RMS length of a row of features


def split_rows(order: Array, targets: Targets, groups: Array) -> list[Array]:
    """The rows that each fold holds out. Groups are dealt out like cards, class by class.

    ``StratifiedGroupKFold`` does the like, but loops over the groups in Python.
    """
    firsts = order[np.sort(np.unique(groups[order[:SEARCHED_ROWS]], return_index=True)[1])]
    if len(firsts) < 2:
        raise ValueError("groups must name at least 2 groups of rows, so that one can be held out.")
    dealt = groups[firsts[np.argsort(targets.strata[firsts], kind="stable")]]
    n_folds = min(math.ceil(_ENOUGH_HELD_OUT * _N_PARTS / len(dealt)), _N_PARTS, len(dealt))
    return [np.flatnonzero(np.isin(groups, dealt[part::_N_PARTS])) for part in range(n_folds)]


def rms_length(codes: Array, weights: Array) -> float:
    return float(np.sqrt(np.average(np.einsum("ij,ij->i", codes, codes), weights=weights))) or 1.0


class HeldOutModel:
    """Fits the linear model to the first `n_fitted` of `rows`, and tries it on the others."""

    def __init__(
        self, codes: Array, targets: Targets, rows: Array, weights: Array, n_fitted: int
    ) -> None:
        self.targets, self.rows, self.weights = targets, rows, weights[rows].astype(np.float32)
        self.fitted, self.held_out = slice(n_fitted), slice(n_fitted, None)
        fitted_weights = self.weights[self.fitted]
        centre = np.average(codes[self.fitted], 0, fitted_weights)
        length = rms_length(codes[self.fitted], fitted_weights)
        features = ((codes - centre) / length).astype(np.float32)
        turned, scatter = [], []
        for start in range(0, codes.shape[1], _WHITENED_TOGETHER):
            part = features[:, start : start + _WHITENED_TOGETHER]
            weighted = fitted_weights[:, None] * part[self.fitted]
            variances, axes = np.linalg.eigh(part[self.fitted].T @ weighted)
            turned.append(part @ axes)
            scatter.append(np.maximum(variances, 0))
        self.features = np.hstack([*turned, np.ones((len(codes), 1), np.float32)])
        self.scatter = np.hstack([*scatter, fitted_weights.sum()])[:, None]
        self.coefficients = np.zeros((len(self.scatter), targets.n_outputs))

    def errors(self, length: float) -> Array:
        """Each held-out row's squared error, for features of this RMS length.

        For classes that is the Brier score, which is smoother than a count of mistakes and, unlike
        the cross-entropy, cannot be ruled by one row.
        """
        penalties = np.full_like(self.scatter, length**-2)
        penalties[-1] = 0  # the intercept
        units = (self.targets.curvature * self.scatter + penalties) ** -0.5
        features, rows = self.features[self.fitted], self.rows[self.fitted]
        weights = self.weights[self.fitted]

        def objective(flat: Array) -> tuple[float, Array]:
            coefficients = units * flat.reshape(self.coefficients.shape)
            losses, errors = self.targets.loss(features @ coefficients.astype(np.float32), rows)
            gradient = features.T @ (weights[:, None] * errors) + penalties * coefficients
            value = np.sum(weights * losses, dtype=float) + np.sum(penalties * coefficients**2) / 2
            return value, (units * gradient).ravel()

        start, options = (self.coefficients / units).ravel(), {"maxiter": _MAX_STEPS, "ftol": 1e-4}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        self.coefficients = units * found.x.reshape(self.coefficients.shape)
        scores = self.features[self.held_out] @ self.coefficients
        return np.sum(self.targets.loss(scores, self.rows[self.held_out])[1] ** 2, axis=1)


class HeldOutErrors(NamedTuple):
    """Of each held-out group, for features of this RMS length."""

    values: Array
    weights: Array
    length: float

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def clearly_below(self, other: HeldOutErrors) -> bool:
        gains = self.weights * (other.values - self.values)
        return bool(gains.mean() > _MARGIN * gains.std() / math.sqrt(len(gains)))


def best_errors(models: list[HeldOutModel], groups: Array, length: float) -> HeldOutErrors:
    """Halves or doubles the features' length for as long as that helps."""
    weights = np.concatenate([model.weights[model.held_out] for model in models])
    numbers = np.unique(groups, return_inverse=True)[1]
    totals = np.bincount(numbers, weights)

    def errors_at(length: float) -> HeldOutErrors:
        errors = weights * np.concatenate([model.errors(length) for model in models])
        return HeldOutErrors(np.bincount(numbers, errors) / totals, totals, length)

    best = errors_at(length)
    for factor in (0.5, 2):
        while _SHORTEST <= factor * best.length <= _LONGEST:
            if (tried := errors_at(factor * best.length)).mean >= best.mean:
                break
            best = tried
        if best.length != length:
            break
    return best
