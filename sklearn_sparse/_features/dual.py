"""Approximate elastic-net codes for training, at a cost that does not grow with their support.

The optimal code is ``s = respond(r Dᵀ) / ridge`` for the residual ``r = u − s D``, where `respond`
is a soft threshold. That residual minimises a smooth convex function of only as many unknowns as a
row has, whose gradient is ``r + s D − u``. Conjugate gradients get near it in a few steps.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._types import Array
from .._vectors import row_dots

_MAX_STEPS = 100
_OTHER_CURVATURE = 5  # roughly, in every direction but the steep one


def solve(
    rows: Array,
    atoms: Array,
    ridge: float,
    respond: Callable[[Array], Array],
    residuals: Array,
    tolerance: float,
    steep: Array | None = None,
) -> Array:
    """The codes, from a first guess at the residuals. The tolerance is on the block as a whole.

    A code's atoms all point roughly one way, so the function is steep there, and steps are damped.
    That way is `steep`, or by default the rebuilt row.
    """
    tiny = np.finfo(rows.dtype).tiny
    correlations = residuals @ atoms.T
    direction = previous = np.zeros_like(rows)
    progress = np.ones_like(rows[:, :1])
    for _ in range(_MAX_STEPS):
        responses = respond(correlations)
        rebuilt = responses @ atoms / ridge
        downhill = rows - rebuilt - residuals
        if np.vdot(downhill, downhill) <= tolerance**2 * np.vdot(rebuilt, rebuilt):
            break
        used = (responses != 0).astype(rows.dtype)
        count, way = row_dots(used, used), rebuilt if steep is None else steep
        damping = count / (count + _OTHER_CURVATURE * ridge) * row_dots(way, downhill)
        damped = downhill - way * (damping / (row_dots(way, way) + tiny))
        momentum = np.maximum(row_dots(damped, downhill - previous) / progress, 0)  # Polak–Ribière
        direction = damped + momentum * direction
        previous, progress = downhill, row_dots(damped, downhill) + tiny
        change = direction @ atoms.T
        curvature = row_dots(direction, direction) + row_dots(used * change, change) / ridge + tiny
        length = row_dots(downhill, direction) / curvature
        residuals = residuals + length * direction
        change *= length
        correlations += change
    return responses / ridge
