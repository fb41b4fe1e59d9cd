"""The heavy part of a large dictionary's step: coding a batch, and refitting the atoms to it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._data.rows import Rows
from ..._engines.interface import Request, Task
from ..._engines.large.lasso import ShortlistLasso
from ..._engines.large.spike_slab import ShortlistSupports, Uncertainty
from ..._model.model import Model
from ..._model.standard import StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from ..._vectors import normalised, row_dots, row_sizes, shrink_large_rows

_GRADIENT_STEPS = 2
_OVERSHOOT = 1.5  # of the move; the codes will follow the atoms, so the batch's curvature errs high
_TILE = 256  # atoms whose cosines with all others are held at once


class Coding(NamedTuple):
    """How a batch is to be coded."""

    model: Model
    size: float  # of the data
    clip_norm: float = np.inf  # rows of a larger RMS are shrunk to it
    max_support: float = np.inf  # rows that use more atoms are left out of the worths


class Sums(NamedTuple):
    """Over the rows of a batch. Under spike and slab they are posterior expectations."""

    n_rows: int
    length: float  # |x|, in units of the noise
    code_size: float  # Σ |s|, likewise
    # For each atom.
    uses: Array
    energies: Array  # s², in the data's units
    worths: Array  # the nats that would be lost without it; only under spike and slab
    # For each feature.
    squared_errors: Array  # in units of the noise
    n_observed: Array


class Coded(NamedTuple):
    """A batch in blocks of float32, as multiples of the data's size. Missing entries are zero."""

    codes: list[sparse.csr_array]
    residuals: list[Array]
    sums: Sums


class Refit(NamedTuple):
    """In the units of the batch."""

    atoms: Array
    curvatures: Array  # of the batch's squared error, as each atom turns
    gradient: Array  # of the watched atoms, before they moved


def code(coding: Coding, data: Rows, index: Array, n_jobs: int | None) -> Coded:
    """Code the rows `index` where they lie."""
    sums = data.reduce(_Coder(coding, n_jobs), index)
    return Coded(sums.codes, sums.residuals, add_up(sums.sums))


class _Blocks(NamedTuple):
    """Lists, so that adding up joins them."""

    codes: list[sparse.csr_array]
    residuals: list[Array]
    sums: list[Sums]


class _Coder:
    def __init__(self, coding: Coding, n_jobs: int | None) -> None:
        self.coding, self.n_jobs = coding, n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to a worker without its engine, which is built there once for all chunks."""
        return _Coder, (self.coding, self.n_jobs)

    @cached_property
    def prepared(self) -> tuple[StandardForm, ShortlistLasso | ShortlistSupports]:
        form = StandardForm(self.coding.model)
        engine = ShortlistLasso if form.model.density.is_laplace else ShortlistSupports
        return form, engine(form.problem, Request(Task.CODES, rough=True))

    def __call__(self, rows: Array) -> _Blocks:
        size = self.prepared[1].block_rows
        blocks = add_up(
            map_blocks(lambda block: self._of(rows[block]), len(rows), size, self.n_jobs)
        )
        return blocks._replace(sums=[add_up(blocks.sums)])

    def _of(self, rows: Array) -> _Blocks:
        (form, engine), (model, size, clip_norm, max_support) = self.prepared, self.coding
        n_atoms, n_features = model.atoms.shape
        rows = form.standard_rows(rows)
        shrink_large_rows(rows, clip_norm / form.unit)
        if isinstance(engine, ShortlistSupports):
            (codes, residuals, _), uncertainty = engine.search(rows, max_support)
        else:
            codes, residuals, _ = engine.sparse_codes(rows)
            uncertainty = Uncertainty(np.zeros(n_atoms), np.zeros(n_atoms), np.zeros(n_features))
        energies = np.bincount(codes.indices, codes.data**2, n_atoms) + uncertainty.code_variances
        sums = Sums(
            len(rows),
            float(np.sum(row_sizes(rows))) * n_features**0.5,
            float(np.abs(codes.data).sum()),
            np.bincount(codes.indices, minlength=n_atoms),
            energies * form.code_units**2,
            uncertainty.worths,
            np.einsum("ij,ij->j", residuals, residuals) + uncertainty.fit_variances,
            np.sum(~np.isnan(rows), axis=0),
        )
        codes.data *= form.code_units[codes.indices] / size
        residuals *= form.unit / size
        return _Blocks([codes.astype(np.float32)], [residuals.astype(np.float32)], [sums])


def refit(
    atoms: Array, batch: Coded, inertia: Array, is_fixed: Array, positive: bool, watched: slice
) -> Refit:
    """A Newton step on the batch's squared error, with each atom held back by its `inertia`.

    With codes ``S`` and residuals ``R``, the move ``Δ`` solves

        (SᵀS + diag(μ + inertia)) Δ = SᵀR − diag(μ) B

    where ``μ_j = b_j · (SᵀR)_j`` keeps atom `j` of unit length. Conjugate gradients need only
    products with ``S``. The inertia makes the diagonal dominate, so two steps are enough.
    """
    codes = sparse.vstack(batch.codes, format="csr")
    by_atom, single = codes.T.tocsr(), atoms.astype(np.float32)
    gradient = by_atom @ np.vstack(batch.residuals)
    stretches = row_dots(gradient, single)
    gradient -= stretches * single
    slope, stretches = gradient[watched].astype(float), np.maximum(stretches[:, 0], 0)
    curvatures = np.bincount(codes.indices, codes.data**2, len(atoms)) + stretches
    if not curvatures.any():
        return Refit(atoms, curvatures, slope)
    # Even a new atom resists as if it had served one row.
    damping = inertia + curvatures.sum() / codes.nnz
    weights = (~is_fixed / (curvatures + damping)).astype(np.float32)[:, None]
    diagonal = (stretches + damping).astype(np.float32)[:, None]
    if positive:  # entries that are held at zero take no part
        weights = weights * ((single > 0) | (gradient > 0))

    move, direction, before = np.zeros_like(single), np.zeros_like(single), np.inf
    for _ in range(_GRADIENT_STEPS):
        scaled = weights * gradient
        power = float(np.vdot(gradient, scaled))
        direction *= power / before
        direction += scaled
        image = by_atom @ (codes @ direction)
        image += diagonal * direction
        if not (curvature := float(np.vdot(direction, image))) > 0 or not power > 0:
            break
        move += (_OVERSHOOT * power / curvature) * direction
        gradient -= (power / curvature) * image
        before = power
    moved = atoms + move
    moved, norms = normalised(np.maximum(moved, 0) if positive else moved)
    moved[norms == 0] = atoms[norms == 0]
    return Refit(moved, curvatures, slope)


def worst_residuals(batch: Coded, count: int) -> Array:
    residuals = np.vstack(batch.residuals)
    return residuals[np.argsort(-row_dots(residuals, residuals)[:, 0])[:count]].astype(float)


def nearest_stronger(atoms: Array, strengths: Array, signed: bool) -> tuple[Array, Array]:
    """For each unit atom, the nearest of those that are stronger, and their cosine.

    If codes are `signed`, an atom is as near as its negative. Cosines below zero count as zero.
    """
    order = np.argsort(-strengths, kind="stable")
    ranked = atoms.astype(np.float32)[order]
    nearest, cosines = np.zeros(len(atoms), int), np.zeros(len(atoms))
    for start in range(0, len(atoms), _TILE):
        tile = ranked[start : start + _TILE] @ ranked[: start + _TILE].T
        if signed:
            np.abs(tile, out=tile)
        tile[:, start:] = np.tril(tile[:, start:], -1)
        best, own = tile.argmax(axis=1), order[start : start + _TILE]
        nearest[own], cosines[own] = order[best], tile[np.arange(len(tile)), best]
    return nearest, np.minimum(cosines, 1)
