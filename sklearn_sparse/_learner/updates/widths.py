"""The width of each atom's prior.

A log-concave prior cannot say "rare but large", so the likelihood narrows a rare atom until it
switches off, for next to no improvement. So widths are *anchored*: they pay a price for leaving
their first values. Where rows determine a code well, that is negligible. The more atoms share a
feature, the less a row says of each, and the more the anchor counts.

A heavy-tailed prior can say "rare but large", so its widths are barely anchored unless the atoms
are crowded. With a learned sigma, the full price would cost one or two nats a row, and several
times the steps. A prior whose shape is learned pays it all the same: its tails would grow heavier
as the unused atoms narrow, until the model is worse and its gradient unreliable.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._engines.interface import Gradient
from ..._types import Array
from . import scales

# Twice the nats a row that a change of width by a factor of e costs, at each level of the rate.
# While atoms still move far, free widths would lock in a poor optimum.
_STIFFNESS = (0.5, 0.1, 0.02)
_FULL_BATCH = 256
_LEAST_USAGE = 0.1  # as a share of the median


def from_usage(sizes: Array, crowding: float) -> Array:
    """First widths, from the RMS of each atom's codes.

    Crowded atoms compete for rows, and a narrow one would lose those that it has. So the more
    crowded they are, the nearer to equal they start.
    """
    if not sizes.any():
        return np.ones(len(sizes))
    sizes = np.maximum(sizes, _LEAST_USAGE * np.median(sizes[sizes > 0]))
    sizes = (sizes / sizes.max()) ** (1 / crowding**2)
    return sizes / np.sqrt(np.mean(sizes**2))


def step_factors(batch: Gradient, rate: float) -> Array:
    """They move the widths apart. The common factor has a step of its own, in `hyperparameters`."""
    observed, expected = batch.width_observed, batch.width_expected
    if not (observed.sum() > 0 and expected.sum() > 0):
        return np.ones(len(observed))
    expected = expected * (observed.sum() / expected.sum())
    rate *= min(batch.n_rows / _FULL_BATCH, 1)  # one atom's ratio is noisy in a small batch
    return scales.factor(observed, expected, rate)


class Anchor(NamedTuple):
    widths: Array
    column_scales: Array  # under which they were measured
    level: int = 0  # the deepest so far: if the anchor stiffened again, the schedule could cycle

    def at(self, level: int) -> Anchor:
        return self._replace(level=min(max(level, self.level), len(_STIFFNESS) - 1))

    def gradient(self, widths: Array, anchoring: float) -> Array:
        """Of minus the price, in the logarithms of the widths. Their common factor is free."""
        drift = np.log(widths / self.widths)
        return _STIFFNESS[self.level] * anchoring * (drift.mean() - drift)

    def step_factors(self, widths: Array, anchoring: float, batch: Gradient, rate: float) -> Array:
        """A step as long as the likelihood's, but implicit, so a stiff anchor cannot overshoot."""
        curvatures = 2 * np.abs(batch.width_expected) / batch.n_rows
        curvatures += rate * _STIFFNESS[self.level] * anchoring
        return np.exp(rate * self.gradient(widths, anchoring) / curvatures)
