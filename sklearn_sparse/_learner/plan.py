"""What the user asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._engines.interface import Request
from .._engines.large.size import CROWDED, MAX_GRAM_ATOMS
from .._types import Array
from ..priors import Prior, SpikeAndSlab

_DISTINCT = 2  # atoms for each feature that a row can still tell apart


@dataclass(frozen=True, eq=False)
class Plan:
    """The estimator's parameters, checked."""

    n_atoms: int
    n_features: int
    prior: Prior
    beta: float | str
    sigma: float | str | Array
    widths: str | Array  # "learn", "equal", or one for each atom
    learns_gains: bool
    drops_wild_rows: bool
    marginal: bool
    center: bool
    positive_code: bool
    positive_dict: bool
    is_fixed: Array  # for each atom, whether it stays as in `given_atoms`
    prune: bool
    batch_size: int | None  # None leaves it to each stage
    tol: float
    n_jobs: int | None
    given_atoms: Array | None  # dict_init
    code_request: Request  # what transform asks of an engine
    streaming: bool  # partial_fit, which may be stopped at any step

    @cached_property
    def fit_dict(self) -> bool:
        """Whether any atom is learned."""
        return not self.is_fixed.all()

    @cached_property
    def fixes_atoms(self) -> bool:
        return bool(self.is_fixed.any())

    @property
    def prunes_now(self) -> bool:
        """A stream keeps its count of atoms, since the later steps of a Pipeline rely on it."""
        return self.prune and not self.streaming

    @property
    def unmixes(self) -> bool:
        """Whether rows are sums of a few non-negative parts, as spectra are."""
        is_positive = self.positive_code and self.positive_dict and not self.center
        return is_positive and self.n_atoms < self.n_features

    @property
    def has_spike(self) -> bool:
        return isinstance(self.prior, SpikeAndSlab)

    @property
    def crowding(self) -> float:
        """How many times the atoms outnumber those that a row can tell apart. It is at least 1."""
        return max(self.n_atoms / (_DISTINCT * self.n_features), 1)

    @property
    def hides_atoms(self) -> bool:
        """Whether so many Laplace codes add up in each feature that their sum is nearly Gaussian.

        The likelihood then cannot tell atoms apart.
        """
        most = min(CROWDED * self.n_features, MAX_GRAM_ATOMS)
        return self.prior.degree == 1 and self.n_atoms > most

    @property
    def ends_by_map(self) -> bool:
        """Whether the final stage fits the atoms to MAP codes, and not by likelihood."""
        return self.fit_dict and (not self.marginal or self.hides_atoms)

    @property
    def noise_rule(self) -> str:
        """How sigma is set: "given", "scale" or "learn", for all features or for each."""
        return self.sigma.removesuffix("_per_feature") if isinstance(self.sigma, str) else "given"

    @property
    def noise_per_feature(self) -> bool:
        if isinstance(self.sigma, str):
            return self.sigma.endswith("_per_feature")
        return not isinstance(self.sigma, float)

    @property
    def learns_noise(self) -> bool:
        return self.noise_rule == "learn"

    @property
    def learns_atom_widths(self) -> bool:
        return isinstance(self.widths, str) and self.widths == "learn"

    def stated_widths(self, n_atoms: int) -> Array:
        """The widths if they are not learned, and else where they start."""
        return np.ones(n_atoms) if isinstance(self.widths, str) else self.widths

    @property
    def learns_scale(self) -> bool:
        return getattr(self.prior, "scale", None) == "learn"

    @property
    def learns_width(self) -> bool:
        """Whether the prior is free to stretch."""
        return self.beta == "learn" if self.prior.degree else self.learns_scale

    @property
    def learns_shape(self) -> bool:
        """Whether beta is free, and does more than stretch the prior."""
        return self.beta == "learn" and not self.prior.degree

    @property
    def learns_hyperparameters(self) -> bool:
        return (
            self.learns_width or self.learns_shape or self.learns_noise or self.learns_atom_widths
        )

    @property
    def learns_anything(self) -> bool:
        return self.fit_dict or self.learns_hyperparameters or self.learns_gains
