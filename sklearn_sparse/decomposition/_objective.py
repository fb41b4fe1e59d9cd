"""scikit-learn's objective, and a step on it by the updates of `SparseCodingLearner`."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._data.rows import Rows
from .._learner.long_rows import Limit
from .._learner.stages.whitening import Whitening
from .._learner.updates import least_squares, wasted_atoms
from .._learner.updates.batch_sums import BatchSums, Coder
from .._learner.updates.record import Record
from .._model.model import Model
from .._types import Array
from .._vectors import normalised
from ..priors import Laplace
from ..priors._density import Density

_SAMPLE_ROWS = 1000  # from which the first atoms come
_EVENED_SHARE = 0.25  # of the principal axes, the strongest, which are made equally strong


class Objective(NamedTuple):
    """``|X − S B|² / 2 + alpha |S|₁``, with atoms of unit length."""

    alpha: float
    positive_code: bool
    positive_dict: bool
    n_jobs: int | None
    seed: int

    def first_atoms(self, X: Array, n_atoms: int, given: Array | None, is_whole: bool) -> Array:
        """The `given` atoms, or else those that `X` suggests, or else random ones. None is zero.

        `X` is either the whole of the data, or the first batch of a stream.
        """
        rng = np.random.default_rng(self.seed)
        atoms = self.feasible(rng.uniform(self.positive_dict - 1, 1, (n_atoms, X.shape[1])))
        sample = np.asarray(X[rng.permutation(len(X))[: max(n_atoms, _SAMPLE_ROWS)]], float)
        suggested = self._suggest(sample, n_atoms, is_whole and len(X) < _SAMPLE_ROWS)
        for better in [self.feasible(suggested)] + ([] if given is None else [given]):
            usable = np.flatnonzero(self.feasible(better[:n_atoms]).any(axis=1))
            atoms[usable] = better[usable]
        return atoms

    def _suggest(self, sample: Array, n_atoms: int, is_scarce: bool) -> Array:
        """Rows, partly whitened so that a strong direction does not make them all alike.

        Scarce rows are overfitted less from their principal axes, if there are enough of those.
        """
        if is_scarce and len(sample) <= n_atoms:  # an atom for each row is the optimum
            return sample
        rank = min(n_atoms, *sample.shape)
        unit = np.ldexp(1.0, np.frexp(np.abs(sample).max())[1])  # the SVD takes fifth powers
        _, sizes, axes = randomized_svd(sample / unit, rank, n_iter=2, random_state=self.seed)
        if is_scarce and n_atoms < sample.shape[1] and not self.positive_code:
            return axes
        level = sizes[int(_EVENED_SHARE * np.count_nonzero(sizes > 1e-6 * sizes[0]))]
        strong = sizes > level
        return Whitening(axes[strong], level / sizes[strong], 1.0).apply(sample[:n_atoms])

    def feasible(self, atoms: Array) -> Array:
        atoms = np.asarray(atoms, float, order="C")
        return normalised(atoms.clip(0) if self.positive_dict else atoms)[0]

    def measure(self, atoms: Array, rows: Array) -> tuple[BatchSums, float]:
        """The sums over the rows' best codes, and the objective at those codes."""
        density = Density(Laplace(), self.alpha, self.positive_code)
        model = Model(atoms, density, 1.0, np.zeros(rows.shape[1]), np.ones(len(atoms)))
        batch = Coder(model, Limit(np.inf), self.n_jobs).sums(Rows(rows), np.arange(len(rows)))
        # An atom in use has a correlation of ±alpha with the residual, so this is the penalty.
        return batch, float(batch.squared_errors.sum() / 2 + np.vdot(batch.gradient, atoms))

    def move(
        self, atoms: Array, batch: BatchSums, record: Record, weight: float, step: int
    ) -> tuple[Array, Record]:
        """Refit the atoms, and redraw unused ones. The batch replaces `weight` of the record."""
        record, is_fixed = record.after(batch, weight), np.zeros(len(atoms), bool)
        atoms, record = least_squares.refit(atoms, batch, record, is_fixed, self.positive_dict)
        unused = np.flatnonzero((record.uses == 0) & (record.n_rows >= len(atoms)))
        if not len(unused):
            return atoms, record
        rng = np.random.default_rng([self.seed, step])
        atoms, redrawn = wasted_atoms.redraw(atoms, unused, batch, self.positive_dict, rng)
        return atoms, record.judged(redrawn)
