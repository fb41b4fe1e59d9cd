"""The atoms' step on a squared error: block coordinate descent on running statistics.

Reference: Mairal, Bach, Ponce and Sapiro (2010), "Online learning for matrix factorization and
sparse coding".
"""

import math
from typing import NamedTuple

from ..._kernels.compile import kernel
from ..._kernels.linalg import combine
from ..._kernels.simd import padded
from ..._types import Array
from .. import schedule
from ..plan import Plan
from ..state import Stage, State
from . import redraw
from .map_statistics import BatchStatistics

_OVERSHOOT = 1.5  # of each atom's move; below 2 it still descends
_ROWS_PER_ATOM = 10  # how far back the running statistics go, at the highest rate
_REDRAW_EVERY = 5  # steps, in which a new atom can earn its place


class RunningStatistics(NamedTuple):
    """This update's memory: moving averages per row, with the gradient at the current atoms."""

    code_products: Array
    gradient: Array


def batch_weight(n_rows: int, n_atoms: int, rate: float) -> float:
    """The weight of a batch of `n_rows` in the running statistics."""
    return rate * min(n_rows / (_ROWS_PER_ATOM * n_atoms), 0.5)


def window_rows(state: State) -> float:
    """Long enough for the running statistics to turn over at the lowest rate."""
    turnover = _ROWS_PER_ATOM * len(state.atoms) / schedule.rate(Stage.n_levels - 1)
    return max(schedule.affordable_rows(2 * state.moments.n_rows, state), turnover)


def update(
    atoms: Array,
    memory: RunningStatistics | None,
    batch: BatchStatistics,
    state: State,
    plan: Plan,
    rate: float,
) -> tuple[Array, RunningStatistics]:
    """Fold a batch into the running statistics, and refit each atom in turn."""
    # The first batches are coded with poor atoms, and are forgotten faster.
    weight = max(batch_weight(batch.n_rows, len(atoms), rate), 3 / (3 + state.step))
    weight = weight if memory else 1.0
    products = batch.code_products * (weight / batch.n_rows)
    gradient = batch.gradient * (weight / batch.n_rows)
    if memory:
        products += (1 - weight) * memory.code_products
        gradient += (1 - weight) * memory.gradient
    is_fixed = state.is_fixed(plan)
    moved, gradient = refit_atoms(atoms, products, gradient, is_fixed, plan.positive_dict)
    if rate == 1 and (state.step + 1) % _REDRAW_EVERY == 0:
        wasted = redraw.unused_atoms(products.diagonal(), is_fixed)
        new = redraw.overwrite(moved, wasted, batch.spares, state, plan)
        products[new] = products[:, new] = gradient[new] = 0
    return moved, RunningStatistics(products, gradient)


def refit_atoms(
    atoms: Array, products: Array, gradient: Array, is_fixed: Array, positive: bool
) -> tuple[Array, Array]:
    """One pass over the free atoms. Returns the atoms, and the gradient where they now are."""
    moved, moves = atoms.copy(), padded(*atoms.shape)
    _descend(products, gradient, is_fixed, positive, moved, moves, padded(atoms.shape[1]))
    return moved, gradient - products @ moves[: len(atoms), : atoms.shape[1]]


@kernel
def _descend(
    products: Array,
    gradient: Array,
    is_fixed: Array,
    positive: bool,
    atoms: Array,
    moves: Array,
    target: Array,
) -> None:
    """Given the others, the best unit atom points along ``A_jj b_j + gradient_j − A_j · moves``."""
    n_features = atoms.shape[1]
    for j in range(len(atoms)):
        if is_fixed[j]:
            continue
        combine(target, products[j], moves, j, 0, n_features)
        total = 0.0
        for f in range(n_features):
            value = atoms[j, f] + _OVERSHOOT * (gradient[j, f] - target[f]) / products[j, j]
            target[f] = 0.0 if positive and value < 0 else value
            total += target[f] ** 2
        if 0 < total < math.inf:  # else the atom has never been used
            for f in range(n_features):
                moved = target[f] / math.sqrt(total)
                moves[j, f], atoms[j, f] = moved - atoms[j, f], moved
