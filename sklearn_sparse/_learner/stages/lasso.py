"""Classic dictionary learning: code a batch, and refit the atoms to those codes.

The stage serves twice. As the *warm-up* of any fit it searches for atoms, under a lasso that suits
the data, since likelihood steps from random atoms would end in far worse optima. As the final stage
of ``fit_method="map"`` it codes under the model's own prior, while beta and sigma follow the
likelihood. It is also the final stage where the likelihood cannot tell atoms apart. There it keeps
to the search's lasso, unless a number for beta states another.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Rows
from ..._engines.interface import Gradient
from ..._model.model import Model
from ..._types import Array
from ..._vectors import normalised
from ...priors import Laplace
from ...priors._density import Density
from .. import schedule
from ..plan import Plan
from ..state import GradientAt, Progress, Purpose, Stage, State
from ..updates import hyperparameters, least_squares, wasted_atoms, widths
from ..updates.batch_sums import Coder
from ..updates.record import Record, batch_weight
from ..updates.scales import rate_at
from .em import EmStage
from .likelihood import LikelihoodStage, batch_gradient
from .whitening import Whitening

# The search's penalty, as a multiple of the data's spread. A higher one finds fewer rare atoms.
# A lower one fits the noise, and makes the codes of long rows dense and slow to find.
_PENALTY = 1.0
# A new atom has this long to earn its place: rows for each atom, steps, and rows in all.
_ROWS_PER_VERDICT, _MIN_VERDICT_STEPS, _MIN_VERDICT_ROWS = 10, 4, 1000
_WASTED = 0.25  # the search redraws an atom that is worth less than this share of the median
_WINDOW_ROWS = 2000  # of the final stage, times the root of the number of atoms
_DEVIATIONS = 3
_TUNING_ROWS = 64  # for beta and sigma
# The warm-up's window. With fewer rows, a small model often leaves it in a poor optimum.
_MIN_ROWS, _MIN_ROWS_PER_ATOM = 8000, 30
_MAX_WORK = 2e8  # rows × features × atoms


def final_stage(plan: Plan) -> Stage:
    if plan.has_spike:
        return EmStage()
    return LassoStage() if plan.ends_by_map else LikelihoodStage()


def search_coder(
    state: State, plan: Plan, whitening: Whitening | None = None, variation: float = 0.0
) -> Coder:
    """The lasso of the warm-up.

    The more atoms there are for each feature, the larger is the best correlation that one of them
    has with a row by chance. The penalty grows as that does.
    """
    n_atoms, n_features = state.atoms.shape
    atoms, size, scales = state.atoms, state.scaled_moments.spread, state.column_scales
    if whitening:
        atoms, size = normalised(whitening.apply(atoms))[0], size * whitening.power_ratio**0.5
    penalty = _PENALTY * max(np.log1p(n_atoms / n_features) / 2, 1) ** 0.5
    penalty = min(penalty, variation / size or penalty)
    density = Density(Laplace(), penalty / size, state.positive_code)
    model = Model(atoms * scales, density, size * scales, state.mean, np.ones(n_atoms))
    return Coder(model, Stage.row_limit(state, plan, is_search=True), plan.n_jobs, whitening)


@dataclass(frozen=True, eq=False)
class LassoStage(Stage):
    is_warm_up: bool = False
    began_at_random: bool = False  # with atoms drawn from the rows, not given or learned
    whitening: Whitening | None = None
    variation: float = 0.0  # of parts. If they vary, the likelihood leaves them as they end here.
    record: Record | None = None
    misfit: float = np.inf  # the mean squared error, when it last fell clearly
    tuning: hyperparameters.Memory = hyperparameters.Memory()

    @property
    def name(self) -> str:  # type: ignore[override]
        return "warm-up" if self.is_warm_up else "map"

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[GradientAt]]:
        atoms, record, in_atoms, misfit = self._move_atoms(state, plan, data, index, level)
        new, memory, gradients = replace(state, atoms=atoms), self.tuning, [in_atoms]
        # A gradient cannot tell what redrawn atoms gain by their jumps. So the schedule's window
        # begins again whenever the misfit has fallen by more than a batch's luck.
        if level == 0 and misfit < self.misfit * (1 - _DEVIATIONS / len(index) ** 0.5):
            new = replace(new, progress=Progress())
        else:
            misfit = self.misfit
        # A stream may end at any step, so its beta and sigma cannot wait for the warm-up.
        is_time = not self.is_warm_up or (plan.streaming and not plan.has_spike)
        if plan.learns.hyperparameters and is_time:
            # A posterior costs far more than a code, so it is found only every few steps.
            interval = max(int(schedule.usual_window(state, plan) / 10), 1)
            batch, rules = Gradient.zero(*atoms.shape), (plan.learns, self.anchoring(state, plan))
            if state.step % interval == 0:
                index = np.sort(state.rng(Purpose.TUNING).permutation(index)[:_TUNING_ROWS])
                batch, pair = batch_gradient(state, plan, data, index)
                new, memory = hyperparameters.update(new, *rules, memory, batch, pair, level)
            for position, gradient in hyperparameters.gradients(state, *rules, batch, memory):
                gradients.append(GradientAt(position, interval * gradient))
        stage = replace(self, record=record, misfit=misfit, tuning=memory)
        return replace(new, stage=stage), gradients

    def _move_atoms(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[Array, Record, GradientAt, float]:
        whitening = None if plan.positive_dict else self.whitening  # it may have been set since
        if self._searches(plan):
            coder = search_coder(state, plan, whitening, self.variation)
        else:
            coder = Coder(state.model, self.row_limit(state, plan), plan.n_jobs)
        batch, sigma = coder.sums(data, index), coder.form.unit
        atoms = coder.model.atoms / state.column_scales if whitening else state.atoms
        n_atoms, is_fixed = len(atoms), state.is_fixed
        # Nats are counted as if the noise were as large as the residuals.
        misfit = batch.squared_errors.sum() * sigma**2 / plan.n_features or 1.0
        in_atoms = schedule.atom_gradient(atoms, batch.gradient / misfit, state.column_scales)

        weight = batch_weight(batch.n_rows, n_atoms, rate_at(level))
        if self.began_at_random:  # the first batches are coded poorly, and are forgotten faster
            weight = max(weight, 3 / (3 + state.step))
        record = (self.record or Record.blank(n_atoms)).after(batch, weight)
        if state.step or not self.began_at_random:
            record = record.with_full_inertia()
        atoms, record = least_squares.refit(atoms, batch, record, is_fixed, plan.positive_dict)
        verdict_rows = max(
            _ROWS_PER_VERDICT * n_atoms, _MIN_VERDICT_STEPS * batch.n_rows, _MIN_VERDICT_ROWS
        )
        if level == 0 and record.n_unjudged[0] >= verdict_rows:
            # Atoms that were given or learned go only if no row uses them.
            share, signed = _WASTED * self.began_at_random, not state.positive_code
            # A part may be rare, or much like another. It stays if it fits more than noise would.
            enough = misfit / (batch.n_rows * sigma**2) if plan.unmixes else np.inf
            wasted = wasted_atoms.find(atoms, record, is_fixed, signed, sigma, 0.0, share, enough)
            atoms, redrawn = wasted_atoms.redraw(
                atoms, wasted, batch, plan.positive_dict, state.rng(Purpose.REDRAW)
            )
            record = record.judged(redrawn)
        if whitening:
            atoms = normalised(whitening.undo(atoms))[0]
        return atoms, record, in_atoms, misfit / batch.n_rows

    @property
    def n_levels(self) -> int:  # type: ignore[override]
        """The warm-up leaves the last to the final stage, if that will move the atoms."""
        return Stage.n_levels - (self.is_warm_up and not self.variation)

    def _searches(self, plan: Plan) -> bool:
        return self.is_warm_up or (plan.marginal and plan.learns.beta)

    def window_rows(self, state: State, plan: Plan) -> float:
        """The search's is one pass over the data, within limits: more rows hold rarer atoms."""
        if not self._searches(plan):
            return schedule.least_squares_window(state.moments.n_rows, state.atoms, _WINDOW_ROWS)
        one_pass = 0 if plan.streaming else state.moments.n_rows  # a stream's would never end
        rows = min(max(one_pass, _MIN_ROWS), _MAX_WORK / state.atoms.size)
        return max(rows, _MIN_ROWS_PER_ATOM * len(state.atoms))

    def suits(self, plan: Plan) -> bool:
        return plan.learns.atoms if self.is_warm_up else plan.ends_by_map

    def finish(self, state: State, plan: Plan) -> State:
        if not self.is_warm_up:
            return replace(state, converged=True)
        if plan.learns.widths and self.record:
            sizes = np.sqrt(self.record.per_row(self.record.energies))
            if self.whitening:
                sizes = sizes / normalised(self.whitening.apply(state.atoms))[1]
            state = replace(state, widths=widths.from_usage(sizes, plan.crowding))
        stage = final_stage(plan)
        if plan.unmixes and self.record and isinstance(stage, LikelihoodStage):
            rates = self.record.per_row(self.record.uses + 1)[:, None]
            stage = LikelihoodStage(keeps_atoms=self.variation > 0, use_rates=rates)
        return state.enter(stage)
