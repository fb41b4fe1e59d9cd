"""The width of each atom's prior."""

import numpy as np

from ..._engines.interface import Gradient
from ..._types import Array
from . import scales

_FULL_BATCH = 256
_LEAST_USAGE = 0.1  # as a share of the median


def from_usage(sizes: Array, crowding: float) -> Array:
    """First widths, from the RMS of each atom's codes.

    Where atoms outnumber features they compete for rows, and a narrow one would lose those that it
    has. So the more there are, the nearer to equal they start.
    """
    if not sizes.any():
        return np.ones(len(sizes))
    sizes = np.maximum(sizes, _LEAST_USAGE * np.median(sizes[sizes > 0]))
    sizes = (sizes / sizes.max()) ** (1 / crowding)
    return sizes / np.sqrt(np.mean(sizes**2))


def stepped(widths: Array, batch: Gradient, rate: float) -> Array:
    """Move the widths apart. Their common factor has a step of its own, in `hyperparameters`."""
    observed, expected = batch.width_observed, batch.width_expected
    if not (observed.sum() > 0 and expected.sum() > 0):
        return widths
    expected = expected * (observed.sum() / expected.sum())
    rate *= min(batch.n_rows / _FULL_BATCH, 1)  # one atom's ratio is noisy in a small batch
    return widths * scales.factor(observed, expected, rate)


def anchored(
    widths: Array, anchor: Array, stiffness: float, batch: Gradient, rate: float
) -> tuple[Array, Array]:
    """The widths after a step towards the `anchor`, and the gradient of its price in their logs.

    The step is as long as `stepped` would take, but implicit, so a stiff anchor cannot overshoot.
    """
    drift = np.log(widths / anchor)
    drift -= drift.mean()
    pull = rate * stiffness * batch.n_rows
    return widths * np.exp(
        -drift * pull / (pull + 2 * np.abs(batch.width_expected))
    ), -stiffness * drift
