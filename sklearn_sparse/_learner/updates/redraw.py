"""New atoms in place of wasted ones, from the residuals of badly fitted rows."""

import numpy as np

from ..._types import Array
from ..atoms import unit_atoms
from ..plan import Plan
from ..state import Purpose, State

SPARES = 16  # residuals that a batch offers
_UNUSED = 0.25  # an atom with less than this share of the median energy is wasted


def unused_atoms(energies: Array, is_fixed: Array) -> Array:
    """Weakest first."""
    wasted = np.flatnonzero((energies <= _UNUSED * np.median(energies)) & ~is_fixed)
    return wasted[np.argsort(energies[wasted])]


def overwrite(atoms: Array, wasted: Array, spares: list[Array], state: State, plan: Plan) -> Array:
    """Put the largest spares in place of the first of the `wasted` atoms. Returns which."""
    worst = np.array(sorted(spares, key=lambda row: -row @ row)[:SPARES])
    wasted = wasted[: len(worst)]
    atoms[wasted] = unit_atoms(worst[: len(wasted)], plan.positive_dict, state.rng(Purpose.REDRAW))
    return wasted
