"""Missing entries under the Gaussian prior, in closed form.

A row is then Gaussian too. With ``P`` the inverse of its covariance, the missing entries ``m``
given the observed ones ``o`` have the covariance ``P_mm⁻¹`` and the mean ``−P_mm⁻¹ P_mo x_o``.
So a row costs the cube of its number of holes, however many atoms there are.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._model.standard import Problem
from .._parallel import stop_if_interrupted
from .._types import Array
from .interface import Draw, Engine, Prediction, Request, Task

MAX_FEATURES = 2048  # P is formed whole
_MAX_CONDITION = 1e11  # of the covariance. Past it, rounding would show in the results.
_GROUP_ENTRIES = 2**17
_CHOLESKY_FROM = 32  # rows of a matrix


class Conditional(NamedTuple):
    """Rows with equally many holes. Each field has an entry for each row."""

    numbers: Array  # a column, so that ``rows[numbers, holes]`` are the missing entries
    holes: Array
    mean: Array
    covariance: Array


def conditionals(precision: Array, rows: Array) -> Iterator[Conditional]:
    """The distribution of the holes of every row that has any. The rows have a mean of zero."""
    missing = np.isnan(rows)
    correlations, counts = np.where(missing, 0, rows) @ precision, missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike, size = np.flatnonzero(counts == count), max(_GROUP_ENTRIES // count**2, 1)
        for start in range(0, len(alike), size):
            stop_if_interrupted()
            index = alike[start : start + size]
            holes = np.nonzero(missing[index])[1].reshape(-1, count)
            covariance = _invert(
                precision.take(holes[:, :, None] * len(precision) + holes[:, None])
            )
            mean = -np.einsum("ijk,ik->ij", covariance, correlations[index[:, None], holes])
            yield Conditional(index[:, None], holes, mean, covariance)


def _invert(matrices: Array) -> Array:
    """Positive definite ones. Cholesky's method is faster, but takes them one at a time."""
    if matrices.shape[1] < _CHOLESKY_FROM:
        return np.linalg.inv(matrices)
    for matrix in matrices:
        factor, failed = lapack.dpotrf(matrix.T, lower=True)
        if failed:
            raise np.linalg.LinAlgError("The precision matrix is not positive definite.")
        half = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        np.matmul(half.T, half, out=matrix)
    return matrices


def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix."""
    return _invert(matrix[None].copy())[0]


def unit_loadings(problem: Problem) -> Array:
    """The atoms for codes of unit variance."""
    return problem.atoms * (problem.density.width / np.sqrt(2))


class GaussianConditional(Engine):
    tasks = frozenset({Task.PREDICTION, Task.DRAW})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        loadings = unit_loadings(problem)
        self.precision = inverse(loadings.T @ loadings + np.eye(loadings.shape[1]))

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        if problem.density.prior.degree != 2 or problem.density.positive:
            return False
        is_narrow = problem.atoms.shape[1] <= MAX_FEATURES
        return is_narrow and bool(np.sum(unit_loadings(problem) ** 2) < _MAX_CONDITION)

    def prediction(self, rows: Array) -> Prediction:
        means, variances = np.zeros((2, *rows.shape))
        for index, holes, mean, covariance in conditionals(self.precision, rows):
            means[index, holes], variances[index, holes] = mean, np.einsum("ijj->ij", covariance)
        return Prediction(means, np.sqrt(variances), np.ones(len(rows), bool))

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        values = np.zeros_like(rows)
        for index, holes, mean, covariance in conditionals(self.precision, rows):
            normal = np.array([rngs[i].standard_normal(holes.shape[1]) for i in index[:, 0]])
            spread = np.einsum("ijk,ik->ij", np.linalg.cholesky(covariance), normal)
            values[index, holes] = mean + spread
        return Draw(values, np.ones(len(rows), bool))
