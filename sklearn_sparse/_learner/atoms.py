"""Making unit atoms out of rows."""

import numpy as np

from .._types import Array
from .._vectors import normalised


def unit_atoms(candidates: Array, positive: bool, rng: np.random.Generator) -> Array:
    """Rows as unit atoms. A little noise separates equal rows and fills empty ones."""
    atoms = np.nan_to_num(candidates)
    if positive:
        atoms = np.maximum(atoms, 0)
    noise = rng.standard_normal(atoms.shape) * 0.01 / np.sqrt(atoms.shape[1])
    atoms = normalised(atoms)[0] + (np.abs(noise) if positive else noise)
    return normalised(atoms)[0]


def without_columns(atoms: Array, dropped: Array) -> Array:
    """Unit atoms that are zero in these columns. One that lay wholly there starts again."""
    atoms = np.where(dropped, 0, atoms)
    atoms[~atoms.any(axis=1)] = ~dropped
    return normalised(atoms)[0]
