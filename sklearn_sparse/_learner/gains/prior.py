"""Learning the prior on the log gain, by online EM.

Reference: Cappé and Moulines (2009), "On-line expectation-maximization algorithm for latent data
models".
"""

from typing import NamedTuple

import numpy as np

from ..._engines.gains.posterior import Points
from ..._model.gains import FLOOR, GainPrior
from ..._types import Array
from ..state import GradientAt

_N_COMPONENTS = 4  # beside the one for flat rows
_LEAST_SPREAD = 0.01
# Learning always allows for a row that is flat, or unlike any so far, with this chance.
_SURPRISE, _SURPRISE_SPREAD = 1e-4, 3.0


class Shares(NamedTuple):
    """For each component: its share of the rows, and that share's sums of log gains and squares."""

    weights: Array
    sums: Array
    squares: Array

    @classmethod
    def of(cls, weights: Array, means: Array, variances: Array) -> "Shares":
        return cls(weights, weights * means, weights * (variances + means**2))


def first_gain_prior(log_gains: Array, n_rows: int) -> GainPrior:
    """From rough log gains. The components overlap, so that EM can move them freely."""
    is_flat = log_gains <= FLOOR
    rest = np.zeros(1) if is_flat.all() else log_gains[~is_flat]
    centres = np.quantile(rest, (np.arange(_N_COMPONENTS) + 0.5) / _N_COMPONENTS)
    weights = np.append(is_flat.mean(), np.full(_N_COMPONENTS, np.mean(~is_flat) / _N_COMPONENTS))
    variances = rest.var() * np.linspace(0.2, 0.4, len(weights))
    return _from_shares(Shares.of(weights, np.append(FLOOR, centres), variances), n_rows, 0.0)


def widened(prior: GainPrior) -> GainPrior:
    """With a last, broad component, so that even a huge row is levelled."""
    return prior._replace(
        weights=np.append(np.maximum(prior.weights, _SURPRISE), _SURPRISE),
        centres=np.append(prior.centres, 0),
        spreads=np.append(prior.spreads, _SURPRISE_SPREAD),
    )


def batch_shares(prior: GainPrior, points: Points) -> Shares:
    """From the posterior under `widened`. The widest component takes in the surprises."""
    found = np.mean(Shares.of(*points.by_component()), axis=1)
    found[:, 1 + np.argmax(prior.spreads[1:])] += found[:, -1]
    return Shares(*found[:, :-1])


def update(prior: GainPrior, batch: Shares, rate: float, n_rows: int) -> GainPrior:
    """`n_rows` is the size of all the data."""
    old = Shares.of(prior.weights, prior.centres, prior.spreads**2)
    new = (1 - rate) * np.array(old) + rate * np.array(batch)
    return _from_shares(Shares(*new), n_rows / rate, prior.offset)


def gradient_at(prior: GainPrior, batch: Shares) -> GradientAt:
    """In the centres and the log spreads."""
    centres, variances = prior.centres, prior.spreads**2
    first = batch.sums - centres * batch.weights
    second = batch.squares - centres * (batch.sums + first)
    gradient = np.stack([first / variances, second / variances - batch.weights])
    position = np.stack([centres + prior.offset, np.log(prior.spreads)])
    return GradientAt(position[:, 1:].ravel(), gradient[:, 1:].ravel())


def _from_shares(shares: Shares, n_rows: float, offset: float) -> GainPrior:
    """Each component also gets one row like the average, which keeps it alive, and not too narrow.

    The mean log gain goes into the offset. Left in the prior, it would override sigma.
    """
    free = np.array(shares)[:, 1:]
    free += (free.sum(axis=1, keepdims=True) + np.array([[1e-12], [0], [0]])) / n_rows
    weights, (centres, squares) = np.append(shares.weights[0], free[0]), free[1:] / free[0]
    spreads = np.sqrt(np.maximum(squares - centres**2, _LEAST_SPREAD**2))
    mean = float(np.average(centres, weights=free[0]))
    return GainPrior(
        weights / weights.sum(),
        np.append(FLOOR, centres - mean),
        np.append(_LEAST_SPREAD, spreads),
        offset + mean,
    )


BROAD = first_gain_prior(np.linspace(-2, 2, 9), 100)  # for a fit that had equal gains so far
