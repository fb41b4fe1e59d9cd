"""Least squares on waveforms at known positions. Only neighbours overlap, so it is banded."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from .._kernels.compile import kernel
from .._kernels.interrupts import allow_interrupt
from .._types import Array
from .products import Activations, inner_products


def gram_bands(places: Activations, atoms: Array, observed: Array) -> Array:
    """At ``[i, j]``, the inner product over the observed values of activations j and i + j."""
    ends = np.searchsorted(places.position, places.position + atoms.shape[1])
    bands = np.zeros((np.max(ends - np.arange(len(ends)), initial=1), len(ends)))
    flat = np.ascontiguousarray(atoms).reshape(len(atoms), atoms.shape[1] * atoms.shape[2])
    _fill(bands, ends, places, flat, observed)
    return bands


def fit_amplitudes(
    values: Array, observed: Array, atoms: Array, places: Activations, ridge: float | Array
) -> tuple[Array, Array]:
    """Ridge regression, and its Cholesky factor as bands. Missing `values` must be zero."""
    bands = gram_bands(places, atoms, observed)
    if not bands.size:
        return np.zeros(0), bands
    bands[0] += ridge
    factor = cholesky_banded(bands, lower=True, check_finite=False)
    targets = inner_products(places, values, atoms)
    return cho_solve_banded((factor, True), targets, check_finite=False), factor


def variances(factor: Array) -> Array:
    """The diagonal of the inverse of a factored matrix, by Takahashi's recursion."""
    inverse = np.zeros(factor.shape)
    _invert(np.ascontiguousarray(factor), inverse)
    return inverse[0]


@kernel
def _fill(bands: Array, ends: Array, places: Activations, atoms: Array, observed: Array) -> None:
    n_channels, flat = observed.shape[1], observed.reshape(observed.size)
    for i in range(len(ends)):
        allow_interrupt()
        for j in range(i, ends[i]):
            lag = places.position[j] - places.position[i]
            earlier, later = atoms[places.atom[i], lag * n_channels :], atoms[places.atom[j]]
            seen, total = flat[places.position[j] * n_channels :], 0.0
            for t in range(len(earlier)):
                total += earlier[t] * later[t] * seen[t]
            bands[j - i, i] = total


@kernel
def _invert(factor: Array, inverse: Array) -> None:
    """Fill in the inverse's entries that lie within the bands."""
    n_bands, count = factor.shape
    for i in range(count - 1, -1, -1):
        allow_interrupt()
        width = min(n_bands, count - i)
        for j in range(width - 1, -1, -1):
            total = (j == 0) / factor[0, i]
            for k in range(1, width):
                total -= factor[k, i] * inverse[abs(k - j), i + min(j, k)]
            inverse[j, i] = total / factor[0, i]
