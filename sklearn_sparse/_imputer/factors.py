"""A covariance as a few atoms plus noise, which is what a model under the Gaussian prior is.

Each column is measured in the deviation that the other columns leave unexplained. The strongest
principal axes are then the atoms, and the mean variance along the rest is the noise.

Reference: Tipping and Bishop (1999), "Probabilistic principal component analysis".
"""

import numpy as np

from .._types import Array


class Factors:
    def __init__(self, covariance: Array) -> None:
        self.units = 1 / np.sqrt(np.linalg.inv(covariance).diagonal())
        variances, axes = np.linalg.eigh(covariance / self.units / self.units[:, None])
        self.variances, self.axes = variances[::-1], axes.T[::-1]

    @property
    def exact_size(self) -> int:
        """The number of atoms that gives the covariance back."""
        return max(len(self.units) - 1, 1)

    def split(self, n_atoms: int) -> tuple[Array, Array]:
        """Atoms for codes of unit variance, and each column's sigma."""
        rest = self.variances[n_atoms:]
        noise = rest.mean() if len(rest) else self.variances[-1] / 2
        lengths = np.sqrt(np.maximum(self.variances[:n_atoms] - noise, 1e-12 * noise))
        return lengths[:, None] * self.axes[:n_atoms] * self.units, np.sqrt(noise) * self.units

    def covariance(self, n_atoms: int) -> Array:
        atoms, sigma = self.split(n_atoms)
        return atoms.T @ atoms + np.diag(sigma**2)
