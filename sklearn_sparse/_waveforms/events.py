"""What a strip holds under a model: its baseline, its events, and a bound on its likelihood."""

import math
from typing import NamedTuple

import numpy as np

from .._types import Array
from .baseline import far_start_terms, innovations, smooth
from .lasso import solve_lasso
from .model import Model
from .products import Activations, synthesize
from .regression import fit_amplitudes
from .search import search_events
from .strips import Strip
from .whitening import fill_holes, is_white, whiten

_COST_STEP = 9  # the most between rounds of fitting the baseline: events a third the size come in


class Parts(NamedTuple):
    """A strip, taken apart with the help of some events."""

    baseline: Array
    noise: Array  # with its holes filled
    whitened: Strip  # events and noise, as the solvers see them
    whitened_baseline: Array
    hole_terms: Array  # see `fill_holes`


def take_apart(strip: Strip, model: Model, events: Activations) -> Parts:
    """The filter needs the samples before each one, so holes get the events and predicted noise."""
    taps, time = model.noise_filter, model.baseline_time
    fitted = synthesize(events, model.atoms / model.norms[:, None, None], len(strip.values))
    rest, longer = strip.less(fitted), strip.bounds - [len(taps) - 1, 0]
    baseline = smooth(strip._replace(bounds=longer), rest.values, time)
    noise = rest.less(baseline).values
    if is_white(taps):
        return Parts(baseline, noise, strip.less(baseline), baseline, np.zeros((2, 1)))
    noise, terms = fill_holes(noise, strip.observed, taps)
    # Near a signal's ends the baseline bends to the noise, so it is fitted again after the filter.
    whitened = strip._replace(values=whiten(fitted + noise + baseline, taps))
    rest = whitened.less(synthesize(events, model.whitened, len(noise)))
    whitened_baseline = smooth(strip, rest.values, time)
    return Parts(baseline, noise, whitened.less(whitened_baseline), whitened_baseline, terms)


def find_parts(strip: Strip, model: Model) -> tuple[Parts, Array]:
    """Take the strip apart, and find events in what the baseline leaves, in turn.

    Large events come first, or small ones would be spent on the baseline's early errors. The
    rounds depend on the model alone, so the result does not depend on how a signal is cut.
    Also returns the positions at which the last search was cut short.
    """
    prices, events, length = model.prices, Activations.none(), model.atoms.shape[1]
    parts = take_apart(strip, model, events)
    if model.baseline_time is None and is_white(model.noise_filter):
        return parts, events.position
    # A quick baseline takes more of each event at first, and needs more rounds to give it back.
    step = min(4 * (model.baseline_time or math.inf) / length, _COST_STEP)
    n_early = int(max(math.log(model.amplitude_scale**2 / 2 / prices.cost, step), 0))
    for power in (*range(n_early, 0, -1), 0, 0):
        raised = prices._replace(cost=prices.cost * step**power)
        events, unfinished = search_events(parts.whitened, model.whitened, raised, events)
        parts = take_apart(strip, model, events)
    return parts, unfinished


def find_events(whitened: Strip, model: Model) -> tuple[Activations, Array]:
    """As `search_events`, from the lasso's codes, which tell overlapping events apart well."""
    codes, _ = solve_lasso(whitened, model.whitened, model.penalty, model.positive)
    return search_events(whitened, model.whitened, model.prices, codes)


def whitened_rest(parts: Parts, model: Model, events: Activations) -> Array:
    """Baseline and noise, after the filter."""
    strip = parts.whitened
    return strip.residual(events, model.whitened) + parts.whitened_baseline * strip.observed


def bound_terms(parts: Parts, model: Model, events: Activations, n_atoms: int) -> Array:
    """A term for each sample of the strip. They add up to a lower bound on its log-likelihood.

    The likelihood is a sum over all sets of events, and this is the one term of `events`, with the
    baseline and the amplitudes integrated out. The integral over amplitudes is exact without a
    baseline, and errs low with one. Events that would touch no observed value are summed out.
    `n_atoms` counts the unused ones too.
    """
    strip, ridge, time = parts.whitened, model.prices.ridge, model.baseline_time
    amplitudes, factor = fit_amplitudes(strip.values, strip.observed, model.whitened, events, ridge)
    rest = whitened_rest(parts, model, events._replace(amplitude=amplitudes))
    squares, logs = innovations(strip, rest, time) + parts.hole_terms
    normaliser = strip.observed.sum(axis=1) * math.log(2 * math.pi * model.sigma**2)
    terms = -(squares / model.sigma**2 + logs + normaliser) / 2
    terms[strip.bounds[:, 0]] += far_start_terms(strip, rest / model.sigma, time)
    length = model.atoms.shape[1]
    running = np.r_[0, np.cumsum(strip.observed.any(axis=1))]
    is_seen = running[length:] > running[:-length]
    terms[: len(is_seen)] -= is_seen * n_atoms * math.log1p(math.exp(-model.beta))
    sizes = amplitudes / model.amplitude_scale
    costs = model.beta + sizes**2 / 2 + np.log(factor[0] / ridge**0.5)
    return terms - np.bincount(events.position, costs, len(terms))
