"""The model's covariance, which preconditions the atoms' steps on the likelihood."""

import numpy as np

from ..._types import Array
from ..._vectors import row_dots


class Covariance:
    """``noise × I + Lᵀ L``, scaled to a mean eigenvalue of 1.

    Where features outnumber atoms it is never formed.
    """

    def __init__(self, atoms: Array, widths: Array, noise_power: float) -> None:
        """`noise_power` is the noise's share of the data's variance."""
        n_atoms, n_features = atoms.shape
        relative = widths**2 / np.mean(widths**2)
        self.variances = max(1 - noise_power, 1e-8) * relative * (n_features / n_atoms)
        self.noise, self.is_wide = max(noise_power, 1e-8), n_atoms < n_features
        loadings = self.loadings = atoms * self.variances[:, None] ** 0.5
        self.gram = loadings @ loadings.T if self.is_wide else loadings.T @ loadings
        inverse = self.inverse = np.linalg.inv(self.gram + self.noise * np.eye(len(self.gram)))
        factors = (inverse, self.gram) if self.is_wide else (loadings @ inverse, loadings)
        # For each atom, the share of its code's variance that a row determines.
        self.shares = np.maximum(row_dots(*factors), 1e-300)

    def times(self, rows: Array) -> Array:
        signal = rows @ self.loadings.T @ self.loadings if self.is_wide else rows @ self.gram
        signal += self.noise * rows
        return signal

    def solve(self, rows: Array) -> Array:
        """The inverse of `times`."""
        if not self.is_wide:
            return rows @ self.inverse
        return (rows - rows @ self.loadings.T @ self.inverse @ self.loadings) / self.noise

    def cosine_gradient(self, atoms: Array, others: Array) -> Array:
        """Of each atom's cosine with its partner among the `others`, once both are whitened."""
        own, theirs = self.solve(atoms), self.solve(others)
        squared_lengths = row_dots(own, atoms)
        theirs -= own * (row_dots(theirs, atoms) / squared_lengths)
        return theirs / np.sqrt(squared_lengths * row_dots(self.solve(others), others))
