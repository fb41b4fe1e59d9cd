"""Atoms that stay exactly as they were given, length included.

Beside free atoms they are held at unit norm like the rest, and their lengths go into their widths.
So no update needs to know more of them than that they do not move.
"""

from dataclasses import replace

from .._types import Array
from .._vectors import normalised
from .plan import Plan
from .state import State


def given(state: State, plan: Plan) -> Array:
    """The fixed atoms as the user gave them, in the order of the state's."""
    assert plan.given_atoms is not None
    return plan.given_atoms[state.origins[state.is_fixed(plan)]]


def restored(state: State, plan: Plan) -> State:
    """Put the fixed atoms in their places, under the current column scales."""
    if not plan.fixes_atoms:
        return state
    scaled = given(state, plan) / state.column_scales
    if not plan.fit_dict:
        return replace(state, atoms=scaled)
    is_fixed, atoms, widths = state.is_fixed(plan), state.atoms.copy(), state.widths.copy()
    atoms[is_fixed], lengths = normalised(scaled)
    if not plan.learns_atom_widths:
        widths[is_fixed] = plan.stated_widths(len(atoms))[is_fixed] * lengths
    return replace(state, atoms=atoms, widths=widths)
