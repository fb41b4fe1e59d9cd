"""What the user asked for, and how far learning has come."""

from dataclasses import dataclass, field

import numpy as np

from .._model import Array, Model
from ..priors import Prior
from ..priors._density import Density
from .moments import Moments

NOISE_SHARE = 0.5  # sigma="scale", as a share of the data's spread
NOISE_FLOOR = 1e-3  # the least that sigma="learn" gives, likewise


@dataclass(frozen=True)
class Plan:
    """The estimator's parameters, checked."""

    n_atoms: int
    prior: Prior
    beta: float | str
    sigma: float | str
    marginal: bool
    center: bool
    positive_code: bool
    positive_dict: bool
    fit_dict: bool
    batch_size: int
    tol: float
    n_jobs: int | None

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
        return self.learns_width or self.learns_shape or self.sigma == "learn"

    @property
    def final_stage(self) -> str:
        return "marginal" if self.marginal or not self.fit_dict else "map"


@dataclass(frozen=True)
class State:
    """Everything that learning carries from step to step. It is saved with the model.

    A step returns a new state and changes no array in place, so an interrupt loses nothing.
    """

    seed: int
    moments: Moments
    atoms: Array
    prior: Prior
    beta: float
    sigma: float
    stage: str  # "warm-up", "map" or "marginal"
    reach: float  # the warm-up shortens longer rows to this, so that outliers cannot lead it
    bulk: float  # the share of the data's RMS that is then left
    step: int = 0
    level: int = 0  # how often the stage's rate has been cut
    converged: bool = False
    averages: dict[str, Array] = field(default_factory=dict)  # the stage's running statistics
    window_start: Array = field(default_factory=lambda: np.zeros(0))  # see schedule.py
    window_gains: tuple[float, ...] = ()
    losses: tuple[float, ...] = ()
    waiting: Array = field(default_factory=lambda: np.zeros((0, 0)))  # rows short of a batch

    def model(self, plan: Plan) -> Model:
        return Model(self.atoms, Density(self.prior, self.beta, plan.positive_code), self.sigma)

    def mean(self, plan: Plan) -> Array:
        return self.moments.means * plan.center

    def rng(self, purpose: int) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed, the step and their purpose."""
        return np.random.default_rng([self.seed, self.step, purpose])
