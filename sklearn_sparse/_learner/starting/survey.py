"""The pass over the data that precedes a fit: its moments, and which rows to leave out."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.placeholders import Placeholders
from ..._data.rows import Rows
from ..._data.selection import select
from ..._types import Array
from ..gains import sizes
from ..long_rows import RobustFrame
from ..moments import Moments
from ..plan import Plan

_SAMPLE_ENTRIES = 2**18
_SAMPLE_RANGE = (256, 4096)  # rows
_FEW_ROWS = 32
_QUANTILE_ROWS = 1024  # enough for the survey, which needs no covariance


class Survey(NamedTuple):
    rows: Rows  # those to learn from
    moments: Moments
    placeholders: Placeholders | None  # None if they are kept
    n_wild: int  # rows that hold a placeholder


class _Part(NamedTuple):
    n_rows: int
    moments: Moments
    placeholders: Placeholders | None
    wild: Array  # the numbers of those rows

    def merge(self, other: _Part) -> _Part:
        return _Part(
            self.n_rows + other.n_rows,
            self.moments.merge(other.moments),
            self.placeholders
            and other.placeholders
            and self.placeholders.merge(other.placeholders),
            np.append(self.wild, self.n_rows + other.wild),
        )


def sample_size(n_features: int) -> int:
    """Enough rows for quantiles and a covariance, in bounded memory."""
    return int(np.clip(_SAMPLE_ENTRIES // n_features, *_SAMPLE_RANGE))


def survey(
    data: Rows,
    weights: Array | None,
    plan: Plan,
    known: Placeholders | None = None,
    past: Moments | None = None,
) -> Survey:
    """If the rows are the next batch of a stream, `known` and `past` are from those before."""
    present = select(data, weights)
    # The sample has a seed of its own, so that the survey depends on the data alone.
    draw = present.draw_anywhere if weights is None else present.draw
    count = min(sample_size(data.n_features), _QUANTILE_ROWS)
    sample = present.take(draw(count, np.random.default_rng(0)))
    found, frame = None, None
    if plan.drops_wild_rows:
        found = known.updated(sample) if known else Placeholders.find(sample)
        sample = sample[~found.mask(sample).any(axis=1)]
    if plan.drops_wild_rows and not plan.learns.gains and len(sample):
        if past and len(sample) < _FEW_ROWS <= past.n_rows:
            frame = RobustFrame.of_stream(past, plan.noise.per_feature)
        else:
            frame = RobustFrame.fit(sample, plan.noise.per_feature)

    def read(known: Placeholders | None) -> _Part:
        return data.fold(partial(_survey_block, known, frame), _Part.merge, weights, plan.n_jobs)

    part = read(found)
    if found and part.placeholders and len(part.placeholders.values) > len(found.values):
        part = read(part.placeholders)  # another block may hold the new value, unrecognised
    moments = part.moments
    if plan.learns.gains and len(sample) and not past:
        moments = sizes.first_moments(sample, moments, plan.center, plan.noise.per_feature)
    if len(part.wild) and moments.n_rows:
        kept = np.ones(data.n_rows) if weights is None else weights.copy()
        kept[part.wild] = 0
        present = select(data, kept)
    return Survey(present, moments, part.placeholders, len(part.wild))


def _survey_block(
    known: Placeholders | None, frame: RobustFrame | None, rows: Array, weights: Array | None
) -> _Part:
    n_rows, weights = len(rows), np.ones(len(rows)) if weights is None else weights
    numbers = np.flatnonzero(weights)
    rows, is_wild = rows if len(numbers) == n_rows else rows[numbers], np.zeros(len(numbers), bool)
    # Rows that add nothing to what is known lie within the columns' ranges.
    if known and (updated := known.updated(rows)) is not known:
        known, is_wild = updated, np.asarray(updated.mask(rows).any(axis=1))
        rows = rows[~is_wild]
    moments = Moments.of(frame.quietened(rows) if frame else rows, weights[numbers[~is_wild]])
    return _Part(n_rows, moments, known, numbers[is_wild])
