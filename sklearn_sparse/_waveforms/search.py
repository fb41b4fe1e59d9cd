"""The search for events: minimise ``(|residual|² + ridge |amplitudes|²) / 2 + cost * n_events``.

It ends when no window gains by adding an event, removing one, or exchanging one for any other,
with all the window's amplitudes fitted again; nor by exchanging a few close events for a pair,
which is what untangles two that overlap. The minimum is local. Where events crowd, as on an
artefact, they can only be removed: the other moves would cost much and tell nothing.
"""

import numpy as np

from .._kernels.compile import inline, kernel, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import subtract
from .._types import Array
from .moves import LEAST_GAIN, Candidates, Prices, untangle
from .products import Activations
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

_MOST_MOVES = 2000  # in one window
_CROWD = 16  # events in one window, and two more for each atom


def search_events(
    strip: Strip, atoms: Array, prices: Prices, start: Activations
) -> tuple[Activations, Array]:
    """The events, and the positions at which the search was cut short."""
    coding, active = start_coding(strip, atoms, start, _MOST_MOVES)
    most, width = len(active.places), active.columns.shape[1] // 2
    shapes = width, width, (most, width), (most, most), width
    candidates = Candidates._make([*map(np.empty, shapes), np.zeros(width)])
    unfinished = sweep(_search, coding, active, candidates, prices)
    return coding.activations(), unfinished


@kernel
def _search(coding: Coding, active: Active, candidates: Candidates, prices: Prices) -> None:
    for window in range(len(coding.pending)):
        codes, correlations, span = frame_of(coding, window)
        count = -1
        while may_move(coding, window):
            if count < 0:
                count = activate_all(coding, active, window)
                _observed_norms(coding, candidates.norms, window, prices.ridge)
            count, is_fitted = _refit(coding, active, window, count, prices)
            if not is_fitted:
                continue
            is_crowded = count >= min(_CROWD + 2 * len(coding.atoms), len(active.places))
            inside = correlations[span : span if is_crowded else 3 * span]  # where one may be added
            _project(active, candidates, count, span, len(inside))
            slot, place, gain = _best_move(codes, inside, active, candidates, count, prices)
            if slot < 0 and place < 0:
                if is_crowded or not untangle(coding, active, candidates, window, count, prices):
                    coding.pending[window] = False
                    break
                count = activate_all(coding, active, window)
            elif slot < 0 and _is_larger_outside(codes, correlations, span, gain, prices):
                break  # the flank of a larger event next door would take many events to explain
            mark_neighbours(coding, window)
            if slot >= 0:
                change_code(coding, active, window, slot, -codes[active.places[slot]])
                count = deactivate(active, slot, count)
            if place >= 0:
                activate(coding, active, window, count, place)
                count += 1


@step
def _observed_norms(coding: Coding, norms: Array, window: int, ridge: float) -> None:
    n_atoms, length, n_channels = coding.atoms.shape
    for j in range(len(norms)):
        norms[j] = coding.squared_norms[j] + ridge
    first = (window + 1) * length
    if coding.n_missing[first + 3 * length - 1] == coding.n_missing[first]:
        return
    for t in range(3 * length - 1):
        low, high = max(t - length + 1, 0), min(t + 1, 2 * length)  # the positions that cover t
        covering = norms[low * n_atoms : high * n_atoms]
        for channel in range(n_channels):
            if not coding.observed[first + t, channel]:
                values = coding.flipped[channel, (low - t + length - 1) * n_atoms :]
                for j in range(len(covering)):
                    covering[j] -= values[j] ** 2


@step
def _refit(
    coding: Coding, active: Active, window: int, count: int, prices: Prices
) -> tuple[int, bool]:
    """Fit the amplitudes, or drop an event whose sign is not allowed.

    Returns the count, and whether they were fitted.
    """
    codes, correlations, _ = frame_of(coding, window)
    places, change = active.places, active.change
    factorise(active, count, prices.ridge, 0)
    for i in range(count):
        change[i] = correlations[places[i]] - prices.ridge * codes[places[i]]
    solve(active.factor, change, count)
    gain, negative = 0.0, -1
    for i in range(count):
        gain += change[i] * (correlations[places[i]] - prices.ridge * codes[places[i]]) / 2
        if prices.positive and codes[places[i]] + change[i] <= 0:
            negative = i
    if negative >= 0:
        change_code(coding, active, window, negative, -codes[places[negative]])
        mark_neighbours(coding, window)
        return deactivate(active, negative, count), False
    for i in range(count):
        change_code(coding, active, window, i, change[i])
    if gain > LEAST_GAIN * prices.cost:
        mark_neighbours(coding, window)
    return count, True


@step
def _project(active: Active, candidates: Candidates, count: int, span: int, width: int) -> None:
    """Invert the events' inner products, and project the first `width` candidates onto them."""
    unexplained = candidates.unexplained
    for j in range(width):
        unexplained[j] = candidates.norms[j]
    for i in range(count):
        allow_interrupt()
        inverse, weights = candidates.inverse[i], candidates.weights[i, :width]
        for k in range(count):
            inverse[k] = k == i
        solve(active.factor, inverse, count)
        weights[:] = 0.0
        for k in range(count):
            subtract(weights, -inverse[k], active.columns[k, span:])
        column = active.columns[i, span:]
        for j in range(width):
            unexplained[j] -= weights[j] * column[j]


@step
def _best_move(
    codes: Array, inside: Array, active: Active, candidates: Candidates, count: int, prices: Prices
) -> tuple[int, int, float]:
    """The slot to empty and the place to fill, of which either may be −1, and the improvement.

    `inside` has the candidates' correlations with the residual.
    """
    span, unexplained = len(codes) // 4, candidates.unexplained
    best_slot, best_place, best = -1, -1, LEAST_GAIN * prices.cost
    for slot in range(-1, count):
        # Without the slot's event, a candidate's correlation and unexplained norm grow.
        weights, norm, amplitude, loss = candidates.zeros, 0.0, 0.0, prices.cost
        if slot >= 0:
            weights, norm = candidates.weights[slot], 1 / candidates.inverse[slot, slot]
            amplitude = codes[active.places[slot]]
            loss = norm * amplitude**2 / 2
            if prices.cost - loss > best:
                best_slot, best_place, best = slot, -1, prices.cost - loss
        n_better = 0
        for j in range(len(inside)):  # this loop vectorises, and mostly finds nothing
            correlation = inside[j] + norm * amplitude * weights[j]
            left = unexplained[j] + norm * weights[j] ** 2
            n_better += (correlation**2 > 2 * (best + loss) * left) & (codes[span + j] == 0)
        for j in range(len(inside) if n_better else 0):
            correlation = inside[j] + norm * amplitude * weights[j]
            left = max(unexplained[j] + norm * weights[j] ** 2, prices.ridge)
            if correlation**2 <= 2 * (best + loss) * left or codes[span + j] != 0:
                continue
            new = correlation / left
            if not prices.positive or _stay_positive(
                codes, active, candidates, count, slot, j, new
            ):
                best_slot, best_place, best = slot, span + j, correlation * new / 2 - loss
    return best_slot, best_place, best


@inline
def _stay_positive(
    codes: Array, active: Active, candidates: Candidates, count: int, slot: int, j: int, new: float
) -> bool:
    """Whether all amplitudes are positive once candidate `j` has the amplitude `new`."""
    inverse, weights, release = candidates.inverse, candidates.weights, 0.0
    if slot >= 0:
        release = (codes[active.places[slot]] - new * weights[slot, j]) / inverse[slot, slot]
    for i in range(count):
        amplitude = codes[active.places[i]] - new * weights[i, j]
        if i != slot and amplitude - release * inverse[i, max(slot, 0)] <= 0:
            return False
    return new > 0


@step
def _is_larger_outside(
    codes: Array, correlations: Array, span: int, gain: float, prices: Prices
) -> bool:
    """Whether an event elsewhere in the frame is sure to gain more."""
    least, n_larger = 2 * (gain + prices.cost) * (1 + prices.ridge) * (1 + LEAST_GAIN), 0
    for j in range(len(codes)):
        size = max(correlations[j], 0.0) if prices.positive else correlations[j]
        n_larger += (size**2 > least) & (codes[j] == 0) & ((j < span) | (j >= 3 * span))
    return n_larger > 0
