"""What an engine can be asked, and the forms of its answers."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import block_size
from .._model.standard import Problem
from .._types import Array
from ..priors._density import Density

# The densities a little to either side of the current one, along the prior's shape.
Neighbours = tuple[Density, Density] | None

_BLOCK_WORK = 2**28  # multiplications


class Task(Enum):
    """Each is served by the engine's method of the same name."""

    CODES = auto()
    PURSUIT = auto()  # greedy codes, which `codes` serves too
    REFIT = auto()  # least squares on the support of CODES, which `codes` serves too
    POSTERIOR = auto()
    PREDICTION = auto()
    DRAW = auto()
    LIKELIHOOD = auto()
    GRADIENT = auto()
    SUPPORT = auto()
    STATISTICS = auto()
    AUDIT = auto()


@dataclass(frozen=True)
class Request:
    task: Task
    many_holes: bool = False  # for GRADIENT: whether many rows have missing entries
    rough: bool = False  # for LIKELIHOOD and CODES: an engine may save time and be less accurate
    n_nonzero: int | None = None  # for PURSUIT: None stops at the noise level
    with_std: bool = False  # for PREDICTION: without it, an engine may skip the deviations
    with_residuals: bool = True  # for sparse codes: without it, an engine may skip them
    n_chains: int = 0  # for AUDIT
    n_steps: int = 0


class Codes(NamedTuple):
    values: Array
    verified: Array


@lru_cache(maxsize=16)
def _no_codes(n_rows: int, n_atoms: int) -> sparse.csr_array:
    return sparse.csr_array((n_rows, n_atoms))


def csr_codes(values: Array, columns: Array, starts: Array, n_atoms: int) -> sparse.csr_array:
    """Without the checks of SciPy's constructor, which take longer than coding a few rows."""
    codes = copy(_no_codes(len(starts) - 1, n_atoms))
    codes.data, codes.indices, codes.indptr = values[: starts[-1]], columns[: starts[-1]], starts
    return codes


class SparseCodes(NamedTuple):
    values: sparse.csr_array  # with sorted indices, and no stored zeros
    residuals: Array  # zero where a row is not observed; with no columns if they were skipped
    verified: Array

    @classmethod
    def from_dense(cls, codes: Array, atoms: Array, rows: Array, verified: Array) -> "SparseCodes":
        places = np.flatnonzero(codes != 0).astype(np.int32)
        starts = np.searchsorted(places, len(atoms) * np.arange(len(codes) + 1)).astype(np.int32)
        values = csr_codes(codes.ravel()[places], places % len(atoms), starts, len(atoms))
        return cls(values, np.where(np.isnan(rows), 0, rows - codes @ atoms), verified)


class Posterior(NamedTuple):
    mean: Array
    std: Array
    converged: Array


class Prediction(NamedTuple):
    """Of each missing entry, noise included. The values at observed entries mean nothing."""

    mean: Array
    std: Array
    converged: Array


class Draw(NamedTuple):
    """One joint draw of each row's missing entries, noise included. The rest mean nothing."""

    values: Array
    converged: Array


class Likelihood(NamedTuple):
    log_density: Array
    converged: Array


class Gradient(NamedTuple):
    """The log-likelihood's derivatives, summed over rows.

    The derivative in the logarithm of a scale is a difference of two positive terms: what the
    data shows, less what the model expects. Their ratio, which is 1 at the optimum, gives a step
    that needs no learning rate.
    """

    n_rows: int
    atoms: Array
    width_observed: Array  # for each atom, in the width of its prior
    width_expected: Array
    noise_observed: Array  # for each feature, in its noise
    noise_expected: Array
    shape: float  # the log-likelihood under the second neighbour less that under the first

    @classmethod
    def zero(cls, n_atoms: int, n_features: int) -> "Gradient":
        by_atom, by_feature = np.zeros(n_atoms), np.zeros(n_features)
        return cls(1, np.zeros((n_atoms, n_features)), by_atom, by_atom, by_feature, by_feature, 0)

    def times(self, factor: float) -> "Gradient":
        """As if each row had this weight."""
        terms: Any = self[1:]
        return Gradient(round(factor * self.n_rows), *(factor * term for term in terms))


class Support(NamedTuple):
    probabilities: Array  # that each atom is active
    converged: Array


class Statistics(NamedTuple):
    """Posterior expectations summed over rows, from which EM updates everything."""

    n_rows: int
    code_products: Array  # s sᵀ
    gradient: Array  # s (x − s B)ᵀ, with missing entries left out
    activations: Array  # how often each atom is active
    squared_errors: Array  # (x − s B)², for each feature
    n_observed: Array  # for each feature
    worths: Array  # the nats that would be lost without each atom
    spares: list[Array]  # the residuals of the worst fitted rows


class Engine:
    """One algorithm, set up for one problem. Threads may share it.

    A subclass lists its `tasks`, defines their methods, and overrides `handles` if it serves only
    some problems. A row's result must not depend on the other rows of its block.
    """

    tasks: ClassVar[frozenset[Task]]

    def __init__(self, problem: Problem, request: Request) -> None:
        self.problem, self.request = problem, request

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        return True

    @property
    def row_cost(self) -> int:
        """The multiplications that one row takes, roughly. Blocks are sized by it."""
        return self.problem.atoms.size

    @property
    def block_rows(self) -> int:
        """How many rows to give it at once. Slow rows go in small blocks, which threads share."""
        most = block_size(max(self.problem.atoms.shape))
        return min(most, max(_BLOCK_WORK // self.row_cost, 4))

    def codes(self, rows: Array) -> Codes:
        found = self.sparse_codes(rows)
        return Codes(found.values.toarray(), found.verified)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        """The codes that the request asks for. For POSTERIOR they are the posterior mean."""
        found = self.posterior(rows)
        return SparseCodes.from_dense(found.mean, self.problem.atoms, rows, found.converged)

    def posterior(self, rows: Array) -> Posterior:
        raise NotImplementedError

    def prediction(self, rows: Array) -> Prediction:
        raise NotImplementedError

    def draw(self, rows: Array, rngs: Sequence[np.random.Generator]) -> Draw:
        """Each row has a generator of its own."""
        raise NotImplementedError

    def likelihood(self, rows: Array) -> Likelihood:
        raise NotImplementedError

    def gradient(self, rows: Array, neighbours: Neighbours, rng: np.random.Generator) -> Gradient:
        raise NotImplementedError

    def support(self, rows: Array) -> Support:
        raise NotImplementedError

    def statistics(self, rows: Array, rng: np.random.Generator) -> Statistics:
        raise NotImplementedError

    def audit(self, row: Array, rng: np.random.Generator) -> tuple[float, float]:
        """One row's log-likelihood by a method that is exact in the limit, and its error."""
        raise NotImplementedError
