"""The stage of a large dictionary under the Laplace prior.

At the highest rate it searches: it codes under a lasso that suits the data, and draws wasted atoms
again. At the lower rates the atoms settle, and beta, sigma and the widths follow the likelihood.

The atoms never do. A sum of many Laplace codes for each feature is nearly Gaussian, so its
likelihood says little more of the atoms than what their covariance should be. Under
``fit_method="marginal"`` they therefore keep to the lasso of the search.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Rows
from ..._engines.interface import Gradient, Request, Task
from ..._engines.large.spectrum import SharedSpectrum
from ..._model.standard import StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from .. import batches, schedule
from ..atoms import unit_atoms
from ..plan import Plan
from ..state import Purpose, Slope, Stage, State
from ..updates import hyperparameters, widths
from . import arithmetic
from .arithmetic import Coded, Coding
from .record import Record, data_size, is_due, move_atoms

# In units of the data's RMS, which is also that of a row's correlation with a random atom. A
# higher penalty misses rare atoms, and a lower one takes longer.
_SEARCH_PENALTY = 1.3
_WINDOW_ROWS_PER_ATOM = 30
_ROWS_PER_VERDICT = 5  # for each atom
_WASTED = 0.2  # an atom that is worth less than this share of the median
_MAX_REDRAWN = 0.05  # as a share of the atoms
_LOSS_RATE = 0.2
_TUNING_INTERVAL = 4  # steps, since a posterior costs far more than a code
_TUNING_ROWS, _WIDTH_ROWS = 64, 256


@dataclass(frozen=True, eq=False)
class LassoStage(Stage):
    name = "lasso"
    clip_norm: float = np.inf  # the search shrinks rows of a larger RMS, so that none can dominate
    trusts_atoms: bool = True  # whether it began with atoms that were given or learned
    record: Record | None = None
    loss: float = 0.0  # the search's objective, as a moving average

    def step(self, state: State, plan: Plan, data: Rows, level: int) -> tuple[State, list[Slope]]:
        index, new, slopes = batches.draw(state, plan, data), state, []
        if plan.fit_dict:
            new, slope = self._learn_atoms(state, plan, data, index, level)
            slopes.append(slope)
        # A stream may end at any step, so its beta and sigma cannot wait for the search to end.
        is_time = level > 0 or plan.streaming or not plan.fit_dict
        if plan.learns_hyperparameters and is_time and not plan.has_spike:
            interval = _TUNING_INTERVAL if plan.fit_dict else 1
            tuning = Gradient.zero(*state.atoms.shape)
            if state.step % interval == 0:
                tuning = _scale_gradient(state, plan, data, index)
                rate = schedule.rate(max(level - plan.fit_dict, 0))
                new = hyperparameters.update(new, plan, None, tuning, None, rate)[0]
            for position, gradient in hyperparameters.slopes(state, plan, tuning):
                slopes.append(Slope(position, interval * gradient))
        return new, slopes

    def _learn_atoms(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, Slope]:
        is_stated = not (plan.learns_width or plan.learns_noise or plan.learns_atom_widths)
        if not plan.marginal and (level > 0 or is_stated):
            model, clip_norm = state.model(plan), np.inf
        else:
            size = state.scaled_moments.spread * state.clipped_rms_ratio
            model, clip_norm = state.lasso(plan, state.atoms, _SEARCH_PENALTY, size), self.clip_norm
        coding = Coding(model, data_size(state, plan), clip_norm)
        batch = arithmetic.code(coding, data, index, plan.n_jobs)
        sums, record = batch.sums, self.record or Record.blank(len(state.atoms))
        record = record.after(sums, schedule.rate(level), state.step, self.trusts_atoms)
        # Nats are counted as if the noise were as large as the residuals.
        misfit = sums.squared_errors.sum() / max(sums.n_observed.sum(), 1) or 1.0
        state, record, slope = move_atoms(
            state, plan, record, batch, misfit * model.typical_sigma**2
        )
        if level > 0:
            return replace(state, stage=replace(self, record=record)), slope

        if plan.learns_atom_widths and not plan.has_spike:
            state = widths.from_usage(state, np.sqrt(record.per_row(record.energies)))
        if is_due(state.step, _ROWS_PER_VERDICT, state, plan):
            state, record = _redrawn(state, plan, record, batch)
        # A gradient cannot tell what atoms gain by jumps, so the schedule is shown the objective
        # itself. Dividing it by the rows' length takes out most of the batch's luck.
        penalty = model.typical_sigma / model.density.width
        objective = sums.squared_errors.sum() / 2 + penalty * sums.code_size
        loss = objective / (sums.length or 1.0)
        loss = self.loss + _LOSS_RATE * (loss - self.loss) if self.loss else loss
        slope = Slope(np.array([-loss]), np.array([sums.length / sums.n_rows / misfit / 2]))
        return replace(state, stage=replace(self, record=record, loss=loss)), slope

    def window_rows(self, state: State, plan: Plan) -> float:
        return _WINDOW_ROWS_PER_ATOM * len(state.atoms) * plan.fit_dict

    def suits(self, plan: Plan) -> bool:
        return plan.is_large and not plan.has_spike


def _redrawn(state: State, plan: Plan, record: Record, batch: Coded) -> tuple[State, Record]:
    """Put the largest residuals in place of wasted atoms.

    An atom is worth the part of its work that its nearest stronger neighbour could not take over.
    """
    is_fixed, strengths = state.is_fixed(plan), record.per_row(record.inertia)
    ranks = np.where(is_fixed, np.inf, strengths)
    cosines = arithmetic.nearest_stronger(state.atoms, ranks, not plan.positive_code)[1]
    worths = strengths * (1 - cosines**2)
    wasted = np.flatnonzero((worths <= _WASTED * np.median(worths)) & ~is_fixed)
    spares = arithmetic.worst_residuals(batch, min(len(wasted), int(_MAX_REDRAWN * len(worths))))
    wasted = wasted[np.argsort(worths[wasted])[: len(spares)]]
    atoms, is_kept = state.atoms.copy(), np.ones(len(worths))
    atoms[wasted] = unit_atoms(spares, plan.positive_dict, state.rng(Purpose.REDRAW))
    is_kept[wasted] = 0
    return replace(state, atoms=atoms), Record(*(part * is_kept for part in record))


def _scale_gradient(state: State, plan: Plan, data: Rows, index: Array) -> Gradient:
    """The likelihood's gradient in the widths and the noise, on a part of the batch."""
    count = _WIDTH_ROWS if plan.learns_atom_widths else _TUNING_ROWS
    rows = data.take(np.sort(state.rng(Purpose.TUNING).permutation(index)[:count]))
    form = StandardForm(state.model(plan))
    engine = SharedSpectrum(form.problem, Request(Task.GRADIENT))
    rows = form.standard_rows(rows)
    parts = map_blocks(
        lambda block: engine.scale_gradient(rows[block]), len(rows), engine.block_rows, plan.n_jobs
    )
    return add_up(parts)
