"""The final stage under the spike-and-slab prior.

From time to time it looks for surplus atoms. While the learning rate is at its highest they start
again from badly fitted rows, which finds the rare sources. After that, `prune` removes them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._data.rows import Rows
from ..._model.standard import StandardForm
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..schedule import atom_slope
from ..state import Purpose, Slope, Stage, State
from ..updates import descent, expectations, noise, redraw, surplus
from ..updates.expectations import Expectations
from ..updates.surplus import Tally

_SEARCH_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class EmStage(Stage):
    name = "em"
    expectations: Expectations | None = None
    tally: Tally | None = None
    n_steps: int = 0
    is_lean: bool = False  # whether the last verdict found no surplus atom

    def step(self, state: State, plan: Plan, data: Rows, level: int) -> tuple[State, list[Slope]]:
        form, seed = (
            StandardForm(state.model(plan)),
            int(state.rng(Purpose.SAMPLER).integers(2**63)),
        )
        index, rate = batches.draw(state, plan, data), schedule.rate(level)
        batch = data.reduce(partial(expectations.statistics, form, seed, plan.n_jobs), index)
        slopes = expectations.slopes(state, plan, form, batch)
        if plan.fit_dict:
            slopes.append(atom_slope(state, batch.gradient * state.widths[:, None] / batch.n_rows))

        weight = descent.batch_weight(batch.n_rows, len(state.atoms), rate)
        is_settling = self.n_steps < schedule.SETTLING_STEPS
        weight = max(weight, 0.5) if is_settling else weight
        memory = expectations.average(self.expectations, form, batch, weight)
        if plan.fit_dict and (level or not is_settling):
            state, memory = expectations.update_atoms(state, plan, memory)
        state = expectations.update_prior(
            state, plan, memory, min(2 * batch.n_rows / weight, state.moments.n_rows)
        )
        if plan.learns_noise:
            state = noise.update(state, plan, batch.squared_errors, batch.n_observed, rate)

        tally = Tally.after(self.tally, batch) if plan.fit_dict and not is_settling else None
        stage = EmStage(memory, tally, self.n_steps + 1, self.is_lean)
        if tally and tally.is_complete:
            wasted = surplus.find(state, plan, tally, memory.activations)
            stage = replace(stage, tally=None, is_lean=not len(wasted))
            if len(wasted) and level == 0:
                state, memory = _restarted(state, plan, memory, wasted, batch.spares)
            elif len(wasted) and plan.prunes_now:
                state, memory, slopes = *_without(state, plan, memory, wasted), []
        # New atoms need the highest rate, so the schedule waits for a few rounds of them.
        search_rows = _SEARCH_ROUNDS * surplus.rows_for_verdict(len(state.atoms)) * plan.fit_dict
        if level == 0 and not stage.is_lean and self.n_steps * plan.batch_size < search_rows:
            slopes = []
        return replace(state, stage=replace(stage, expectations=memory)), slopes

    def window_rows(self, state: State, plan: Plan) -> float:
        return descent.window_rows(state)

    def suits(self, plan: Plan) -> bool:
        return plan.has_spike

    def finish(self, state: State, plan: Plan) -> State:
        return replace(state, converged=self.is_lean or not plan.prunes_now)


def _restarted(
    state: State, plan: Plan, memory: Expectations, wasted: Array, spares: list[Array]
) -> tuple[State, Expectations]:
    """New atoms in place of the wasted ones, with no history."""
    atoms = state.atoms.copy()
    new = redraw.overwrite(atoms, wasted, spares, state, plan)
    products, gradient, activations = (part.copy() for part in memory)
    products[new] = products[:, new] = gradient[new] = activations[new] = 0
    return replace(state, atoms=atoms), Expectations(products, gradient, activations)


def _without(
    state: State, plan: Plan, memory: Expectations, wasted: Array
) -> tuple[State, Expectations]:
    kept = np.delete(np.arange(len(state.atoms)), wasted)
    state = state.with_only(kept, min(state.progress.level, 1))
    memory = memory._replace(
        code_products=memory.code_products[np.ix_(kept, kept)],
        gradient=memory.gradient[kept],
        activations=memory.activations[kept],
    )
    n_rows = state.moments.n_rows
    return expectations.update_prior(state, plan, memory, n_rows), memory
