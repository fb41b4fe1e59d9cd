"""One step under learned gains."""

from dataclasses import replace

import numpy as np

from ..._data.rows import Rows
from ..._engines.gains.curves import CurveFinder, Curves
from ..._engines.gains.posterior import Points, estimate, posterior
from ..._model.gains import FLOOR
from ..._model.standard import StandardForm
from ..._parallel import map_blocks
from ..._types import Array
from ..batches import BLOCK
from ..plan import Plan
from ..stages.lasso import LassoStage
from ..state import GradientAt, Purpose, State
from ..updates.scales import rate_at
from . import prior, sizes

_PRIOR_RATE, _MEAN_RATE = 0.5, 0.1  # a batch's weight in each running average, at the highest rate


def step(
    state: State, plan: Plan, data: Rows, index: Array, level: int
) -> tuple[State, list[GradientAt]]:
    """Give the stage a levelled batch, and learn the gains' prior and the mean from it."""
    assert state.gains is not None
    rows, rate = data.take(index), rate_at(level)
    gains, own_gradients, is_search = state.gains, [], state.stage.is_warm_up
    if plan.streaming or not is_search:  # else beta and sigma are not fitted yet
        curves = _curves(state, rows, plan.n_jobs, rough=True).lowered(gains.offset)
        points = posterior(curves, prior.widened(gains))
        shares = prior.batch_shares(gains, points)
        own_gradients = [] if plan.learns.atoms else [prior.gradient_at(gains, shares)]
        gains = prior.update(gains, shares, _PRIOR_RATE * rate, state.moments.n_rows)
    if is_search:
        # To a model that lacks an atom, the rows that hold it look loud. They would be turned
        # down, and the atom never found.
        drawn = expected = _log_sizes(state, rows)
        is_flat = drawn <= FLOOR
    else:
        (drawn, is_flat), expected = _draw(points, state.rng(Purpose.GAINS)), points.mean
        # With an offset that is one step old, it and sigma would chase each other in circles.
        drawn = drawn - (gains.offset - state.gains.offset)

    new, gradients, is_kept = state, own_gradients, ~sizes.is_extra_copy(rows)
    rows, drawn, expected, is_flat = (part[is_kept] for part in (rows, drawn, expected, is_flat))
    if plan.learns.atoms or plan.learns.hyperparameters:
        batch = sizes.as_batch(rows, state.mean, drawn, is_flat)
        new, gradients = state.stage.step(state, plan, Rows(batch), np.arange(len(batch)), level)
        gradients = gradients and gradients + own_gradients
    new = replace(new, gains=gains)
    return _move_mean(new, rows, expected, _MEAN_RATE * rate) if state.center else new, gradients


def as_levelled(state: State, rows: Array) -> Array:
    """At the gains that `transform` uses. Under equal gains, the rows as they are."""
    if state.gains is None:
        return rows
    gains = estimate(_curves(state, rows), state.gains)
    return sizes.levelled(rows, state.mean, np.log(gains))


def _log_sizes(state: State, rows: Array) -> Array:
    """As the search sees the rows, or its whitening would make rows of mere noise the largest."""
    if not (isinstance(state.stage, LassoStage) and (whitening := state.stage.whitening)):
        return sizes.log_gains(rows, state.moments, state.center, state.noise_per_feature)
    seen = whitening.apply((rows - state.mean) / state.column_scales)
    return sizes.log_sizes(seen / (state.scaled_moments.spread * whitening.power_ratio**0.5))


def _curves(state: State, rows: Array, n_jobs: int | None = 1, rough: bool = False) -> Curves:
    form = StandardForm(state.model)
    finder, standard = CurveFinder(form.problem, rough), form.standard_rows(rows)
    parts = map_blocks(lambda block: finder.find(standard[block]), len(rows), BLOCK, n_jobs)
    return Curves(*map(np.concatenate, zip(*parts, strict=True)))


def _draw(points: Points, rng: np.random.Generator) -> tuple[Array, Array]:
    """A log gain for each row, and whether it is from the component for flat rows."""
    n_rows, _, n_points = points.places.shape
    running = np.cumsum(points.weights.reshape(n_rows, -1), axis=1)
    chosen = np.sum(running[:, :-1] < rng.random((n_rows, 1)), axis=1)
    return points.places.reshape(n_rows, -1)[np.arange(n_rows), chosen], chosen < n_points


def _move_mean(state: State, rows: Array, log_gains: Array, rate: float) -> State:
    """A running mean in which each row counts by its precision, so quiet rows count most."""
    weights, gaps = np.exp(-2 * log_gains) / len(rows), rows - state.moments.means
    batch = weights @ ~np.isnan(gaps)
    before = batch if state.mean_weights is None else state.mean_weights
    totals = before + rate * (batch - before)
    change = rate * (weights @ np.nan_to_num(gaps)) / np.where(totals > 0, totals, 1)
    moments = state.moments._replace(means=state.moments.means + change)
    return replace(state, moments=moments, mean_weights=totals)
