"""The likelihood under gains by importance sampling, which shares no quadrature with the score.

Each pair of annealed chains draws a log gain of its own. The approximate posterior only guides the
draws, so a poor one makes the estimate noisier and not wrong.
"""

import numpy as np
from scipy import stats

from ..._model.gains import FLOOR, GainPrior
from ..._types import Array
from ..ais import summarise_chains
from ..interface import Engine
from .posterior import Points

_SCALE = 0.65  # of a logistic that covers a posterior's tails, in that one's standard deviations


def estimate(
    pairs: Engine,
    prior: GainPrior,
    guide: Points,
    row: Array,
    n_chains: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """`pairs` audits a row at a gain of 1 with two chains."""
    n_observed = np.sum(~np.isnan(row))
    if not n_observed:
        return 0.0, 0.0
    shares, means, variances = (each[0] for each in guide.by_component())
    scales = _SCALE * np.sqrt(variances) + 1e-12
    chosen = rng.choice(len(shares), max(n_chains // 2, 2), p=shares)
    # A draw below the floor is mirrored in it, so each log gain can be reached in two ways.
    places = FLOOR + np.abs(rng.logistic(means[chosen], scales[chosen]) - FLOOR)
    ways = np.stack([places, 2 * FLOOR - places])[..., None]
    chances = np.sum(shares * np.exp(stats.logistic.logpdf(ways, means, scales)), axis=(0, 2))
    levelled = np.array([pairs.audit(row * np.exp(-place), rng)[0] for place in places])
    return summarise_chains(
        levelled - n_observed * places + prior.log_density(places) - np.log(chances)
    )
