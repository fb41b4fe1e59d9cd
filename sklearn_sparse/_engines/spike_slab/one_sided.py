"""Gibbs sampling under a slab that is folded onto ``s > 0``.

The codes can no longer be integrated out, so the chain holds a draw of them. To change one code at
a time would be slow where atoms overlap. Instead, as code `j` takes the value ``t``, the other
members give way by ``t Σ G_Aj``. Along that line the odds and the Gaussian of ``t`` are those of
the two-sided model, cut to the interval in which every code is positive.
"""

import math

from ..._kernels.compile import step
from ..._kernels.linalg import add_scaled
from ..._kernels.special import half_line
from .support import PRECISION, RIDGE, Chain, add, drop, log_odds_of_adding, set_direction, uniform

_REACH = 40.0  # twice the nats by which a Gaussian falls before it counts as ended


@step
def sweep_codes(chain: Chain, size: int) -> int:
    """A pass over all atoms. Returns the support's new size."""
    values, direction = chain.values, chain.direction
    for j in range(len(chain.places)):
        place, old, chance = chain.places[j], 0.0, uniform(chain)
        if place >= 0:
            old, values[place] = values[place], values[size - 1]
            size = drop(chain, size, place)
        chain.priors[j] = chain.logits[j]  # a search may have barred it
        total = max(chain.lengths[j], 0.0) + chain.numbers[RIDGE]
        mean, deviation = chain.correlations[j] / total, (total * chain.numbers[PRECISION]) ** -0.5
        needed = math.log(chance / (1 - chance)) - log_odds_of_adding(chain, j)
        if place < 0 and needed > -0.5 * min(mean / deviation, 0.0) ** 2:
            continue  # no interval has that much mass
        set_direction(chain, size, j)
        add_scaled(values, old, direction, size)
        low, high = 0.0, math.inf
        for a in range(size):
            if direction[a] > 0:
                high = min(high, values[a] / direction[a])
            elif direction[a] < 0:
                low = max(low, values[a] / direction[a])
        log_mass, draw = cut_gaussian(chain, (low - mean) / deviation, (high - mean) / deviation)
        if low > 0 or log_mass > needed:  # in the first case, another code needs this one
            new = min(max(mean + deviation * draw, low), high)
            add_scaled(values, -new, direction, size)
            values[size], size = new, add(chain, size, j)
    for a in range(size):
        values[a] = max(values[a], 0.0)  # against rounding
    return size


@step
def cut_gaussian(chain: Chain, low: float, high: float) -> tuple[float, float]:
    """The log of a standard Gaussian's mass in this interval, and a draw from there."""
    sign = 1.0 if low + high > 0 else -1.0
    if sign < 0:
        low, high = -high, -low
    peak = max(low, 0.0)
    low, high = max(low, -math.sqrt(_REACH)), min(high, math.sqrt(peak**2 + _REACH))
    mass = half_line(low)[0] - math.exp((peak**2 - high**2) / 2) * half_line(high)[0]
    if not mass > 0:
        return -math.inf, sign * low
    while True:  # at least one in twenty is accepted
        draw = low + uniform(chain) * (high - low)
        if not uniform(chain) > math.exp((peak - draw) * (peak + draw) / 2):
            return math.log(mass) - (peak**2 + math.log(2 * math.pi)) / 2, sign * draw
