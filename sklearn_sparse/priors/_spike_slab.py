"""The distribution of codes under `SpikeAndSlab`, which has a point mass at zero."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from .._types import Array
from ._base import Prior
from ._density import Density
from ._shapes import SpikeAndSlab

_MAX_SIGNAL = 1e10  # the slab's variance over the noise's, past which rounding spoils inference


@dataclass(frozen=True, eq=False)
class SpikeSlabDensity(Density):
    """A code is zero, or with its atom's rate it is drawn from the slab ``N(0, width²)``.

    If `positive`, the slab is folded onto ``s > 0``.
    """

    has_exact_zeros = True
    activity: Array | None = None  # each atom's rate, if they are not all the one that beta gives

    def rates(self, n_atoms: int) -> Array:
        return np.full(n_atoms, expit(-self.beta)) if self.activity is None else self.activity

    def logits(self, n_atoms: int) -> Array:
        """Each atom's log odds of being active, kept finite."""
        return logit(np.clip(self.rates(n_atoms), 1e-300, 1 - 1e-16))

    def usable_variance(self, longest_squared: float) -> float:
        """The slab's, beside atoms of up to this squared norm and noise of 1.

        A slab too wide to compute with is narrowed, and then no result counts as verified.
        """
        return min(self.width**2, _MAX_SIGNAL / max(longest_squared, 1e-100))

    @property
    def width(self) -> float:  # type: ignore[override]
        return float(self.prior.scale) / self.unit

    def log_density(self, s: Array) -> Array:
        """Of the non-zero codes, at the mean rate."""
        slab = -0.5 * (s / self.width) ** 2 - np.log(self.width * np.sqrt(2 * np.pi))
        if self.positive:
            slab = np.where(s >= 0, slab + np.log(2), -np.inf)
        return slab - np.logaddexp(0, self.beta)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        is_active = rng.random(shape) < self.rates(shape[-1])
        codes = np.where(is_active, self.width * rng.standard_normal(shape), 0)
        return np.abs(codes) if self.positive else codes

    def check(self) -> None:
        """Every finite beta and positive scale make a distribution."""

    def check_posterior(self) -> None:
        """Its engine needs no mixture."""


def make_density(prior: Prior, beta: float, positive: bool, activity: Array | None) -> Density:
    if isinstance(prior, SpikeAndSlab):
        return SpikeSlabDensity(prior, beta, positive, activity=activity)
    return Density(prior, beta, positive)
