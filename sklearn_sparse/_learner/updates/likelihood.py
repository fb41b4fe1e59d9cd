"""The log-likelihood and its gradient on a batch."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.rows import Rows, block_size
from ..._engines.choose import choose_engine
from ..._engines.ep.frames import SingularFrame
from ..._engines.gains.engine import engine_for
from ..._engines.gibbs import BlockGibbs
from ..._engines.interface import Gradient, Neighbours, Request, Task
from ..._model.standard import Problem, StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from ..batches import BLOCK
from ..plan import Plan
from ..sparse_batch import WIDE, SparseBatch
from ..state import Purpose, State

_BLOCK_WORK = 2**24  # multiplications, up to which a block grows
_MANY_HOLES = 0.1  # as a share of the rows
_RARE_HOLES = 0.01  # as a share of the entries


def loss(form: StandardForm, rows: Array) -> float:
    """The cross-entropy, in nats per row."""
    engine = engine_for(form, Request(Task.LIKELIHOOD, rough=True))

    def of_block(block: slice) -> float:
        standard = engine.likelihood(form.standard_rows(rows[block])).log_density
        return float(np.sum(standard + form.log_jacobian(rows[block])))

    return -sum(map_blocks(of_block, len(rows), engine.block_rows)) / len(rows)


def gradient(
    state: State, plan: Plan, neighbours: Neighbours, data: Rows, index: Array
) -> Gradient:
    """The gradient on the rows `index` of `data`, computed where those rows lie."""
    form = StandardForm(state.model(plan))
    if neighbours:
        neighbours = form.standard_density(neighbours[0]), form.standard_density(neighbours[1])
    seed = int(state.rng(Purpose.SAMPLER).integers(2**63))
    # Neither a sampler nor a sigma for each column can work within the atoms' span alone.
    is_sampled = BlockGibbs.handles(form.problem, Request(Task.GRADIENT))
    needs_columns = is_sampled or (plan.learns_noise and plan.noise_per_feature)
    if not needs_columns and (rows := SparseBatch.take(data, index, form)):
        return _gradient_of_sparse_rows(form.problem, neighbours, seed, plan.n_jobs, rows)
    return data.reduce(partial(_gradient_of_rows, form, neighbours, seed, plan.n_jobs), index)


def _gradient_of_rows(
    form: StandardForm, neighbours: Neighbours, seed: int, n_jobs: int | None, rows: Array
) -> Gradient:
    rows = _with_rare_holes_drawn(form, rows, seed)
    many_holes = bool(np.isnan(rows).any(axis=1).mean() > _MANY_HOLES)
    engine = choose_engine(form.problem, Request(Task.GRADIENT, many_holes))

    def of_block(block: slice) -> Gradient:
        rng = np.random.default_rng([seed, block.start])
        return engine.gradient(form.standard_rows(rows[block]), neighbours, rng)

    size = min(max(BLOCK, _BLOCK_WORK // engine.row_cost), block_size(max(form.model.atoms.shape)))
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


def _with_rare_holes_drawn(form: StandardForm, rows: Array, seed: int) -> Array:
    """In wide rows, replace rare holes by the MAP code's prediction plus noise.

    Each pattern of holes would need its own inference, although the rest of such a row determines
    its code so well that this is nearly an exact draw from the posterior.
    """
    atoms, missing = form.problem.atoms, np.isnan(rows)
    if rows.shape[1] < WIDE * len(atoms) or not 0 < missing.mean() < _RARE_HOLES:
        return rows
    codes = choose_engine(form.problem, Request(Task.CODES)).codes(form.standard_rows(rows)).values
    which, columns = np.nonzero(missing)
    drawn = np.einsum("ij,ji->i", codes[which], atoms[:, columns])
    drawn += np.random.default_rng(seed).standard_normal(len(which))
    sigmas = np.broadcast_to(form.model.sigma, rows.shape[1])
    rows = rows.copy()
    rows[missing] = drawn * sigmas[columns] + form.model.mean[columns]
    return rows
