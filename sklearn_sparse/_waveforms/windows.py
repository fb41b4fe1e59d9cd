"""What the two solvers share. Each improves the activations in one window of positions at a time.

A window is two atom lengths wide, and overlaps half of the next. Its frame is the window with one
more atom length on each side, which is as far as a change inside it is felt. An activation's index
is ``position * n_atoms + atom``, and its place is the same count from the start of the frame.

Every solver ends, because a window has a limited number of moves.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.compile import inline, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import inner, subtract
from .._types import Array
from .products import Activations, correlate, overlaps
from .strips import Strip

_MOST_ACTIVE = 512  # in one window. Signals that need more are not made of separate events.


class Coding(NamedTuple):
    """A strip's activations, and what is needed to change them."""

    codes: Array  # by index
    correlations: Array  # of each atom with the residual, by index
    pending: Array  # for each window, whether its frame has changed since it was found optimal
    moves_left: Array  # for each window. It is negative once the solver has given up there.
    has_changed: Array  # one flag, for the current sweep
    atoms: Array
    squared_norms: Array  # of the atom at each place of a window
    flipped: Array  # the atoms, reversed in time: (channel, sample and atom)
    overlaps: Array  # (atom, lag and atom)
    observed: Array
    n_missing: Array

    def activations(self) -> Activations:
        index = np.flatnonzero(self.codes != 0)
        position, atom = np.divmod(index, len(self.atoms))
        return Activations(position, atom, self.codes[index])


class Active(NamedTuple):
    """Scratch space for the activations of one window that are not zero."""

    places: Array
    columns: Array  # each one's inner products with all atoms in the frame, by place
    factor: Array  # the Cholesky factor of their inner products with each other
    change: Array


def start_coding(
    strip: Strip, atoms: Array, start: Activations, most_moves: int
) -> tuple[Coding, Active]:
    n_atoms, length, n_channels = atoms.shape
    correlations = correlate(strip.residual(start, atoms), atoms)
    codes = np.zeros(correlations.shape)
    np.add.at(codes, (start.position, start.atom), start.amplitude)
    n_windows = len(codes) // length - 3
    coding = Coding(
        codes.ravel(),
        correlations.ravel(),
        np.ones(n_windows, bool),
        np.full(n_windows, most_moves),
        np.ones(1, bool),
        np.ascontiguousarray(atoms),
        np.tile(np.sum(atoms**2, axis=(1, 2)), 2 * length),
        np.ascontiguousarray(atoms[:, ::-1].T).reshape(n_channels, -1),
        overlaps(atoms).reshape(n_atoms, -1),
        strip.observed,
        strip.n_missing,
    )
    most = min(2 * length * n_atoms + 1, _MOST_ACTIVE)
    columns = np.empty((most, 4 * length * n_atoms))
    return coding, Active(np.empty(most, np.intp), columns, np.empty((most, most)), np.empty(most))


def sweep(visit_all: Callable[..., None], coding: Coding, *arguments: Any) -> Array:
    """Visit the pending windows until nothing changes. Returns where the solver gave up."""
    while coding.has_changed[0]:
        coding.has_changed[0] = False
        visit_all(coding, *arguments)
    return (np.flatnonzero(coding.moves_left < 0) + 2) * coding.atoms.shape[1]


@inline
def may_move(coding: Coding, window: int) -> bool:
    """Count a move, and say whether the window is pending and had one left."""
    if not coding.pending[window]:
        return False
    allow_interrupt()
    coding.moves_left[window] -= 1
    coding.pending[window] = coding.moves_left[window] >= 0
    return bool(coding.pending[window])


@inline
def frame_of(coding: Coding, window: int) -> tuple[Array, Array, int]:
    """The frame's codes and correlations, and the count of places in one atom length."""
    span = coding.flipped.shape[1]
    first, last = window * span, (window + 4) * span
    return coding.codes[first:last], coding.correlations[first:last], span


@inline
def mark_neighbours(coding: Coding, window: int) -> None:
    coding.has_changed[0] = True
    for other in range(max(window - 2, 0), min(window + 3, len(coding.pending))):
        if other != window:
            coding.pending[other] = True


@step
def activate(coding: Coding, active: Active, window: int, slot: int, place: int) -> None:
    """Put a place in a slot, with its inner products over the observed samples."""
    n_atoms, length, n_channels = coding.atoms.shape
    offset, atom = place // n_atoms, place % n_atoms
    allow_interrupt()
    active.places[slot] = place
    active.columns[slot, :] = 0.0
    column, span = active.columns[slot, (offset - length + 1) * n_atoms :], length * n_atoms
    subtract(column[: 2 * span - n_atoms], -1.0, coding.overlaps[atom])
    position = window * length + offset
    if coding.n_missing[position + length] > coding.n_missing[position]:
        for t in range(length):
            for channel in range(n_channels):
                if not coding.observed[position + t, channel]:
                    value = coding.atoms[atom, t, channel]
                    subtract(column[t * n_atoms :][:span], value, coding.flipped[channel])


@step
def activate_all(coding: Coding, active: Active, window: int) -> int:
    """Fill the slots from the window's codes, and return their count."""
    codes, _, span = frame_of(coding, window)
    count = 0
    for place in range(span, 3 * span):
        if codes[place] != 0 and count < len(active.places):
            activate(coding, active, window, count, place)
            count += 1
    return count


@step
def deactivate(active: Active, slot: int, count: int) -> int:
    """Move the last slot into this one, and return the new count."""
    active.places[slot] = active.places[count - 1]
    column, last = active.columns[slot], active.columns[count - 1]
    for j in range(len(column)):
        column[j] = last[j]
    return count - 1


@step
def change_code(coding: Coding, active: Active, window: int, slot: int, change: float) -> None:
    codes, correlations, _ = frame_of(coding, window)
    codes[active.places[slot]] += change
    subtract(correlations, change, active.columns[slot])


@step
def factorise(active: Active, count: int, ridge: float, first: int) -> None:
    """Factor the slots' inner products plus `ridge`. The rows before `first` are done already."""
    factor = active.factor
    for i in range(first, count):
        allow_interrupt()
        for j in range(i + 1):
            rest = active.columns[i, active.places[j]] - inner(factor[i, :j], factor[j])
            factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, 0.0) + ridge)


@step
def solve(factor: Array, vector: Array, count: int) -> None:
    """Multiply `vector` by the inverse of the factored matrix."""
    for i in range(count):
        vector[i] = (vector[i] - inner(factor[i, :i], vector)) / factor[i, i]
    for i in range(count - 1, -1, -1):
        vector[i] /= factor[i, i]
        subtract(vector[:i], vector[i], factor[i])
