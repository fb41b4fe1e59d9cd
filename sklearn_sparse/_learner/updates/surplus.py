"""Finding the atoms that a spike-and-slab model would be as good without."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._engines.interface import Statistics
from ..._types import Array
from ..near_pairs import near_pairs
from ..plan import Plan
from ..state import State

_TWIN = 0.9  # the cosine above which two atoms may be one source with a narrow and a wide slab
_TWIN_LOSS = 2.0  # they are, if a row loses fewer nats than this by using the other
_RELATED = 0.5  # two atoms with a larger cosine may stand in for each other, so only one goes
_ROWS_PER_ATOM = 40  # that a verdict rests on
_MIN_ROWS = 2000  # and at least this many, so that a rare atom of a small model is seen


def rows_for_verdict(n_atoms: int) -> int:
    return max(_ROWS_PER_ATOM * n_atoms, _MIN_ROWS)


class Tally(NamedTuple):
    """Each atom's worth, summed over the rows since the last verdict."""

    n_rows: int
    worths: Array

    @classmethod
    def after(cls, tally: Tally | None, batch: Statistics) -> Tally:
        n_rows, worths = tally or (0, 0.0)
        return cls(n_rows + batch.n_rows, worths + batch.worths)

    @property
    def is_complete(self) -> bool:
        return self.n_rows >= rows_for_verdict(len(self.worths))


def price(state: State) -> float:
    """What an atom must earn by the Bayesian information criterion, in nats per row."""
    n_rows = max(state.moments.n_rows, 2)
    return float(state.atoms.shape[1] * np.log(n_rows) / (2 * n_rows))


def find(state: State, plan: Plan, tally: Tally, activations: Array) -> Array:
    """The surplus atoms, least useful first. Fixed atoms stay, and always one atom."""
    atoms, is_fixed, least = state.atoms, state.is_fixed(plan), price(state)
    worths = tally.worths / tally.n_rows
    losses = worths / np.maximum(activations, 1e-12)  # nats for each row that uses the atom
    is_twin = np.zeros(len(atoms), bool)
    is_twin[near_pairs(atoms, _TWIN).weaker(losses, is_fixed)] = True
    is_twin &= losses < _TWIN_LOSS
    surplus: list[int] = []
    for j in np.lexsort((worths, ~is_twin, is_fixed))[: -max(is_fixed.sum(), 1)]:
        if is_twin[j] or (worths[j] < least and np.all(abs(atoms[surplus] @ atoms[j]) <= _RELATED)):
            surplus.append(j)
    return np.array(surplus, int)
