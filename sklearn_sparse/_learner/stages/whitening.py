"""A linear map that evens out the strongest directions of the data.

The lasso gives a strong source many atoms and a weak one none. On whitened rows they are equal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._types import Array


class Whitening(NamedTuple):
    """Multiplies the part along each of the orthonormal `axes` by its gain, and keeps the rest."""

    axes: Array
    gains: Array
    power_ratio: float  # the share of the data's power that is left

    @classmethod
    def fit(cls, sample: Array, n_sources: int, least_variance: float) -> Whitening:
        """Bring the strongest directions down to the variance of the last source's."""
        by_rows = len(sample) < sample.shape[1]  # the smaller of the two Gram matrices
        gram = sample @ sample.T if by_rows else sample.T @ sample
        variances, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram / len(sample)))
        level = max(variances[min(n_sources, len(variances)) - 1], least_variance)
        strong = variances > level
        axes = vectors[:, strong].T
        if by_rows:
            axes = axes @ sample / np.sqrt(len(sample) * variances[strong])[:, None]
        power_ratio = np.minimum(variances, level).sum() / variances.sum() if strong.any() else 1
        return cls(
            np.ascontiguousarray(axes), np.sqrt(level / variances[strong]), float(power_ratio)
        )

    def apply(self, rows: Array) -> Array:
        """Missing entries count as zero, and stay missing."""
        return rows + (np.nan_to_num(rows) @ self.axes.T * (self.gains - 1)) @ self.axes

    def undo(self, rows: Array) -> Array:
        return self._replace(gains=1 / self.gains).apply(rows)
