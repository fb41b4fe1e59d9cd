"""What the lasso and EM stages remember of earlier batches: a few numbers for each atom."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._types import Array
from .batch_sums import BatchSums

_ROWS_PER_ATOM = 20  # how far back the record goes, at the highest rate
_MAX_WEIGHT = 0.5


def batch_weight(n_rows: int, n_atoms: int, rate: float) -> float:
    """The share of the record that a batch of `n_rows` replaces."""
    return rate * min(n_rows / (_ROWS_PER_ATOM * n_atoms), _MAX_WEIGHT)


class Record(NamedTuple):
    """Sums over the rows since each atom was drawn, in which older rows count less."""

    n_rows: Array
    uses: Array
    energies: Array
    inertia: Array  # the curvature of the squared error, as the atom turns
    # These two are plain sums over the rows since the atoms were last judged.
    n_unjudged: Array
    worths: Array

    @classmethod
    def blank(cls, n_atoms: int) -> Record:
        return cls(*np.zeros((len(cls._fields), n_atoms)))

    def after(self, batch: BatchSums, weight: float) -> Record:
        kept = 1 - weight
        return Record(
            kept * self.n_rows + batch.n_rows,
            kept * self.uses + batch.uses,
            kept * self.energies + batch.energies,
            kept * self.inertia,
            self.n_unjudged + batch.n_rows,
            self.worths + batch.worths,
        )

    def per_row(self, sums: Array) -> Array:
        return sums / np.maximum(self.n_rows, 1)

    def with_full_inertia(self) -> Record:
        """For atoms that were given or learned earlier: as if they rested on a full record."""
        if self.inertia.any():
            return self
        full = _ROWS_PER_ATOM * self.per_row(self.energies).sum()
        return self._replace(inertia=np.full(len(self.uses), full))

    def judged(self, redrawn: Array) -> Record:
        """With no history for the atoms that were drawn again."""
        sums = np.array(self._replace(n_unjudged=0 * self.worths, worths=0 * self.worths))
        sums[:, redrawn] = 0
        return Record(*sums)

    def only(self, kept: Array) -> Record:
        return Record(*(part[kept] for part in self))
