"""One step of learning, and the loop of `fit` around it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._types import Array
from . import batches, fixed_atoms, monitor, schedule
from .atoms import without_columns
from .gains import batch as with_gains
from .plan import Plan
from .starting.first_state import first_state
from .starting.resume import resume
from .starting.survey import Survey, sample_size
from .state import Backlog, State
from .updates import noise


def step(state: State, plan: Plan, data: Rows, least_level: int = 0) -> State:
    """Learn from one batch of `data`."""
    learn = with_gains.step if plan.learns_gains else state.stage.step
    new, slopes = learn(state, plan, data, max(state.progress.level, least_level))
    new = replace(new, step=state.step + 1, progress=schedule.record(new.progress, slopes))
    if (
        plan.fit_dict
        and plan.noise_per_feature
        and (idle := noise.idle_columns(new.moments, plan)).any()
    ):
        new = replace(new, atoms=without_columns(new.atoms, idle))
    new = fixed_atoms.restored(new, plan)
    return schedule.review(new, plan, may_stop_soon=plan.streaming or least_level > 0)


def begin(plan: Plan, data: Survey, seed: int, previous: State | None) -> State:
    """The state from which `fit` sets out."""
    if previous is None:
        count = max(plan.n_atoms, sample_size(data.rows.n_features))
        sample = data.rows.take(data.rows.draw(count, np.random.default_rng(seed)))
        state = first_state(plan, data.moments, sample, seed)
    else:
        moments = data.moments
        if plan.learns_gains and previous.mean_weights is not None:  # the mean has been learned
            moments = moments._replace(means=previous.moments.means) if plan.center else moments
        state = resume(replace(previous, moments=moments, backlog=Backlog()), plan)
        if state.converged:  # the data or the parameters may have changed since
            progress = replace(state.progress, level=min(state.progress.level, 1))
            state = replace(state, progress=progress, mean_weights=None)
    return replace(
        state, converged=not plan.learns_anything, n_wild=data.n_wild, explained_variance=None
    )


def fit(state: State, plan: Plan, data: Rows, watched: Array, max_steps: int) -> Iterator[State]:
    """Yield the state after each step, until it converges or the steps run out."""
    for done, rows in zip(range(max_steps), batches.sources(state, plan, data), strict=False):
        if state.converged:
            return
        # A short budget still gets its final stage, and ends on small steps.
        budget_used = done / max_steps
        state = monitor.with_loss(state.stage.hurry(state, plan, budget_used), plan, watched)
        state = step(state, plan, rows, least_level=(budget_used > 0.75) + (budget_used > 0.9))
        yield state
