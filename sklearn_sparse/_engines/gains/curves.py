"""Each row's log-likelihood as a function of its log gain, in a form that is quick to integrate.

The slope of `slopes` is taken to be a power of the gain. That is exact under a Gaussian prior,
where the power is 2, and for a complete basis without noise, where it is the prior's own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._model.standard import Problem
from ..._types import Array
from ...priors._spike_slab import SpikeSlabDensity
from .slopes import choose_slopes

_MAX_ROUNDS = 8
_STEP_RANGE = (0.2, 1.5)  # in the log gain. Over a shorter step, errors would decide the power.
_NEAR = 0.3  # to the most likely log gain
_ROWS_PER_PROBE = 8  # among rough curves, one in this many measures its power in any case
_LEAST_SLOPE = 0.02  # for each entry. Under one-sided priors a slope can even be negative.


class Curves(NamedTuple):
    """At the log gain ``u`` a row's slope is ``exp(level − power × u)``. Each field is by row."""

    levels: Array  # −inf for a row of zeros
    powers: Array
    counts: Array  # of observed entries

    @classmethod
    def peaking_at(cls, log_gains: Array, powers: Array, counts: Array) -> "Curves":
        return cls(np.log(np.maximum(counts, 1)) + powers * log_gains, powers, counts)

    def of_rows(self, index: Array) -> "Curves":
        return Curves(*(field[index] for field in self))

    def lowered(self, offset: float) -> "Curves":
        """As if every log gain were less by this much."""
        return self._replace(levels=self.levels - self.powers * offset)

    def slopes(self, log_gains: Array) -> Array:
        """At several log gains for each row."""
        return np.exp(self.levels[:, None] - self.powers[:, None] * log_gains)

    def log_likelihood(self, log_gains: Array) -> Array:
        """Likewise, and up to a constant for each row."""
        return -self.slopes(log_gains) / self.powers[:, None] - self.counts[:, None] * log_gains


class CurveFinder:
    """Threads may share it. Unless it is `rough`, a row's curve does not depend on the others.

    A power takes a second slope to measure. `rough` curves, which serve for learning, get one only
    if the first was far from the peak. The rest borrow the median power of a few rows.
    """

    def __init__(self, problem: Problem, rough: bool = False) -> None:
        self.rough, (self.shared, self.general) = rough, choose_slopes(problem)
        density, atoms = problem.density, problem.atoms
        if isinstance(density, SpikeSlabDensity):
            variances, least_power = density.rates(len(atoms)) * density.width**2, 1.0
        else:
            variances = np.full(len(atoms), density.typical_variance)
            least_power = 1.0 if density.log_concave else 0.4
        self.power_range = least_power, 6.0 if density.positive else 2.0
        self.entry_variance = 1 + variances @ problem.squared_norms / atoms.shape[1]

    def find(self, rows: Array) -> Curves:
        counts = np.sum(~np.isnan(rows), axis=1)
        squares = np.nansum(rows**2, axis=1) / self.entry_variance
        peaks, powers = np.full(len(rows), -np.inf), np.full(len(rows), 2.0)
        left = squares > 0
        if self.shared and (index := np.flatnonzero(left & (counts == rows.shape[1]))).size:
            whole, left[index] = rows[index], False
            first = self.shared.gaussian_slopes(whole)
            peaks[index], powers[index] = self._search(self.shared.slopes, whole, first)
        if left.any():
            peaks[left], powers[left] = self._search(self.general.slopes, rows[left], squares[left])
        return Curves.peaking_at(peaks, powers, counts)

    def _search(
        self, slopes: Callable[[Array], Array], rows: Array, squares: Array
    ) -> tuple[Array, Array]:
        """The most likely log gains and the powers, by secants, from a Gaussian's `squares`."""
        counts = np.sum(~np.isnan(rows), axis=1)
        places = np.log(np.maximum(squares / counts, 1e-300)) / 2
        powers, index = np.full(len(rows), 1.4), np.arange(len(rows))
        excesses, steps = np.zeros((2, len(rows)))
        is_probe = index % (_ROWS_PER_PROBE if self.rough else 1) == 0
        for turn in range(_MAX_ROUNDS):
            places[index] += steps[index]
            found = slopes(rows[index] * np.exp(-places[index, None])) / counts[index]
            excess = np.log(np.fmax(found, _LEAST_SLOPE))
            if turn:
                secants = np.clip((excesses[index] - excess) / steps[index], *self.power_range)
                if turn == 1:
                    powers[:] = np.median(secants[is_probe[index]])
                powers[index] = secants
            gaps, excesses[index] = excess / powers[index], excess
            steps[index] = np.copysign(np.clip(np.abs(gaps), *_STEP_RANGE), gaps)
            index = index[(np.abs(gaps) > _NEAR) | (is_probe[index] & (turn == 0))]
            if not len(index):
                break
        return places + excesses / powers, powers
