"""The check that a MAP code is stationary, and the slow method for rows that fail it.

Both use the shape's own derivative and the atoms themselves: no table and no Gram matrix.
"""

import numpy as np
from scipy.optimize import brentq

from ..._model.standard import Problem
from ..._parallel import stop_if_interrupted
from ..._types import Array
from ..interface import SparseCodes

_TOLERANCE = 1e-6  # as a share of the largest correlation of the residual
_ROUNDING = 1e-14  # added to that, as a share of the terms that make up a correlation
_NEAR = 1e-12  # a code this close to a stationary one, as a share of the finest scale, is one


def _excess(problem: Problem, codes: Array, correlations: Array) -> Array:
    """How far each correlation lies outside the penalty's slopes just either side of its code."""
    near = _NEAR * problem.finest_scale
    upward = correlations - problem.density.cost_gradient(codes + near)
    downward = problem.density.cost_gradient(codes - near) - correlations
    if problem.density.positive:
        downward[codes == 0] = 0
    return np.maximum(np.maximum(upward, downward), 0)


def _allowance(problem: Problem, rows: Array, codes: Array, correlations: Array) -> Array:
    norms = np.sqrt(problem.squared_norms)
    length = np.linalg.norm(rows, axis=-1)
    terms = length + np.minimum(np.abs(codes) @ norms, 1e5 * length)
    return _TOLERANCE * np.abs(correlations).max(axis=-1) + _ROUNDING * norms.max() * terms


def is_stationary(problem: Problem, rows: Array, residuals: Array, codes: Array) -> Array:
    """Which codes meet the first-order conditions. `rows` is zero where it is not observed."""
    correlations = residuals @ problem.atoms.T
    allowed = _allowance(problem, rows, codes, correlations)
    support = codes != 0
    if support.all():
        errors = np.abs(correlations - problem.density.cost_gradient(codes))
    else:  # the zeros all face the same slope, so the derivative is needed only on the support
        at_zero = problem.density.cost_gradient(np.array([_NEAR * problem.finest_scale]))[0]
        errors = (correlations if problem.density.positive else np.abs(correlations)) - at_zero
        errors[support] = np.abs(
            correlations[support] - problem.density.cost_gradient(codes[support])
        )
    passed = errors.max(axis=1) <= allowed
    doubtful = ~passed
    if doubtful.any():
        excess = _excess(problem, codes[doubtful], correlations[doubtful])
        passed[doubtful] = excess.max(axis=1) <= allowed[doubtful]
    return passed


def finish_rows(problem: Problem, rows: Array, found: SparseCodes, failed: Array) -> SparseCodes:
    """`found`, with the slow method's codes for the rows that have `failed`."""
    if not failed.any():
        return found
    codes = found.values.tolil()
    for i in np.flatnonzero(failed).tolist():
        seen = ~np.isnan(rows[i])
        visible = problem.atoms if seen.all() else problem.atoms[:, seen]
        atoms, row = visible, rows[i, seen]
        if problem.ridge:  # the same as an axis of its own for each atom, along which the row is 0
            atoms = np.hstack([atoms, problem.ridge**0.5 * np.eye(len(atoms))])
            row = np.append(row, np.zeros(len(atoms)))
        start = found.values[[i]].toarray()[0]
        code, found.verified[i] = finish(Problem(atoms, problem.density), row, start)
        codes[i] = code
        if found.residuals.size:
            found.residuals[i, seen] = rows[i, seen] - code @ visible
    return found._replace(values=codes.tocsr())


def finish(problem: Problem, row: Array, code: Array) -> tuple[Array, bool]:
    """Descend to a stationary code of one complete row, and say whether it was reached.

    Newton moves on the support alternate with moves of the single worst code, each with an
    exact line search, so the objective falls at every move whatever the atoms are.
    """
    atoms, density = problem.atoms, problem.density
    with np.errstate(all="ignore"):
        misfit = np.sum((row - code @ atoms) ** 2) + 2 * density.cost(code).sum()
    code = code.copy() if misfit <= row @ row else np.zeros_like(code)
    for turn in range(200 + 40 * len(code)):
        stop_if_interrupted()
        residual = row - code @ atoms
        correlations = atoms @ residual
        excess = _excess(problem, code, correlations)
        allowed = _allowance(problem, row, code, correlations)
        if excess.max() <= allowed:
            return code, True
        support = np.flatnonzero(code)
        move = np.zeros_like(code)
        if turn % 4 < 3 and excess[support].max(initial=0) > allowed:
            move[support] = _newton_move(
                problem, atoms[support], code[support], correlations[support]
            )
        else:
            j = np.argmax(excess)
            descent = correlations[j] - problem.density.cost_gradient(code[j : j + 1])[0]
            move[j] = np.sign(descent) * excess[j] / max(atoms[j] @ atoms[j], 1e-300)
        code = _line_search(problem, residual, code, move)
    return code, False


def _newton_move(problem: Problem, atoms: Array, code: Array, correlations: Array) -> Array:
    """Newton's move with negative curvature left out. In a flat direction it is very long."""
    slopes = problem.density.cost_gradient(code)
    curvatures = np.maximum(
        (problem.density.cost_gradient(code * (1 + 1e-6)) - slopes) / (1e-6 * code), 0
    )
    root = np.hstack([atoms, np.diag(np.sqrt(curvatures))])
    scales = np.maximum(np.linalg.norm(root, axis=1), 1e-150)
    axes, singular, _ = np.linalg.svd(root / scales[:, None], full_matrices=False)
    return (
        axes @ ((correlations - slopes) / scales @ axes / np.maximum(singular, 1e-10) ** 2) / scales
    )


def _line_search(problem: Problem, residual: Array, code: Array, move: Array) -> Array:
    """Go along `move` to a minimum, or to the first code that reaches a kink or a bound."""
    image = move @ problem.atoms
    near = _NEAR * problem.finest_scale
    sides = np.where(code != 0, np.sign(code), np.sign(move))
    at_zero, further = problem.density.cost_gradient(np.array([near, 2 * near]))
    stops_at_zero = problem.density.positive or further < 1.9 * at_zero
    shrinking = np.flatnonzero((code * move < 0) & stops_at_zero)
    stops = -code[shrinking] / move[shrinking]
    stop = stops.min(initial=np.inf)

    def slope(length: float) -> float:
        moved = code + length * move
        if stops_at_zero:
            moved = sides * np.maximum(sides * moved, near)
        return float(
            problem.density.cost_gradient(moved) @ move - (residual - length * image) @ image
        )

    if not slope(0) < 0:
        return code
    length = min(1.0, stop)
    while length < min(stop, 1e30) and slope(length) < 0:
        length = min(2 * length, stop)
    if slope(length) > 0:
        length = brentq(slope, 0, length, xtol=1e-300, rtol=1e-13, disp=False)
    code = code + length * move
    code[shrinking[stops <= length]] = 0
    return code
