"""MAP codes for any prior: run the fast method that fits, check it, and finish what fails."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._kernels.linalg import float32_error
from ..._kernels.simd import padded, padded_copy
from ..._model.standard import Problem
from ..._types import Array
from .. import gram
from ..interface import Codes, Engine, Request, Task
from . import active_set, fallback, newton
from .penalty import entry_rules, flat_table, tabulate

_MIN_SCREEN_FEATURES = 200  # with fewer, the product is too small a share of the time
# Each atom that enters costs a float64 product of its own, so screening pays only for sparse
# codes: while the largest possible correlation is within this multiple of the penalty.
_MAX_SCREEN_PULL = 12


class MapSolver(Engine):
    tasks = frozenset({Task.CODES})

    def __init__(self, problem: Problem, request: Request, sketch: bool = False) -> None:
        """A `sketch` finds only the large codes, and checks nothing: a start for a sampler."""
        super().__init__(problem, request)
        self.sketch = sketch
        density = problem.density
        self.squared_norms = np.einsum("ij,ij->i", problem.atoms, problem.atoms)[None]
        if density.is_laplace:
            self.table = flat_table(float(density.force(np.ones(1))[0]))
        else:
            self.table = tabulate(problem)
        self.longest = float(np.sqrt(self.squared_norms.max()))
        is_wide = problem.atoms.shape[1] >= _MIN_SCREEN_FEATURES
        may_screen = density.is_laplace and is_wide and 1e-8 < self.longest < 1e8
        self.screen = problem.atoms.astype(np.float32) if may_screen else None
        self.dictionary = gram.prepare(problem.atoms, with_transpose=not may_screen)
        self.rules = self._entry_rules(self.squared_norms, exact=not sketch)
        if not (self.table.concave or sketch):
            # float32 resolves the prior's curvature beside the atoms' unless the noise is tiny.
            longest = self.squared_norms.max()
            float32_is_enough = longest * density.width**2 < 1e4 and 1e-6 < longest < 1e6
            precision = np.float32 if float32_is_enough else np.float64
            self.rough = padded_copy(problem.atoms.T, precision)
            self.by_feature = padded(*self.rough.shape)
            self.by_feature[: problem.atoms.shape[1], : len(problem.atoms)] = problem.atoms.T

    @property
    def row_cost(self) -> int:
        """Too little to limit a block, which must be large for its matrix product to be fast."""
        return 1

    def _entry_rules(self, squared_norms: Array, exact: bool) -> tuple[Array, Array]:
        thresholds, slopes = np.full(
            (2, len(squared_norms), self.dictionary.by_feature.shape[1]), np.inf
        )
        rules = (
            (self.table.kink,) * 2
            if self.problem.density.is_laplace
            else entry_rules(self.table, squared_norms, exact)
        )
        thresholds[:, : len(self.problem.atoms)], slopes[:, : len(self.problem.atoms)] = rules
        return thresholds, slopes

    def codes(self, rows: Array) -> Codes:
        missing = np.isnan(rows)
        if not missing.any():
            return Codes(*self._encode(rows, None))
        codes, verified = np.empty((len(rows), len(self.problem.atoms))), np.empty(len(rows), bool)
        holed = missing.any(axis=1)
        codes[holed], verified[holed] = self._encode(np.nan_to_num(rows[holed]), ~missing[holed])
        if not holed.all():
            codes[~holed], verified[~holed] = self._encode(rows[~holed], None)
        return Codes(codes, verified)

    @cached_property
    def _with_transpose(self) -> gram.Dictionary:
        if self.screen is None:
            return self.dictionary
        return self.dictionary._replace(by_feature=padded_copy(self.problem.atoms.T))

    def _correlations(self, rows: Array) -> tuple[Array, Array]:
        """``B x``, padded, and for each row a bound on its error."""
        if self.screen is not None:
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            is_sparse = self.longest * lengths.mean() < _MAX_SCREEN_PULL * self.table.kink
            # The constant is for entries too small for float32.
            margins = float32_error(rows.shape[1]) * self.longest * lengths + 1e-25
            if lengths.max() < 1e15 and is_sparse:
                return padded_copy(rows.astype(np.float32) @ self.screen.T)[: len(rows)], margins
        return rows @ self._with_transpose.by_feature[: rows.shape[1]], np.zeros(len(rows))

    def _encode(self, rows: Array, observed: Array | None) -> tuple[Array, Array]:
        problem, table = self.problem, self.table
        positive, is_laplace = problem.density.positive, problem.density.is_laplace
        rules, norms, weights = self.rules, self.squared_norms, np.ones((1, rows.shape[1]))
        if observed is not None:
            weights = np.ascontiguousarray(observed, dtype=float)
            if not is_laplace:
                norms = weights @ problem.atoms.T**2
                rules = self._entry_rules(norms, exact=False)

        correlations, margins = self._correlations(rows)
        masks = weights[:0] if observed is None else weights
        block_of_rows = active_set.Correlations(
            correlations, np.ascontiguousarray(rows), margins, masks, *rules
        )
        dictionary = self.dictionary if observed is None else self._with_transpose
        # Where the penalty is not concave, this only picks the codes that start out large.
        start = table if table.concave else flat_table(0.0)
        codes, verified = active_set.solve(
            dictionary, block_of_rows, start, positive, problem.atoms.shape
        )
        if self.sketch:
            return np.where(verified[:, None], codes, 0), verified
        if not table.concave:
            codes[~verified] = 0
            block = newton.Block(rows, weights, norms)
            newton.refine(self.by_feature, self.rough, block, table, positive, codes)
        if not is_laplace:
            verified = fallback.is_stationary(problem, rows, observed, codes)

        for i in np.flatnonzero(~verified):
            seen = slice(None) if observed is None else observed[i]
            visible = replace(problem, atoms=problem.atoms[:, seen])
            codes[i], verified[i] = fallback.finish(visible, rows[i, seen], codes[i])
        return codes, verified
