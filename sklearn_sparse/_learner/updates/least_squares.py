"""The atoms' step on a squared error, by recursive least squares.

The past is summed up by the atoms themselves, and by how firmly it holds each of them. Only the
present batch couples one atom to another, so nothing of size atoms × atoms is kept.

Reference: Skretting and Engan (2010), "Recursive least squares dictionary learning algorithm".
"""

import numpy as np

from ..._types import Array
from ..._vectors import conjugate_gradients, row_dots
from ..atoms import moved
from .batch_sums import BatchSums
from .record import Record

_SOLVER_STEPS = 2
_OVERSHOOT = 1.5  # of the move; the codes will follow the atoms, so the batch's curvature errs high


def refit(
    atoms: Array, batch: BatchSums, record: Record, is_fixed: Array, positive: bool
) -> tuple[Array, Record]:
    """A Newton step on the batch, with each atom held back by its inertia in the `record`.

    With codes ``S`` and residuals ``R``, the move ``Δ`` solves

        (SᵀS + diag(μ + inertia)) Δ = SᵀR − diag(μ) B

    where ``μ_j = b_j · (SᵀR)_j`` keeps atom `j` of unit length. The diagonal dominates, so a few
    steps of conjugate gradients are enough. Returns the atoms, and the record with the batch's
    inertia added.
    """
    if not batch.energies.any():
        return atoms, record
    stretches = row_dots(batch.gradient, atoms)
    gradient = batch.gradient - stretches * atoms
    stretches = np.maximum(stretches[:, 0], 0)
    curvatures = batch.energies + stretches
    # Even a new atom resists as if it had served one row.
    damping = record.inertia + curvatures.sum() / batch.uses.sum()
    weights = (~is_fixed / (curvatures + damping))[:, None]
    diagonal = (stretches + damping)[:, None]
    if positive:  # entries that are held at zero take no part
        weights = weights * ((atoms > 0) | (gradient > 0))

    def times(move: Array) -> Array:
        return batch.code_products(move) + diagonal * move

    move = conjugate_gradients(times, weights.__mul__, gradient, _SOLVER_STEPS, np.vdot)
    record = record._replace(inertia=record.inertia + curvatures)
    return moved(atoms, _OVERSHOOT * move, positive)[0], record
