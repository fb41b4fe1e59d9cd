"""Learning: events, atoms, baseline and noise are fitted in turn, until no new atom helps."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from .._parallel import map_blocks
from .._types import Array
from . import noise
from .atoms import centre, half_shifted, improve_atoms, unit_waveforms
from .baseline import smooth
from .model import Model
from .products import Activations
from .search import search_events
from .seeds import propose_atoms
from .strips import Strip

# Sigma has a floor, as a share of the signal's size where it is loud. It starts high, and falls
# only when the atoms have converged. Otherwise small events would cover up the atoms' errors.
_FIRST_FLOOR, _LAST_FLOOR, _FLOOR_STEP = 0.1, 0.005, 5
_SILENCE = 1e-6  # the least such size, in the strips' unit. Below it there is only rounding.
_STEADY = 0.02  # the relative change of the penalty at which it counts as settled
_PATIENCE = 10  # steps without a new smallest one, after which they count as cycling
_TRIAL_STEPS = 3  # in which a proposed atom must prove its worth


class Plan(NamedTuple):
    n_atoms: int
    length: int
    given_atoms: Array | None
    fit_atoms: bool
    fit_baseline: bool
    sigma: float | None  # None is to be learned
    beta: float | None
    positive: bool
    tol: float
    n_jobs: int | None


@dataclass(frozen=True)
class State:
    """The lists have an entry for each strip."""

    model: Model
    colour: float  # the noise's variance along the atoms, over its variance in one sample
    events: list[Activations]
    baselines: list[Array]
    n_positions: float  # at which an event of one atom could have been seen

    def by_atom(self, function: Callable[[Array], Array]) -> Array:
        """For each atom, the sum over its events of a function of the amplitude."""
        _, atom, amplitude = map(np.concatenate, zip(*self.events, strict=True))
        return np.bincount(atom, function(amplitude), len(self.model.atoms))

    @property
    def counts(self) -> Array:
        return self.by_atom(np.ones_like)

    def with_atoms(self, atoms: Array) -> "State":
        """Events of atoms that are now zero are dropped."""
        events = [each.where(_is_used(atoms)[each.atom]) for each in self.events]
        return replace(self, model=self.model._replace(atoms=atoms), events=events)


Steps = Generator[State, None, State]


class Learning:
    floor: float  # under sigma, for now

    def __init__(self, strips: list[Strip], plan: Plan, rng: np.random.Generator) -> None:
        self.strips, self.plan, self.rng = strips, plan, rng
        self.is_live = noise.live_blocks(strips, plan.length)

    def steps(self) -> Iterator[State]:
        """The best state so far, after each step. It ends when learning has converged."""
        state = yield from self._settle(self._start())
        if not self.plan.fit_atoms:
            return
        while True:
            better = self._pruned(state) or self._realigned(state) or self._exchanged(state)
            if better is None:
                if state.model.sigma > self.floor or self.floor == self.last_floor:
                    return
                self.floor = max(self.floor / _FLOOR_STEP, self.last_floor)
            state = yield from self._settle(better or state)

    def _each(self, function: Callable[..., Any], *lists: list[Any]) -> list[Any]:
        """`function` of each strip and its entry in each list."""
        rows = list(zip(self.strips, *lists, strict=True))
        return map_blocks(lambda i: function(*rows[i.start]), len(rows), 1, self.plan.n_jobs)

    def _start(self) -> State:
        plan, n_channels = self.plan, self.strips[0].values.shape[1]
        time = float(plan.length) if plan.fit_baseline else None
        baselines = self._each(lambda strip: smooth(strip, strip.values, time))
        signals = self._each(lambda strip, baseline: strip.less(baseline).values, baselines)
        atoms = plan.given_atoms
        if atoms is None:
            known = np.zeros((0, plan.length, n_channels))
            atoms = propose_atoms(signals, known, plan.n_atoms, self.rng)
        # All of the signal counts as noise at first, so learning starts from the clearest events.
        variances, counts = self._variances(signals)
        counts *= self.is_live
        loud = math.sqrt(np.quantile(variances[counts > 0], 0.99))
        self.last_floor = plan.sigma or _LAST_FLOOR * max(loud, _SILENCE)
        self.floor = max(_FIRST_FLOOR * loud * plan.fit_atoms, self.last_floor)
        sigma = max(plan.sigma or noise.noise_level(variances, counts, 0), self.floor)
        beta, spread = math.log(2 * plan.length), sigma * math.sqrt(plan.length)
        model = Model(atoms, sigma, plan.beta or beta, spread, time, plan.positive)
        none = [Activations.none()] * len(self.strips)
        return State(model, 1.0, none, baselines, counts.sum() / n_channels)

    def _settle(self, state: State) -> Steps:
        """Events come and go as wholes, so steps may cycle and not shrink. That ends it too."""
        moves = []
        while True:
            before = state.model
            state, move = self._fit_atoms(self._search(state))
            state = self._fit_noise(self._fit_baseline(state))
            yield state
            change = abs(state.model.penalty / before.penalty - 1)
            is_steady = change < _STEADY and state.model.time == before.time
            moves.append(move + (not is_steady))
            if moves[-1] <= self.plan.tol or np.argmin(moves) < len(moves) - _PATIENCE:
                return state

    def _search(self, state: State) -> State:
        def search(strip: Strip, baseline: Array, events: Activations) -> Activations:
            return search_events(strip.less(baseline), model.atoms, model.prices, events)[0]

        model = state.model
        return replace(state, events=self._each(search, state.baselines, state.events))

    def _residuals(self, state: State) -> list[Array]:
        def residual(strip: Strip, baseline: Array, events: Activations) -> Array:
            return strip.less(baseline).residual(events, state.model.atoms)

        return self._each(residual, state.baselines, state.events)

    def _variances(self, residuals: list[Array]) -> Array:
        pairs = zip(self.strips, residuals, strict=True)
        return np.hstack([noise.block_variances(*pair, self.plan.length) for pair in pairs])

    def _fit_atoms(self, state: State) -> tuple[State, float]:
        """Also returns how far the atoms moved, squared, over their sampling variance."""
        if not self.plan.fit_atoms:
            return state, 0.0
        model, length, residuals = state.model, self.plan.length, self._residuals(state)

        def weigh(strip: Strip, residual: Array) -> Array:
            variances, _ = noise.block_variances(strip, residual, length)
            return (
                strip.observed * noise.block_weights(variances, model.sigma).repeat(length)[:, None]
            )

        wide, gain = improve_atoms(
            model.atoms, state.events, residuals, self._each(weigh, residuals)
        )
        variance = state.colour * model.sigma**2
        usage = state.by_atom(np.square)
        # The prior shrinks the amplitudes, so each step lengthens the atoms. That is no movement.
        own = wide[:, (wide.shape[1] - length) // 2 :][:, :length]
        gain -= usage @ (np.linalg.norm(own, axis=(1, 2)) - 1) ** 2
        atoms, shifts = centre(wide, length, variance / (usage + variance))
        # An atom points the way that most of its events do.
        signs = np.where(state.by_atom(np.sign) < 0, -1, 1)
        factors = signs * np.linalg.norm(atoms, axis=(1, 2))

        def move(strip: Strip, events: Activations) -> Activations:
            position, atom = events.position + shifts[events.atom], events.atom
            moved = Activations(position, atom, events.amplitude * factors[atom])
            is_seen = strip.observed.reshape(-1, atoms[0].size).sum(axis=1) > 0
            kept = np.flatnonzero(is_seen[position // length] | is_seen[position // length + 1])
            return moved.where(kept[np.argsort(position[kept], kind="stable")])

        atoms = unit_waveforms(atoms * signs[:, None, None])
        state = replace(state, events=self._each(move, state.events)).with_atoms(atoms)
        return state, gain / (atoms.size * variance)

    def _fit_baseline(self, state: State) -> State:
        model = state.model
        if model.time is None:
            return state
        rests = self._each(lambda strip, events: strip.residual(events, model.atoms), state.events)
        time = noise.baseline_time(self.strips, rests, self.plan.length, model.time, self.floor)
        baselines = self._each(lambda strip, rest: smooth(strip, rest, time), rests)
        return replace(state, model=model._replace(time=time), baselines=baselines)

    def _fit_noise(self, state: State) -> State:
        """Also the prior: the events' rate and size."""
        plan, model, residuals = self.plan, state.model, self._residuals(state)
        amplitudes = np.concatenate([each.amplitude for each in state.events])
        variances, counts = self._variances(residuals)
        measured = noise.noise_level(variances, counts * self.is_live, len(amplitudes))
        sigma = max(plan.sigma or measured, self.floor)
        along_atoms = noise.level_along_atoms(self.strips, residuals, model.atoms)
        colour = max(along_atoms / max(sigma, measured), 1.0) ** 2
        # Noise that is stronger along the atoms would pass for events, unless the odds rise too.
        n_places = state.n_positions * plan.n_atoms
        beta = plan.beta or colour * math.log(2 + n_places / (len(amplitudes) + 1))
        spread = math.sqrt((amplitudes @ amplitudes + 2 * beta * sigma**2) / (len(amplitudes) + 1))
        model = model._replace(sigma=sigma, beta=beta, spread=spread)
        return replace(state, model=model, colour=colour)

    def _loss(self, state: State) -> float:
        """The search's objective in nats, and Akaike's price for the atoms' entries.

        Here each atom has a rate of its own. Otherwise a copy of an atom would come free of charge
        to its events, and gain by taking those whose noise it happens to fit.
        """
        model, counts = state.model, state.counts
        n_entries = model.atoms[0].size * _is_used(model.atoms).sum()
        rates = -rel_entr(counts, counts.sum() / self.plan.n_atoms).sum()
        variances, n_observed = self._variances(self._residuals(state))
        costs = counts.sum() * model.prices.cost / model.sigma**2
        misfit = noise.misfit(variances, n_observed, model.sigma)
        return float(misfit + costs + state.colour * (rates + n_entries))

    def _without_weakest(self, state: State) -> State:
        """With the atom set to zero whose events the others take over best."""
        atoms = state.model.atoms
        others = np.arange(len(atoms))[:, None, None]
        used = np.flatnonzero(_is_used(atoms))
        fewer = (self._search(state.with_atoms(atoms * (others != atom))) for atom in used)
        return min(fewer, key=self._loss, default=state)

    def _pruned(self, state: State) -> State | None:
        """Without an atom that is not worth its price, such as a shifted copy."""
        fewer = self._tried(self._without_weakest(state))
        is_fewer = _is_used(fewer.model.atoms).sum() < _is_used(state.model.atoms).sum()
        return fewer if is_fewer and self._loss(fewer) < self._loss(state) else None

    def _realigned(self, state: State) -> State | None:
        """With atoms moved by half a sample, if events prefer that, and it is better.

        An atom that lies between two alignments gets events of both, and so stays where it is.
        """
        atoms = state.model.atoms
        moved, none = unit_waveforms(half_shifted(atoms)), [Activations.none()] * len(self.strips)
        both = self._search(replace(state, events=none).with_atoms(np.concatenate([atoms, moved])))
        prefers = np.less(*np.split(both.counts, 2))[:, None, None]
        if not prefers.any():
            return None
        trial = self._tried(replace(state, events=none).with_atoms(np.where(prefers, moved, atoms)))
        return trial if self._loss(trial) < self._to_beat(state) else None

    def _exchanged(self, state: State) -> State | None:
        """With a new atom in an empty place, or in the weakest one's, if that is better."""
        atoms, to_beat = state.model.atoms, self._to_beat(state)
        signals = self._each(lambda strip, baseline: strip.less(baseline).values, state.baselines)
        for source, known in ((signals, atoms), (self._residuals(state), atoms[:0])):
            new = propose_atoms(source, known, 1, self.rng)
            trial = self._tried(state.with_atoms(np.concatenate([atoms, new])))
            if self._loss(trial) < to_beat and _is_used(atoms).all():
                trial = self._without_weakest(trial)
            if self._loss(trial) < to_beat:
                return _close_up(trial)
        return None

    def _tried(self, trial: State) -> State:
        for _ in range(_TRIAL_STEPS):
            trial = self._fit_atoms(self._search(trial))[0]
        return self._search(trial)

    def _to_beat(self, state: State) -> float:
        """A change must gain an atom's price. Less may be chance, or just more steps."""
        return self._loss(state) - state.colour * state.model.atoms[0].size


def _is_used(atoms: Array) -> Array:
    return np.count_nonzero(atoms, axis=(1, 2)) > 0


def _close_up(state: State) -> State:
    """Move the last atom to the place of one that is zero, and drop the last place."""
    atoms, last = state.model.atoms.copy(), len(state.model.atoms) - 1
    empty = np.argmin(_is_used(atoms))
    atoms[empty] = atoms[last]
    events = [e._replace(atom=np.where(e.atom == last, empty, e.atom)) for e in state.events]
    return replace(state, events=events).with_atoms(atoms[:last])
