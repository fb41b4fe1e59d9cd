"""The MAP objective on a batch, and the sums from which `descent` refits the atoms."""

import math
from typing import NamedTuple

import numpy as np

from ..._data.rows import block_size
from ..._engines.choose import choose_engine
from ..._engines.interface import Request, Task
from ..._kernels.compile import kernel
from ..._model.standard import StandardForm
from ..._parallel import map_blocks
from ..._types import Array
from .redraw import SPARES

_BLOCK = 256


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


def statistics(form: StandardForm, n_jobs: int | None, rows: Array) -> BatchStatistics:
    return standard_statistics(form, n_jobs, form.standard_rows(rows))


def standard_statistics(
    form: StandardForm, n_jobs: int | None, residuals: Array
) -> BatchStatistics:
    """From rows in the standard form, which are overwritten."""
    atoms, unit = form.problem.atoms, form.unit
    engine = choose_engine(form.problem, Request(Task.CODES))
    products, gradient = np.zeros((len(atoms), len(atoms))), np.zeros_like(atoms)
    support = np.empty(len(atoms), np.uintp)
    for block, codes in map_blocks(
        lambda block: (block, engine.codes(residuals[block]).values),
        len(residuals),
        min(_BLOCK, block_size(atoms.shape[1])),
        n_jobs,
    ):
        _accumulate(atoms, codes, residuals[block], support, products, gradient)
    powers = np.einsum("ij,ij->i", residuals, residuals)
    spares = list(residuals[np.argsort(-powers)[:SPARES]])
    # The averages outlast changes of sigma and the widths, so those units are put back.
    products *= np.outer(form.code_units, form.code_units)
    gradient *= unit * form.code_units[:, None]
    return BatchStatistics(len(residuals), products, gradient, unit**2 * powers.sum(), spares)


def loss(form: StandardForm, rows: Array) -> float:
    """Minus the log joint density at the MAP code, per row, without its normalisers."""
    problem, rows = form.problem, form.standard_rows(rows)
    codes = choose_engine(problem, Request(Task.CODES)).codes(rows).values
    misfit = np.nansum((rows - codes @ problem.atoms) ** 2) / 2
    return float(misfit + problem.density.cost(codes).sum()) / len(rows)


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
