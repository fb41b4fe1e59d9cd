"""The model's numbers, and what follows from them for each solver."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Array
from .atoms import unit_waveforms
from .delays import on_grid
from .moves import Prices
from .products import Activations, Events
from .whitening import whiten_atoms


@dataclass(frozen=True, eq=False)
class Model:
    """An amplitude is a multiple of a `whitened` atom."""

    atoms: Array  # of unit norm while they are learned, and afterwards as the user sees them
    noise_filter: Array
    sigma: float  # the deviation of the whitened noise
    beta: float  # the log odds against an event of one atom at one position
    amplitude_scale: float  # the deviation of an event's amplitude
    baseline_time: float | None  # in samples
    positive: bool
    jitter: Array  # of each atom's events around the samples. Zero keeps them on the samples.
    variation: Array  # what an event of each atom leaves unexplained, as a share of its size
    least_log_odds: float  # of an event

    @cached_property
    def whitened(self) -> Array:
        """The atoms as the solvers see them: filtered, and at unit norm."""
        return unit_waveforms(whiten_atoms(self.atoms, self.noise_filter))

    @cached_property
    def norms(self) -> Array:
        """Of the filtered atoms. An unused atom has 1."""
        norms = np.linalg.norm(whiten_atoms(self.atoms, self.noise_filter), axis=(1, 2))
        return np.where(norms > 0, norms, 1)

    @property
    def is_used(self) -> Array:
        return np.count_nonzero(self.atoms, axis=(1, 2)) > 0

    @property
    def penalty(self) -> float:
        """The lasso's: the minimax soft threshold for events so rare (Donoho and Johnstone)."""
        return self.sigma * math.sqrt(2 * self.beta)

    @property
    def prices(self) -> Prices:
        """With these, a lone event lowers the objective just if it is more probable than not."""
        ridge = (self.sigma / self.amplitude_scale) ** 2
        cost = self.sigma**2 * (self.beta + math.log1p(1 / ridge) / 2)
        return Prices(cost, ridge, self.positive)

    def activations(self, events: Events, n_samples: int) -> Activations:
        """Those that add up to the events, in a strip of so many samples."""
        delays = events.delay * (self.jitter > 0)[events.atom]
        return on_grid(events.undelayed, delays, n_samples - self.whitened.shape[1])
