"""Passes of EP in which every site keeps the prior's variance ``v``, and only the means move.

All complete rows then share ``C = I + v BᵀB``, so a pass over a block takes two matrix products.
The notation is that of `kernel`.

Reference: Opper and Winther (2005), "Expectation consistent approximate inference", for Gaussian
approximations that agree on a chosen set of moments.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.compile import kernel
from ..._types import Array
from ..tilted import SitePrior, Tilted, tilt
from .engine import ExpectationPropagation


class Sites(NamedTuple):
    """Rows by atoms."""

    centres: Array  # m, and after the last pass m + v g
    correlations: Array  # g
    means: Array  # a


class Sums(NamedTuple):
    """Over rows, for each atom, and each divided by τ."""

    observed: Array  # a (μ − a)
    expected: Array  # c
    surplus: Array  # a (a − m − v g)


class SharedPasses:
    def __init__(self, full: ExpectationPropagation, prior: SitePrior) -> None:
        atoms, frame = full.problem.atoms, full.whole
        self.prior, self.variance = prior, full.problem.density.typical_variance
        self.spectrum = 1 + self.variance * np.sum(frame.by_atom**2, axis=0)  # of C
        self.solved = np.zeros_like(atoms)  # B C⁻¹
        self.solved[frame.visible] = (frame.by_atom / self.spectrum) @ frame.axes.T
        self.precisions = np.maximum(np.einsum("ij,ij->i", self.solved, atoms), 1e-200)  # q
        self.spreads = np.maximum(1 / self.precisions - self.variance, 1e-13 / self.precisions)

    def update(self, codes: Sites, damping: float) -> Sums:
        """Move the site means by `damping`. With none, this is the last pass, which gives sums."""
        tilted, sums = Tilted.blank(len(self.solved)), Sums(*np.zeros((3, len(self.solved))))
        tilted.cavity_variance[:] = self.spreads
        _tilt_rows(self.prior, self.variance, self.precisions, damping, tilted, codes, sums)
        return sums


@kernel
def _tilt_rows(
    prior: SitePrior,
    variance: float,
    precisions: Array,
    damping: float,
    tilted: Tilted,
    codes: Sites,
    sums: Sums,
) -> None:
    centres, spreads, means = tilted.cavity_mean, tilted.cavity_variance, tilted.mean
    for i in range(len(codes.centres)):
        sites, correlations = codes.centres[i], codes.correlations[i]
        for j in range(len(sites)):
            centres[j] = sites[j] + correlations[j] / precisions[j]
        tilt(prior, tilted)
        if damping:
            for j in range(len(sites)):
                goal = means[j] + variance * (means[j] - centres[j]) / spreads[j]
                sites[j] += damping * (goal - sites[j])
            continue
        for j in range(len(sites)):
            sites[j] += variance * correlations[j]
            codes.means[i, j] = means[j]
        for j in range(len(sites)):
            share = 1 / spreads[j]
            sums.observed[j] += share * means[j] * (centres[j] - means[j])
            sums.expected[j] += share * tilted.variance[j]
            sums.surplus[j] += share * means[j] * (means[j] - sites[j])
