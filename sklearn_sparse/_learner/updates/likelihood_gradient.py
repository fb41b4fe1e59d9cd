"""The gradient of the log-likelihood on a batch."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.rows import Rows, block_size
from ..._engines.choose import choose_engine
from ..._engines.ep.frames import SingularFrame
from ..._engines.gibbs import BlockGibbs
from ..._engines.interface import Gradient, Neighbours, Request, Task
from ..._engines.large.spectrum import SharedSpectrum
from ..._model.standard import Problem, StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from ..batches import BLOCK
from ..long_rows import Limit
from ..plan import Plan
from ..sparse_batch import WIDE, SparseBatch
from ..state import State

_BLOCK_WORK = 2**25  # multiplications, up to which a block grows
_MIN_SHARED_FEATURES = 32  # with fewer, full EP is as quick as one shared variance, and exacter
_MANY_HOLES = 0.1  # as a share of the rows
_RARE_HOLES = 0.01  # as a share of the entries


def of_batch(
    state: State, plan: Plan, neighbours: Neighbours, data: Rows, index: Array
) -> Gradient:
    """The gradient on the rows `index` of `data`, computed where those rows lie."""
    form = StandardForm(state.model(plan))
    if neighbours:
        neighbours = form.standard_density(neighbours[0]), form.standard_density(neighbours[1])
    seed, limit = state.sampler_seed, state.row_limit(plan)
    if plan.hides_atoms and plan.n_features >= _MIN_SHARED_FEATURES:
        return _gradient_in_scales(form, limit, plan.n_jobs, data.take(index))
    # Neither a sampler nor a sigma for each column can work within the atoms' span alone.
    is_sampled = BlockGibbs.handles(form.problem, Request(Task.GRADIENT))
    needs_columns = is_sampled or (plan.learns_noise and plan.noise_per_feature)
    if not needs_columns and (rows := SparseBatch.take(data, index, form, limit)):
        return _gradient_of_sparse_rows(form.problem, neighbours, seed, plan.n_jobs, rows)
    return data.reduce(
        partial(_gradient_of_rows, form, neighbours, seed, limit, plan.n_jobs), index
    )


def _gradient_in_scales(
    form: StandardForm, limit: Limit, n_jobs: int | None, rows: Array
) -> Gradient:
    """In the widths and the noise. That in the atoms is left empty."""
    engine = SharedSpectrum(form.problem, Request(Task.GRADIENT))
    rows = limit.shrink(form.standard_rows(rows), form.unit)
    size = min(engine.block_rows, BLOCK)
    return add_up(
        map_blocks(lambda block: engine.scale_gradient(rows[block]), len(rows), size, n_jobs)
    )


def _gradient_of_rows(
    form: StandardForm,
    neighbours: Neighbours,
    seed: int,
    limit: Limit,
    n_jobs: int | None,
    rows: Array,
) -> Gradient:
    rows = limit.shrink(form.standard_rows(rows), form.unit)
    _draw_rare_holes(form.problem, rows, seed)
    many_holes = bool(np.isnan(rows).any(axis=1).mean() > _MANY_HOLES)
    engine = choose_engine(form.problem, Request(Task.GRADIENT, many_holes))

    def of_block(block: slice) -> Gradient:
        rng = np.random.default_rng([seed, block.start])
        return engine.gradient(rows[block], neighbours, rng)

    size = max(BLOCK, min(_BLOCK_WORK // engine.row_cost, len(rows) // 2))
    size = min(size, block_size(max(form.model.atoms.shape)))
    return add_up(map_blocks(of_block, len(rows), size, n_jobs))


def _gradient_of_sparse_rows(
    problem: Problem, neighbours: Neighbours, seed: int, n_jobs: int | None, rows: SparseBatch
) -> Gradient:
    """The engine gets a row's part within the atoms' span, and a 1 in a column of the row's own.

    That column stands for the rest of the row. No atom reaches it, so the gradient there is the
    weight that the rest has in each atom's gradient. Only the sums of the noise's terms are right.
    """
    axes = SingularFrame(problem.atoms, rough=True).axes
    inside, (n_features, rank) = rows.times(axes), axes.shape
    atoms = np.pad(problem.atoms @ axes, ((0, 0), (0, BLOCK)))
    engine = choose_engine(replace(problem, atoms=atoms), Request(Task.GRADIENT))

    def of_block(block: slice) -> Gradient:
        tagged = np.hstack([inside[block], np.eye(len(inside[block]), BLOCK)])
        return engine.gradient(tagged, neighbours, np.random.default_rng([seed, block.start]))

    parts = map_blocks(of_block, len(inside), BLOCK, n_jobs)
    weights = np.hstack([part.atoms[:, rank:] for part in parts])[:, : len(inside)]
    total = add_up(parts)
    observed = total.noise_observed[:rank].sum() + rows.squared_lengths().sum() - np.sum(inside**2)
    expected = total.noise_expected[:rank].sum() + len(inside) * (n_features - rank)
    return total._replace(
        atoms=(total.atoms[:, :rank] - weights @ inside) @ axes.T + rows.sums(weights),
        noise_observed=np.full(n_features, observed / n_features),
        noise_expected=np.full(n_features, expected / n_features),
    )


def _draw_rare_holes(problem: Problem, rows: Array, seed: int) -> None:
    """In wide rows, replace rare holes by the MAP code's prediction plus noise.

    Each pattern of holes would need its own inference, although the rest of such a row determines
    its code so well that this is nearly an exact draw from the posterior.
    """
    atoms, missing = problem.atoms, np.isnan(rows)
    if rows.shape[1] < WIDE * len(atoms) or not 0 < missing.mean() < _RARE_HOLES:
        return
    codes = choose_engine(problem, Request(Task.CODES)).codes(rows).values
    which, columns = np.nonzero(missing)
    drawn = np.einsum("ij,ji->i", codes[which], atoms[:, columns])
    rows[missing] = drawn + np.random.default_rng(seed).standard_normal(len(which))
