"""The products of atoms, signals and sparse activations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._kernels.compile import kernel
from .._kernels.linalg import inner, subtract
from .._types import Array

_BLOCK = 16  # positions in one row of the matrix product that computes correlations
_CACHED_ENTRIES = 2**16


class Activations(NamedTuple):
    """The activations that are not zero, in order of position."""

    position: Array
    atom: Array
    amplitude: Array

    @classmethod
    def none(cls) -> "Activations":
        return cls(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))

    def where(self, chosen: Array | slice) -> "Activations":
        return Activations(*(field[chosen] for field in self))


class Events(NamedTuple):
    """One entry for each occurrence, in order of position."""

    position: Array
    atom: Array
    amplitude: Array
    delay: Array  # in samples: how much later than its position the event fits best
    log_odds: Array

    @classmethod
    def none(cls) -> "Events":
        return cls(*Activations.none(), np.zeros(0), np.zeros(0))

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def undelayed(self) -> Activations:
        return Activations(self.position, self.atom, self.amplitude)

    def where(self, chosen: Array | slice) -> "Events":
        return Events(*(field[chosen] for field in self))

    def moved(self, steps: Array) -> "Events":
        """The same events, with whole samples taken from each delay and added to its position."""
        steps = steps.astype(np.intp)
        moved = self._replace(position=self.position + steps, delay=self.delay - steps)
        return moved.where(np.argsort(moved.position, kind="stable"))


def correlate(signal: Array, atoms: Array) -> Array:
    """The inner product of each atom with the signal at each position: (position, atom)."""
    n_atoms, length, n_channels = atoms.shape
    n_positions, width = len(signal) - length + 1, length + _BLOCK - 1
    shifted = np.zeros((width, n_channels, _BLOCK, n_atoms))
    for shift in range(_BLOCK):
        shifted[shift : shift + length, :, shift] = atoms.transpose(1, 2, 0)
    shifted = shifted.reshape(width * n_channels, -1)
    padded = np.concatenate([signal.ravel(), np.zeros(_BLOCK * n_channels)])
    rows = sliding_window_view(padded, width * n_channels)[:: _BLOCK * n_channels]
    result = np.empty((len(rows), _BLOCK * n_atoms))
    n_rows = max(_CACHED_ENTRIES // rows.shape[1], 64)
    for first in range(0, len(rows), n_rows):
        block = slice(first, first + n_rows)
        np.matmul(rows[block].copy(), shifted, out=result[block])
    return result.reshape(-1, n_atoms)[:n_positions]


def overlaps(atoms: Array) -> Array:
    """At ``[j, length − 1 + lag, k]``, atom j's inner product with atom k `lag` samples later."""
    n_atoms, length, n_channels = atoms.shape
    spaced = np.zeros((n_atoms + 1, 2 * length - 1, n_channels))
    spaced[:-1, length - 1 :] = atoms
    products = correlate(spaced.reshape(-1, n_channels), atoms)
    return products[: n_atoms * (2 * length - 1)].reshape(n_atoms, -1, n_atoms)


def synthesize(activations: Activations, atoms: Array, n_samples: int) -> Array:
    """The sum of the activated atoms: (sample, channel)."""
    signal = np.zeros((n_samples, atoms.shape[2]))
    flat = np.ascontiguousarray(atoms).reshape(len(atoms), -1)
    _scatter(signal.ravel(), flat, activations, atoms.shape[2])
    return signal


def gather(activations: Activations, signal: Array, sums: Array) -> None:
    """Add to each atom's `sums` the signal under its activations, each times its amplitude."""
    _gather(signal.ravel(), sums.reshape(len(sums), -1), activations, signal.shape[1])


def inner_products(activations: Activations, signal: Array, atoms: Array) -> Array:
    """Of the signal with the atom of each activation, at its position."""
    products = np.empty(len(activations.atom))
    flat = np.ascontiguousarray(atoms).reshape(len(atoms), -1)
    _inner_products(signal.ravel(), flat, activations, signal.shape[1], products)
    return products


@kernel
def _inner_products(
    signal: Array, atoms: Array, activations: Activations, n_channels: int, products: Array
) -> None:
    for i in range(len(activations.atom)):
        part, atom = signal[activations.position[i] * n_channels :], atoms[activations.atom[i]]
        products[i] = inner(atom, part)


@kernel
def _scatter(signal: Array, atoms: Array, activations: Activations, n_channels: int) -> None:
    for i in range(len(activations.atom)):
        part, atom = signal[activations.position[i] * n_channels :], atoms[activations.atom[i]]
        subtract(part[: len(atom)], -activations.amplitude[i], atom)


@kernel
def _gather(signal: Array, sums: Array, activations: Activations, n_channels: int) -> None:
    for i in range(len(activations.atom)):
        part, total = signal[activations.position[i] * n_channels :], sums[activations.atom[i]]
        subtract(total, -activations.amplitude[i], part)
