"""The stages of a large dictionary under spike and slab: the lasso's search, and then online EM.

The expectations are taken given each row's most probable support.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from ..._data.rows import Rows
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..state import Slope, Stage, State
from ..updates import expectations, noise, surplus
from . import arithmetic
from .arithmetic import Coding, Sums
from .lasso import LassoStage
from .record import Record, data_size, is_due, move_atoms

_WINDOW_ROWS_PER_ATOM = 20
_ROWS_PER_VERDICT = 10  # for each atom
_DEVIATIONS = 3  # of a Poisson count


@dataclass(frozen=True, eq=False)
class SupportWarmUp(LassoStage):
    name = "warm-up"
    n_levels = 1

    def suits(self, plan: Plan) -> bool:
        return plan.is_large and plan.has_spike and plan.fit_dict

    def finish(self, state: State, plan: Plan) -> State:
        return state.enter(SupportStage())

    def hurry(self, state: State, plan: Plan, budget_used: float) -> State:
        return self.finish(state, plan) if budget_used >= 1 / 2 else state


@dataclass(frozen=True, eq=False)
class SupportStage(Stage):
    name = "em"
    record: Record | None = None
    n_steps: int = 0
    is_lean: bool = False  # whether the last verdict found no surplus atom

    def step(self, state: State, plan: Plan, data: Rows, level: int) -> tuple[State, list[Slope]]:
        index, rate = batches.draw(state, plan, data), schedule.rate(level)
        record = self.record or Record.blank(len(state.atoms))
        # A row that the model cannot explain takes in any atoms to fill it up. Each seems needed,
        # though another would do as well. So only supports of a usual size testify to worths.
        usual = record.per_row(record.uses).sum() if self.record else np.inf
        max_support = usual + _DEVIATIONS * (usual + 1) ** 0.5
        coding = Coding(state.model(plan), data_size(state, plan), max_support=max_support)
        batch = arithmetic.code(coding, data, index, plan.n_jobs)
        sums, record = batch.sums, record.after(batch.sums, rate, self.n_steps, trusts_atoms=True)
        slopes = _prior_slopes(state, plan, sums)
        if plan.fit_dict:
            state, record, slope = move_atoms(state, plan, record, batch, state.sigma**2)
            slopes.append(slope)
        if plan.learns_noise:
            state = noise.update(state, plan, sums.squared_errors, sums.n_observed, rate)
        is_lean = self.is_lean
        if plan.prunes_now and is_due(self.n_steps, _ROWS_PER_VERDICT, state, plan):
            kept = np.flatnonzero(~_is_surplus(state, plan, record))
            is_lean = len(kept) == len(state.atoms)
            if not is_lean:
                state = state.with_only(kept, state.progress.level)
                record, slopes = Record(*np.array(record)[:, kept]), []
        n_rows = min(2 * record.n_rows[0], state.moments.n_rows)
        state = expectations.refit_prior(
            state, plan, record.per_row(record.uses), record.per_row(record.energies), n_rows
        )
        return replace(state, stage=SupportStage(record, self.n_steps + 1, is_lean)), slopes

    def window_rows(self, state: State, plan: Plan) -> float:
        return _WINDOW_ROWS_PER_ATOM * len(state.atoms)

    def suits(self, plan: Plan) -> bool:
        return plan.is_large and plan.has_spike

    def finish(self, state: State, plan: Plan) -> State:
        return replace(state, converged=self.is_lean or not plan.prunes_now)


def _prior_slopes(state: State, plan: Plan, sums: Sums) -> list[Slope]:
    """In the log of the slabs' common scale, and in the log noise."""
    slabs = state.prior.scale * state.widths
    stretch = np.sum(sums.energies / slabs**2 - sums.uses) / sums.n_rows
    found = [Slope(np.log([state.prior.scale]), np.array([stretch]))]
    if plan.learns_noise:
        excess = (sums.squared_errors - sums.n_observed) / sums.n_rows
        found.append(noise.slope(state, plan, excess))
    return found


def _is_surplus(state: State, plan: Plan, record: Record) -> Array:
    """The atoms that do not earn their price. Fixed atoms stay, and always one atom.

    An atom can be dropped, or merged with its nearest stronger neighbour. A merger loses fit, and
    gains the nats that it took to say which of the two a row uses.
    """
    is_fixed = state.is_fixed(plan)
    uses, energies = record.per_row(record.uses), record.per_row(record.energies)
    ranks = np.where(is_fixed, np.inf, energies)
    other, cosines = arithmetic.nearest_stronger(state.atoms, ranks, signed=True)
    moved = energies * (energies[other] / np.maximum(energies + energies[other], 1e-300))
    merged = moved * (1 - cosines**2) / (2 * state.sigma**2)
    merged -= entr(uses) + entr(uses[other]) - entr(uses + uses[other])
    is_surplus = np.minimum(record.per_row(record.worths), merged) < surplus.price(state)
    is_surplus[np.argmax(ranks)] = False
    return is_surplus & ~is_fixed
