"""Events between two samples. Each is a few activations on the grid, by Lanczos interpolation."""

import numpy as np

from .._types import Array
from .products import Activations, Events, synthesize

_LOBES = 6
_TAPS = np.arange(1 - _LOBES, _LOBES + 1)
_IN_STEP = 6  # Rayleigh's statistic, above which delays have a preferred fraction of a sample
_JITTERS = 2  # times the variance that noise gives a delay, above which the delays are real
FRACTIONS = np.linspace(-1, 1, 65)  # the delays that are tried to find a maximum


def on_grid(events: Activations, delays: Array, last: int) -> Activations:
    """Activations, at positions up to `last` and in no order, that add up to the delayed events."""
    if not delays.any():
        return events
    taps = np.floor(delays).astype(np.intp)[:, None] + _TAPS
    distances = taps - delays[:, None]
    amplitudes = events.amplitude[:, None] * np.sinc(distances) * np.sinc(distances / _LOBES)
    positions = np.clip(events.position[:, None] + taps, 0, last)
    return Activations(positions.ravel(), events.atom.repeat(len(_TAPS)), amplitudes.ravel())


def delayed(atoms: Array, chosen: Array, delays: Array) -> Array:
    """Each chosen atom, so many samples later, and cut to its old window."""
    length = atoms.shape[1]
    margin = _LOBES + 1 + int(np.abs(delays).max(initial=0))
    width, count = length + 2 * margin, len(chosen)
    apart = Activations(np.arange(count) * width + margin, chosen, np.ones(count))
    signal = synthesize(on_grid(apart, delays, count * width), atoms, count * width)
    return signal.reshape(count, width, atoms.shape[2])[:, margin:-margin]


def slopes(atoms: Array) -> Array:
    """How each atom changes with its delay."""
    numbers, step = np.arange(len(atoms)), np.full(len(atoms), 0.05)
    return (delayed(atoms, numbers, step) - delayed(atoms, numbers, -step)) / 0.1


def common_delays(events: Events, n_atoms: int) -> Array:
    """The fraction of a sample that each atom's delays have in common, or zero."""
    weights, angles = np.abs(events.amplitude), 2 * np.pi * events.delay
    cosines, sines, squares = (
        np.bincount(events.atom, weights * each, n_atoms)
        for each in (np.cos(angles), np.sin(angles), weights)
    )
    return np.arctan2(sines, cosines) / (2 * np.pi) * (cosines**2 + sines**2 > _IN_STEP * squares)


def jitter(atoms: Array, events: Events, sigma: float) -> Array:
    """The RMS of each atom's delays, or zero if noise explains them."""
    steepness = np.sum(slopes(atoms) ** 2, axis=(1, 2))[events.atom]
    ratios = np.minimum(steepness * (events.delay * events.amplitude / sigma) ** 2, 9)
    counts, ratios, squares = (
        np.bincount(events.atom, each, len(atoms)) for each in (None, ratios, events.delay**2)
    )
    return np.sqrt(squares / counts.clip(1)) * (ratios > _JITTERS * counts)


def peak_times(atoms: Array) -> Array:
    """Where each atom is largest in size, in any channel, in fractional samples."""
    sizes = np.abs(atoms).reshape(len(atoms), -1)
    samples, channels = np.divmod(sizes.argmax(axis=1), atoms.shape[2])
    distances = np.arange(atoms.shape[1]) - (samples[:, None] + FRACTIONS)[:, :, None]
    weights = np.sinc(distances) * np.sinc(distances / _LOBES) * (np.abs(distances) < _LOBES)
    weights /= weights.sum(axis=2, keepdims=True).clip(0.99)
    curves = np.einsum("kft,kt->kf", weights, atoms[np.arange(len(atoms)), :, channels])
    return samples + FRACTIONS[np.abs(curves).argmax(axis=1)]
