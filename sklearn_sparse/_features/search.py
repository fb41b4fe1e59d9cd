"""Choosing what to code, how, and how long to train, by the error on held-out rows.

The candidates train side by side in rounds, each as long as all the earlier ones together. After a
round, those that improve too slowly drop out, and so do those that have fallen behind. The best
one goes back to its best round, and then trains a little on all rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from .._types import Array
from .coder import Coder, lift
from .held_out import HeldOutErrors, HeldOutModel, best_errors, split_rows
from .neighbours import local_means
from .settings import LINEAR, SHARP, SMOOTH, UNWARPED, Result, Settings, Style
from .table import MOST_COLUMNS, Table, best_columns, predicting_axes, ridge_penalty
from .targets import Classes, Targets
from .training import Trainer, jittered
from .warp import Bins, Warp, first_warp, rises_of

_SCORED_ROWS = 4096  # the most that a held-out model is fitted to, and the most that it is tried on
_FEWEST_BATCHES = 8  # in an epoch
_FIRST_STEPS, _ENOUGH_STEPS, _ENOUGH_EPOCHS = 40, 640, 24


class Data(NamedTuple):
    table: Table
    principal_axes: Array
    order: Array  # the rows, shuffled
    copies: Array  # a number that a row shares with its near copies
    groups: Array  # and one for the rows that are held out with it


class _Candidate(NamedTuple):
    style: Style
    inputs: tuple[str, ...]  # keys of a fold's `axes`


def _candidates(is_narrow: bool) -> list[_Candidate]:
    """The simplest first."""
    broad = "columns" if is_narrow else "principal"
    return [
        _Candidate(LINEAR, ("predictions",)),
        _Candidate(SMOOTH, (broad, "predictions")),
        _Candidate(UNWARPED, (broad,)),
        _Candidate(SHARP, ("columns",)),
    ]


class _Fold:
    """A split of the rows, and the axes that are found without the held-out labels."""

    def __init__(self, data: Data, targets: Targets, held_out: Array, ridge: float) -> None:
        self.targets = targets
        self.weights = data.table.weights.copy()
        self.weights[held_out] = 0
        self.fitted = data.order[self.weights[data.order] > 0][:_SCORED_ROWS]
        self.held_out = data.order[self.weights[data.order] == 0][:_SCORED_ROWS]
        columns, classes = targets.columns(), isinstance(targets, Classes)
        self.axes = {
            "principal": data.principal_axes,
            "columns": best_columns(data.table.part(self.fitted), columns[self.fitted]),
            "predictions": predicting_axes(data.table, columns, self.weights, ridge, classes),
        }


class _Run:
    """A candidate that is trained on one fold."""

    def __init__(self, data: Data, fold: _Fold, candidate: _Candidate, settings: Settings) -> None:
        self.data, self.candidate, self.settings = data, candidate, settings
        style, inputs = candidate.style, self._inputs(fold)
        warp = first_warp(inputs, style.rank_share)
        self.fold, self.bins = fold, Bins(warp.knots, inputs, fold.weights)
        rises, rows = rises_of(warp.heights), fold.fitted
        points = self.bins.warped(self.bins.heights(rises), rows)
        anchors = np.argsort(np.arange(len(rows)) * fold.targets.commonness(rows))
        anchors = np.resize(anchors, settings.n_atoms)
        means = local_means(points, anchors, data.copies[rows], settings.seed)
        means = jittered(means, fold.targets.noise, np.random.default_rng([settings.seed, 1]))
        metric, atoms = style.reach * np.eye(points.shape[1]), lift(style.reach * means)
        penalty = settings.penalty(style, data.principal_axes.shape[1])
        start = Coder(metric, atoms, penalty, settings.ridge(style), settings.positive)
        self.trainer = Trainer(start, rises, style.warp_rate, fold.targets, settings.seed)

    def _inputs(self, fold: _Fold) -> Array:
        return np.hstack([self.data.table.times(fold.axes[name]) for name in self.candidate.inputs])

    def move_to(self, fold: _Fold) -> None:
        fold.axes["columns"] = self.fold.axes["columns"]  # the warps belong to these
        self.fold, self.bins = fold, Bins(self.bins.knots, self._inputs(fold), fold.weights)

    def train(self, n_steps: int, on_step: Callable[[], object]) -> None:
        totals, trainer = np.cumsum(self.fold.weights), self.trainer
        while trainer.n_steps < n_steps:
            draws = (1 - trainer.rng.random(self.settings.batch_size)) * totals[-1]
            trainer.step(self.bins, self.fold.targets, np.searchsorted(totals, draws), totals[-1])
            on_step()

    def held_out_model(self) -> HeldOutModel:
        fold, weights = self.fold, self.data.table.weights
        rows = np.concatenate([fold.fitted, fold.held_out])
        points = self.bins.warped(self.bins.heights(self.trainer.rises), rows)
        codes = self.trainer.coder._replace(tolerance=0.01).codes(points, self.settings.n_jobs)
        return HeldOutModel(codes, fold.targets, rows, weights, len(fold.fitted))

    def result(self, length: float) -> Result:
        axes, trainer = [self.fold.axes[name] for name in self.candidate.inputs], self.trainer
        warp = Warp(self.bins.knots, self.bins.heights(trainer.rises))
        return Result(np.hstack(axes), warp, trainer.coder, length, trainer.n_steps, trainer.losses)


class _Trial:
    """A candidate on every fold, and the best that it has done."""

    def __init__(self, runs: list[_Run]) -> None:
        self.runs, self.style = runs, runs[0].candidate.style
        # A few noisy rows are often best served by no training at all.
        self.best = self.latest = self._errors(runs[0].fold.targets.usual_length)
        self.best_trainer, self.history = deepcopy(runs[0].trainer), [self.latest.mean]

    def train(self, n_steps: int, on_step: Callable[[], object]) -> None:
        for run in self.runs:
            run.train(n_steps, on_step)
        self.latest = self._errors(self.latest.length)
        self.history.append(self.latest.mean)
        if self.latest.clearly_below(self.best):
            self.best, self.best_trainer = self.latest, deepcopy(self.runs[0].trainer)

    def could_beat(self, error: float) -> bool:
        """Whether it would, by improving as much again as in the last two rounds."""
        return len(self.history) < 3 or 2 * self.history[-1] - self.history[-3] < 0.99 * error

    def is_behind(self, other: _Trial) -> bool:
        """Sharp codes gain more from training, so a smooth candidate's lead over them is unsafe."""
        return other.style.ridge <= self.style.ridge and other.latest.mean < self.latest.mean

    def _errors(self, length: float) -> HeldOutErrors:
        groups = np.concatenate([run.data.groups[run.fold.held_out] for run in self.runs])
        return best_errors([run.held_out_model() for run in self.runs], groups, length)


def search(
    data: Data, targets: Targets, settings: Settings, on_step: Callable[[], object]
) -> Result:
    n_rows, n_features = data.table.values.shape
    batch_size = min(settings.batch_size, math.ceil(n_rows / _FEWEST_BATCHES))
    settings = settings._replace(batch_size=batch_size)
    ridge = ridge_penalty(data.table, targets.columns(), data.order, data.copies)
    splits = split_rows(data.order, targets, data.groups)
    folds = [_Fold(data, targets, held_out, ridge) for held_out in splits]
    trials = running = [
        _Trial([_Run(data, fold, candidate, settings) for fold in folds])
        for candidate in _candidates(n_features <= MOST_COLUMNS)
    ]
    for n_steps in _rounds(n_rows / batch_size, settings.max_steps):
        for trial in running:
            trial.train(n_steps, on_step)
        least = min(min(trial.history) for trial in trials)
        hopeful = [trial for trial in running if trial.could_beat(least)]
        running = [trial for trial in hopeful if not any(map(trial.is_behind, running))]
    lowest = min(trials, key=lambda trial: trial.best.mean)
    winner = next(trial for trial in trials if not lowest.best.clearly_below(trial.best))
    run = winner.runs[0]
    run.trainer = winner.best_trainer
    same_epochs = round(run.trainer.n_steps * n_rows / np.count_nonzero(run.fold.weights))
    run.move_to(_Fold(data, targets, data.order[:0], ridge))
    run.train(min(max(same_epochs, 1), settings.max_steps), on_step)  # so that there is a loss
    return run.result(winner.best.length)


def _rounds(steps_an_epoch: float, max_steps: int) -> list[int]:
    """The steps taken by the end of each round."""
    ends = [_FIRST_STEPS]
    while ends[-1] < max(_ENOUGH_STEPS, _ENOUGH_EPOCHS * steps_an_epoch):
        ends.append(2 * ends[-1])
    return sorted({min(end, max_steps) for end in ends})
