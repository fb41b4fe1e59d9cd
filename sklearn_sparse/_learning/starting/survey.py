"""The one pass over the data that precedes a fit: its moments, and which rows to leave out."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._data.selection import select
from ..._types import Array
from ..moments import Moments
from .wild_rows import Screen, fit_screen

_SAMPLE_ENTRIES = 2**18
_SAMPLE_RANGE = (256, 4096)  # rows


class Survey(NamedTuple):
    rows: Rows  # those to learn from
    moments: Moments
    n_wild: int


class _Part(NamedTuple):
    n_rows: int
    moments: Moments
    wild: Array  # indices

    def merge(self, other: _Part) -> _Part:
        wild = np.concatenate([self.wild, self.n_rows + other.wild])
        return _Part(self.n_rows + other.n_rows, self.moments.merge(other.moments), wild)


def sample_size(n_features: int) -> int:
    """Enough rows for quantiles and a covariance, in bounded memory."""
    return int(np.clip(_SAMPLE_ENTRIES // n_features, *_SAMPLE_RANGE))


def survey(data: Rows, weights: Array | None, per_feature: bool) -> Survey:
    present = select(data, None if weights is None else weights > 0)
    # The sample has a seed of its own, so that which rows are wild depends on the data alone.
    index = present.draw_anywhere(sample_size(data.n_features), np.random.default_rng(0))
    screen = fit_screen(present.take(index), per_feature)
    _, moments, wild = data.fold(partial(_survey_block, screen), _Part.merge, weights)
    if len(wild):
        weights = np.ones(data.n_rows) if weights is None else weights.copy()
        weights[wild] = 0
    return Survey(select(data, weights), moments, len(wild))


def _survey_block(screen: Screen, rows: Array, weights: Array | None) -> _Part:
    weights = np.ones(len(rows)) if weights is None else weights
    is_wild = screen.is_wild(rows) & (weights > 0)
    kept = ~is_wild & (weights > 0)
    moments = Moments.of(rows, weights) if kept.all() else Moments.of(rows[kept], weights[kept])
    return _Part(len(rows), moments, np.flatnonzero(is_wild))
