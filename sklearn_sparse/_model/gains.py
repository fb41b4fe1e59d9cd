"""The prior on a row's gain, which multiplies its codes and its noise alike."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from .._types import Array

# No log gain is below this. Otherwise a row that equals the mean would have an unbounded density.
FLOOR = float(np.log(1e-4))


class GainPrior(NamedTuple):
    """A mixture of Gaussians on the log gain, each cut off below `FLOOR`.

    The first component lies at the floor, and is for flat rows. The others have a mean of zero
    together, so a typical row has a gain of 1.
    """

    weights: Array
    centres: Array
    spreads: Array
    # How much louder than the prior says the training rows look to the model, as a logarithm. It
    # is near zero unless sigma is held away from its best value. Only estimates of a gain use it.
    offset: float = 0.0

    @property
    def log_heights(self) -> Array:
        """Each component's weighted log density at its centre."""
        kept = log_ndtr((self.centres - FLOOR) / self.spreads)
        with np.errstate(divide="ignore"):
            return np.log(self.weights / (self.spreads * np.sqrt(2 * np.pi))) - kept

    def log_density(self, log_gains: Array) -> Array:
        """At or above the floor."""
        distances = (log_gains[..., None] - self.centres) / self.spreads
        return np.logaddexp.reduce(self.log_heights - distances**2 / 2, axis=-1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Gains, not their logarithms."""
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        centres, spreads = self.centres[chosen], self.spreads[chosen]
        above = ndtr((centres - FLOOR) / spreads) * (1 - rng.random(count))
        return np.exp(np.maximum(centres - spreads * ndtri(above), FLOOR))
