"""The atoms and their Gram matrix, laid out for the kernels that work on a support."""

from typing import NamedTuple

import numpy as np

from .._kernels.compile import step
from .._kernels.linalg import vector_matrix
from .._kernels.simd import padded, padded_copy
from .._types import Array

SKEW = 1  # a spare column keeps rows from lying a power of two apart, on the same cache sets


class Dictionary(NamedTuple):
    """Padded atoms, their transpose, and their Gram matrix."""

    atoms: Array
    by_feature: Array
    gram: Array
    ridge: float  # which has been added to the Gram matrix's diagonal


def prepare(atoms: Array, with_transpose: bool = True, ridge: float = 0.0) -> Dictionary:
    gram = padded(len(atoms), len(atoms) + SKEW)
    np.matmul(atoms, atoms.T, out=gram[: len(atoms), : len(atoms)])
    gram[np.diag_indices(len(atoms))] += ridge
    by_feature = padded_copy(atoms.T if with_transpose else atoms.T[:0])
    return Dictionary(padded_copy(atoms), by_feature, gram, float(ridge))


def for_holes(dictionary: Dictionary) -> Dictionary:
    """With a blank Gram matrix. Each row with holes fills in the part of its own that it needs."""
    return dictionary._replace(gram=np.empty_like(dictionary.gram))


@step
def fill_gram_row(dictionary: Dictionary, observed: Array, j: int, scratch: Array) -> None:
    """Atom `j`'s inner products with all atoms, over the observed features."""
    for f in range(len(observed)):
        scratch[f] = dictionary.atoms[j, f] * observed[f]
    vector_matrix(dictionary.gram[j], scratch, dictionary.by_feature)
    dictionary.gram[j, j] += dictionary.ridge
