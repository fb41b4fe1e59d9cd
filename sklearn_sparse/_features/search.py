"""Choosing how to code, and how long to train, by the error on held-out rows.

The candidates train side by side in rounds, each as long as all the earlier ones together. After a
round, those that have stalled drop out, and so do those that have fallen behind. The best one goes
back to its best round, and then trains a little on all rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from .._types import Array
from .coder import Coder, lift
from .judge import Judge, rms_length
from .settings import SHARP, SMOOTH, Result, Settings, Style
from .table import MAX_AXES, Table, predicting_axes
from .targets import Targets
from .training import Trainer, jittered

_N_PARTS = 4  # a fold holds out one of them
_ENOUGH_HELD_OUT = 1000  # rows. A small table takes several folds to get there.
_JUDGED_ROWS = 4096  # the most that the judge fits to, and the most that are held out
_FEWEST_BATCHES = 8  # in an epoch
_FIRST_EPOCHS, _MOST_FIRST_STEPS = 2, 80  # of the first round
_MOST_EPOCHS = 32
_PATIENCE = 2  # rounds without a gain
_MARGIN = 0.5  # standard errors by which more training, or a less simple candidate, must be ahead
_SHORTEST, _LONGEST = 0.5, 32  # the RMS length of a row of features


class Data(NamedTuple):
    table: Table
    principal_axes: Array
    targets: Targets


class _Fold:
    """A split of the rows, and the axes that may be found without the held-out labels."""

    def __init__(self, data: Data, order: Array, held_out: Array) -> None:
        self.weights = data.table.weights.copy()
        self.weights[held_out] = 0
        fitted = order[self.weights[order] > 0][:_JUDGED_ROWS]
        self.judged, self.n_fitted = np.concatenate([fitted, held_out]), len(fitted)
        columns = data.targets.columns(slice(None), MAX_AXES)
        self.predicting_axes = predicting_axes(data.table, columns, self.weights)
        axes = data.principal_axes, self.predicting_axes
        self.coordinates = np.hstack([data.table.times(each) for each in axes])


def _folds(data: Data, order: Array) -> list[_Fold]:
    """Rows are dealt out like cards, class by class, so a class of two is never held out whole."""
    dealt = order[np.argsort(data.targets.strata[order], kind="stable")]
    n_parts = max(min(_N_PARTS, len(order)), math.ceil(len(order) / _JUDGED_ROWS))
    n_folds = min(math.ceil(_ENOUGH_HELD_OUT * n_parts / len(order)), n_parts)
    return [_Fold(data, order, dealt[part::n_parts]) for part in range(n_folds)]


class _Candidate(NamedTuple):
    style: Style
    uses_principal_axes: bool
    uses_predicting_axes: bool


_CANDIDATES = (  # the simplest first
    _Candidate(SMOOTH, False, True),  # a linear model with a bend
    _Candidate(SMOOTH, True, True),
    _Candidate(SMOOTH, True, False),
    _Candidate(SHARP, True, True),
    _Candidate(SHARP, True, False),
)


class _Run:
    """A candidate being trained on one fold, from its first atoms or from where `trainer` is."""

    def __init__(
        self,
        data: Data,
        fold: _Fold,
        candidate: _Candidate,
        settings: Settings,
        trainer: Trainer | None = None,
    ) -> None:
        self.data, self.fold, self.settings = data, fold, settings
        is_principal = np.arange(fold.coordinates.shape[1]) < data.principal_axes.shape[1]
        used = np.where(is_principal, candidate.uses_principal_axes, candidate.uses_predicting_axes)
        self._used, self._size = used, rms_length(fold.coordinates[:, used], fold.weights)
        self.coordinates = fold.coordinates[:, used] / self._size
        self.trainer = trainer or self._start(candidate.style)

    @property
    def axes(self) -> Array:
        """From standardised rows to `coordinates`. It is large for wide tables, and is not kept."""
        both = np.hstack([self.data.principal_axes, self.fold.predicting_axes])
        return both[:, self._used] / self._size

    def _start(self, style: Style) -> Trainer:
        """The first atoms are rows, moved a little so that no two are the same."""
        fold, settings, rng = self.fold, self.settings, np.random.default_rng(self.settings.seed)
        rows = fold.judged[: fold.n_fitted]  # in random order
        rows = rows[np.argsort(np.arange(len(rows)) * self.data.targets.commonness(rows))]
        points = self.coordinates[np.resize(rows, settings.n_atoms)]
        metric = style.reach * np.eye(points.shape[1])
        atoms = lift(jittered(points, rng) @ metric)
        penalty = settings.penalty(style, self.data.principal_axes.shape[1])
        start = Coder(metric, atoms, penalty, settings.ridge(style), settings.positive)
        return Trainer(start, self.data.targets, settings.batch_size, rng)

    def train(self, n_steps: int, on_step: Callable[[], object]) -> None:
        cumulative_weights = np.cumsum(self.fold.weights)
        while self.trainer.n_steps < n_steps:
            self.trainer.step(self.coordinates, self.data.targets, cumulative_weights)
            on_step()

    def judge(self) -> Judge:
        rows, data = self.fold.judged, self.data
        codes = self.trainer.coder.codes(self.coordinates[rows], self.settings.n_jobs)
        return Judge(codes, data.targets, rows, data.table.weights, self.fold.n_fitted)


class _Errors(NamedTuple):
    """Of each held-out row, for features of this RMS length."""

    values: Array
    weights: Array
    length: float

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def clearly_below(self, other: _Errors) -> bool:
        gains = self.weights * (other.values - self.values)
        return bool(gains.mean() > _MARGIN * gains.std() / math.sqrt(len(gains)))


class _Trial:
    """A candidate on every fold, and the best that it has done."""

    def __init__(self, candidate: _Candidate, runs: list[_Run]) -> None:
        self.candidate, self.runs = candidate, runs
        # A few noisy rows are often best served by no training at all.
        self.errors = self.latest = self._judged(runs[0].data.targets.usual_length)
        self.trainer, self.history = deepcopy(runs[0].trainer), [self.latest.mean]

    def train(self, n_steps: int, on_step: Callable[[], object]) -> None:
        for run in self.runs:
            run.train(n_steps, on_step)
        self.latest = self._judged(self.latest.length)
        self.history.append(self.latest.mean)
        if self.latest.clearly_below(self.errors):
            self.errors, self.trainer = self.latest, deepcopy(self.runs[0].trainer)

    @property
    def has_stalled(self) -> bool:
        return bool(np.argmin(self.history) < len(self.history) - _PATIENCE)

    def is_behind(self, other: _Trial) -> bool:
        """Sharp codes gain more from training, so a smooth candidate's lead over them is unsafe."""
        is_as_sharp = other.candidate.style.ridge <= self.candidate.style.ridge
        return is_as_sharp and other.latest.mean < self.latest.mean

    def _judged(self, length: float) -> _Errors:
        """Halves or doubles the features' length for as long as that helps."""
        judges = [run.judge() for run in self.runs]
        weights = np.concatenate([judge.weights[judge.held_out] for judge in judges])

        def errors_at(length: float) -> _Errors:
            return _Errors(
                np.concatenate([each.errors(length) for each in judges]), weights, length
            )

        best = errors_at(length)
        for factor in (0.5, 2):
            while _SHORTEST <= factor * best.length <= _LONGEST:
                if (tried := errors_at(factor * best.length)).mean >= best.mean:
                    break
                best = tried
            if best.length != length:
                break
        return best


def search(data: Data, settings: Settings, on_step: Callable[[], object]) -> Result:
    n_rows = len(data.table.weights)
    batch_size = min(settings.batch_size, math.ceil(n_rows / _FEWEST_BATCHES))
    settings = settings._replace(batch_size=batch_size)
    order = np.random.default_rng(settings.seed).permutation(n_rows)
    folds = _folds(data, order)
    trials = running = [
        _Trial(candidate, [_Run(data, fold, candidate, settings) for fold in folds])
        for candidate in _CANDIDATES
    ]
    for n_steps in _rounds(n_rows, settings):
        for trial in running:
            trial.train(n_steps, on_step)
        running = [
            trial
            for trial in running
            if not (trial.has_stalled or any(map(trial.is_behind, running)))
        ]
    lowest = min(trials, key=lambda trial: trial.errors.mean)
    winner = next(trial for trial in trials if not lowest.errors.clearly_below(trial.errors))
    trainer = winner.trainer
    final = _Run(data, _Fold(data, order, order[:0]), winner.candidate, settings, trainer)
    same_epochs = round(trainer.n_steps * n_rows / np.count_nonzero(folds[0].weights))
    final.train(min(max(same_epochs, 1), settings.max_steps), on_step)  # so that there is a loss
    return Result(final.axes, trainer.coder, winner.errors.length, trainer.n_steps, trainer.losses)


def _rounds(n_rows: int, settings: Settings) -> list[int]:
    """The steps taken by the end of each round."""
    epoch = math.ceil(n_rows / settings.batch_size)
    ends = [min(_FIRST_EPOCHS * epoch, _MOST_FIRST_STEPS)]
    while 2 * ends[-1] <= _MOST_EPOCHS * epoch:
        ends.append(2 * ends[-1])
    return sorted({min(end, settings.max_steps) for end in ends})
