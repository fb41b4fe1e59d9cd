"""What a large fit remembers of earlier batches, and the atoms' step that rests on it.

The step is recursive least squares. The past is summed up by the atoms themselves, and by how
firmly it holds each of them. Only the present batch couples one atom to another.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..plan import Plan
from ..state import Slope, State
from . import arithmetic
from .arithmetic import Coded, Sums

_ROWS_PER_ATOM = 20  # how far back the record goes, at the highest rate
_WATCHED = 512  # atoms whose gain stands for that of all, so that the schedule copies only those


class Record(NamedTuple):
    """For each atom, sums over the rows since it was drawn, in which older rows count less."""

    n_rows: Array
    uses: Array
    energies: Array
    worths: Array
    inertia: Array  # the curvature of the squared error, as the atom turns

    @classmethod
    def blank(cls, n_atoms: int) -> Record:
        return cls(*np.zeros((5, n_atoms)))

    def after(self, batch: Sums, rate: float, n_steps: int, trusts_atoms: bool) -> Record:
        """A stage's first batches are coded with a poor model, and are forgotten faster.

        Atoms that the stage did not draw start as if they rested on a full record.
        """
        usual = 1 - min(rate * batch.n_rows / (_ROWS_PER_ATOM * len(self.uses)), 0.5)
        kept = min(usual, 1 - 3 / (4 + n_steps))
        inertia = self.inertia * (usual if trusts_atoms else kept)
        if trusts_atoms and not self.n_rows.any():
            inertia += _ROWS_PER_ATOM * batch.energies.sum() / batch.n_rows
        return Record(
            kept * self.n_rows + batch.n_rows,
            kept * self.uses + batch.uses,
            kept * self.energies + batch.energies,
            kept * self.worths + batch.worths,
            inertia,
        )

    def per_row(self, sums: Array) -> Array:
        return sums / np.maximum(self.n_rows, 1)


def data_size(state: State, plan: Plan) -> float:
    """The unit in which a batch fits into float32."""
    return state.scaled_moments.power(plan.center) ** 0.5 or 1.0


def move_atoms(
    state: State, plan: Plan, record: Record, batch: Coded, variance: float
) -> tuple[State, Record, Slope]:
    """The slope is in nats under noise of this `variance`."""
    unit, n_atoms = data_size(state, plan) ** 2, len(state.atoms)
    watched, is_fixed = slice(None, None, max(n_atoms // _WATCHED, 1)), state.is_fixed(plan)
    atoms, curvatures, gradient = arithmetic.refit(
        state.atoms, batch, record.inertia / unit, is_fixed, plan.positive_dict, watched
    )
    gradient *= unit / variance / batch.sums.n_rows * n_atoms / len(gradient)
    scales = state.column_scales
    slope = Slope((state.atoms[watched] * scales).ravel(), (gradient / scales).ravel())
    record = record._replace(inertia=record.inertia + unit * curvatures)
    return replace(state, atoms=atoms), record, slope


def is_due(n_steps: int, rows_per_atom: int, state: State, plan: Plan) -> bool:
    """Whether this step ends a stretch of so many rows."""
    return (n_steps + 1) % -(-rows_per_atom * len(state.atoms) // plan.batch_size) == 0
