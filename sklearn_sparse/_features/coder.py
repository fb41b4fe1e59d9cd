"""The codes that become features, and their derivatives.

Coordinates ``t`` are lifted to ``u = (t P, 1) / |(t P, 1)|``, with a metric ``P``. The constant
lets a direction on the sphere tell the distance from the centre as well. The codes minimise

    ½ |u − s D|² + penalty |s|₁ + ½ ridge |s|².

The last term spreads a code over similar atoms, so that it changes smoothly from row to row (Zou
and Hastie, 2005). The ordinary engine finds and checks the codes that a user gets. Training makes
do with the approximate ones here.

The derivatives are those of Mairal, Bach and Ponce (2012), "Task-driven dictionary learning".
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._parallel import map_blocks
from .._types import Array
from .._vectors import along_sphere, normalised, row_dots
from . import dual

_BLOCK_ROWS = 128


def lift(points: Array) -> Array:
    """Rows of unit length, with one more column."""
    rows = np.hstack([points, np.ones((len(points), 1))])
    return normalised(rows / np.abs(rows).max(axis=1, keepdims=True))[0]  # a length could overflow


class Coder(NamedTuple):
    metric: Array
    atoms: Array  # of unit length
    penalty: float
    ridge: float
    positive: bool
    tolerance: float = 0.05  # about the codes' relative error
    dtype: type = np.float32

    def codes(self, coordinates: Array, n_jobs: int | None = None) -> Array:
        rows, atoms = self._lifted(coordinates)

        def encode(block: slice) -> Array:
            start = rows[block] * self._share_left(rows[block] @ atoms.T)
            return dual.solve(rows[block], atoms, self.ridge, self._shrink, start, self.tolerance)

        return np.vstack(map_blocks(encode, len(rows), _BLOCK_ROWS, n_jobs))

    def gradients(self, coordinates: Array, codes: Array, in_codes: Array) -> tuple[Array, ...]:
        """A loss's gradients in coordinates, metric and atoms, from its gradient in the codes."""
        rows, atoms = self._lifted(coordinates)
        used, in_codes = (codes != 0).astype(self.dtype), in_codes.astype(self.dtype)
        rebuilt, zeros = codes @ atoms, np.zeros_like(rows)

        def respond(correlations: Array) -> Array:
            return used * (correlations + in_codes)

        # On each row's support A, this is (D_A D_Aᵀ + ridge I)⁻¹ times the gradient in the codes.
        solved = dual.solve(zeros, atoms, self.ridge, respond, zeros, self.tolerance, rebuilt)
        in_rows = solved @ atoms
        in_atoms = solved.T @ (rows - rebuilt) - codes.T @ in_rows
        in_points = (along_sphere(in_rows, rows) * rows[:, -1:])[:, :-1]
        in_atoms = along_sphere(in_atoms, self.atoms)
        return in_points @ self.metric.T, coordinates.T @ in_points, in_atoms

    def _lifted(self, coordinates: Array) -> tuple[Array, Array]:
        return lift(coordinates @ self.metric).astype(self.dtype), self.atoms.astype(self.dtype)

    def _shrink(self, correlations: Array) -> Array:
        lowest = -np.inf if self.positive else -self.penalty
        return correlations - np.clip(correlations, lowest, self.penalty)

    def _share_left(self, cosines: Array) -> Array:
        """The best residual among the multiples of each row, by two steps of Newton's method."""
        cosines, share = cosines if self.positive else np.abs(cosines), np.ones_like(cosines[:, :1])
        for _ in range(2):
            used = cosines * (share * cosines > self.penalty)
            penalties = self.penalty * used.sum(axis=1, keepdims=True)
            share = (self.ridge + penalties) / (self.ridge + row_dots(used, used))
        return share
