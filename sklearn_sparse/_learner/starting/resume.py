"""Taking learning up again, under parameters that may have changed."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._types import Array
from ...priors import Prior
from ...priors._density import Density, with_scale
from .. import fixed_atoms
from ..atoms import unit_atoms
from ..gains.prior import BROAD
from ..plan import Plan
from ..stages.lasso import final_stage
from ..state import Purpose, State
from ..updates import noise
from .first_prior import first_density


def resume(state: State, plan: Plan) -> State:
    """Keep what was learned, and take from `plan` whatever it fixes."""
    if len(state.atoms) == plan.n_atoms:  # the plan is for the atoms that any pruning has left
        state = replace(state, origins=np.arange(plan.n_atoms))
    state = state.under(plan)
    state = noise.with_noise(state, plan.learns, *_resumed_noise(state, plan))
    if plan.learns.gains != (state.gains is not None):
        state = replace(state, gains=BROAD if plan.learns.gains else None, mean_weights=None)
    if not plan.learns.widths:
        state = replace(state, widths=plan.stated_widths(len(state.atoms)))
    state = fixed_atoms.restored(state, plan)
    prior = plan.prior
    if plan.learns.scale:
        prior = with_scale(prior, getattr(state.prior, "scale", 1.0))
    if _shape_of(prior) == _shape_of(state.prior):
        density = Density(prior, state.beta if plan.learns.beta else float(plan.beta))
    else:
        atoms = state.atoms * state.widths[:, None]
        density = first_density(
            plan, state.scaled_moments.code_rms(plan.center, atoms, state.sigma)
        )
    activity = state.activity if plan.has_spike and plan.learns.beta else None
    state = replace(state, prior=density.prior, beta=density.beta, activity=activity)
    if plan.learns.atoms and plan.positive_dict and state.atoms.min() < 0:
        atoms = unit_atoms(np.abs(state.atoms), True, state.rng(Purpose.RESTART))
        state = fixed_atoms.restored(replace(state, atoms=atoms), plan)
    if state.stage.suits(plan):
        return state
    if plan.learns.atoms and not plan.hides_atoms:  # the loss has changed with fit_method
        state = replace(state, losses=(np.nan,) * len(state.losses))
    return state.enter(final_stage(plan))


def _resumed_noise(state: State, plan: Plan) -> tuple[float, Array]:
    """A learned noise stays, unless it was shared and is now per feature, or the reverse."""
    was_per_feature = np.any(state.column_scales != 1)
    if plan.learns.sigma and (was_per_feature == plan.noise.per_feature):
        # A column that was constant until now has no free atom in it, and no sigma of its own yet.
        is_empty = ~state.atoms[~state.is_fixed].any(axis=0)
        is_new = is_empty & (state.column_scales == 1) & plan.noise.per_feature & plan.learns.atoms
        if is_new.any():
            return noise.restarted(state, np.asarray(is_new))
        return state.sigma, state.column_scales
    return noise.initial(plan.noise, state.moments, plan.center, state.noise_share)


def _shape_of(prior: Prior) -> tuple[type, dict[str, Any]]:
    return type(prior), {**prior.get_params(), "scale": None}
