"""The model as one immutable value, in the data's own units."""

from dataclasses import dataclass

import numpy as np

from .._types import Array
from ..priors._density import Density
from .gains import GainPrior


def geometric_mean(values: float | Array) -> float:
    return float(np.exp(np.mean(np.log(values))) if np.ndim(values) else values)


@dataclass(frozen=True, eq=False)
class Model:
    """``x = s @ atoms + mean + N(0, sigma²)``, where ``s / widths`` is drawn from `density`.

    With `gains`, each row's codes and noise are both multiplied by a draw from that prior.
    """

    atoms: Array
    density: Density
    sigma: float | Array  # for all features, or for each
    mean: Array
    widths: Array
    gains: GainPrior | None = None

    @property
    def typical_sigma(self) -> float:
        return geometric_mean(self.sigma)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows, and the codes that made them."""
        codes = self.density.sample((n_rows, len(self.atoms)), rng) * self.widths
        noise = self.sigma * rng.standard_normal((n_rows, self.atoms.shape[1]))
        if self.gains is not None:
            gains = self.gains.sample(n_rows, rng)[:, None]
            codes, noise = gains * codes, gains * noise
        return codes @ self.atoms + noise + self.mean, codes
