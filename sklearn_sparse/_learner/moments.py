"""Each feature's mean and spread, gathered block by block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._types import Array


def _ratio(total: Array, weight: Array) -> Array:
    """Zero where there is no weight."""
    return total / np.where(weight > 0, weight, 1)


class Moments(NamedTuple):
    n_rows: int
    weight: float  # of all the rows
    counts: Array  # the weight of each column's observed entries
    means: Array
    scatter: Array  # weighted sums of squares about the means

    @classmethod
    def of(cls, rows: Array, weights: Array | None = None) -> Moments:
        """Every weight must be positive."""
        weights = np.ones(len(rows)) if weights is None else weights
        if not len(rows):
            return cls(0, 0.0, *np.zeros((3, rows.shape[1])))
        missing = np.isnan(rows)
        has_holes = missing.any()
        counts = weights @ ~missing if has_holes else np.full(rows.shape[1], weights.sum())
        # Measured from one of its own entries, a constant column has no scatter at all.
        origin = np.nan_to_num(np.fmax.reduce(rows) if has_holes else rows[0])
        shifted = rows - origin
        if has_holes:
            shifted[missing] = 0
        offsets = _ratio(weights @ shifted, counts)
        scatter = weights @ np.square(shifted, out=shifted) - counts * offsets**2
        return cls(
            len(rows), float(weights.sum()), counts, origin + offsets, np.maximum(scatter, 0)
        )

    def merge(self, other: Moments) -> Moments:
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = _ratio(other.counts, counts)
        scatter = self.scatter + other.scatter + gaps**2 * self.counts * shares
        means = self.means + shares * gaps
        return Moments(
            self.n_rows + other.n_rows, self.weight + other.weight, counts, means, scatter
        )

    def divided_by(self, scales: Array) -> Moments:
        return self._replace(means=self.means / scales, scatter=self.scatter / scales**2)

    def power(self, centred: bool) -> float:
        """The mean square of the entries."""
        total = self.scatter.sum() + (0 if centred else self.counts @ self.means**2)
        return float(total / (self.counts.sum() or 1))

    def rms(self, centred: bool) -> float:
        """Infinite where there is none, so that it limits no row."""
        return self.power(centred) ** 0.5 or np.inf

    def code_rms(self, centred: bool, atoms: Array, sigma: float) -> float:
        """The RMS of independent codes that would give the data its power."""
        power = self.power(centred) or self.spread**2
        signal = max(power - sigma**2, 0.1 * power) * atoms.shape[1]
        return float(np.sqrt(signal / (np.vdot(atoms, atoms) or 1.0)))

    @property
    def spread(self) -> float:
        """The RMS of the centred entries. Constant data has none, so its own size stands in."""
        return (self.power(True) or self.power(False) or 1.0) ** 0.5

    @property
    def column_spreads(self) -> Array:
        """Standard deviations, with zero for a column that varies only by rounding."""
        spreads = np.sqrt(_ratio(self.scatter, self.counts))
        return np.where(spreads > 1e-14 * np.abs(self.means), spreads, 0)
