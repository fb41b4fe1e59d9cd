"""What the user asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._engines.interface import Request
from .._engines.large.size import CROWDED, MAX_GRAM_ATOMS
from .._types import Array
from ..priors import Prior, SpikeAndSlab

_DISTINCT = 2  # atoms for each feature that a row can still tell apart


class NoiseSetting(NamedTuple):
    """The parameter ``sigma``."""

    rule: str  # "given", "scale" or "learn"
    per_feature: bool
    given: Any = None  # a number, or one for each feature


class Learned(NamedTuple):
    """Which parts of the model a fit moves."""

    atoms: bool  # at least one of them
    beta: bool
    scale: bool  # the prior's parameter of that name
    stretch: bool  # the prior's width: by beta if it has a degree, and else by its scale
    shape: bool  # beta, where it does more than stretch the prior
    sigma: bool
    widths: bool  # of each atom
    gains: bool

    @property
    def hyperparameters(self) -> bool:
        return self.stretch or self.shape or self.sigma or self.widths

    @property
    def anything(self) -> bool:
        return self.atoms or self.hyperparameters or self.gains


@dataclass(frozen=True, eq=False)
class Plan:
    """The estimator's parameters, checked."""

    n_atoms: int
    n_features: int
    prior: Prior
    beta: float | str
    noise: NoiseSetting
    widths: str | Array  # "learn", "equal", or one for each atom
    gains: str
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
    def learns(self) -> Learned:
        beta, scale = self.beta == "learn", getattr(self.prior, "scale", None) == "learn"
        return Learned(
            atoms=not self.is_fixed.all(),
            beta=beta,
            scale=scale,
            stretch=beta if self.prior.degree else scale,
            shape=beta and not self.prior.degree,
            sigma=self.noise.rule == "learn",
            widths=isinstance(self.widths, str) and self.widths == "learn",
            gains=self.gains == "learn",
        )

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
        return self.learns.atoms and (not self.marginal or self.hides_atoms)

    def stated_widths(self, n_atoms: int) -> Array:
        """The widths if they are not learned, and else where they start."""
        return np.ones(n_atoms) if isinstance(self.widths, str) else self.widths
