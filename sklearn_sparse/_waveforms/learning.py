"""Learning: events, atoms and noise are fitted in turn, until no change of atoms helps."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from .._types import Array
from .atoms import unit_waveforms
from .noise import misfit
from .sampling import Sample
from .seeds import propose_atoms
from .sources import Redundancy, event_costs, hidden_sources, size_moments
from .state import State
from .updates import Plan, Updates
from .whitening import unwhiten_atoms

_STEADY = 0.02  # the relative change of the penalty at which it counts as settled
_PATIENCE = 5  # steps without one of half the size, after which they count as cycling
_TRIAL_STEPS = 3  # in which a proposed atom must prove its worth
_SEED_ERROR = 0.01  # the share of a proposed atom's energy that is taken to be noise
_FIRST_ATOMS = 16  # more are added as they prove useful, so that unused places cost nothing
_IDLE_CHANGES = 4  # that bring no more atoms than there have been, after which learning ends


class Learning:
    def __init__(self, sample: Sample, plan: Plan, rng: np.random.Generator) -> None:
        self.update, self.plan, self.rng = Updates(sample, plan), plan, rng

    def steps(self) -> Iterator[State]:
        """The best state so far, after each step. It ends when learning has converged."""
        state = self.update.start(self.plan.fit_filter)
        if has_rhythm := self.update.hides_events(state):
            state = self.update.start(fit_filter=False)
        if self.plan.given_atoms is None:
            first = next(self._proposals(state, min(self.plan.n_atoms, _FIRST_ATOMS)))
            state = state.with_more(first).without(np.arange(1 + len(first)) == 0)
        if has_rhythm:  # the atoms take it first, and the filter gets what they leave
            state = yield from self._settle(state, fit_filter=False)
        state = yield from self._settle(state, self.plan.fit_filter)
        most_atoms, n_idle = 0, 0
        while self.plan.fit_atoms:
            better = self._pruned(state)
            if better is None and n_idle < _IDLE_CHANGES:
                n_idle = n_idle + 1 if len(state.model.atoms) <= most_atoms else 0
                most_atoms = max(most_atoms, len(state.model.atoms))
                better = self._extended(state)
            if better is None:
                return
            state = yield from self._settle(better, self.plan.fit_filter)

    def _settle(self, state: State, fit_filter: bool) -> Generator[State, None, State]:
        """Events come and go as wholes, so steps may cycle and not shrink. That ends it too."""
        moves: list[float] = []
        while True:
            before, state = state.model, self.update.events(state)
            if len(moves) >= _TRIAL_STEPS - 1 and (fewer := self._merged(state)) is not state:
                state, moves = fewer, [math.inf] * (_TRIAL_STEPS - 1)
            state, move = self.update.atoms(state)
            state = self.update.noise(state, fit_filter)
            yield state
            change = abs(state.model.penalty / before.penalty - 1)
            is_steady = change < _STEADY and state.model.baseline_time == before.baseline_time
            moves.append(move + (not is_steady))
            is_cycling = min(moves[-_PATIENCE:]) > min(moves[:-_PATIENCE], default=math.inf) / 2
            if moves[-1] <= self.plan.tol or is_cycling:
                return state

    def _loss(self, state: State) -> float:
        """The nats that describe the signal: its noise, its events, and the atoms' entries."""
        model, moments = state.model, size_moments(state.all_events, len(state.model.atoms))
        events = event_costs(moments, model.sigma, self.update.n_positions).sum()
        variances, counts = self.update.block_variances(state)
        n_entries = model.atoms[0].size * model.is_used.sum()
        return float(misfit(variances, counts, model.sigma) + events + n_entries)

    def _merged(self, state: State) -> State:
        """Without the redundant atoms. It is the same state if there are none."""
        if self.plan.fit_atoms and (goes := Redundancy(state).redundant()).any():
            return self.update.events(state.without(goes))
        return state

    def _without_weakest(self, state: State) -> State:
        worth = Redundancy(state).worth
        return self.update.events(state.without(np.arange(len(worth)) == worth.argmin()))

    def _pruned(self, state: State) -> State | None:
        """Without an atom whose events several others can take over, such as half a waveform."""
        if (fewer := self._merged(state)) is not state:
            return fewer
        if len(state.model.atoms) == 1:
            return None
        fewer = self._tried(self._without_weakest(state))
        return fewer if self._loss(fewer) < self._loss(state) else None

    def _extended(self, state: State) -> State | None:
        """With new atoms in empty places, or in the weakest one's, if that is better."""
        # A change must gain an atom's price. Less may be chance, or just more steps.
        to_beat, n_atoms = self._loss(state) - state.model.atoms[0].size, len(state.model.atoms)
        for atoms in self._proposals(state, max(min(self.plan.n_atoms - n_atoms, n_atoms), 1)):
            trial = self._tried(state.with_more(atoms))
            # Useless ones among the new atoms must not outweigh a good one.
            if self._loss(trial) - atoms[1:].size < to_beat:
                trial = self._merged(trial)
            if self._loss(trial) < to_beat and len(trial.model.atoms) > self.plan.n_atoms:
                trial = self._without_weakest(trial)
            if self._loss(trial) < to_beat:
                return trial
        return None

    def _proposals(self, state: State, count: int) -> Iterator[Array]:
        """Up to `count` new atoms at a time, from one place after another."""
        model, taps = state.model, state.model.noise_filter

        def unfiltered(whitened: Array) -> Array:
            errors = np.full(len(whitened), _SEED_ERROR / whitened[0].size)
            return unit_waveforms(unwhiten_atoms(whitened, taps, errors))

        if len(hidden := hidden_sources(state)[:count]):
            yield unfiltered(hidden)
        signals, tail = [each.values for each in state.signals], len(taps) // 2
        for source, known in (signals, model.whitened), (state.residuals, model.whitened[:0]):
            whitened = propose_atoms(source, known, count, model.sigma, self.rng)
            yield unfiltered(np.pad(whitened, ((0, 0), (0, tail), (0, 0)))[:, tail:])

    def _tried(self, trial: State) -> State:
        for _ in range(_TRIAL_STEPS):
            trial = self.update.atoms(self.update.events(trial))[0]
            if self.update.has_holes and len(trial.model.noise_filter) > 1:
                trial = self.update.taken_apart(trial)[0]  # or the old events would fill the holes
        return self.update.events(trial)
