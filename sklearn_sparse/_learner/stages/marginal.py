"""The final stage under a prior with a density: steps on the likelihood."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._data.rows import Rows
from ..._parallel import in_background
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..schedule import affordable_rows, atom_slope
from ..state import Slope, Stage, State
from ..updates import ascent, hyperparameters, likelihood, repulsion, widths
from ..updates.ascent import Momentum
from ..updates.covariance import Covariance
from ..updates.hyperparameters import ShapeMemory

_WIDTH_WINDOW_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class MarginalStage(Stage):
    """Everything that is learned follows the gradient of the likelihood."""

    name = "marginal"
    momentum: Momentum | None = None
    shape: ShapeMemory | None = None
    settling: int = 0  # steps that the atoms still wait, while their widths find their level
    holds_widths: bool = False  # equal, until the last level

    def step(self, state: State, plan: Plan, data: Rows, level: int) -> tuple[State, list[Slope]]:
        pair = hyperparameters.neighbours(state.density(plan), plan)
        index, rate = batches.draw(state, plan, data), schedule.rate(level)
        moves_atoms = plan.fit_dict and not (self.settling and level == 0)
        geometry = in_background(partial(_geometry, state, plan), plan.n_jobs if moves_atoms else 1)
        batch = likelihood.gradient(state, plan, pair, data, index)
        new, momentum, shape, slopes = state, self.momentum, self.shape, []
        if moves_atoms:
            covariance, push = geometry()
            slope = batch.atoms * (state.widths[:, None] / batch.n_rows)
            slope += push
            is_free = plan.learns_atom_widths and not self.holds_widths
            new, momentum = ascent.update(state, plan, covariance, momentum, slope, rate, is_free)
            slopes.append(atom_slope(state, slope))
        if plan.learns_hyperparameters:
            new, shape = hyperparameters.update(new, plan, shape, batch, pair, rate)
            slopes += hyperparameters.slopes(state, plan, batch)
        holds = level < 2 and (self.holds_widths or (self.settling == 1 and widths.are_even(new)))
        if holds and plan.learns_atom_widths:
            new = replace(new, widths=np.ones(len(new.widths)))
        stage = MarginalStage(momentum, shape, max(self.settling - 1, 0), holds)
        return replace(new, stage=stage), [] if self.settling else slopes

    def window_rows(self, state: State, plan: Plan) -> float:
        rows = affordable_rows(2 * state.moments.n_rows * plan.fit_dict, state)
        # Widths drift more slowly than atoms turn, and a short window would miss their gain.
        return max(rows, min(_WIDTH_WINDOW_ROWS, state.moments.n_rows) * plan.learns_atom_widths)

    def may_add_levels(self, plan: Plan) -> bool:
        return plan.fit_dict

    def suits(self, plan: Plan) -> bool:
        return (plan.marginal or not plan.fit_dict) and not plan.has_spike


def _geometry(state: State, plan: Plan) -> tuple[Covariance, Array | float]:
    """What the atoms' step needs that does not depend on the batch."""
    covariance = Covariance(state, plan)
    if not plan.learns_atom_widths or plan.positive_dict:
        return covariance, 0.0
    return covariance, repulsion.gradient(state.atoms, covariance)
