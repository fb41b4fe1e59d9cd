"""Atoms that stay exactly as they were given, length included.

Beside free atoms they are held at unit norm like the rest, and their lengths go into their widths.
So no update needs to know more of them than that they do not move.
"""

from dataclasses import replace

from .._model.model import Model
from .._types import Array
from .._vectors import normalised
from .plan import Plan
from .state import State


def _given(state: State, plan: Plan) -> Array:
    """The fixed atoms as the user gave them, in the order of the state's."""
    assert plan.given_atoms is not None
    return plan.given_atoms[state.origins[state.is_fixed]]


def restored(state: State, plan: Plan) -> State:
    """Put the fixed atoms in their places, under the current column scales."""
    if not state.is_fixed.any():
        return state
    scaled = _given(state, plan) / state.column_scales
    if not plan.learns.atoms:
        return replace(state, atoms=scaled)
    is_fixed, atoms, widths = state.is_fixed, state.atoms.copy(), state.widths.copy()
    atoms[is_fixed], lengths = normalised(scaled)
    if not plan.learns.widths:
        widths[is_fixed] = plan.stated_widths(len(atoms))[is_fixed] * lengths
    return replace(state, atoms=atoms, widths=widths)


def published_model(state: State, plan: Plan) -> Model:
    """Learned atoms have unit norm in the data's own columns. What was given is exactly so."""
    model = state.model
    if not plan.noise.per_feature:
        model = replace(model, sigma=float(state.sigma))
    elif plan.noise.rule == "given":
        model = replace(model, sigma=plan.noise.given.copy())
    if not plan.learns.atoms:
        return replace(model, atoms=_given(state, plan))
    if plan.noise.per_feature:
        atoms, norms = normalised(model.atoms)
        model = replace(model, atoms=atoms, widths=state.widths * norms)
    if not state.is_fixed.any():
        return model
    is_fixed, atoms, widths = state.is_fixed, model.atoms.copy(), model.widths.copy()
    atoms[is_fixed] = _given(state, plan)
    if plan.learns.widths:
        widths[is_fixed] /= normalised(atoms[is_fixed])[1]
    else:
        widths[is_fixed] = plan.stated_widths(len(atoms))[is_fixed]
    return replace(model, atoms=atoms, widths=widths)
