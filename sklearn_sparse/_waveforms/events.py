"""A strip's baseline, its events, and the bound on its likelihood that they give."""

import math

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from .._kernels.compile import kernel
from .._types import Array
from .baseline import far_start_terms, innovations, smooth
from .lasso import solve_lasso
from .model import Model
from .products import Activations, correlate
from .search import search_events
from .strips import Strip

_COST_STEP = 9  # the most between rounds of fitting the baseline: events a third the size come in


def find_baseline(strip: Strip, model: Model) -> Array:
    """Smooth what the events leave, and find events in what the baseline leaves, in turn.

    Large events come first, or small ones would be spent on the baseline's early errors. The
    rounds depend on the model alone, so the result does not depend on how a signal is cut.
    """
    baseline = smooth(strip, strip.values, model.time)
    if model.time is None:
        return baseline
    prices, events = model.prices, Activations.none()
    # A quick baseline takes more of each event at first, and needs more rounds to give it back.
    step = min(4 * model.time / model.atoms.shape[1], _COST_STEP)
    n_early = int(max(math.log(model.spread**2 / 2 / prices.cost, step), 0))
    for power in (*range(n_early, 0, -1), 0, 0):
        raised = prices._replace(cost=prices.cost * step**power)
        events, _ = search_events(strip.less(baseline), model.atoms, raised, events)
        baseline = smooth(strip, strip.residual(events, model.atoms), model.time)
    return baseline


def find_events(strip: Strip, model: Model) -> tuple[Activations, Array]:
    """As `search_events`, from the lasso's codes, which tell overlapping events apart well."""
    codes, _ = solve_lasso(strip, model.atoms, model.penalty, model.positive)
    return search_events(strip, model.atoms, model.prices, codes)


def fit_amplitudes(
    strip: Strip, atoms: Array, events: Activations, ridge: float
) -> tuple[Activations, Array]:
    """Ridge regression on the events, and the diagonal of its Cholesky factor."""
    if not len(events.atom):
        return events, np.zeros(0)
    ends = np.searchsorted(events.position, events.position + atoms.shape[1])
    bands = np.zeros((np.max(ends - np.arange(len(ends))), len(ends)))
    flat = np.ascontiguousarray(atoms).reshape(len(atoms), -1)
    _inner_products(bands, ends, events, flat, strip.observed.ravel(), atoms.shape[2])
    bands[0] += ridge
    factor = cholesky_banded(bands, lower=True)
    targets = correlate(strip.values, atoms)[events.position, events.atom]
    return events._replace(amplitude=cho_solve_banded((factor, True), targets)), factor[0]


@kernel
def _inner_products(
    bands: Array, ends: Array, events: Activations, atoms: Array, observed: Array, n_channels: int
) -> None:
    for i in range(len(ends)):
        for j in range(i, ends[i]):
            earlier = atoms[
                events.atom[i], (events.position[j] - events.position[i]) * n_channels :
            ]
            later, seen = atoms[events.atom[j]], observed[events.position[j] * n_channels :]
            total = 0.0
            for t in range(len(earlier)):
                total += earlier[t] * later[t] * seen[t]
            bands[j - i, i] = total


def bound_terms(strip: Strip, baseline: Array, model: Model, events: Activations) -> Array:
    """A term for each sample of the strip. They add up to a lower bound on its log-likelihood.

    The likelihood is a sum over all sets of events, and this is the one term of `events`, with the
    baseline and the amplitudes integrated out. The integral over amplitudes is exact without a
    baseline, and errs low with one. Events that would touch no observed value are summed out.
    """
    ridge = model.prices.ridge
    events, pivots = fit_amplitudes(strip.less(baseline), model.atoms, events, ridge)
    rest = strip.residual(events, model.atoms)
    squares, logs = innovations(strip, rest, model.time)
    normaliser = strip.observed.sum(axis=1) * math.log(2 * math.pi * model.sigma**2)
    terms = -(squares / model.sigma**2 + logs + normaliser) / 2
    terms[strip.bounds[:, 0]] += far_start_terms(strip, rest / model.sigma, model.time)
    n_atoms, length, _ = model.atoms.shape
    running = np.r_[0, np.cumsum(strip.observed.any(axis=1))]
    is_seen = running[length:] > running[:-length]
    terms[: len(is_seen)] -= is_seen * n_atoms * math.log1p(math.exp(-model.beta))
    costs = model.beta + (events.amplitude / model.spread) ** 2 / 2 + np.log(pivots / ridge**0.5)
    return terms - np.bincount(events.position, costs, len(terms))
