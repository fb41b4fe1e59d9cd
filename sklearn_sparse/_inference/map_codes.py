"""MAP codes for any prior: run the fast method that fits, check it, and finish what fails."""

from dataclasses import replace

import numpy as np

from .._kernels.simd import padded, padded_copy
from .._model import Array, Model
from . import active_set, newton, safe_map
from .penalty import entry_rules, flat_table, tabulate


class Encoder:
    """What one model needs in order to encode block after block. Threads may share it."""

    def __init__(self, model: Model, sketch: bool = False) -> None:
        """A `sketch` finds only the large codes, and checks nothing: a start for a sampler."""
        self.model, self.sketch = model, sketch
        density = model.density
        self.dictionary = active_set.prepare(model.atoms)
        self.squared_norms = np.einsum("ij,ij->i", model.atoms, model.atoms)[None]
        if density.is_laplace:
            self.table = flat_table(float(density.force(np.ones(1))[0] * model.sigma**2))
        else:
            self.table = tabulate(model)
        self.rules = self._entry_rules(self.squared_norms, exact=True)
        if not (self.table.concave or sketch):
            # float32 resolves the prior's curvature beside the atoms' unless the noise is tiny.
            longest = self.squared_norms.max()
            mild = 1e-4 * longest < (model.sigma / density.width) ** 2 and 1e-6 < longest < 1e6
            self.rough = padded_copy(model.atoms.T, np.float32 if mild else np.float64)
            self.by_feature = padded(*self.rough.shape)
            self.by_feature[: model.atoms.shape[1], : len(model.atoms)] = model.atoms.T

    def _entry_rules(self, squared_norms: Array, exact: bool) -> tuple[Array, Array]:
        thresholds, slopes = np.full(
            (2, len(squared_norms), self.dictionary.by_feature.shape[1]), np.inf
        )
        rules = (
            (self.table.kink,) * 2
            if self.model.density.is_laplace
            else entry_rules(self.table, squared_norms, exact)
        )
        thresholds[:, : len(self.model.atoms)], slopes[:, : len(self.model.atoms)] = rules
        return thresholds, slopes

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        """The codes, and which of them are verified."""
        missing = np.isnan(rows)
        if not missing.any():
            return self._encode(rows, None)
        codes, verified = np.empty((len(rows), len(self.model.atoms))), np.empty(len(rows), bool)
        holed = missing.any(axis=1)
        codes[holed], verified[holed] = self._encode(np.nan_to_num(rows[holed]), ~missing[holed])
        if not holed.all():
            codes[~holed], verified[~holed] = self._encode(rows[~holed], None)
        return codes, verified

    def _encode(self, rows: Array, observed: Array | None) -> tuple[Array, Array]:
        model, table = self.model, self.table
        positive, is_laplace = model.density.positive, model.density.is_laplace
        rules, norms, weights = self.rules, self.squared_norms, np.ones((1, rows.shape[1]))
        if observed is not None:
            weights = np.ascontiguousarray(observed, dtype=float)
            if not is_laplace:
                norms = weights @ model.atoms.T**2
                rules = self._entry_rules(norms, exact=False)

        correlations = rows @ self.dictionary.by_feature[: rows.shape[1]]
        problems = active_set.Rows(
            correlations, weights[:0] if observed is None else weights, *rules
        )
        # Where the penalty is not concave, this only picks the codes that start out large.
        start = table if table.concave else flat_table(0.0)
        codes, verified = active_set.solve(
            self.dictionary, problems, start, positive, model.atoms.shape
        )
        if self.sketch:
            return np.where(verified[:, None], codes, 0), verified
        if not table.concave:
            codes[~verified] = 0
            block = newton.Rows(rows, weights, norms)
            newton.refine(self.by_feature, self.rough, block, table, positive, codes)
        if not is_laplace:
            verified = safe_map.is_stationary(model, rows, observed, codes)

        for i in np.flatnonzero(~verified):
            seen = slice(None) if observed is None else observed[i]
            visible = replace(model, atoms=model.atoms[:, seen])
            codes[i], verified[i] = safe_map.finish(visible, rows[i, seen], codes[i])
        return codes, verified
