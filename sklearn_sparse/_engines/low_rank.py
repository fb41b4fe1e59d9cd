"""Missing entries under the Gaussian prior, by way of the codes. It suits wide rows and few atoms.

Let the noise and the codes have unit variance, and let ``A_o`` be the atoms at a row's observed
features. The codes then have the precision ``M = I + A_o A_oᵀ`` and the mean ``M⁻¹ A_o x_o``. So
a row costs its number of features times the square of the atoms, and nothing of size features ×
features is formed. The results are those of `gaussian`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack

from .._model.standard import Problem
from .._parallel import stop_if_interrupted
from .._types import Array
from . import gaussian
from .interface import Draw, Engine, Prediction, Request, Task

_MIN_FEATURES = 512  # narrower rows are quicker in `gaussian`, which takes many at once
_MAX_POWER = 1e11  # of the atoms. Past it, rounding would show in the results.


def conditionals(atoms: Array, rows: Array) -> Iterator[tuple[int, Array, Array, Array]]:
    """For each row with missing entries: its number, their places, their mean, and a matrix ``F``.

    The covariance of those entries is ``F Fᵀ + I``.
    """
    missing, by_feature, identity = np.isnan(rows), atoms.T.copy(), np.eye(len(atoms))
    correlations, whole = np.where(missing, 0, rows) @ by_feature, identity + atoms @ by_feature
    for number in np.flatnonzero(missing.any(axis=1)):
        stop_if_interrupted()
        holes = missing[number]
        hidden = by_feature[holes]
        if 2 * len(hidden) < len(holes):
            precision = whole - hidden.T @ hidden
        else:
            seen = by_feature[~holes]
            precision = identity + seen.T @ seen
        root = lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0]  # M⁻¹ = rootᵀ root
        factor = hidden @ root.T
        yield int(number), holes, factor @ (root @ correlations[number]), factor


def predict(atoms: Array, rows: Array) -> tuple[Array, Array]:
    """The mean and the deviation of each missing entry, and zeros at the observed ones."""
    means, variances = np.zeros((2, *rows.shape))
    for number, holes, mean, factor in conditionals(atoms, rows):
        means[number, holes] = mean
        variances[number, holes] = 1 + np.einsum("ij,ij->i", factor, factor)
    return means, np.sqrt(variances)


class LowRankConditional(Engine):
    tasks = frozenset({Task.PREDICTION, Task.DRAW})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        self.atoms = gaussian.unit_loadings(problem)

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        if problem.density.prior.degree != 2 or problem.density.positive:
            return False
        n_atoms, n_features = problem.atoms.shape
        is_cheaper = 4 * n_atoms <= n_features or n_features > gaussian.MAX_FEATURES
        is_suited = n_features > _MIN_FEATURES and is_cheaper
        return is_suited and bool(np.sum(gaussian.unit_loadings(problem) ** 2) < _MAX_POWER)

    def prediction(self, rows: Array) -> Prediction:
        return Prediction(*predict(self.atoms, rows), np.ones(len(rows), bool))

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        values = np.zeros_like(rows)
        for number, holes, mean, factor in conditionals(self.atoms, rows):
            codes, noise = map(rngs[number].standard_normal, (len(self.atoms), len(mean)))
            values[number, holes] = mean + factor @ codes + noise
        return Draw(values, np.ones(len(rows), bool))
