"""The final stage under a prior with a density: steps on the likelihood.

The likelihood alone would undo the warm-up: it would spend rare atoms on copies of strong ones, for
next to no improvement. So the atoms are anchored, as their `widths` are. Each pays a small price
for turning away from where this stage found it, and the more crowded they are, the higher that is.
Under heavy tails of a fixed shape they pay for little but crowding.

A non-negative part is absent from many rows, which such a prior cannot say either. Those rows would
turn a rare part, so its price is counted for each row that uses it.
"""

from dataclasses import dataclass, replace
from functools import partial

from ..._data.rows import Rows
from ..._engines.interface import Gradient, Neighbours
from ..._model.standard import StandardForm
from ..._parallel import in_background
from ..._types import Array
from .. import batches, schedule
from ..plan import Plan
from ..state import GradientAt, Stage, State
from ..updates import gradient_ascent, hyperparameters
from ..updates.covariance import Covariance
from ..updates.gradient_ascent import Momentum
from ..updates.likelihood_gradient import GradientFinder
from ..updates.scales import rate_at

_STIFFNESS = 0.02  # the nats a row that a right angle costs, once the atoms are whitened
_PARTS_NOISE = 0.01  # the least share of the power that their preconditioner takes for noise
_MIN_SHARED_FEATURES = 32  # with fewer, full EP is as quick as one shared variance, and exacter


def batch_gradient(
    state: State, plan: Plan, data: Rows, index: Array
) -> tuple[Gradient, Neighbours]:
    """On the rows `index`. Also the two densities between which it compares the prior's shape."""
    form, pair = StandardForm(state.model), hyperparameters.neighbours(state.density, plan.learns)
    standard = pair and (form.standard_density(pair[0]), form.standard_density(pair[1]))
    limit = Stage.row_limit(state, plan)
    finder = GradientFinder(form, standard, limit, state.sampler_seed, plan.n_jobs)
    if plan.hides_atoms and plan.n_features >= _MIN_SHARED_FEATURES:
        return finder.in_scales(data.take(index)), pair
    return finder.of_batch(data, index, plan.learns.sigma and state.noise_per_feature), pair


@dataclass(frozen=True, eq=False)
class LikelihoodStage(Stage):
    name = "marginal"
    anchor: Array | None = None  # the first atoms, in the data's own columns
    momentum: Momentum | None = None
    tuning: hyperparameters.Memory = hyperparameters.Memory()
    keeps_atoms: bool = False
    use_rates: float | Array = 1.0  # the share of rows that use each atom, as a column

    def _turns_atoms(self, plan: Plan) -> bool:
        return plan.learns.atoms and not (self.keeps_atoms and plan.unmixes)

    def step(
        self, state: State, plan: Plan, data: Rows, index: Array, level: int
    ) -> tuple[State, list[GradientAt]]:
        learns, anchoring = plan.learns, self.anchoring(state, plan)
        power, scales = state.scaled_moments.power(state.center), state.column_scales
        # Clipping at zero is a projection only without preconditioning. Parts overlap too much to
        # do without any.
        least = (_PARTS_NOISE if plan.unmixes else 1.0) * plan.positive_dict
        noise_power = min(max(state.sigma**2 / (power or 1.0), least), 1.0)
        prepare = partial(Covariance, state.atoms, state.widths, noise_power)
        prepared = in_background(prepare, plan.n_jobs if self._turns_atoms(plan) else 1)
        batch, pair = batch_gradient(state, plan, data, index)

        anchor, momentum, tuning = self.anchor, self.momentum, self.tuning
        new, gradients = state, []
        if self._turns_atoms(plan):
            anchor, covariance = state.atoms * scales if anchor is None else anchor, prepared()
            gradient = batch.atoms * (state.widths[:, None] / batch.n_rows)
            stiffness = _STIFFNESS * anchoring / self.use_rates
            gradient += stiffness * covariance.cosine_gradient(state.atoms, anchor / scales)
            rates = rate_at(level) * ~state.is_fixed
            is_free = learns.widths and (plan.unmixes or not plan.positive_dict)
            atoms, norms, momentum = gradient_ascent.update(
                state.atoms, gradient, covariance, momentum, rates, plan.positive_dict, is_free
            )
            new = replace(state, atoms=atoms)
            new = new.with_widths(state.widths * norms, learns) if is_free else new
            gradients.append(schedule.atom_gradient(state.atoms, gradient, scales))
        if learns.hyperparameters:
            new, tuning = hyperparameters.update(new, learns, anchoring, tuning, batch, pair, level)
            gradients += hyperparameters.gradients(state, learns, anchoring, batch, tuning)
        stage = replace(self, anchor=anchor, momentum=momentum, tuning=tuning)
        return replace(new, stage=stage), gradients

    def batch_size(self, plan: Plan) -> int:
        """A stream sees each row once, and the gains' prior moves slowly: both want small steps."""
        if plan.streaming or plan.learns.gains:
            return plan.batch_size or batches.LEAST_BATCH
        return plan.batch_size or batches.likelihood_batch_size(plan.n_atoms, plan.n_features)

    def window_rows(self, state: State, plan: Plan) -> float:
        """Two passes over the data, or a quarter of what a stream has brought so far."""
        n_rows = state.moments.n_rows * (0.25 if plan.streaming else 2)
        return schedule.affordable_rows(n_rows * self._turns_atoms(plan), state.atoms)

    def may_add_levels(self, plan: Plan) -> bool:
        """Parts err more by their prior than by the noise of the steps."""
        return plan.learns.atoms and not plan.unmixes

    def suits(self, plan: Plan) -> bool:
        return not (plan.ends_by_map or plan.has_spike)
