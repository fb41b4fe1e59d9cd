"""The updates of one learning step: events, atoms, and noise."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._parallel import map_blocks
from .._types import Array
from . import noise
from .atoms import centring_shifts, improve_atoms, unit_waveforms
from .delays import common_delays, delayed, jitter
from .events import Parts, take_apart, whitened_rest
from .model import Model
from .occurrences import joined_lags, least_log_odds, occurrences, variation
from .products import Activations, Events
from .sampling import Sample
from .search import search_events
from .state import State
from .strips import Strip
from .whitening import fit_filter, unwhiten_atoms, white_filter, whiten

# These are shares of the signal's size where it is loud.
_FIRST_SIGMA, _FIRST_VARIATION, _LEAST_NOISE = 0.1, 0.3, 0.005
_SILENCE = 1e-6  # the least such size, in the strips' unit. Below it there is only rounding.
_MOST_VARIATION = 0.5  # that counts as noise. An atom that leaves more is a poor one.
_LEAST_DELAY = 0.1  # samples. Events that stay on the samples pull their atom over less than this.


class Plan(NamedTuple):
    n_atoms: int
    length: int
    given_atoms: Array | None
    fit_atoms: bool
    fit_baseline: bool
    fit_filter: bool
    sigma: float | None  # None is to be learned
    beta: float | None
    positive: bool
    tol: float
    n_jobs: int | None


class Updates:
    least_noise: Array  # the variance of white noise that each channel has at least

    def __init__(self, sample: Sample, plan: Plan) -> None:
        self.strips, self.rounding, self.plan = sample.strips, sample.rounding, plan
        self.is_live = noise.live_blocks(self.strips, plan.length)
        observed = np.concatenate([strip.observed for strip in self.strips])
        is_live, is_complete = self.is_live.repeat(plan.length), observed.min(axis=1) > 0
        self.n_positions = observed[is_live].sum() / observed.shape[1]  # where events could be seen
        self.shows_noise = is_live & is_complete
        self.has_holes = is_complete.sum() < sum(np.diff(each.bounds).sum() for each in self.strips)

    def start(self, fit_filter: bool) -> State:
        """No events yet. All of the signal counts as noise, so the clearest will come first."""
        plan, n_channels, atoms = self.plan, len(self.rounding), self.plan.given_atoms
        atoms = np.zeros((1, plan.length, n_channels)) if atoms is None else atoms
        model = Model(
            atoms,
            white_filter(n_channels),
            sigma=1.0,
            beta=plan.beta or math.log(2 * plan.length),
            amplitude_scale=1.0,
            baseline_time=float(plan.length) if plan.fit_baseline else None,
            positive=plan.positive,
            jitter=np.zeros(len(atoms)),
            variation=np.zeros(len(atoms)),
            least_log_odds=0.0,
        )
        none, joined = [Events.none()] * len(self.strips), np.zeros((len(atoms),) * 2 + (2,), int)
        state, parts = self.taken_apart(State(model, self.strips, none, joined))
        squares = np.concatenate(state.residuals).reshape(-1, plan.length, n_channels) ** 2
        louds = np.sqrt(np.quantile(squares.mean(axis=1)[self.is_live], 0.99, axis=0))
        is_constant = (louds < 1e-12 * louds.max()) | (louds.max() < _SILENCE)
        louds[is_constant] = max(louds.max(), _SILENCE)
        self.least_noise = np.maximum(self.rounding, _LEAST_NOISE * louds) ** 2
        added = np.maximum(self.rounding, _FIRST_VARIATION * louds) ** 2
        for _ in range(2 * fit_filter):  # the first filter shows where the signal is quiet
            state = self._filter(state, parts, noise.is_quiet(self._nearby(state)), added)
        variances, counts = self.block_variances(state)
        counts *= self.is_live
        loud = math.sqrt(np.quantile(variances[counts > 0], 0.99))
        sigma = plan.sigma or self._sigma(state, self.least_noise)
        sigma = max(sigma, _FIRST_SIGMA * loud * plan.fit_atoms)
        return state.with_model(sigma=sigma, amplitude_scale=sigma * math.sqrt(plan.length))

    def hides_events(self, state: State) -> bool:
        """Whether the first filter predicts pulses. It learns a steady rhythm as it does a hum."""
        if len(taps := state.model.noise_filter) == 1:
            return False
        values = np.concatenate([each.noise for each in self.taken_apart(state)[1]])
        predicted = values - whiten(values, taps) @ np.linalg.inv(taps[0])
        is_quiet = noise.is_quiet(self._nearby(state))
        return any(noise.is_pulse_train(each, is_quiet, 2 * len(taps)) for each in predicted.T)

    def events(self, state: State) -> State:
        """Find the events, with one for each occurrence."""

        def search(signal: Strip, events: Events) -> tuple[Activations, Array]:
            return search_events(signal, model.whitened, model.prices, events.undelayed)

        def reduce(signal: Strip, found: Activations) -> Events:
            return occurrences(signal, model, found, joined, model.prices.ridge)

        model = state.model
        found, unfinished = zip(*self._each(search, state.signals, state.events), strict=True)
        joined = joined_lags(model.whitened, found, self.n_positions)
        events = self._each(reduce, state.signals, list(found))
        return State(model, state.signals, events, joined, any(map(len, unfinished)))

    def atoms(self, state: State) -> tuple[State, float]:
        """Also returns how far the atoms moved, squared, over their sampling variance."""
        model = state.model
        if not self.plan.fit_atoms:
            return state.with_model(jitter=jitter(model.whitened, state.all_events, model.sigma)), 0
        usage = state.by_atom(np.square) / model.sigma**2
        atoms, shifts = self._improved(state, 1 / (usage + 1))
        fitted = replace(model, atoms=atoms)
        move = usage @ np.sum((fitted.whitened - model.whitened) ** 2, axis=(1, 2)) / atoms.size
        # An atom points the way that most of its events do, and lies where they fall on samples.
        signs = np.where(state.by_atom(np.sign) < 0, -1, 1)
        delays = common_delays(state.all_events, len(atoms))
        is_free = (model.jitter > 0) | (np.abs(delays) > _LEAST_DELAY)
        delays *= is_free
        atoms = delayed(atoms, np.arange(len(atoms)), delays) * signs[:, None, None]

        def follow(strip: Strip, events: Events) -> Events:
            atom, delay = events.atom, events.delay + (shifts - delays)[events.atom]
            amplitude = events.amplitude * (signs * fitted.norms)[atom]
            steps = np.where(is_free[atom], np.round(delay), shifts[atom])
            events = events._replace(amplitude=amplitude, delay=delay).moved(steps)
            is_seen = strip.observed.reshape(-1, atoms[0].size).max(axis=1) > 0
            blocks = events.position // self.plan.length
            return events.where(is_seen[blocks] | is_seen[blocks + 1])

        state = replace(state, events=self._each(follow, self.strips, state.events))
        jitters = jitter(fitted.whitened, state.all_events, model.sigma)
        return state.with_model(atoms=unit_waveforms(atoms), jitter=jitters), float(move)

    def noise(self, state: State, fit_filter: bool) -> State:
        """Also the baseline, and the prior: the events' rate, size and variation."""
        plan, (state, parts) = self.plan, self.taken_apart(state)
        model, time = state.model, state.model.baseline_time
        if time is not None:
            rests = list(map(whitened_rest, parts, [model] * len(parts), state.activations))
            time = noise.baseline_time(
                self.strips, rests, plan.length, time, self.least_noise.min()
            )
        nearby = self._nearby(state)
        quiet = nearby[noise.is_quiet(nearby)]
        level = float(quiet.mean()) if len(quiet) else model.sigma**2
        varied = variation(model.whitened, state.events, state.residuals, level)
        # The atoms' variation counts as white noise. Otherwise the filter would stress what is
        # faint in the steady noise, such as fine detail, which is just where events differ most.
        sizes = state.by_atom(np.square) * (varied.clip(0, _MOST_VARIATION) / model.norms) ** 2
        n_lengths = max(state.counts.sum(), self.n_positions / (2 * plan.length))
        added = self.least_noise + sizes @ np.mean(model.atoms**2, axis=1) / n_lengths
        if fit_filter:
            state = self._filter(state, parts, noise.is_ordinary(nearby), added)

        sigma, amplitudes = plan.sigma or self._sigma(state, added), state.all_events.amplitude
        n_places = self.n_positions * len(model.atoms)
        beta = plan.beta or math.log(2 + n_places / (len(amplitudes) + 1))
        scale = math.sqrt((amplitudes @ amplitudes + 2 * beta * sigma**2) / (len(amplitudes) + 1))
        state = state.with_model(
            sigma=sigma, beta=beta, amplitude_scale=scale, baseline_time=time, variation=varied
        )
        least = 0.0 if plan.beta else least_log_odds(amplitudes, state.model.prices.cost, scale)
        return state.with_model(least_log_odds=least)

    def taken_apart(self, state: State) -> tuple[State, list[Parts]]:
        """With new baselines, and with the strips whitened anew."""
        models = [state.model] * len(self.strips)
        parts = self._each(take_apart, self.strips, models, state.activations)
        return replace(state, signals=[each.whitened for each in parts]), parts

    def block_variances(self, state: State) -> Array:
        pairs = zip(self.strips, state.residuals, strict=True)
        return np.hstack([noise.block_variances(*pair, self.plan.length) for pair in pairs])

    def _nearby(self, state: State) -> Array:
        return noise.local_variances(np.concatenate(state.residuals), self.shows_noise)

    def _each(self, function: Callable[..., Any], *lists: list[Any]) -> list[Any]:
        """`function` of each strip's entry in each list."""
        rows = list(zip(*lists, strict=True))
        return map_blocks(lambda i: function(*rows[i.start]), len(rows), 1, self.plan.n_jobs)

    def _improved(self, state: State, errors: Array) -> tuple[Array, Array]:
        """The atoms, fitted and centred, and how much later each now starts."""
        model, length = state.model, self.plan.length

        def weigh(strip: Strip, residual: Array) -> Array:
            variances, _ = noise.block_variances(strip, residual, length)
            weights = noise.block_weights(variances, model.sigma)
            return strip.observed * weights.repeat(length)[:, None]

        weights = self._each(weigh, self.strips, state.residuals)
        wide = improve_atoms(model.whitened, state.activations, state.residuals, weights)
        taps, width = model.noise_filter, model.whitened.shape[1]
        unfiltered = unwhiten_atoms(wide, taps, errors)
        shifts = centring_shifts(unfiltered, length, errors / model.norms**2)
        cuts = (wide.shape[1] - width) // 2 + shifts[:, None, None] + np.arange(width)[:, None]
        return unwhiten_atoms(np.take_along_axis(wide, cuts, axis=1), taps, errors), shifts

    def _filter(self, state: State, parts: list[Parts], is_noise: Array, added: Array) -> State:
        noises = np.concatenate([each.noise for each in parts])
        taps = fit_filter(noises, is_noise, added, self.plan.length)
        if np.array_equal(taps, state.model.noise_filter):
            return state
        refitted = state.with_model(noise_filter=taps)
        factors = refitted.model.norms / state.model.norms
        events = [e._replace(amplitude=e.amplitude * factors[e.atom]) for e in state.events]
        return self.taken_apart(replace(refitted, events=events))[0]

    def _sigma(self, state: State, added: Array) -> float:
        """Of the whitened residuals, if each channel had white noise of the `added` variance."""
        variances, counts = self.block_variances(state)
        measured = noise.noise_level(variances, counts * self.is_live, len(state.all_events.atom))
        gains = np.sum(state.model.noise_filter**2, axis=(0, 2))
        return math.sqrt(measured**2 + np.mean(added * gains))
