"""Units in which the noise has one level, in every channel and at every brightness.

A channel with white noise is only scaled. One with photon noise gets the Anscombe transform,
``2 √(counts + 3/8)``, and on the way back the inverse that leaves no bias in a denoised value
(Mäkitalo and Foi, 2011). Read noise acts as so many more counts, and is a part of the offset.
"""

import math
from typing import NamedTuple

import numpy as np

from .._types import Array

# The transform of no counts. Below it, both directions go on in a straight line.
_DARK = 2 * math.sqrt(3 / 8)


class Stabiliser(NamedTuple):
    """Each array has an entry for each channel, as in `noise.Noise`."""

    level: float  # the deviation in the new units
    deviations: Array  # 0 for a clean channel
    gains: Array
    offsets: Array
    clean_scales: Array | float = 1.0  # the factors on clean channels, which have no such units

    def forward(self, values: Array) -> Array:
        result = values * self._scales
        for channel in np.flatnonzero(self.gains):
            counts = (values[..., channel] - self.offsets[channel]) / self.gains[channel]
            roots = 2 * np.sqrt(np.maximum(counts, 0) + 3 / 8) + np.minimum(counts, 0) * 2 / _DARK
            result[..., channel] = self.level * roots
        return result

    def inverse(self, denoised: Array) -> Array:
        result = denoised / self._scales
        for channel in np.flatnonzero(self.gains):
            roots = denoised[..., channel] / self.level
            above = np.maximum(roots, _DARK)
            bias = (_DARK / 4 + (-11 / 8 + 5 / 8 * _DARK / above) / above) / above - 1 / 8
            counts = above**2 / 4 + bias + (roots - above) * _DARK / 2
            result[..., channel] = self.offsets[channel] + self.gains[channel] * counts
        return result

    @property
    def _scales(self) -> Array:
        is_noisy = self.deviations > 0
        return np.where(
            is_noisy, self.level / np.where(is_noisy, self.deviations, 1), self.clean_scales
        )
