"""Least squares on each row's support, which undoes the shrinkage of a prior.

Reference: Meinshausen (2007), "Relaxed Lasso", of which this is the limit.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._kernels.compile import kernel, step
from .._kernels.interrupts import allow_interrupt
from .._kernels.linalg import inner, subtract
from .._parallel import stop_if_interrupted
from .._types import Array
from .interface import Engine, Request, SparseCodes
from .supports import Supports, set_residual

_DEPENDENT = 1e-10  # an atom whose squared sine to the support is below this lies in its span
_TOLERANCE = 1e-9  # on a member's correlation with the residual, as a share of |x|


class Factors(NamedTuple):
    """The QR factors of one row's members, by place in the support."""

    basis: Array  # orthonormal
    factor: Array  # each member in that basis
    parts: Array  # the row in that basis

    @classmethod
    def empty(cls, capacity: int, n_features: int) -> "Factors":
        return cls(np.zeros((capacity, n_features)), np.zeros((capacity,) * 2), np.zeros(capacity))


class Refit(Engine):
    """The supports of another engine's codes, with the values that fit best."""

    def __init__(self, chooser: Engine, request: Request) -> None:
        super().__init__(chooser.problem, request)
        self.chooser, self.atoms = chooser, np.ascontiguousarray(chooser.problem.atoms)

    @property
    def block_rows(self) -> int:
        return self.chooser.block_rows

    def sparse_codes(self, rows: Array) -> SparseCodes:
        codes, _, verified = self.chooser.sparse_codes(rows)
        sizes, positive = np.diff(codes.indptr), self.problem.density.positive
        found = Supports.empty(rows, capacity := sizes.max(initial=1))
        found.sizes[:], found.members[np.arange(capacity) < sizes[:, None]] = sizes, codes.indices
        is_met = np.zeros(len(rows), bool)
        _refit_rows(self.atoms, found, Factors.empty(capacity, rows.shape[1]), is_met)
        for i in np.flatnonzero(~is_met | (positive & has_negative(found))).tolist():
            is_met[i] = solve_row(self.atoms, found, i, positive)
        return found.as_codes(len(self.atoms), verified & is_met)


def has_negative(found: Supports) -> Array:
    is_member = np.arange(found.values.shape[1]) < found.sizes[:, None]
    return np.any(is_member & (found.values < 0), axis=1)


def solve_row(atoms: Array, found: Supports, i: int, positive: bool) -> bool:
    """By a slower method, which nearly dependent atoms do not upset. Says whether it is optimal."""
    stop_if_interrupted()
    row, size = found.rows[i], found.sizes[i]
    members = atoms[found.members[i, :size]] * found.observed[i]
    norms = np.maximum(np.linalg.norm(members, axis=1), 1e-300)
    units = members.T / norms
    solved = nnls(units, row, maxiter=30 * size) if positive else np.linalg.lstsq(units, row, None)
    values = solved[0]
    found.values[i, :size], found.residuals[i] = values / norms, row - units @ values
    correlations = np.abs(found.residuals[i] @ units[:, values != 0])
    return bool(np.all(correlations <= _TOLERANCE * np.linalg.norm(row)))


def continue_pursuit(atoms: Array, found: Supports, goals: Array) -> None:
    """Finish the rows to which matching pursuit gave a negative code, by steps that allow none."""
    for i in np.flatnonzero(has_negative(found)).tolist():
        members, values, residual = found.members[i], found.values[i], found.residuals[i]
        norms = np.sqrt(np.einsum("jf,jf,f->j", atoms, atoms, found.observed[i])) + 1e-300
        for _ in range(4 * len(members)):
            solve_row(atoms, found, i, True)
            size = found.sizes[i] = len(kept := np.flatnonzero(values[: found.sizes[i]]))
            members[:size], values[:size] = members[kept], values[kept]
            best = np.argmax(scores := atoms @ residual / norms)
            is_over = scores[best] <= _TOLERANCE * np.linalg.norm(found.rows[i])
            if is_over or size == len(members) or residual @ residual <= goals[i]:
                break
            members[size], values[size], found.sizes[i] = best, 0, size + 1


@kernel
def _refit_rows(atoms: Array, found: Supports, work: Factors, is_met: Array) -> None:
    for i, size in enumerate(found.sizes):
        is_free = True
        for a in range(size):
            is_free = is_free and add_member(atoms, found, i, np.intp(found.members[i, a]), work, a)
        is_met[i] = is_free and set_values(atoms, found, i, work)


@step
def add_member(atoms: Array, found: Supports, i: int, j: int, work: Factors, size: int) -> bool:
    """Make atom `j` a member by a Gram-Schmidt step, unless it lies in the members' span."""
    allow_interrupt()
    vector = work.basis[size]
    for f in range(len(vector)):
        vector[f] = atoms[j, f] * found.observed[i, f]
    squared_norm = inner(vector, vector)
    for a in range(size):
        work.factor[size, a] = inner(vector, work.basis[a])
        subtract(vector, work.factor[size, a], work.basis[a])
    left = inner(vector, vector)
    if not left > _DEPENDENT * squared_norm:
        return False
    work.factor[size, size] = math.sqrt(left)
    for f in range(len(vector)):
        vector[f] *= 1 / math.sqrt(left)
    work.parts[size], found.members[i, size] = inner(vector, found.residuals[i]), j
    subtract(found.residuals[i], work.parts[size], vector)
    return True


@step
def set_values(atoms: Array, found: Supports, i: int, work: Factors) -> bool:
    """Solve for the values, and check them against the atoms themselves."""
    row, residual, values, size = found.rows[i], found.residuals[i], found.values[i], found.sizes[i]
    for a in range(size - 1, -1, -1):
        value = work.parts[a]
        for later in range(a + 1, size):
            value -= work.factor[later, a] * values[later]
        values[a] = value / work.factor[a, a]
    set_residual(atoms, found, i)
    allowed, is_met = _TOLERANCE**2 * inner(row, row), True
    for a in range(size):
        squared_norm = inner(work.factor[a][: a + 1], work.factor[a][: a + 1])
        is_met &= inner(residual, atoms[found.members[i, a]]) ** 2 <= allowed * squared_norm
    return is_met
