"""One step of learning, and the loop of `fit` around it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.rows import Rows
from .._types import Array
from . import batches, fixed_atoms, monitor, schedule
from .atoms import without_columns
from .gains import batch as with_gains
from .plan import Plan
from .stages.lasso import LassoStage, final_stage
from .starting.first_state import first_state
from .starting.resume import resume
from .starting.survey import Survey
from .state import Purpose, State
from .updates import noise


def _draw(state: State, plan: Plan, data: Rows, step: int) -> Array:
    """The indices of that step's rows."""
    return data.draw(state.stage.batch_size(plan), replace(state, step=step).rng(Purpose.BATCH))


def step(state: State, plan: Plan, data: Rows, least_level: int = 0) -> State:
    """Learn from one batch of `data`."""
    learn = with_gains.step if plan.learns.gains else state.stage.step
    index = _draw(state, plan, data, state.step)
    new, gradients = learn(state, plan, data, index, max(state.progress.level, least_level))
    new = replace(new, step=state.step + 1, progress=schedule.record(new.progress, gradients))
    has_own_sigmas = plan.learns.atoms and new.noise_per_feature
    if has_own_sigmas and (idle := noise.idle_columns(new.moments, new.center)).any():
        new = replace(new, atoms=without_columns(new.atoms, idle))
    new = fixed_atoms.restored(new, plan)
    return schedule.review(new, plan, may_stop_soon=plan.streaming or least_level > 0)


def begin(plan: Plan, data: Survey, seed: int, previous: State | None) -> State:
    """The state from which `fit` sets out."""
    if previous is None:
        state = first_state(plan, data, seed)
    else:
        moments = data.moments
        if plan.learns.gains and previous.mean_weights is not None:  # the mean has been learned
            moments = moments._replace(means=previous.moments.means) if plan.center else moments
        state = resume(
            replace(previous, moments=moments, placeholders=data.placeholders, backlog=None), plan
        )
        if state.converged:  # the data or the parameters may have changed since
            progress = replace(state.progress, level=min(state.progress.level, 1))
            state = replace(state, progress=progress, mean_weights=None)
            if not np.array_equal(moments.scatter, previous.moments.scatter):
                state = replace(state, stage=final_stage(plan))  # the old data's anchors go
            if plan.unmixes and not plan.has_spike:  # parts that vary are the lasso's to move
                search = first_state(plan, data, seed).stage
                if isinstance(search, LassoStage) and search.variation:
                    state = state.enter(replace(search, began_at_random=False))
    return replace(
        state, converged=not plan.learns.anything, n_wild=data.n_wild, explained_variance=None
    )


def fit(state: State, plan: Plan, data: Rows, watched: Array, max_steps: int) -> Iterator[State]:
    """Yield the state after each step, until it converges or the steps run out."""
    source = batches.ReadAhead(data, state.atoms.size)
    for done in range(max_steps):
        if state.converged:
            return
        # A short budget still gets its final stage, and ends on small steps.
        budget_used = done / max_steps
        if state.stage.is_warm_up and budget_used >= 1 / 3:
            state = state.stage.finish(state, plan)
        if monitor.is_due(state):
            state = monitor.with_loss(state, watched, plan.marginal)
        draw = partial(_draw, state, plan, data)
        rows = source.rows_for(state.step, state.stage.batch_size(plan), draw)
        state = step(state, plan, rows, least_level=(budget_used > 0.75) + (budget_used > 0.9))
        yield state
