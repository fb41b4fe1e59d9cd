"""The final stage under the spike-and-slab prior: online EM."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Rows
from ..._types import Array
from ...priors._spike_slab import SpikeSlabDensity
from .. import batches, schedule
from ..plan import Plan
from ..state import GradientAt, Purpose, Stage, State
from ..updates import least_squares, noise, spike_slab_prior, wasted_atoms
from ..updates.batch_sums import Coder
from ..updates.record import Record, batch_weight
from ..updates.scales import rate_at

_SETTLING_STEPS = 5  # for which the atoms wait, while the prior finds its level
_ROWS_PER_VERDICT = 20  # for each atom
_MIN_VERDICT_ROWS = 2000  # so that a rare atom of a small model is seen
_SEARCH_ROUNDS = 8  # of verdicts, for which the highest rate lasts while atoms are redrawn
_WINDOW_ROWS = 1200  # times the root of the number of atoms
_DEVIATIONS = 3  # of a Poisson count


@dataclass(frozen=True, eq=False)
class EmStage(Stage):
    name = "em"
    record: Record | None = None
    n_steps: int = 0
    is_lean: bool = False  # whether the last verdict found no wasted atom

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[GradientAt]]:
        n_atoms, rate, learns = len(state.atoms), rate_at(level), plan.learns
        record, model = self.record or Record.blank(n_atoms), state.model
        # A row that the model cannot explain takes in any atoms to fill it up. Each seems needed,
        # though another would do as well. So only supports of a usual size testify to worths.
        usual = record.per_row(record.uses).sum() if self.record else np.inf
        max_support = usual + _DEVIATIONS * (usual + 1) ** 0.5
        coder = Coder(model, self.row_limit(state, plan), plan.n_jobs, max_support=max_support)
        batch = coder.expected_sums(data, index, state.sampler_seed)
        if not np.isfinite(batch.energies.sum()):
            raise ValueError(
                f"The slab's scale, {model.density.width:.3g}, is too far above "
                f"sigma={state.sigma:.3g} to compute with. Set a larger sigma, or warm_start=False."
            )
        assert isinstance(model.density, SpikeSlabDensity)
        slabs = model.density.width * state.widths
        gradients = spike_slab_prior.gradients(model.density.logits(n_atoms), slabs, batch)

        is_settling = self.n_steps < _SETTLING_STEPS
        weight = max(batch_weight(batch.n_rows, n_atoms, rate), 0.5 * is_settling)
        record, is_lean = record.after(batch, weight), self.is_lean
        if learns.atoms:
            gradient = batch.gradient / (state.sigma**2 * batch.n_rows)
            gradients.append(schedule.atom_gradient(state.atoms, gradient, state.column_scales))
        if learns.atoms and (level or not is_settling):
            atoms, record = least_squares.refit(
                state.atoms, batch, record.with_full_inertia(), state.is_fixed, plan.positive_dict
            )
            state = replace(state, atoms=atoms)
        if learns.sigma:
            excess = (batch.squared_errors - batch.n_observed) / batch.n_rows
            gradients.append(noise.gradient_at(state, excess))

        verdict_rows = max(_ROWS_PER_VERDICT * n_atoms, _MIN_VERDICT_ROWS)
        if is_settling:
            record = record.judged(index[:0])
        elif learns.atoms and record.n_unjudged[0] >= verdict_rows:
            price = wasted_atoms.information_price(plan.n_features, state.moments.n_rows)
            is_fixed, signed = state.is_fixed, not state.positive_code
            wasted = wasted_atoms.find(state.atoms, record, is_fixed, signed, state.sigma, price)
            is_lean, redrawn = not len(wasted), wasted[:0]
            if level == 0:
                rng = state.rng(Purpose.REDRAW)
                atoms, redrawn = wasted_atoms.redraw(
                    state.atoms, wasted, batch, plan.positive_dict, rng
                )
                state = replace(state, atoms=atoms)
            elif plan.prunes_now and not is_lean:
                kept = np.delete(np.arange(n_atoms), wasted)
                state, record, gradients = state.with_only(kept), record.only(kept), []
            record = record.judged(redrawn)
        state = spike_slab_prior.refit(state, learns, record)
        if learns.sigma:
            state = noise.update(state, learns, batch.squared_errors, batch.n_observed, rate)
        # New atoms need the highest rate, so the schedule waits for a few rounds of them.
        is_searching = self.n_steps * self.batch_size(plan) < _SEARCH_ROUNDS * verdict_rows
        if learns.atoms and level == 0 and is_searching and not is_lean:
            gradients = []
        return replace(state, stage=EmStage(record, self.n_steps + 1, is_lean)), gradients

    def batch_size(self, plan: Plan) -> int:
        return plan.batch_size or batches.coding_batch_size(plan.n_atoms, plan.n_features, True)

    def window_rows(self, state: State, plan: Plan) -> float:
        return schedule.least_squares_window(state.moments.n_rows, state.atoms, _WINDOW_ROWS)

    def suits(self, plan: Plan) -> bool:
        return plan.has_spike

    def finish(self, state: State, plan: Plan) -> State:
        return replace(state, converged=self.is_lean or not plan.prunes_now)
