"""The final stage of ``fit_method="map"``."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Rows
from ..._engines.interface import Gradient
from ..._model.standard import StandardForm
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..schedule import atom_slope
from ..state import Purpose, Slope, Stage, State
from ..updates import descent, hyperparameters, likelihood, map_statistics
from ..updates.descent import RunningStatistics
from ..updates.hyperparameters import ShapeMemory

_TUNING_BATCH = 64  # rows for beta and sigma while MAP steps move the atoms


@dataclass(frozen=True, eq=False)
class MapStage(Stage):
    """The atoms follow the MAP objective, while beta and sigma follow the likelihood."""

    name = "map"
    statistics: RunningStatistics | None = None
    shape: ShapeMemory | None = None

    def step(self, state: State, plan: Plan, data: Rows, level: int) -> tuple[State, list[Slope]]:
        index, rate = batches.draw(state, plan, data), schedule.rate(level)
        atoms, statistics, slope = self._move_atoms(state, plan, data, index, rate)
        new, shape, slopes = replace(state, atoms=atoms), self.shape, [slope]
        if self._tunes(plan):
            # Updating beta and sigma needs a posterior, which costs far more than a MAP step, so
            # do it only every few steps.
            interval = max(int(schedule.usual_window(state, plan) / 10), 1)
            tuning = Gradient.zero(*atoms.shape)
            if state.step % interval == 0:
                pair = hyperparameters.neighbours(state.density(plan), plan)
                index = np.sort(state.rng(Purpose.TUNING).permutation(index)[:_TUNING_BATCH])
                tuning = likelihood.gradient(state, plan, pair, data, index)
                new, shape = hyperparameters.update(new, plan, shape, tuning, pair, rate)
            for position, gradient in hyperparameters.slopes(state, plan, tuning):
                slopes.append(Slope(position, interval * gradient))
        return replace(new, stage=replace(self, statistics=statistics, shape=shape)), slopes

    def _move_atoms(
        self, state: State, plan: Plan, data: Rows, index: Array, rate: float
    ) -> tuple[Array, RunningStatistics, Slope]:
        form = StandardForm(state.model(plan))
        batch = map_statistics.statistics(form, plan.n_jobs, data, index)
        moved = descent.update(state.atoms, self.statistics, batch, state, plan, rate)
        return *moved, atom_slope(state, batch.gradient_in_nats)

    def _tunes(self, plan: Plan) -> bool:
        return plan.learns_hyperparameters

    def window_rows(self, state: State, plan: Plan) -> float:
        return descent.window_rows(state)

    def suits(self, plan: Plan) -> bool:
        return plan.fit_dict and not plan.marginal
