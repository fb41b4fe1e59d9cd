"""Online learning on the MAP objective: block coordinate descent on running statistics."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._inference.map_codes import Encoder
from .._kernels.compile import kernel
from .._kernels.linalg import combine
from .._kernels.simd import padded
from .._model import Array, Model
from .._parallel import map_blocks
from .start import shortened, unit_atoms
from .state import Plan, State

_BLOCK = 256
_SPARES = 16  # badly fitted rows that a batch offers as new atoms
_UNUSED = 0.25  # an atom with less than this share of the median energy is redrawn
_DUPLICATE = 0.99  # and so is the weaker of two with a cosine above this

_ROWS_PER_ATOM = 10  # how far back the running statistics reach, at the first level
_RATES = (1.0, 0.4, 0.15)
_OVERSHOOT = 1.5  # of each atom's move; below 2 it still descends


class Statistics(NamedTuple):
    """Sums over rows."""

    n_rows: int
    code_products: Array  # Sᵀ S
    gradient: Array  # Sᵀ (X − S B), with missing entries left out
    residual_power: float
    spares: list[Array]


def statistics(model: Model, reach: float | None, n_jobs: int | None, rows: Array) -> Statistics:
    rows = rows if reach is None else shortened(rows, reach)
    encoder, n_atoms = Encoder(model), len(model.atoms)
    products, gradient = np.zeros((n_atoms, n_atoms)), np.zeros_like(model.atoms)
    residuals, support = rows.copy(), np.empty(n_atoms, np.uintp)
    blocks = map_blocks(lambda block: (block, encoder(rows[block])[0]), len(rows), _BLOCK, n_jobs)
    for block, codes in blocks:
        _accumulate(model.atoms, codes, residuals[block], support, products, gradient)
    powers = np.einsum("ij,ij->i", residuals, residuals)
    spares = list(residuals[np.argsort(-powers)[:_SPARES]])
    return Statistics(len(rows), products, gradient, powers.sum(), spares)


@kernel
def _accumulate(
    atoms: Array, codes: Array, rows: Array, support: Array, products: Array, gradient: Array
) -> None:
    """Turn `rows` into residuals, and add up the products of the non-zero codes."""
    for i in range(len(codes)):
        code, row, size = codes[i], rows[i], 0
        for j in range(len(code)):
            support[size] = j
            size += code[j] != 0
        for j in support[:size]:
            value = code[j]
            for f in range(len(row)):
                row[f] -= value * atoms[j, f]
        for f in range(len(row)):
            row[f] = 0.0 if math.isnan(row[f]) else row[f]
        for j in support[:size]:
            value = code[j]
            for f in range(len(row)):
                gradient[j, f] += value * row[f]
            for other in support[:size]:
                products[j, other] += value * code[other]


def loss(model: Model, rows: Array) -> float:
    """Minus the log joint density at the MAP code, per row, without its normalisers."""
    codes = Encoder(model)(rows)[0]
    misfit = np.nansum((rows - codes @ model.atoms) ** 2) / (2 * model.sigma**2)
    return float(misfit + model.density.cost(codes).sum()) / len(rows)


def gradient_in_nats(batch: Statistics) -> Array:
    """The gradient per row, as if the noise were as large as the residuals."""
    return batch.gradient * batch.gradient.shape[1] / (batch.residual_power or 1.0)


def update(state: State, plan: Plan, batch: Statistics, level: int) -> State:
    """Fold a batch into the running statistics, and refit each atom in turn."""
    old = state.averages
    rate = _RATES[level] * min(batch.n_rows / (_ROWS_PER_ATOM * plan.n_atoms), 0.5)
    # The first batches are coded with poor atoms, and are forgotten faster.
    rate = max(rate, 3 / (3 + state.step)) if "gradient" in old else 1.0
    # The gradient is kept at the current atoms, so a move of the atoms has to update it.
    products, gradient = batch.code_products, batch.gradient
    for name, new in (("code_products", products), ("gradient", gradient)):
        new *= rate / batch.n_rows
        new += (1 - rate) * old.get(name, 0.0)
    atoms, moves = state.atoms.copy(), padded(*state.atoms.shape)
    _descend(products, gradient, plan.positive_dict, atoms, moves, padded(atoms.shape[1]))
    gradient = gradient - products @ (atoms - state.atoms)
    if level == 0 and state.step % 5 == 4:
        _redraw(atoms, products, gradient, batch.spares, plan.positive_dict, state.rng(1))
    averages = {**state.averages, "code_products": products, "gradient": gradient}
    return replace(state, atoms=atoms, averages=averages)


@kernel
def _descend(
    products: Array, gradient: Array, positive: bool, atoms: Array, moves: Array, target: Array
) -> None:
    """Given the others, the best unit atom points along ``A_jj b_j + gradient_j − A_j · moves``."""
    n_features = atoms.shape[1]
    for j in range(len(atoms)):
        combine(target, products[j], moves, j, 0, n_features)
        total = 0.0
        for f in range(n_features):
            value = atoms[j, f] + _OVERSHOOT * (gradient[j, f] - target[f]) / products[j, j]
            target[f] = 0.0 if positive and value < 0 else value
            total += target[f] ** 2
        if 0 < total < math.inf:  # else the atom has never been used
            for f in range(n_features):
                moved = target[f] / math.sqrt(total)
                moves[j, f], atoms[j, f] = moved - atoms[j, f], moved


def _redraw(
    atoms: Array,
    products: Array,
    gradient: Array,
    spares: list[Array],
    positive: bool,
    rng: np.random.Generator,
) -> None:
    """Put the residuals of badly fitted rows in place of unused and duplicate atoms."""
    energies = products.diagonal()
    twins = (np.abs(atoms @ atoms.T) > _DUPLICATE) & (energies[:, None] < energies)
    wasted = np.flatnonzero((energies <= _UNUSED * np.median(energies)) | twins.any(axis=1))
    worst = np.array(sorted(spares, key=lambda row: -row @ row)[:_SPARES])
    wasted = wasted[np.argsort(energies[wasted])][: len(worst)]
    atoms[wasted] = unit_atoms(worst[: len(wasted)], positive, rng)
    products[wasted] = products[:, wasted] = gradient[wasted] = 0
