"""MAP codes for any prior: run the fast method that fits, check it, and finish what fails."""

import numpy as np
from scipy import sparse

from ..._kernels.linalg import float32_error
from ..._kernels.simd import padded, padded_copy, padded_length
from ..._model.standard import Problem
from ..._types import Array
from ..gram import Layouts
from ..interface import Engine, Request, SparseCodes, Task
from ..supports import Supports
from . import active_set, fallback, newton
from .penalty import entry_rules, flat_table, tabulate

_MIN_SCREEN_FEATURES = 200  # with fewer, the product is too small a share of the time
# Each atom that enters costs a float64 product of its own, so screening pays only for sparse
# codes: while the largest possible correlation is within this multiple of the penalty.
_MAX_SCREEN_RATIO = 12


class MapSolver(Engine):
    tasks = frozenset({Task.CODES})

    def __init__(self, problem: Problem, request: Request, sketch: bool = False) -> None:
        """A `sketch` finds only the large codes, and checks nothing: a start for a sampler."""
        super().__init__(problem, request)
        self.sketch = sketch
        density = problem.density
        self.squared_norms = problem.squared_norms[None]
        if density.is_laplace:
            self.table = flat_table(float(density.cost_gradient(np.ones(1))[0]))
        else:
            self.table = tabulate(problem)
        self.longest = float(np.sqrt(self.squared_norms.max()))
        is_wide = problem.atoms.shape[1] >= _MIN_SCREEN_FEATURES
        may_screen = density.is_laplace and is_wide and 1e-8 < self.longest < 1e8
        self.screen = problem.atoms.astype(np.float32) if may_screen else None
        self.layouts = Layouts(problem.atoms, problem.ridge)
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
        n_atoms = len(self.problem.atoms)
        thresholds, slopes = np.full((2, len(squared_norms), padded_length(n_atoms)), np.inf)
        rules = (
            (self.table.kink,) * 2
            if self.problem.density.is_laplace
            else entry_rules(self.table, squared_norms, exact)
        )
        thresholds[:, :n_atoms], slopes[:, :n_atoms] = rules
        return thresholds, slopes

    def sparse_codes(self, rows: Array) -> SparseCodes:
        missing = np.isnan(rows)
        has_holes = bool(missing.any())
        if not has_holes or (holed := missing.any(axis=1)).all():
            return self._encode(rows, has_holes)
        parts = self._encode(rows[~holed], False), self._encode(rows[holed], True)
        values, residuals, verified = zip(*parts, strict=True)
        back = np.argsort(np.argsort(holed, kind="stable"))
        return SparseCodes(
            sparse.vstack(values, "csr")[back],
            np.vstack(residuals)[back],
            np.hstack(verified)[back],
        )

    def _correlations(self, rows: Array) -> tuple[Array, Array]:
        """``B x``, padded, and for each row a bound on its error."""
        if self.screen is not None:
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
            is_sparse = self.longest * lengths.mean() < _MAX_SCREEN_RATIO * self.table.kink
            # The constant is for entries too small for float32.
            margins = float32_error(rows.shape[1]) * self.longest * lengths + 1e-25
            if lengths.max() < 1e15 and is_sparse:
                return padded_copy(rows.astype(np.float32) @ self.screen.T)[: len(rows)], margins
        return rows @ self.layouts.by_feature[: rows.shape[1]], np.zeros(len(rows))

    def _encode(self, rows: Array, has_holes: bool) -> SparseCodes:
        problem, table, (n_atoms, n_features) = self.problem, self.table, self.problem.atoms.shape
        positive, is_laplace = problem.density.positive, problem.density.is_laplace
        capacity = n_atoms if problem.ridge else min(n_atoms, n_features)
        found = Supports.empty(rows, capacity, self.request.with_residuals or not is_laplace)
        rules, norms = self.rules, self.squared_norms
        if has_holes and not is_laplace:
            norms = found.observed @ problem.atoms.T**2
            rules = self._entry_rules(norms, exact=False)

        fills_gram = has_holes or self.layouts.are_few(len(rows))
        dictionary = self.layouts.blank() if fills_gram else self.layouts.shared()
        correlations = active_set.Correlations(*self._correlations(found.rows), fills_gram, *rules)
        # Where the penalty is not concave, this only picks the codes that start out large.
        start = table if table.concave else flat_table(0.0)
        verified = active_set.solve(dictionary, found, correlations, start, positive)
        if self.sketch or not table.concave:
            found.sizes[~verified], found.residuals[~verified] = 0, found.rows[~verified]
        result = found.as_codes(n_atoms, verified)
        if self.sketch:
            return result
        if not is_laplace:
            codes = result.values.toarray()
            if not table.concave:
                block = newton.Block(found.rows, found.observed[: len(norms)], norms)
                newton.refine(self.by_feature, self.rough, block, table, positive, codes)
            result = SparseCodes.from_dense(codes, problem.atoms, rows, verified)
            verified[:] = fallback.is_stationary(problem, found.rows, result.residuals, codes)
        return fallback.finish_rows(problem, rows, result, ~verified)
