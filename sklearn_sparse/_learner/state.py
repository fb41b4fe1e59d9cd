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
from .plan import Plan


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
    window_gains: tuple[float, ...] = ()


class Backlog(NamedTuple):
    """Rows of a stream that have not been learned from yet. They are never saved."""

    rows: Array
    weights: Array
    plan: Plan


class Slope(NamedTuple):
    """Some of the parameters before a step, and the gradient there, in nats per row."""

    position: Array
    gradient: Array


class Stage:
    """One phase of learning. A stage is an immutable value that holds its own memory."""

    name: ClassVar[str]
    n_levels: ClassVar[int] = 3  # of the learning rate

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[Slope]]:
        """Learn from the rows `index`."""
        raise NotImplementedError

    def batch_size(self, plan: Plan) -> int:
        return plan.batch_size or coding_batch_size(plan.n_atoms, plan.n_features, plan.streaming)

    def window_rows(self, state: State, plan: Plan) -> float:
        """How many rows it takes to tell whether the stage is still gaining."""
        raise NotImplementedError

    def may_add_levels(self, plan: Plan) -> bool:
        """Whether to cut the rate past `n_levels` while noisy steps still cost much."""
        return False

    def suits(self, plan: Plan) -> bool:
        """Whether a fit that is continued under this plan can stay in the stage."""
        raise NotImplementedError

    def finish(self, state: State, plan: Plan) -> State:
        """What follows when the last level has stopped gaining."""
        return replace(state, converged=True)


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

    @property
    def scaled_moments(self) -> Moments:
        return self.moments.divided_by(self.column_scales)

    def density(self, plan: Plan) -> Density:
        return make_density(self.prior, self.beta, plan.positive_code, self.activity)

    def model(self, plan: Plan) -> Model:
        atoms, mean = self.atoms * self.column_scales, self.moments.means * plan.center
        sigma = self.sigma * self.column_scales if plan.noise_per_feature else self.sigma
        return Model(atoms, self.density(plan), sigma, mean, self.widths, self.gains)

    def row_limit(self, plan: Plan, is_search: bool = False) -> Limit:
        is_limited = is_search or plan.drops_wild_rows
        rms = self.scaled_moments.rms(plan.center) if is_limited else np.inf
        has_heavy_tails = plan.has_spike or not self.density(plan).log_concave
        return Limit(rms, is_search, has_heavy_tails, plan.unmixes)

    def is_fixed(self, plan: Plan) -> Array:
        """For each atom that is left."""
        return plan.is_fixed[self.origins] if plan.fixes_atoms else np.zeros(len(self.atoms), bool)

    def with_widths(self, widths: Array, plan: Plan) -> State:
        """Take up new widths as far as the plan allows. Their common factor goes to the prior."""
        common = float(np.sqrt(np.mean(widths**2) / np.mean(self.widths**2)))
        density = self.density(plan).stretched(common) if plan.learns_width else self.density(plan)
        widths = widths / np.sqrt(np.mean(widths**2)) if plan.learns_atom_widths else self.widths
        return replace(self, widths=widths, prior=density.prior, beta=density.beta)

    def with_only(self, kept: Array) -> State:
        """Drop the other atoms, and begin a new window of the schedule."""
        return replace(
            self,
            atoms=self.atoms[kept],
            origins=self.origins[kept],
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
