"""What the search's moves cost, their scratch space, and the move that untangles close events."""

from typing import NamedTuple

import numpy as np

from .._kernels.compile import step
from .._kernels.linalg import subtract
from .._types import Array
from .windows import Active, Coding, activate, change_code, frame_of

LEAST_GAIN = 1e-4  # that is worth a change, as a share of an event's cost
_MOST_TANGLED = 4  # events that are exchanged for a pair. They lie within half an atom's length.
_LEADING_SHARE = 0.25  # of their energy, that one of the pair must explain by itself
_MOST_WORK = 2**30  # multiplications in a window. Past it, only every few positions may lead.


class Prices(NamedTuple):
    cost: float
    ridge: float
    positive: bool


class Candidates(NamedTuple):
    """Scratch space. The last axes run over the window's places."""

    norms: Array  # the squared norm of the atom's observed part, plus the ridge
    unexplained: Array  # what is left of that after projecting out the events
    weights: Array  # of each event in that projection
    inverse: Array  # of the events' inner products, with the ridge
    freed: Array  # the correlations with the residual, if some events were taken out
    zeros: Array


@step
def untangle(
    coding: Coding, active: Active, candidates: Candidates, window: int, count: int, prices: Prices
) -> bool:
    """Exchange a run of close events for a better pair, if there is one. The slots go stale."""
    codes, correlations, span = frame_of(coding, window)
    places, freed = active.places, candidates.freed
    for first in range(count if count + 2 <= len(places) else 0):
        for last in range(count):
            low, high, size = places[first], places[last], 0
            for i in range(count):
                size += low <= places[i] <= high
            if not (2 <= size <= _MOST_TANGLED and high - low <= span // 2):
                continue
            for j in range(len(freed)):
                freed[j] = correlations[span + j]
            for i in range(count):
                if low <= places[i] <= high:
                    subtract(freed, -codes[places[i]], active.columns[i, span:])
            energy = 0.0
            for i in range(count):
                if low <= places[i] <= high:  # its correlation equals the ridge term's gradient
                    energy += codes[places[i]] * freed[places[i] - span]
                else:
                    freed[places[i] - span] = np.nan  # the place is taken
            least = energy + 2 * prices.cost * (2 - size + LEAST_GAIN)
            a, b, at_a, at_b = _best_pair(coding, active, candidates, window, count, prices, least)
            if a >= 0:
                for i in range(count):
                    if low <= places[i] <= high:
                        change_code(coding, active, window, i, -codes[places[i]])
                for place, amplitude in ((a, at_a), (b, at_b)):
                    activate(coding, active, window, count, span + place)
                    change_code(coding, active, window, count, amplitude)
                return True
    return False


@step
def _best_pair(
    coding: Coding,
    active: Active,
    candidates: Candidates,
    window: int,
    spare: int,
    prices: Prices,
    least: float,
) -> tuple[int, int, float, float]:
    """The two candidates that explain the most energy above `least`, and their amplitudes."""
    freed, norms = candidates.freed, candidates.norms
    span, best = len(freed) // 2, (-1, -1, 0.0, 0.0)
    _, length, n_channels = coding.atoms.shape
    n_missing = coding.n_missing[(window + 4) * length] - coding.n_missing[(window + 1) * length]
    n_leading = 0
    for a in range(len(freed)):
        n_leading += freed[a] ** 2 > _LEADING_SHARE * least * norms[a]
    work = spare * n_leading * span * (8 + min(n_missing, length) * n_channels)
    stride = 1 + work // _MOST_WORK
    for a in range(len(freed)):
        alone = freed[a] / norms[a]
        if not alone * freed[a] > _LEADING_SHARE * least or a // len(coding.atoms) % stride:
            continue
        activate(coding, active, window, spare, span + a)
        shared, n_better = active.columns[spare, span : 3 * span], 0
        rest, scale = least - alone * freed[a], 1 / norms[a]
        for b in range(len(freed)):  # this loop vectorises, and mostly finds nothing
            left = norms[b] - scale * shared[b] ** 2
            n_better += (freed[b] - alone * shared[b]) ** 2 > rest * left
        for b in range(len(freed) if n_better else 0):
            correlation = freed[b] - alone * shared[b]
            at_b = correlation / max(norms[b] - scale * shared[b] ** 2, prices.ridge)
            at_a, energy = alone - scale * shared[b] * at_b, alone * freed[a] + correlation * at_b
            if energy > least and a != b and (not prices.positive or min(at_a, at_b) > 0):
                best, least = (a, b, at_a, at_b), energy
    return best
