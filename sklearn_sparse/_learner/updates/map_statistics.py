"""The MAP objective on a batch, and the sums from which `descent` refits the atoms."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows, block_size
from ..._engines.choose import choose_engine
from ..._engines.ep.frames import SingularFrame
from ..._engines.interface import Request, Task
from ..._kernels.compile import kernel
from ..._model.standard import StandardForm
from ..._parallel import map_blocks
from ..._types import Array
from ..._vectors import shrink_large_rows
from ..batches import BLOCK
from ..sparse_batch import SparseBatch
from ..stages.whitening import Whitening
from .redraw import SPARES


class BatchStatistics(NamedTuple):
    """Sums over rows."""

    n_rows: int
    code_products: Array  # Sᵀ S
    gradient: Array  # Sᵀ (X − S B), with missing entries left out
    residual_power: float
    spares: list[Array]

    @property
    def gradient_in_nats(self) -> Array:
        """The gradient per row, as if the noise were as large as the residuals."""
        return self.gradient * self.gradient.shape[1] / (self.residual_power or 1.0)


def statistics(
    form: StandardForm,
    n_jobs: int | None,
    data: Rows,
    index: Array,
    clip_norm: float = np.inf,
    whitening: Whitening | None = None,
) -> BatchStatistics:
    """On the rows `index`, which are first shrunk to an RMS of `clip_norm`, and whitened."""
    rows = SparseBatch.take(data, index, form)
    if rows is None:
        return data.reduce(partial(of_rows, form, n_jobs, clip_norm, whitening), index)
    sizes = np.sqrt(rows.squared_lengths() / data.n_features)
    rows = rows.scaled(1 / np.maximum(sizes * form.unit / clip_norm, 1))
    if whitening:
        rows = rows.plus(rows.times(whitening.axes.T) * (whitening.gains - 1), whitening.axes)
    return _of_sparse_rows(form, rows)


def of_rows(
    form: StandardForm,
    n_jobs: int | None,
    clip_norm: float,
    whitening: Whitening | None,
    rows: Array,
) -> BatchStatistics:
    atoms, engine = form.problem.atoms, choose_engine(form.problem, Request(Task.CODES))

    def of_block(block: slice) -> tuple[Array, Array]:
        own = form.standard_rows(rows[block])
        shrink_large_rows(own, clip_norm / form.unit)
        own = whitening.apply(own) if whitening else own
        codes = engine.codes(own).values
        _subtract(atoms, codes, own)
        return codes, own

    size = min(BLOCK, block_size(atoms.shape[1]))
    blocks = map_blocks(of_block, len(rows), size, n_jobs)
    products, gradient = np.zeros((len(atoms), len(atoms))), np.zeros_like(atoms)
    for codes, residuals in blocks:
        _accumulate(codes, residuals, np.empty(len(atoms), np.uintp), products, gradient)
    powers = np.concatenate([np.einsum("ij,ij->i", own, own) for _, own in blocks])
    spares = [blocks[i // size][1][i % size].copy() for i in np.argsort(-powers)[:SPARES]]
    return _in_data_units(form, products, gradient, powers, spares)


def _of_sparse_rows(form: StandardForm, rows: SparseBatch) -> BatchStatistics:
    atoms, axes = form.problem.atoms, SingularFrame(form.problem.atoms, rough=True).axes
    problem, inside = replace(form.problem, atoms=atoms @ axes), rows.times(axes)
    codes = choose_engine(problem, Request(Task.CODES)).codes(inside).values
    outside = np.maximum(rows.squared_lengths() - np.sum(inside**2, axis=1), 0)
    powers = outside + np.sum((inside - codes @ problem.atoms) ** 2, axis=1)
    products, worst = codes.T @ codes, np.argsort(-powers)[:SPARES]
    spares = list(rows.dense(worst) - codes[worst] @ atoms)
    return _in_data_units(form, products, rows.sums(codes.T) - products @ atoms, powers, spares)


def _in_data_units(
    form: StandardForm, products: Array, gradient: Array, powers: Array, spares: list[Array]
) -> BatchStatistics:
    """The running averages outlast changes of sigma and the widths, so those are put back."""
    products *= form.code_units
    products *= form.code_units[:, None]
    gradient *= form.unit * form.code_units[:, None]
    return BatchStatistics(len(powers), products, gradient, form.unit**2 * powers.sum(), spares)


def loss(form: StandardForm, rows: Array) -> float:
    """Minus the log joint density at the MAP code, per row, without its normalisers."""
    problem, rows = form.problem, form.standard_rows(rows)
    codes = choose_engine(problem, Request(Task.CODES)).codes(rows).values
    misfit = np.nansum((rows - codes @ problem.atoms) ** 2) / 2
    return float(misfit + problem.density.cost(codes).sum()) / len(rows)


@kernel
def _subtract(atoms: Array, codes: Array, rows: Array) -> None:
    """Turn `rows` into residuals, which are zero at missing entries."""
    for i in range(len(codes)):
        row = rows[i]
        for j in range(len(atoms)):
            value = codes[i, j]
            if value != 0:
                for f in range(len(row)):
                    row[f] -= value * atoms[j, f]
        for f in range(len(row)):
            row[f] = 0.0 if math.isnan(row[f]) else row[f]


@kernel
def _accumulate(
    codes: Array, residuals: Array, support: Array, products: Array, gradient: Array
) -> None:
    """Add up the products of the non-zero codes."""
    for i in range(len(codes)):
        code, row, size = codes[i], residuals[i], 0
        for j in range(len(code)):
            support[size] = j
            size += code[j] != 0
        for j in support[:size]:
            value = code[j]
            for f in range(len(row)):
                gradient[j, f] += value * row[f]
            for other in support[:size]:
                products[j, other] += value * code[other]
