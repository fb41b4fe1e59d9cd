"""The loop of `partial_fit`.

Rows short of a batch wait for the next call. So the model depends on the order of the rows, and
not on how they were cut into calls. Weights act twice: within a batch they set how often a row
is drawn, and a batch gets more or fewer steps as it is heavier or lighter than those before it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from .._data.rows import Rows
from .._types import Array
from . import monitor, trainer, usage
from .gains import sizes
from .plan import Plan
from .starting.first_state import first_state
from .starting.resume import resume
from .starting.survey import Survey, survey
from .state import Backlog, State

_MAX_STEPS_PER_BATCH = 10
_USAGE_RATE = 0.3  # of the moving average of the explained variance


def stream(
    state: State | None, plan: Plan, data: Rows, weights: Array | None, seed: int
) -> Iterator[tuple[State, Array]]:
    """Yield the state and the latest rows after each piece of `data`."""
    for block, block_weights in _joined(_weighted_blocks(data, weights), plan.batch_size):
        start = 0
        while start < len(block):
            backlog = Backlog() if state is None else state.backlog
            stop = start + max(plan.batch_size - len(backlog.rows), 0)
            rows = np.vstack([backlog.rows.reshape(-1, data.n_features), block[start:stop]])
            row_weights = np.concatenate([backlog.weights, block_weights[start:stop]])
            state = _absorb(state, plan, Backlog(rows, row_weights, backlog.steps), seed)
            start = stop
            yield state, rows


def _weighted_blocks(data: Rows, weights: Array | None) -> Iterator[tuple[Array, Array]]:
    """Blocks without the rows of weight zero, and their weights."""
    for block in data.blocks():
        if weights is None:
            yield block, np.ones(len(block))
        else:
            own, weights = np.split(weights, [len(block)])
            yield block[own > 0], own[own > 0]


def _joined(blocks: Iterator[tuple[Array, Array]], count: int) -> Iterator[tuple[Array, Array]]:
    """Runs of `count` rows or more, since each piece short of a batch costs a copy of the atoms."""
    held: list[tuple[Array, Array]] = []
    for block in chain(blocks, [None]):
        held += [block] if block else []
        if held and (block is None or sum(len(weights) for _, weights in held) >= count):
            yield np.vstack([rows for rows, _ in held]), np.concatenate([each for _, each in held])
            held = []


def _absorb(state: State | None, plan: Plan, backlog: Backlog, seed: int) -> State:
    """Learn from the `backlog`, which includes the state's own, if it fills a batch."""
    is_full = len(backlog.rows) >= plan.batch_size
    if state is not None and has_begun(state) and not is_full:
        return replace(resume(state, plan), backlog=backlog)
    if state is not None and has_begun(state):
        batch = survey(Rows(backlog.rows), backlog.weights, plan, state.moments)
        if plan.learns_gains:
            moments = sizes.merged(state.moments, backlog.rows, backlog.weights, plan)
        else:
            moments = state.moments.merge(batch.moments)
        state = resume(replace(state, moments=moments, n_wild=state.n_wild + batch.n_wild), plan)
    else:  # until the first step, start afresh from all the rows so far
        batch = survey(Rows(backlog.rows), backlog.weights, plan)
        state = first_state(plan, batch.moments, batch.rows.take(slice(None)), seed)
        state = replace(state, n_wild=batch.n_wild)
    if state.step % monitor.LOSS_EVERY == 0 or state.explained_variance is None:
        state = _with_usage(state, plan, batch.rows)
    return _learn(state, plan, batch, backlog.steps) if is_full else replace(state, backlog=backlog)


def has_begun(state: State) -> bool:
    """Whether the state rests on more than the rows that are still waiting."""
    n_seen = state.moments.n_rows + state.n_wild
    return state.step > 0 or state.converged or n_seen != len(state.backlog.rows)


def _learn(state: State, plan: Plan, batch: Survey, owed: float) -> State:
    if not plan.learns_anything:
        return replace(state, step=state.step + 1, converged=True, backlog=Backlog())
    usual_weight = state.moments.weight / state.moments.n_rows
    owed += min(batch.moments.weight / batch.moments.n_rows / usual_weight, _MAX_STEPS_PER_BATCH)
    for _ in range(round(owed)):
        state = monitor.with_loss(state, plan, monitor.draw_rows(state, plan, batch.rows))
        state = trainer.step(state, plan, batch.rows)
    return replace(state, backlog=Backlog(steps=owed - round(owed)))


def _with_usage(state: State, plan: Plan, rows: Rows) -> State:
    shares, before = usage.measure(state, plan, rows).explained_variance, state.explained_variance
    if before is not None:
        shares = before + _USAGE_RATE * (shares - before)
    return replace(state, explained_variance=shares)
