"""The model as the user sees it."""

from dataclasses import replace

import numpy as np

from .._model.model import Model
from .._vectors import normalised
from . import fixed_atoms
from .plan import Plan
from .state import State


def published_model(state: State, plan: Plan) -> Model:
    """Learned atoms have unit norm in the data's own columns. What was given is exactly so."""
    model = state.model(plan)
    if not plan.noise_per_feature:
        model = replace(model, sigma=float(state.sigma))
    elif plan.noise_rule == "given":
        model = replace(model, sigma=np.array(plan.sigma))
    if not plan.fit_dict:
        return replace(model, atoms=fixed_atoms.given(state, plan))
    if plan.noise_per_feature:
        atoms, norms = normalised(model.atoms)
        model = replace(model, atoms=atoms, widths=state.widths * norms)
    if not plan.fixes_atoms:
        return model
    is_fixed, atoms, widths = state.is_fixed(plan), model.atoms.copy(), model.widths.copy()
    atoms[is_fixed] = fixed_atoms.given(state, plan)
    if plan.learns_atom_widths:
        widths[is_fixed] /= normalised(atoms[is_fixed])[1]
    else:
        widths[is_fixed] = plan.stated_widths(len(atoms))[is_fixed]
    return replace(model, atoms=atoms, widths=widths)
