"""The pass over the data that precedes a fit: its moments, and which rows to leave out."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._data.selection import select
from ..._types import Array
from ..gains import sizes
from ..moments import Moments
from ..plan import Plan
from .wild_rows import Screen, Suspects

_SAMPLE_ENTRIES = 2**18
_SAMPLE_RANGE = (256, 4096)  # rows


class Survey(NamedTuple):
    rows: Rows  # those to learn from
    moments: Moments
    n_wild: int


class _Part(NamedTuple):
    n_rows: int
    moments: Moments
    suspects: tuple[tuple[int, Suspects], ...]  # of each block, with the number of its first row

    def merge(self, other: _Part) -> _Part:
        later = tuple((self.n_rows + first, found) for first, found in other.suspects)
        moments = self.moments.merge(other.moments)
        return _Part(self.n_rows + other.n_rows, moments, self.suspects + later)


def sample_size(n_features: int) -> int:
    """Enough rows for quantiles and a covariance, in bounded memory."""
    return int(np.clip(_SAMPLE_ENTRIES // n_features, *_SAMPLE_RANGE))


def survey(data: Rows, weights: Array | None, plan: Plan, past: Moments | None = None) -> Survey:
    """If the rows are the next batch of a stream, `past` is of those before."""
    present = select(data, weights)
    if not (plan.drops_wild_rows or plan.learns_gains):
        return Survey(present, _fold(data, weights, None).moments, 0)
    # The sample has a seed of its own, so that the survey depends on the data alone.
    draw = present.draw_anywhere if weights is None else present.draw
    sample = present.take(draw(sample_size(data.n_features), np.random.default_rng(0)))
    if plan.learns_gains:  # no row can lead such a fit, so none is left out
        moments = _fold(data, weights, None).moments
        return Survey(present, moments if past else sizes.first_moments(sample, moments, plan), 0)

    screen = Screen.fit(sample, plan.noise_per_feature, past)
    _, moments, blocks = _fold(data, weights, screen)
    parts = (found._replace(numbers=first + found.numbers) for first, found in blocks)
    suspects = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(wild := screen.wild(suspects, moments, plan.streaming)):
        return Survey(present, moments, 0)
    weights = np.ones(data.n_rows) if weights is None else weights.copy()
    weights[wild] = 0
    return Survey(select(data, weights), _fold(data, weights, None).moments, len(wild))


def _fold(data: Rows, weights: Array | None, screen: Screen | None) -> _Part:
    return data.fold(partial(_survey_block, screen), _Part.merge, weights)


def _survey_block(screen: Screen | None, rows: Array, weights: Array | None) -> _Part:
    weights = np.ones(len(rows)) if weights is None else weights
    kept = weights > 0
    moments = Moments.of(rows, weights) if kept.all() else Moments.of(rows[kept], weights[kept])
    return _Part(len(rows), moments, ((0, screen.suspects(rows, weights)),) if screen else ())
