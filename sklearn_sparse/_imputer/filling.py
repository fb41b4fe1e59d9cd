"""What the imputer computes for each block of rows."""

from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.containers import read_container
from .._data.placeholders import Placeholders
from .._data.rows import Rows
from .._engines.interface import Engine, Request, Task
from .._learner import jobs
from .._model.model import Model
from .._model.standard import StandardForm
from .._types import Array

_MAX_DRAWS = 30  # of an entry that keeps falling outside its bounds


class Columns(NamedTuple):
    """Each array has an entry for each column of the input."""

    is_modelled: Array  # `fit` observed some of it
    is_kept: Array  # it is in the output
    has_indicator: Array
    low: Array
    high: Array
    placeholders: Placeholders

    def modelled(self, rows: Array) -> Array:
        return evidence(self.placeholders, rows).compress(self.is_modelled, axis=1)


def evidence(placeholders: Placeholders, rows: Array) -> Array:
    """The entries from which others are filled, with NaN for the rest.

    That leaves out placeholders, and entries that lie far out while most of their row does not.
    """
    rows, (low, high, centre, _) = placeholders.as_nan(rows), placeholders
    # A column of few values has no centre, but its slopes are the least fit to be extended.
    lacks_centre, centre = np.isnan(centre) & (low < high), centre.copy()
    centre[lacks_centre] = (low[lacks_centre] + high[lacks_centre]) / 2
    is_far = placeholders._replace(centre=centre).is_far(rows)
    are_few = 2 * is_far.sum(axis=1) < np.sum(~np.isnan(rows), axis=1)
    return np.where(is_far & are_few[:, None], np.nan, rows)


class FillMeans(jobs.Impute):
    """The whole output of `transform`, so that every container takes the same route."""

    def __init__(self, model: Model, dtype: Any, columns: Columns) -> None:
        super().__init__(model, dtype)
        self.columns = columns
        self.outputs = [((int(columns.is_kept.sum() + columns.has_indicator.sum()),), dtype)]

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        found = super().run(form, engine, self.columns.modelled(rows))
        return self._output(rows, found[0]), found[1]

    def _output(self, rows: Array, modelled: Array) -> Array:
        columns, is_missing, values = self.columns, np.isnan(rows), np.zeros_like(rows)
        values[:, columns.is_modelled] = modelled
        filled = np.where(is_missing, np.clip(values, columns.low, columns.high), rows)
        return np.hstack([filled[:, columns.is_kept], is_missing[:, columns.has_indicator]])


class FillDraws(FillMeans):
    """Like `FillMeans`, with draws from the predictive distribution. It takes `numbered` rows."""

    def __init__(self, model: Model, dtype: Any, columns: Columns, seed: int) -> None:
        super().__init__(model, dtype, columns)
        self.request, self.seed = Request(Task.DRAW), seed

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        # A row's values and number seed its draw, which so depends on no block and no thread.
        digests = (sha256(row.tobytes()).digest() for row in np.nan_to_num(rows, nan=np.inf))
        rngs = [np.random.default_rng([self.seed, *np.frombuffer(d, "<u4")]) for d in digests]
        rows, is_modelled = rows[:, :-1], self.columns.is_modelled
        low, high = self.columns.low[is_modelled], self.columns.high[is_modelled]
        filled, converged = self.columns.modelled(rows), np.ones(len(rows), bool)
        wanted = np.isnan(filled)
        # An entry outside its bounds is drawn again, given all the others of its row.
        for _ in range(_MAX_DRAWS):
            if not len(index := np.flatnonzero(wanted.any(axis=1))):
                break
            given = np.where(wanted[index], np.nan, filled[index])
            found = engine.draw(form.standard_rows(given), [rngs[i] for i in index])
            filled[index] = np.where(wanted[index], form.model_rows(found.values), given)
            converged[index] &= found.converged
            wanted &= (filled < low) | (filled > high)
        return self._output(rows, filled), converged


def numbered(table: Rows) -> Rows:
    """The rows with their numbers as a last column, so that equal rows can be told apart."""
    numbers = np.arange(table.n_rows, dtype=float)[:, None]
    if sparse.issparse(table.X):
        return Rows(sparse.hstack([table.X, numbers], format="csr"))
    return read_container(np.concatenate([table.X, numbers], axis=1))
