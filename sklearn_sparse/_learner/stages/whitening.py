"""A linear map that evens out the strongest directions of the data.

The lasso gives a strong source many atoms and a weak one none. On whitened rows they are equal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..._vectors import principal_axes


class Whitening(NamedTuple):
    """Multiplies the part along each of the orthonormal `axes` by its factor. The rest is kept."""

    axes: Array
    factors: Array
    power_ratio: float  # the share of the data's power that is left

    @classmethod
    def fit(cls, sample: Array, n_sources: int, least_variance: float) -> Whitening:
        """Bring the strongest directions down to the variance of the last source's."""
        variances, axes = principal_axes(sample)
        level = max(variances[min(n_sources, len(variances)) - 1], least_variance)
        strong = variances > level
        power_ratio = np.minimum(variances, level).sum() / variances.sum() if strong.any() else 1
        return cls(axes[strong], np.sqrt(level / variances[strong]), float(power_ratio))

    def apply(self, rows: Array) -> Array:
        """Missing entries count as zero, and stay missing."""
        return rows + (np.nan_to_num(rows) @ self.axes.T * (self.factors - 1)) @ self.axes

    def undo(self, rows: Array) -> Array:
        return self._replace(factors=1 / self.factors).apply(rows)
