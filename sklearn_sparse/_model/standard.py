"""The standard form of a model: no mean, unit noise and unit widths. Engines see nothing else.

Each feature is divided by its sigma and each code by its width, and the atoms take up both
factors. Codes are also divided by the typical sigma, which keeps every number near 1 whatever
the data's units.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types import Array
from ..priors._density import Density
from .model import Model

SMALLEST_UNIT = 1e-153  # a prior may square it. No sigma that is learned lies below it.


@dataclass(frozen=True, eq=False)
class Problem:
    """``x = s @ atoms + N(0, I)``, with every code drawn from `density`.

    Atoms may have any norm. Rows are float64, with NaN for a missing entry. A `ridge` adds
    ``ridge |s|² / 2`` to the lasso's objective, which makes it the elastic net. It serves only
    for codes under the Laplace prior.
    """

    atoms: Array
    density: Density
    ridge: float = 0.0

    @cached_property
    def squared_norms(self) -> Array:
        return np.einsum("ij,ij->i", self.atoms, self.atoms)

    @property
    def finest_scale(self) -> float:
        """The size against which a code counts as next to zero."""
        return min(self.density.width, 1.0)


class StandardForm:
    """Carries rows from a model's units to its `problem`, and results back."""

    def __init__(self, model: Model) -> None:
        self.model, self.unit = model, max(model.typical_sigma, SMALLEST_UNIT)
        # A code of the problem times its unit is a code of the model.
        self.code_units = self.unit * model.widths
        atoms = model.atoms * model.widths[:, None]
        atoms *= self.unit / model.sigma
        self.problem = Problem(atoms, self.standard_density(model.density))

    def standard_density(self, density: Density) -> Density:
        return replace(density, unit=self.unit)

    def standard_rows(self, rows: Array) -> Array:
        standard = rows - self.model.mean
        standard *= 1 / self.model.sigma
        return standard

    def model_rows(self, standard: Array) -> Array:
        return standard * self.model.sigma + self.model.mean

    def log_jacobian(self, rows: Array) -> Array:
        """What to add to the problem's log-likelihood of each row to get the model's."""
        return -np.sum(np.where(np.isnan(rows), 0, np.log(self.model.sigma)), axis=1)
