"""Each step's batch, and reading remote batches ahead of their steps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, repeat

import numpy as np

from .._data.prefetch import MAX_ENTRIES, Prefetched
from .._data.rows import Rows
from .._types import Array
from .plan import Plan
from .state import Purpose, State

BLOCK = 128  # rows: a batch is shared among threads in blocks of this many
_MAX_LOCAL_SIZE = 2**22  # atoms × features, above which steps run on the workers
_STEPS_AHEAD = 256


def draw(state: State, plan: Plan, data: Rows) -> Array:
    """The indices of this step's rows."""
    return data.draw(plan.batch_size, state.rng(Purpose.BATCH))


def sources(state: State, plan: Plan, data: Rows) -> Iterator[Rows]:
    """The rows to give to this step and to each one after it.

    A round trip to a scheduler takes longer than a step of any but the largest models. Batches
    depend only on the seed and the step, so many can be fetched in one trip.
    """
    if not data.is_remote or state.atoms.size > _MAX_LOCAL_SIZE:
        yield from repeat(data)
    if data.n_rows * data.n_features <= MAX_ENTRIES:
        yield from repeat(Prefetched(data, [np.arange(data.n_rows)]))
    n_steps = int(np.clip(MAX_ENTRIES // (plan.batch_size * data.n_features), 1, _STEPS_AHEAD))
    for first in count(state.step, n_steps):
        ahead = (replace(state, step=step) for step in range(first, first + n_steps))
        yield from repeat(Prefetched(data, (draw(each, plan, data) for each in ahead)), n_steps)
