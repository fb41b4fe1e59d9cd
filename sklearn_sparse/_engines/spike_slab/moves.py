"""Searching and sampling over one row's supports. Each function returns the support's new size."""

import math

from ..._kernels.compile import inline, step
from ..._types import Array
from .one_sided import sweep_codes
from .support import (
    LOG_DET,
    Chain,
    add,
    best_atom,
    drop,
    log_odds_of_adding,
    log_odds_of_keeping,
    rebuild,
    uniform,
    weigh,
)

_LEAST_IMPROVEMENT = 1e-7  # nats. With less, rounding could make the search cycle.
_MAX_SWAPS = 12  # in a sweep
_MAX_STAND_INS = 6
_MAX_ROUNDS = 100  # of the search


@inline
def _best_addition(chain: Chain) -> tuple[int, float]:
    weigh(chain, True)
    j = best_atom(chain)
    is_barred = chain.positive and not chain.correlations[j] > 0
    return j, -math.inf if is_barred else log_odds_of_adding(chain, j)


@step
def _without_negatives(chain: Chain, size: int) -> int:
    """Under a one-sided slab. They may not return before a rebuild, or the climb could cycle."""
    while chain.positive and size > 0:
        place = 0
        for a in range(size):
            place = a if chain.means[a] < chain.means[place] else place
        if chain.means[place] > 0:
            break
        j, size = chain.members[place], drop(chain, size, place)
        chain.priors[j] = -1e300
    for a in range(size):
        chain.values[a] = chain.means[a]
    return size


@inline
def _log_odds(chain: Chain, size: int) -> float:
    """Of the support against the empty one, if the slab had two sides."""
    total = -chain.numbers[LOG_DET] / 2
    for a, j in enumerate(chain.members[:size]):
        total += chain.means[a] * chain.products[j] / 2 + chain.logits[j]
    return total


@step
def climb(chain: Chain, size: int) -> tuple[int, bool]:
    """Add or drop the best atom until neither helps. Also says whether anything moved."""
    for turn in range(10 + 4 * len(chain.places)):
        size = _without_negatives(chain, size)
        j, nats = _best_addition(chain)
        worst = size
        for a in range(size):
            keeping = log_odds_of_keeping(chain, a)
            if -keeping > nats:
                worst, nats = a, -keeping
        if not nats > _LEAST_IMPROVEMENT:
            return size, turn > 0
        size = add(chain, size, j) if worst == size else drop(chain, size, worst)
    return _without_negatives(chain, size), True


@step
def search(chain: Chain, size: int, variance: float) -> tuple[int, bool]:
    """Find a support that no addition, removal or swap improves, and say whether it did."""
    before = -math.inf
    for _ in range(_MAX_ROUNDS):
        size, moved = climb(chain, size)
        if chain.positive and not _log_odds(chain, size) > before + _LEAST_IMPROVEMENT:
            return size, True  # the last swaps gained only by negative codes
        before = _log_odds(chain, size)
        # Dropping puts the last member in the gap, so going backwards visits each one once.
        for place in range(size - 1, -1, -1):
            old = chain.members[place]
            size = drop(chain, size, place)
            new, nats = _best_addition(chain)
            is_better = nats > log_odds_of_adding(chain, old) + _LEAST_IMPROVEMENT
            size, moved = add(chain, size, new if is_better else old), moved or is_better
        rebuild(chain, size, size, 1.0, variance)
        if not moved:
            break
    return _without_negatives(chain, size), not moved


@step
def sweep(chain: Chain, size: int) -> int:
    """A Gibbs pass over all atoms, and then swaps, which trade an atom for a similar one."""
    if chain.positive:
        return sweep_codes(chain, size)
    weigh(chain, False)
    # One uniform number decides a whole run of inactive atoms: the first to enter is the one at
    # which the chance that none has entered falls below it.
    chance = uniform(chain)
    for j in range(len(chain.places)):
        place = chain.places[j]
        if place < 0:
            chance *= 1 + chain.odds[j]
            if chance < 1:
                continue
            size, chance = add(chain, size, j), uniform(chain)
        elif uniform(chain) * (1 + math.exp(min(log_odds_of_keeping(chain, place), 700.0))) < 1:
            size = drop(chain, size, place)
        else:
            continue
        weigh(chain, False)

    for _ in range(min((size + 1) // 2, _MAX_SWAPS)):
        place = int(uniform(chain) * size)
        chosen = chain.members[place]
        size = drop(chain, size, place)
        weigh(chain, True)
        total = 0.0
        for j in range(len(chain.places)):
            total += chain.odds[j]
        left = uniform(chain) * total
        for j in range(len(chain.places)):
            left -= chain.odds[j]
            if left < 0:
                chosen = j
                break
        size = add(chain, size, chosen)
    return size


@step
def add_worths(chain: Chain, size: int, worths: Array) -> None:
    """Add to each member what the row would lose if other atoms had to stand in for it."""
    for j in range(len(chain.places)):  # the climb may have barred some
        chain.priors[j] = chain.logits[j] if chain.places[j] < 0 else chain.priors[j]
    for place in range(size - 1, -1, -1):
        member = chain.members[place]
        rest = grown = drop(chain, size, place)
        loss = log_odds_of_adding(chain, member)
        chain.priors[member] = -1e300
        for _ in range(_MAX_STAND_INS):
            j, nats = _best_addition(chain)
            if not (nats > 0 and loss > 0):
                break
            grown = add(chain, grown, j)
            for a in range(grown * chain.positive):  # a code that turns negative would have to go
                nats -= max(log_odds_of_keeping(chain, a), 0.0) * (chain.means[a] < 0)
            if not nats > 0:
                break
            loss -= nats
        while grown > rest:
            grown = drop(chain, grown, grown - 1)
        worths[member] += max(loss, 0.0)
        add(chain, rest, member)
