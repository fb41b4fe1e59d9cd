"""One step of learning, and the two loops around it: over a data set, and over a stream."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._inference.ep import sweep_cost
from .._model import Array
from .._rows import Rows
from . import hyperparameters, map_stage, marginal_stage, schedule
from .moments import Moments
from .start import enter, first_state, resume, warm_up_model
from .state import Plan, State

LOSS_EVERY = 10  # steps
_MONITOR_WORK = 6e7  # multiplications for one point of the loss curve, roughly
_MONITOR_RANGE = (2, 256)
_SIDE_BATCH = 64  # rows for beta and sigma while MAP steps move the atoms
_BATCH, _SAMPLER, _MONITOR = 2, 3, 4  # purposes of random numbers


def _centred(function: Callable[[Array], Any], mean: Array, rows: Array) -> Any:
    return function(rows - mean)


def _along_sphere(slope: Array, atoms: Array) -> Array:
    return (slope - atoms * np.einsum("ij,ij->i", slope, atoms)[:, None]).ravel()


def step(
    state: State, plan: Plan, data: Rows, least_level: int = 0, streaming: bool = False
) -> State:
    """Learn from one batch of `data`."""
    level = max(state.level, least_level if state.stage != "warm-up" else 0)
    model, mean, rng = state.model(plan), state.mean(plan), state.rng(_BATCH)
    position, slope, new = [], [], state

    if state.stage != "marginal":
        coder = warm_up_model(state, plan) if state.stage == "warm-up" else model
        reach = state.reach if state.stage == "warm-up" else None
        task = partial(map_stage.statistics, coder, reach, plan.n_jobs)
        statistics = data.reduce(partial(_centred, task, mean), data.draw(plan.batch_size, rng))
        new = map_stage.update(new, plan, statistics, level)
        position.append(state.atoms.ravel())
        slope.append(_along_sphere(map_stage.gradient_in_nats(statistics), state.atoms))

    # A stream may end at any step, so its beta and sigma cannot wait for the warm-up to end.
    tunes = plan.learns_hyperparameters and (state.stage != "warm-up" or streaming)
    # Beside MAP steps, which are far cheaper, they move ten times a window.
    pause = (
        1 if state.stage == "marginal" else max(int(schedule.window_length(state, plan) / 10), 1)
    )
    tuning_slopes = np.zeros(3)
    if state.stage == "marginal" or (tunes and state.step % pause == 0):
        size = plan.batch_size if state.stage == "marginal" else min(plan.batch_size, _SIDE_BATCH)
        pair = hyperparameters.neighbours(model.density, plan)
        seed = int(state.rng(_SAMPLER).integers(2**63))
        ascent = partial(marginal_stage.gradient, model, pair, seed, plan.n_jobs)
        gradient = data.reduce(partial(_centred, ascent, mean), data.draw(size, rng))
        if state.stage == "marginal" and plan.fit_dict:
            new = marginal_stage.update(new, plan, gradient, level)
            position.append(state.atoms.ravel())
            slope.append(_along_sphere(gradient.atoms / gradient.n_rows, state.atoms))
        if tunes:
            new = hyperparameters.update(new, plan, gradient, level, pair)
            tuning_slopes = pause * hyperparameters.slopes(plan, gradient)
    if tunes:
        position.append(hyperparameters.position(state, plan))
        slope.append(tuning_slopes)

    new = schedule.record(new, np.concatenate(position), np.concatenate(slope))
    return schedule.review(replace(new, step=state.step + 1), plan)


def monitor_rows(state: State, plan: Plan, data: Rows) -> Array:
    """The fixed rows on which the loss curve is measured."""
    size = int(np.clip(_MONITOR_WORK / sweep_cost(*state.atoms.shape), *_MONITOR_RANGE))
    size = size if plan.marginal else _MONITOR_RANGE[1]
    return data.take(data.draw(size, np.random.default_rng([state.seed, 0, _MONITOR])))


def loss(state: State, plan: Plan, rows: Array) -> float:
    """The objective of the plan's ``fit_method``."""
    stage = marginal_stage if plan.marginal else map_stage
    return stage.loss(state.model(plan), rows - state.mean(plan))


def _with_loss(state: State, plan: Plan, rows: Array) -> State:
    if len(state.losses) * LOSS_EVERY > state.step:
        return state
    return replace(state, losses=(*state.losses, loss(state, plan, rows)))


def _is_finished(plan: Plan) -> bool:
    return not (plan.fit_dict or plan.learns_hyperparameters)


def begin(plan: Plan, data: Rows, given: Array | None, seed: int, previous: State | None) -> State:
    """The state from which `fit` sets out, after one pass over the data."""
    moments = data.fold(Moments.of, Moments.merge)
    if previous is None:
        rows = data.take(
            data.draw(max(plan.n_atoms, _MONITOR_RANGE[1]), np.random.default_rng(seed))
        )
        state = first_state(plan, moments, rows, given, seed)
    else:
        state = resume(replace(previous, moments=moments, waiting=np.zeros((0, 0))), plan, given)
        if state.converged:  # the data or the parameters may have changed since
            state = replace(state, level=min(state.level, 1))
    return replace(state, converged=_is_finished(plan))


def fit(state: State, plan: Plan, data: Rows, monitor: Array, max_steps: int) -> Iterator[State]:
    """Yield the state after each step, until it converges or the steps run out."""
    for done in range(max_steps):
        if state.converged:
            return
        # A short budget still gets its final stage, and ends on small steps.
        if state.stage == "warm-up" and 3 * done >= max_steps > 1:
            state = enter(state, plan.final_stage)
        least_level = (done > 0.75 * max_steps) + (done > 0.9 * max_steps)
        state = step(_with_loss(state, plan, monitor), plan, data, least_level)
        yield state


def stream(
    state: State | None, plan: Plan, data: Rows, given: Array | None, seed: int
) -> Iterator[State]:
    """Yield the state after each piece of `data`. Rows short of a batch wait for the next call.

    So the model depends on the order of the rows, and not on how they were cut into calls.
    """
    start = 0
    while start < data.n_rows:
        waiting = np.zeros((0, 0)) if state is None else state.waiting
        stop = start + max(plan.batch_size - len(waiting), 0)
        rows = np.vstack([waiting.reshape(-1, data.n_features), data.take(slice(start, stop))])
        start, is_full = stop, len(rows) >= plan.batch_size
        # Until the first step, start afresh from all the rows so far.
        if state is None or (state.step == 0 and state.moments.n_rows == len(waiting)):
            state = first_state(plan, Moments.of(rows), rows, given, seed)
        else:
            moments = state.moments.merge(Moments.of(rows)) if is_full else state.moments
            state = resume(replace(state, moments=moments), plan, given)
        state = replace(state, waiting=rows[:0] if is_full else rows)
        if is_full and _is_finished(plan):
            state = replace(state, step=state.step + 1, converged=True)
        elif is_full:
            batch = Rows(rows)
            state = _with_loss(state, plan, monitor_rows(state, plan, batch))
            state = step(state, plan, batch, streaming=True)
        yield state
