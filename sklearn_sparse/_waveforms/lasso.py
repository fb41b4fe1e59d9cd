"""The convolutional lasso: minimise ``|residual|² / 2 + penalty * Σ |activation|``.

As in locally greedy coordinate descent (Moreau, Oudre and Vayatis 2018), work is done only near
activations that break the optimality conditions. But shifts of a smooth atom are nearly parallel,
which makes single coordinates crawl, so each window is solved exactly, by an active set.
"""

import math

import numpy as np

from .._kernels.compile import inline, kernel, step
from .._types import Array
from .products import Activations, correlate
from .strips import Strip
from .windows import (
    Active,
    Coding,
    activate,
    activate_all,
    change_code,
    deactivate,
    factorise,
    frame_of,
    mark_neighbours,
    may_move,
    solve,
    start_coding,
    sweep,
)

_TOLERANCE = 1e-9  # on the optimality conditions, as a share of the penalty
_ROUNDING = 1e-13  # of a correlation, as a share of the largest
_DAMPING = 1e-12  # keeps a step finite when the active atoms are linearly dependent
_MOST_MOVES = 20_000  # in one window


def solve_lasso(
    strip: Strip, atoms: Array, penalty: float, positive: bool
) -> tuple[Activations, Array]:
    """The codes, and the positions at which they fail the optimality conditions."""
    coding, active = start_coding(strip, atoms, Activations.none(), _MOST_MOVES)
    largest = max(coding.correlations.max(), -coding.correlations.min())
    tolerance = _TOLERANCE * penalty + _ROUNDING * largest
    sweep(_descend, coding, active, penalty, positive, tolerance / 2)
    codes = coding.activations()

    # The check starts again from the signal, so it shares no error with the solver.
    correlations = correlate(strip.residual(codes, atoms), atoms)
    at_codes = correlations[codes.position, codes.atom] - penalty * np.sign(codes.amplitude)
    sizes = correlations if positive else np.abs(correlations, out=correlations)
    passed = sizes <= penalty + tolerance
    passed[codes.position, codes.atom] = np.abs(at_codes) <= tolerance
    return codes, np.flatnonzero(~passed) // len(atoms)


@inline
def _violation(code: float, correlation: float, penalty: float, positive: bool) -> float:
    at_zero = (correlation if positive else abs(correlation)) - penalty
    return at_zero if code == 0 else abs(correlation - math.copysign(penalty, code))


@step
def _worst(codes: Array, correlations: Array, penalty: float, positive: bool, least: float) -> int:
    """The place of the largest violation above `least`, or −1."""
    n_above = 0
    for j in range(len(codes)):  # this loop vectorises, and mostly finds nothing
        n_above += _violation(codes[j], correlations[j], penalty, positive) > least
    worst = -1
    for j in range(len(codes) if n_above else 0):
        violation = _violation(codes[j], correlations[j], penalty, positive)
        if violation > least:
            worst, least = j, violation
    return worst


@kernel
def _descend(
    coding: Coding, active: Active, penalty: float, positive: bool, tolerance: float
) -> None:
    for window in range(len(coding.pending)):
        codes, correlations, span = frame_of(coding, window)
        inside, count = slice(span, 3 * span), -1
        while may_move(coding, window):
            place = span + _worst(codes[inside], correlations[inside], penalty, positive, tolerance)
            is_new = codes[place] == 0
            # The window is optimal, or else full, which the check will report.
            if place < span or (is_new and count == len(active.places)):
                coding.pending[window] = False
                break
            # The flank of a larger event next door would take many atoms, and all in vain.
            least = _violation(0.0, correlations[place], penalty, positive) + tolerance
            if is_new and _worst(codes, correlations, penalty, positive, least) >= 0:
                break
            if count < 0:
                count = activate_all(coding, active, window)
                mark_neighbours(coding, window)
                factorise(active, count, _DAMPING, 0)
            elif is_new:
                activate(coding, active, window, count, place)
                factorise(active, count + 1, _DAMPING, count)
                count += 1
            count = _minimise(coding, active, window, count, penalty)


@step
def _minimise(coding: Coding, active: Active, window: int, count: int, penalty: float) -> int:
    """Take Newton steps on the active codes, dropping each that reaches zero. Returns the count."""
    codes, correlations, _ = frame_of(coding, window)
    places, change = active.places, active.change
    while True:  # each round drops a code, or is the last
        for i in range(count):
            code, correlation = codes[places[i]], correlations[places[i]]
            change[i] = correlation - math.copysign(penalty, code if code != 0 else correlation)
        solve(active.factor, change, count)
        share, blocking = 1.0, -1
        for i in range(count):
            code = codes[places[i]]
            if code * (code + share * change[i]) < 0:
                share, blocking = -code / change[i], i
        for i in range(count):
            amount = -codes[places[i]] if i == blocking else share * change[i]
            change_code(coding, active, window, i, amount)
        if blocking < 0:
            return count
        count = deactivate(active, blocking, count)
        factorise(active, count, _DAMPING, blocking)
