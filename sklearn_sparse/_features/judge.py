"""How good codes are: the held-out error of the linear model that a user would fit to them.

That model has scikit-learn's default penalty, ``C=1`` or ``alpha=1``, so the features' scale sets
how strongly it is regularised. The scale is therefore judged too.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from .._types import Array
from .targets import Targets

_MAX_STEPS = 40  # of L-BFGS, which needs few in whitened coordinates


def rms_length(codes: Array, weights: Array) -> float:
    return float(np.sqrt(np.average(np.einsum("ij,ij->i", codes, codes), weights=weights))) or 1.0


class Judge:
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
        scatter = features[self.fitted].T @ (fitted_weights[:, None] * features[self.fitted])
        variances, axes = np.linalg.eigh(scatter)
        self.features = np.hstack([features @ axes, np.ones((len(codes), 1), np.float32)])
        self.scatter = np.append(np.maximum(variances, 0), fitted_weights.sum())[:, None]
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
