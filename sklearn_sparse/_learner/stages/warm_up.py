"""The first stage: MAP steps under a lasso that suits the data, whatever model is being fitted.

Marginal steps from random atoms would end in far worse optima.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._data.rows import Rows
from ..._model.standard import StandardForm
from ..._types import Array
from ..._vectors import along_sphere, normalised
from ..plan import Plan
from ..state import Slope, State
from ..updates import descent, map_statistics, widths
from ..updates.descent import RunningStatistics
from .final import final_stage
from .map import MapStage
from .whitening import Whitening

# The lasso's penalty, as a multiple of the data's spread. Mairal et al. (2010) take 1.2, which
# finds fewer rare atoms. A much lower one makes the codes of long rows dense, and slow to find.
_PENALTY = 0.7
_MIN_ROWS = 8000  # in a window. With fewer, a small model often leaves in a poor optimum.
_MIN_ROWS_PER_ATOM = 50
_MAX_WORK = 2e8  # rows × features × atoms


@dataclass(frozen=True, eq=False)
class WarmUp(MapStage):
    name = "warm-up"
    n_levels = 2  # the second averages over enough rows to resolve rare atoms
    ends_on_time = True
    clip_norm: float = np.inf  # rows of a larger RMS are shrunk to it, so that none can dominate
    whitening: Whitening | None = None

    def _move_atoms(
        self, state: State, plan: Plan, data: Rows, index: Array, rate: float
    ) -> tuple[Array, RunningStatistics, Slope]:
        atoms = normalised(self.whitening.apply(state.atoms))[0] if self.whitening else state.atoms
        form = self._lasso(state, plan, atoms)
        batch = map_statistics.statistics(
            form, plan.n_jobs, data, index, self.clip_norm, self.whitening
        )
        moved, statistics = descent.update(atoms, self.statistics, batch, state, plan, rate)
        if self.whitening:
            moved = normalised(self.whitening.undo(moved))[0]
        slope = Slope(atoms.ravel(), along_sphere(batch.gradient_in_nats, atoms).ravel())
        return moved, statistics, slope

    def _lasso(self, state: State, plan: Plan, atoms: Array) -> StandardForm:
        ratio = state.clipped_rms_ratio * (self.whitening.power_ratio**0.5 if self.whitening else 1)
        return StandardForm(state.lasso(plan, atoms, _PENALTY, ratio * state.scaled_moments.spread))

    def _tunes(self, plan: Plan) -> bool:
        """A stream may end at any step, so its beta and sigma cannot wait for the warm-up."""
        return plan.learns_hyperparameters and plan.streaming and not plan.has_spike

    def window_rows(self, state: State, plan: Plan) -> float:
        """One pass over the data, within limits: more rows can hold rarer atoms."""
        one_pass = 0 if plan.streaming else state.moments.n_rows  # a stream's would never end
        rows = min(max(one_pass, _MIN_ROWS), _MAX_WORK / state.atoms.size)
        return max(rows, _MIN_ROWS_PER_ATOM * len(state.atoms))

    def suits(self, plan: Plan) -> bool:
        return plan.fit_dict

    def finish(self, state: State, plan: Plan) -> State:
        if plan.learns_atom_widths and self.statistics:
            sizes = np.sqrt(self.statistics.code_products.diagonal())
            if self.whitening:
                sizes = sizes / normalised(self.whitening.apply(state.atoms))[1]
            state = widths.from_usage(state, sizes)
        return state.enter(final_stage(plan))

    def skip(self, state: State, plan: Plan, sample: Array) -> State:
        """Leave given atoms as they are, and only measure how much `sample` uses each."""
        if not (plan.learns_atom_widths and plan.fit_dict):
            return state.enter(final_stage(plan))
        form = self._lasso(state, plan, state.atoms)
        rows = sample * state.column_scales + form.model.mean
        products = map_statistics.of_rows(form, plan.n_jobs, np.inf, None, rows).code_products
        return widths.from_usage(state, np.sqrt(products.diagonal())).enter(final_stage(plan))

    def hurry(self, state: State, plan: Plan, budget_used: float) -> State:
        return self.finish(state, plan) if budget_used >= 1 / 3 else state
