"""Making unit atoms out of rows, and finding an atom's nearest neighbour."""

import numpy as np

from .._types import Array
from .._vectors import normalised

_TILE = 256  # atoms whose cosines with all others are held at once


def unit_atoms(candidates: Array, positive: bool, rng: np.random.Generator) -> Array:
    """Rows as unit atoms. A little noise separates equal rows and fills empty ones."""
    atoms = np.nan_to_num(candidates)
    if positive:
        atoms = np.maximum(atoms, 0)
    noise = rng.standard_normal(atoms.shape) * 0.01 / np.sqrt(atoms.shape[1])
    atoms = normalised(atoms)[0] + (np.abs(noise) if positive else noise)
    return normalised(atoms)[0]


def moved(atoms: Array, move: Array, positive: bool) -> tuple[Array, Array]:
    """Unit atoms after a move, and their norms before. One that would vanish stays as it was."""
    new = atoms + move
    new, norms = normalised(np.maximum(new, 0) if positive else new)
    new[norms == 0] = atoms[norms == 0]
    return new, norms


def without_columns(atoms: Array, dropped: Array) -> Array:
    """Unit atoms that are zero in these columns. One that lay wholly there starts again."""
    atoms = np.where(dropped, 0, atoms)
    atoms[~atoms.any(axis=1)] = ~dropped
    return normalised(atoms)[0]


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
