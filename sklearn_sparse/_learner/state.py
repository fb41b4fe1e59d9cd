"""How far learning has come."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from .._data.placeholders import Placeholders
from .._data.rows import Rows
from .._model.gains import GainPrior
from .._model.model import Model
from .._types import Array
from ..priors import Prior
from ..priors._density import Density
from ..priors._spike_slab import make_density
from .batches import coding_batch_size
from .long_rows import Limit
from .moments import Moments
from .plan import Learned, Plan

_LEAST_ANCHORING = 0.005  # so that an unused atom's width stops falling


class Purpose(IntEnum):
    """Each use of random numbers has its own stream."""

    RESTART = 0
    REDRAW = 1
    BATCH = 2
    SAMPLER = 3
    MONITOR = 4
    REPORT = 5
    TUNING = 6
    GAINS = 7


@dataclass(frozen=True, eq=False)
class Progress:
    """The schedule's memory. See `schedule`."""

    level: int = 0  # how often the stage's learning rate has been cut
    window_start: Array = field(default_factory=lambda: np.zeros(0))
    improvements: tuple[float, ...] = ()


class Backlog(NamedTuple):
    """Rows of a stream that have not been learned from yet. They are never saved."""

    rows: Array
    weights: Array
    plan: Plan


class GradientAt(NamedTuple):
    """Some of the parameters before a step, and the gradient there, in nats per row."""

    position: Array
    gradient: Array


class Stage:
    """One phase of learning. A stage is an immutable value that holds its own memory."""

    name: ClassVar[str]
    is_warm_up = False  # whether another stage follows
    n_levels: ClassVar[int] = 3  # of the learning rate

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[GradientAt]]:
        """Learn from the rows `index`."""
        raise NotImplementedError

    def batch_size(self, plan: Plan) -> int:
        return plan.batch_size or coding_batch_size(plan.n_atoms, plan.n_features, plan.streaming)

    def window_rows(self, state: State, plan: Plan) -> float:
        """How many rows it takes to tell whether the stage is still improving."""
        raise NotImplementedError

    def may_add_levels(self, plan: Plan) -> bool:
        """Whether to cut the rate past `n_levels` while noisy steps still cost much."""
        return False

    def suits(self, plan: Plan) -> bool:
        """Whether a fit that is continued under this plan can stay in the stage."""
        raise NotImplementedError

    def finish(self, state: State, plan: Plan) -> State:
        """What follows when the last level has stopped improving."""
        return replace(state, converged=True)

    @staticmethod
    def row_limit(state: State, plan: Plan, is_search: bool = False) -> Limit:
        """How very long rows of a batch are shrunk."""
        is_limited = is_search or plan.drops_wild_rows
        rms = state.scaled_moments.rms(state.center) if is_limited else np.inf
        has_heavy_tails = plan.has_spike or not state.density.log_concave
        return Limit(rms, is_search, has_heavy_tails, plan.unmixes)

    @staticmethod
    def anchoring(state: State, plan: Plan) -> float:
        """The factor on what atoms and widths pay for leaving the warm-up's. See `widths`."""
        needs_anchor = state.density.log_concave or plan.learns.shape
        return plan.crowding**2 - (0 if needs_anchor else 1 - _LEAST_ANCHORING)


@dataclass(frozen=True, eq=False)
class State:
    """Everything that learning carries from step to step.

    Learning works on columns divided by their `column_scales`, in which the noise is the same
    everywhere. There the atoms have unit norm, unless all are fixed, and learned widths have an
    RMS of 1.

    A step returns a new state and changes no array in place, so an interrupt loses nothing.
    """

    seed: int
    moments: Moments
    atoms: Array
    origins: Array  # each atom's number at the start, since pruning removes some
    prior: Prior
    beta: float
    widths: Array
    sigma: float  # the geometric mean over the features
    column_scales: Array  # each feature's sigma over that mean
    stage: Stage
    noise_share: float  # of the data's spread, that sigma="scale" stands for in this model
    activity: Array | None = None  # each atom's rate, once spike and slab has learned them
    gains: GainPrior | None = None  # None if they are equal
    mean_weights: Array | None = None  # under gains, what each column's running mean rests on
    step: int = 0
    progress: Progress = Progress()
    converged: bool = False
    losses: tuple[float, ...] = ()
    explained_variance: Array | None = None  # each atom's share, once it has been measured
    placeholders: Placeholders | None = None
    n_wild: int = 0  # rows that were left out, since they hold one
    backlog: Backlog | None = None
    steps_owed: float = 0.0  # a fraction, to the weights of a stream's earlier batches
    # These come from the plan whenever learning starts or resumes, and are not saved.
    center: bool = False
    positive_code: bool = False
    noise_per_feature: bool = False
    is_fixed: Array = field(default_factory=lambda: np.zeros(0, bool))  # for each atom that is left

    def under(self, plan: Plan) -> State:
        """With the plan's settings for the model."""
        return replace(
            self,
            center=plan.center,
            positive_code=plan.positive_code,
            noise_per_feature=plan.noise.per_feature,
            is_fixed=np.isin(self.origins, np.flatnonzero(plan.is_fixed)),
        )

    @property
    def scaled_moments(self) -> Moments:
        return self.moments.divided_by(self.column_scales)

    @property
    def mean(self) -> Array:
        return self.moments.means * self.center

    @property
    def density(self) -> Density:
        return make_density(self.prior, self.beta, self.positive_code, self.activity)

    @property
    def model(self) -> Model:
        atoms = self.atoms * self.column_scales
        sigma = self.sigma * self.column_scales if self.noise_per_feature else self.sigma
        return Model(atoms, self.density, sigma, self.mean, self.widths, self.gains)

    def with_widths(self, widths: Array, learns: Learned) -> State:
        """Take up new widths as far as they are learned. Their common factor goes to the prior."""
        common = float(np.sqrt(np.mean(widths**2) / np.mean(self.widths**2)))
        density = self.density.stretched(common) if learns.stretch else self.density
        widths = widths / np.sqrt(np.mean(widths**2)) if learns.widths else self.widths
        return replace(self, widths=widths, prior=density.prior, beta=density.beta)

    def with_only(self, kept: Array) -> State:
        """Drop the other atoms, and begin a new window of the schedule."""
        return replace(
            self,
            atoms=self.atoms[kept],
            origins=self.origins[kept],
            is_fixed=self.is_fixed[kept],
            widths=self.widths[kept],
            activity=None if self.activity is None else self.activity[kept],
            progress=Progress(min(self.progress.level, 1)),
        )

    def rng(self, purpose: Purpose) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed, the step and their purpose."""
        return np.random.default_rng([self.seed, self.step, purpose])

    @property
    def sampler_seed(self) -> int:
        return int(self.rng(Purpose.SAMPLER).integers(2**63))

    def enter(self, stage: Stage) -> State:
        return replace(self, stage=stage, progress=Progress(), converged=False)
