"""The final stage under a prior with a density: steps on the likelihood.

The likelihood alone would undo the warm-up. A prior without exact zeros cannot say "rare but
large", so it narrows rare atoms until they switch off, and then spends them on copies of strong
ones. Each of those changes gains next to nothing. So the atoms and their widths are *anchored*:
they pay a small price for leaving the places where this stage found them. Where rows determine a
code well, that is negligible. The more atoms share a feature, the less a row says of each, and the
more the anchor counts.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._parallel import in_background
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..state import Slope, Stage, State
from ..updates import gradient_ascent, hyperparameters, likelihood_gradient, widths
from ..updates.covariance import Covariance
from ..updates.gradient_ascent import Momentum

# In nats a row: twice the price of turning an atom by a radian, or of changing its width by e.
_ATOM_STIFFNESS = 0.015
# For each level of the rate. While atoms still move far, free widths would lock in a poor optimum.
_WIDTH_STIFFNESS = (0.5, 0.1, 0.02)


class Anchor(NamedTuple):
    """In the data's own columns, which stay put when the column scales move."""

    atoms: Array | None
    widths: Array


def _atom_lengths(state: State) -> Array:
    """In the data's own columns. An atom of zeros counts as of length 1."""
    lengths = np.sqrt(np.einsum("ij,ij,j->i", state.atoms, state.atoms, state.column_scales**2))
    return np.where(lengths > 0, lengths, 1)


@dataclass(frozen=True, eq=False)
class LikelihoodStage(Stage):
    name = "marginal"
    anchor: Anchor | None = None
    momentum: Momentum | None = None
    shape_memory: float | None = None  # see `hyperparameters.update`
    deepest_level: int = 0  # the widths' anchor never stiffens again, or the schedule could cycle

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[Slope]]:
        rate, scales = schedule.rate(level), state.column_scales
        turns_atoms = plan.fit_dict and not plan.is_crowded
        anchor = self.anchor or Anchor(None, state.widths * _atom_lengths(state))
        if turns_atoms and anchor.atoms is None:
            anchor = anchor._replace(atoms=state.atoms * scales)
        power = state.scaled_moments.power(plan.center)
        # Clipping at zero is a projection only without preconditioning.
        noise_share = 1.0 if plan.positive_dict else min(state.sigma**2 / (power or 1.0), 1.0)
        prepare = partial(Covariance, state.atoms, state.widths, noise_share)
        prepared = in_background(prepare, plan.n_jobs if turns_atoms else 1)

        pair = hyperparameters.neighbours(state.density(plan), plan)
        batch = likelihood_gradient.of_batch(state, plan, pair, data, index)
        new, momentum, memory, slopes = state, self.momentum, self.shape_memory, []
        if turns_atoms and anchor.atoms is not None:
            gradient = batch.atoms * (state.widths[:, None] / batch.n_rows)
            covariance = prepared()
            pull = covariance.cosine_gradient(state.atoms, anchor.atoms / scales)
            gradient += _ATOM_STIFFNESS * plan.crowding**2 * pull
            new, momentum = gradient_ascent.update(
                state, plan, covariance, momentum, gradient, rate
            )
            slopes.append(schedule.atom_slope(state.atoms, gradient, scales))
        if plan.learns_hyperparameters:
            new, memory = hyperparameters.update(new, plan, memory, batch, pair, rate)
            slopes += hyperparameters.slopes(state, plan, batch)
        deepest = max(level, self.deepest_level)
        if plan.learns_atom_widths:
            stiffness = _WIDTH_STIFFNESS[min(deepest, 2)] * plan.crowding**2
            goal = anchor.widths / _atom_lengths(new)
            held, pull = widths.anchored(new.widths, goal, stiffness, batch, rate)
            new = new.with_widths(held, plan)
            slopes.append(Slope(np.log(state.widths), pull))
        stage = LikelihoodStage(anchor, momentum, memory, deepest)
        return replace(new, stage=stage), slopes

    def batch_size(self, plan: Plan) -> int:
        """A stream sees each row once, and the gains' prior moves slowly: both want small steps."""
        if plan.streaming or plan.learns_gains:
            return plan.batch_size or batches.LEAST_BATCH
        return plan.batch_size or batches.likelihood_batch_size(plan.n_atoms, plan.n_features)

    def window_rows(self, state: State, plan: Plan) -> float:
        """Two passes over the data, or a quarter of what a stream has brought so far."""
        n_rows = state.moments.n_rows * (0.25 if plan.streaming else 2)
        turns_atoms = plan.fit_dict and not plan.is_crowded
        return schedule.affordable_rows(n_rows * turns_atoms, state.atoms)

    def may_add_levels(self, plan: Plan) -> bool:
        return plan.fit_dict and not plan.is_crowded

    def suits(self, plan: Plan) -> bool:
        return (plan.marginal or not plan.fit_dict) and not plan.has_spike
