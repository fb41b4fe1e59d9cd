"""The gradient of the log-likelihood on a batch."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.rows import Rows, block_size
from ..._engines.choose import choose_engine
from ..._engines.ep.frames import SingularFrame
from ..._engines.gibbs import BlockGibbs
from ..._engines.interface import Engine, Gradient, Neighbours, Request, Task
from ..._engines.large.spectrum import SharedSpectrum
from ..._model.standard import Problem, StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from ..batches import BLOCK
from ..long_rows import Limit
from ..sparse_batch import WIDE, SparseBatch

_BLOCK_WORK = 2**25  # multiplications, up to which a block grows
_MANY_HOLES = 0.1  # as a share of the rows
_RARE_HOLES = 0.01  # as a share of the entries


@dataclass(frozen=True, eq=False)
class GradientFinder:
    """How a batch's gradient is to be found. It is sent to where the rows lie."""

    form: StandardForm
    neighbours: Neighbours  # in the standard form too
    limit: Limit
    seed: int
    n_jobs: int | None

    def of_batch(self, data: Rows, index: Array, needs_columns: bool) -> Gradient:
        """Unless it `needs_columns`, the noise's terms may be right only in their sum."""
        # Neither those nor a sampler can work within the atoms' span alone.
        needs_columns |= BlockGibbs.handles(self.form.problem, Request(Task.GRADIENT))
        if not needs_columns and (rows := SparseBatch.take(data, index, self.form, self.limit)):
            return self._of_sparse_rows(rows)
        return data.reduce(self._of_rows, index)

    def in_scales(self, rows: Array) -> Gradient:
        """In the widths and the noise of a crowded model. That in the atoms is left empty."""
        engine = SharedSpectrum(self.form.problem, Request(Task.GRADIENT))
        rows, size = self.limit.standard_rows(self.form, rows), min(engine.block_rows, BLOCK)
        return add_up(
            map_blocks(lambda part: engine.scale_gradient(rows[part]), len(rows), size, self.n_jobs)
        )

    def _of_block(self, engine: Engine, rows: Array, block: slice) -> Gradient:
        rng = np.random.default_rng([self.seed, block.start])
        return engine.gradient(rows, self.neighbours, rng)

    def _of_rows(self, rows: Array) -> Gradient:
        problem, rows = self.form.problem, self.limit.standard_rows(self.form, rows)
        _draw_rare_holes(problem, rows, self.seed)
        many_holes = bool(np.isnan(rows).any(axis=1).mean() > _MANY_HOLES)
        engine = choose_engine(problem, Request(Task.GRADIENT, many_holes))
        size = max(BLOCK, min(_BLOCK_WORK // engine.row_cost, len(rows) // 2))
        size = min(size, block_size(max(problem.atoms.shape)))
        parts = map_blocks(
            lambda block: self._of_block(engine, rows[block], block), len(rows), size, self.n_jobs
        )
        return add_up(parts)

    def _of_sparse_rows(self, rows: SparseBatch) -> Gradient:
        """The engine gets a row's part within the atoms' span, and a 1 in a column of its own.

        That column stands for the rest of the row. No atom reaches it, so the gradient there is the
        weight that the rest has in each atom's gradient. The noise's terms are right only in sum.
        """
        problem = self.form.problem
        axes = SingularFrame(problem.atoms, rough=True).axes
        inside, (n_features, rank) = rows.times(axes), axes.shape
        atoms = np.pad(problem.atoms @ axes, ((0, 0), (0, BLOCK)))
        engine = choose_engine(replace(problem, atoms=atoms), Request(Task.GRADIENT))

        def of_block(block: slice) -> Gradient:
            tagged = np.hstack([inside[block], np.eye(len(inside[block]), BLOCK)])
            return self._of_block(engine, tagged, block)

        parts = map_blocks(of_block, len(inside), BLOCK, self.n_jobs)
        weights = np.hstack([part.atoms[:, rank:] for part in parts])[:, : len(inside)]
        total = add_up(parts)
        outside = rows.squared_lengths().sum() - np.sum(inside**2)
        observed = total.noise_observed[:rank].sum() + outside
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
