"""Fitting the atoms to given events."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from .._types import Array
from .._vectors import normalised
from .products import Activations, gather, synthesize

_CONJUGATE_STEPS = 3  # events overlap little, so the normal equations are nearly diagonal
_SPARE_ENERGY = 0.005  # the share of a waveform that may be cut off, to bring it to the middle


def unit_waveforms(waveforms: Array) -> Array:
    """Each at unit norm over its samples and channels, or zero if it was."""
    return normalised(waveforms.reshape(len(waveforms), -1))[0].reshape(waveforms.shape)


def improve_atoms(
    atoms: Array,
    events: Sequence[Activations],
    residuals: Sequence[Array],
    weights: Sequence[Array],
) -> Array:
    """Weighted least squares by conjugate gradients.

    The atoms come back with a margin on each side, which holds what the residuals have there, and
    not at unit norm. The sequences have an entry for each strip.
    """
    n_atoms, length, n_channels = atoms.shape
    margin = length // 4

    wide, diagonal = np.zeros((n_atoms, length + 2 * margin, n_channels)), np.zeros(atoms.shape)
    for each, residual, weight in zip(events, residuals, weights, strict=True):
        starts = np.clip(each.position - margin, 0, len(residual) - wide.shape[1])
        gather(each._replace(position=starts), residual * weight, wide)
        gather(each._replace(amplitude=each.amplitude**2), weight, diagonal)
    usage = np.max(diagonal, axis=(1, 2), keepdims=True)
    scale = 1 / np.where(usage > 0, usage, np.inf)

    def normal_product(change: Array) -> Array:
        sums = np.zeros(atoms.shape)
        for each, weight in zip(events, weights, strict=True):
            gather(each, weight * synthesize(each, change.reshape(atoms.shape), len(weight)), sums)
        return sums

    gradient = wide[:, margin : margin + length].ravel()
    system = LinearOperator((atoms.size, atoms.size), normal_product, dtype=float)
    jacobi = sparse.diags_array(scale.repeat(length * n_channels))
    change, _ = cg(system, gradient, maxiter=_CONJUGATE_STEPS, M=jacobi)
    wide *= scale
    wide[:, margin : margin + length] = atoms + change.reshape(atoms.shape)
    return wide


def centring_shifts(wide: Array, length: int, errors: Array) -> Array:
    """How much later than its middle to cut `length` from each atom, so that none drifts away.

    Of the cuts that hold nearly the most energy, the middle one is taken. `errors` holds the
    sampling variance of each atom's entries.
    """
    margin = (wide.shape[1] - length) // 2
    running = np.cumsum(np.pad(np.sum(wide**2, axis=2), ((0, 0), (1, 0))), axis=1)
    starts = []
    for held, error in zip(running[:, length:] - running[:, :-length], errors, strict=True):
        noise = 2 * margin * wide.shape[2] * error  # what the margins hold by chance
        good = np.flatnonzero(held >= (1 - _SPARE_ENERGY) * held.max() - noise)
        # It stays while it has room on both sides, or it would jitter with the noise.
        low, middle, high = np.quantile(good, [0.25, 0.5, 0.75], method="nearest")
        starts.append(margin if low - 1 <= margin <= high + 1 else middle)
    return np.array(starts) - margin
