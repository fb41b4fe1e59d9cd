"""The loop of `partial_fit`.

Rows short of a batch wait for the next call. So the model depends on the order of the rows, and
not on how they were cut into calls. Weights act twice: within a batch they set how often a row
is drawn, and a batch gets more or fewer steps as it is heavier or lighter than those before it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._types import Array
from . import batches, monitor, trainer, usage
from .gains import sizes
from .plan import Plan
from .starting.first_state import first_state
from .starting.resume import resume
from .starting.survey import Survey, survey
from .state import Backlog, Stage, State

_MAX_STEPS_PER_BATCH = 10
_USAGE_RATE = 0.3  # of the moving average of the explained variance


def stream(
    state: State | None, plan: Plan, data: Rows, weights: Array | None, seed: int
) -> Iterator[tuple[State, Array]]:
    """Yield the state and the latest rows after each batch, and after the rows that are left."""
    rows, own = np.zeros((0, data.n_features)), np.zeros(0)
    if state is not None:
        state = resume(state, plan)
        rows, own = (rows, own) if state.backlog is None else state.backlog[:2]
    for block, block_weights in _weighted_blocks(data, weights):
        rows, own = np.vstack([rows, block]), np.append(own, block_weights)
        while len(rows) >= (size := _batch_size(state, plan)):
            state = _learn(state, Backlog(rows[:size], own[:size], plan), seed)
            if state is not None:
                yield state, rows[:size]
            rows, own = rows[size:], own[size:]
    if len(rows) and not has_begun(state):  # until the first step, start afresh from all rows
        state = _start(survey(Rows(rows), own, plan), plan, seed)
    if len(rows) and state is not None:
        yield replace(state, backlog=Backlog(rows.copy(), own, plan)), rows


def without_backlog(state: State) -> State:
    """Learn from the waiting rows now. A saved model may not hold them."""
    return state if state.backlog is None else _learn(state, state.backlog, state.seed) or state


def has_begun(state: State | None) -> bool:
    """Whether the state rests on more than the rows that are still waiting."""
    return state is not None and (state.step > 0 or state.converged or state.backlog is None)


def _is_outweighed(state: State, n_rows: int) -> bool:
    return state.step <= 1 and not state.converged and 2 * state.moments.n_rows < n_rows


def _batch_size(state: State | None, plan: Plan) -> int:
    """Until the first step, the size that a stage takes unless it states its own."""
    return (state.stage if state is not None and has_begun(state) else Stage()).batch_size(plan)


def _weighted_blocks(data: Rows, weights: Array | None) -> Iterator[tuple[Array, Array]]:
    """Blocks without the rows of weight zero, and their weights."""
    for block in data.blocks():
        if weights is None:
            yield block, np.ones(len(block))
        else:
            own, weights = np.split(weights, [len(block)])
            yield block[own > 0], own[own > 0]


def _start(batch: Survey, plan: Plan, seed: int) -> State | None:
    """None if every row holds a placeholder."""
    if not batch.moments.n_rows:
        return None
    return _with_usage(first_state(plan, batch, seed), plan, batch.rows)


def _learn(state: State | None, backlog: Backlog, seed: int) -> State | None:
    """From one batch, which includes the state's own backlog."""
    rows, weights, plan = backlog
    # A stream that was saved after its first few rows has made a poor start on them.
    if state is None or not has_begun(state) or _is_outweighed(state, len(rows)):
        batch = survey(Rows(rows), weights, plan)
        if (new := _start(batch, plan, seed)) is None:
            return None
        state = resume(replace(new, noise_share=(state or new).noise_share), plan)
    else:
        batch = survey(Rows(rows), weights, plan, state.placeholders, state.moments)
        n_wild = state.n_wild + batch.n_wild
        state = replace(state, placeholders=batch.placeholders, n_wild=n_wild, backlog=None)
        if not batch.moments.n_rows:
            return state
        if plan.learns.gains:
            index = np.arange(batch.rows.n_rows)
            kept = batch.rows.take(index), batch.rows.weights_of(index)
            moments = sizes.merged(state.moments, *kept, plan.center, plan.noise.per_feature)
        else:
            moments = state.moments.merge(batch.moments)
        state = resume(replace(state, moments=moments), plan)
        if state.step % monitor.LOSS_EVERY == 0 or state.explained_variance is None:
            state = _with_usage(state, plan, batch.rows)
    if not plan.learns.anything:
        return replace(state, step=state.step + 1, converged=True)
    usual_weight = state.moments.weight / state.moments.n_rows
    owed = min(batch.moments.weight / batch.moments.n_rows / usual_weight, _MAX_STEPS_PER_BATCH)
    owed += state.steps_owed
    for _ in range(round(owed)):
        if monitor.is_due(state):
            watched = monitor.draw_rows(state, batch.rows, plan.marginal)
            state = monitor.with_loss(state, watched, plan.marginal)
        state = trainer.step(state, plan, batch.rows)
    return replace(state, steps_owed=owed - round(owed))


def _with_usage(state: State, plan: Plan, rows: Rows) -> State:
    used = usage.measure(state, rows, plan.code_request, plan.n_jobs, batches.LEAST_BATCH)
    shares = used.explained_variance
    if (before := state.explained_variance) is not None:
        shares = before + _USAGE_RATE * (shares - before)
    return replace(state, explained_variance=shares)
