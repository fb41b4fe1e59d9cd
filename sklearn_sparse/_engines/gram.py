"""The atoms and their Gram matrix, laid out for the kernels that work on a support."""

import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels.compile import step
from .._kernels.linalg import vector_matrix
from .._kernels.simd import padded, padded_copy, padded_length
from .._types import Array

SKEW = 1  # a spare column keeps rows from lying a power of two apart, on the same cache sets
_ATOMS_PER_LONE_ROW = 128


class Dictionary(NamedTuple):
    """Padded atoms, their transpose, and their Gram matrix."""

    atoms: Array
    by_feature: Array
    gram: Array
    ridge: float  # which has been added to the Gram matrix's diagonal


class Layouts:
    """Gives each block of rows its `Dictionary`. The costly parts are made when first needed."""

    def __init__(self, atoms: Array, ridge: float = 0.0) -> None:
        self.atoms, self.ridge, self.padded_atoms = atoms, float(ridge), padded_copy(atoms)
        self._gram: Array | None = None
        self._lock = threading.Lock()

    @cached_property
    def by_feature(self) -> Array:
        return padded_copy(self.atoms.T)

    def are_few(self, n_rows: int) -> bool:
        """Whether these rows use so little of the Gram matrix that each should fill in its own."""
        return n_rows <= max(len(self.atoms) // _ATOMS_PER_LONE_ROW, 1)

    def blank(self) -> Dictionary:
        """For rows that call `fill_gram_row`."""
        gram = np.empty((len(self.atoms), padded_length(len(self.atoms) + SKEW)))
        return Dictionary(self.padded_atoms, self.by_feature, gram, self.ridge)

    def shared(self) -> Dictionary:
        """With the whole Gram matrix, and no transpose, for complete rows."""
        with self._lock:
            if self._gram is None:
                count = len(self.atoms)
                gram = padded(count, count + SKEW)
                np.matmul(self.atoms, self.atoms.T, out=gram[:count, :count])
                gram[np.diag_indices(count)] += self.ridge
                self._gram = gram
        return Dictionary(self.padded_atoms, self._gram[:0], self._gram, self.ridge)


@step
def fill_gram_row(dictionary: Dictionary, observed: Array, j: int, scratch: Array) -> None:
    """Atom `j`'s inner products with all atoms, over the observed features."""
    for f in range(len(observed)):
        scratch[f] = dictionary.atoms[j, f] * observed[f]
    vector_matrix(dictionary.gram[j], scratch, dictionary.by_feature)
    dictionary.gram[j, j] += dictionary.ridge
