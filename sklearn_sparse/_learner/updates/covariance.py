"""The model's covariance, which preconditions the atoms' marginal steps."""

from functools import cached_property

import numpy as np

from ..._types import Array
from ..._vectors import row_dots
from ..plan import Plan
from ..state import State


class Covariance:
    """``noise × I + Lᵀ L``, scaled to a mean eigenvalue of 1.

    Where features outnumber atoms it is never formed.
    """

    def __init__(self, state: State, plan: Plan) -> None:
        n_atoms, n_features = state.atoms.shape
        noise = min(state.sigma**2 / (state.scaled_moments.power(plan.center) or 1.0), 1.0)
        if plan.positive_dict:  # clipping at zero is a projection only without preconditioning
            noise = 1.0
        relative = state.widths**2 / np.mean(state.widths**2)
        self.variances = max(1 - noise, 1e-8) * relative * (n_features / n_atoms)
        self.noise, self.loadings = max(noise, 1e-8), state.atoms * self.variances[:, None] ** 0.5
        self.is_wide = n_atoms < n_features

    @cached_property
    def _gram(self) -> Array:
        """The smaller of ``L Lᵀ`` and ``Lᵀ L``."""
        return self.loadings @ self.loadings.T if self.is_wide else self.loadings.T @ self.loadings

    def times(self, rows: Array) -> Array:
        signal = rows @ self.loadings.T @ self.loadings if self.is_wide else rows @ self._gram
        signal += self.noise * rows
        return signal

    @cached_property
    def _overlap_factors(self) -> tuple[Array, Array]:
        """Two matrices whose product, the second transposed, is ``L C⁻¹ Lᵀ``."""
        inverse = np.linalg.inv(self._gram + self.noise * np.eye(len(self._gram)))
        return (inverse, self._gram) if self.is_wide else (self.loadings @ inverse, self.loadings)

    @cached_property
    def shares(self) -> Array:
        """For each atom, the share of its code's variance that a row determines."""
        return np.maximum(row_dots(*self._overlap_factors)[:, 0], 1e-300)

    def whitened_cosines(self, first: Array, second: Array) -> Array:
        """Between these pairs of atoms."""
        left, right = self._overlap_factors
        lengths = np.sqrt(self.shares)
        return row_dots(left[first], right[second])[:, 0] / (lengths[first] * lengths[second])
