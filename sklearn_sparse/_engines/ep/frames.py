"""The coordinates in which EP works on a group of rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from ..._kernels.simd import padded, padded_copy
from ..._types import Array
from .kernel import Basis

_PROJECTION_COST = 300_000  # the least that projecting one row takes, in multiplications
_MAX_GRAM_POWER = 1e8  # of the atoms, up to which their Gram matrix resolves the noise


def visible(squared_norms: Array) -> Array:
    """Which atoms bear on some features. For the others, the posterior is the prior."""
    return squared_norms > 1e-24 * squared_norms.max(axis=-1, keepdims=True)


class SingularFrame:
    """The atoms as one pattern of observed features sees them, in their singular basis."""

    def __init__(self, atoms: Array, rough: bool = False) -> None:
        """A `rough` frame is quicker to find, and may include directions that no atom has."""
        squared_norms = np.einsum("ij,ij->i", atoms, atoms)
        self.visible = np.flatnonzero(visible(squared_norms))
        self.bases: dict[DTypeLike, Basis] = {}
        if len(self.visible) < len(atoms):
            atoms = atoms[self.visible]
        self.atoms, is_rough = atoms, rough and squared_norms.sum() < _MAX_GRAM_POWER
        if not len(atoms):
            self.axes, self.by_atom = np.zeros((atoms.shape[1], 0)), np.zeros((0, 0))
        elif is_rough and len(atoms) >= atoms.shape[1]:
            self.axes = np.linalg.eigh(atoms.T @ atoms)[1]
            self.by_atom = atoms @ self.axes
        elif is_rough and (found := _from_gram(atoms)):
            self.axes, self.by_atom = found
        else:
            left, singular, right = np.linalg.svd(atoms, full_matrices=False)
            kept = singular > 1e-12 * singular[0]
            self.axes, self.by_atom = right[kept].T, (left * singular)[:, kept]
        self.rank = self.axes.shape[1]

    def split(self, rows: Array) -> tuple[Array, Array]:
        """The rows' coordinates in the atoms' span, and their parts outside it."""
        inside = np.ascontiguousarray(rows) @ self.axes
        if self.rank == rows.shape[1]:
            return inside, np.zeros_like(rows)
        return inside, rows - inside @ self.axes.T

    def basis(self, dtype: DTypeLike, rank: int) -> Basis:
        if dtype not in self.bases:
            by_feature, squares = padded_copy(self.by_atom.T, dtype), self.by_atom**2
            self.bases[dtype] = Basis(
                by_feature=by_feature,
                by_atom=padded_copy(self.by_atom, dtype),
                squares=by_feature**2,
                spectrum=squares.sum(axis=0),
                squared_norms=squares.sum(axis=1),
                all_features=by_feature,
            )
        return self.bases[dtype]


def _from_gram(atoms: Array) -> tuple[Array, Array] | None:
    """The axes of fewer atoms than features, and the atoms in them. None if they are dependent."""
    spectrum, vectors = np.linalg.eigh(atoms @ atoms.T)
    if spectrum[0] * _MAX_GRAM_POWER <= spectrum[-1]:
        return None
    singular = np.sqrt(spectrum)
    return ((vectors / singular).T @ atoms).T, vectors * singular


def is_short(n_observed: Array | int, n_atoms: int) -> Array | bool:
    """Whether projecting such a row onto the atoms' span would cost more than it saves."""
    return (n_observed <= 2 * n_atoms) | (n_observed**2 * n_atoms <= _PROJECTION_COST)


class FeatureFrame:
    """The atoms in the data's own features, from which each row with holes picks its own."""

    def __init__(self, atoms: Array) -> None:
        self.by_atom = atoms
        self.copies: dict[DTypeLike, Array] = {}

    def groups(self, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """The rows that this frame suits, by length: their indices, entries and features.

        Lengths are filled up to a multiple of four with zeros, in a feature that no atom has.
        """
        missing, (n_atoms, n_features) = np.isnan(rows), self.by_atom.shape
        if not missing.any():
            return
        counts = np.sum(~missing, axis=1)
        chosen = np.flatnonzero((counts < n_features) & is_short(counts, n_atoms))
        if not len(chosen):
            return
        chosen = chosen[visible(~missing[chosen] @ self.by_atom.T**2).all(axis=1)]
        counts = counts[chosen]
        features, entries = (
            np.zeros((len(chosen), n_features + 3), np.intp),
            np.zeros((len(chosen), n_features + 1)),
        )
        features[:, :n_features] = np.argsort(missing[chosen], axis=1, kind="stable")
        features[np.arange(n_features + 3) >= counts[:, None]] = n_features
        entries[:, :n_features] = rows[chosen]
        lengths = counts + -counts % 4
        for length in np.unique(lengths):
            places = lengths == length
            own = np.ascontiguousarray(features[places, :length])
            yield chosen[places], np.take_along_axis(entries[places], own, axis=1), own

    def basis(self, dtype: DTypeLike, rank: int) -> Basis:
        """A blank one, for the kernel to fill in."""
        n_atoms = len(self.by_atom)
        if dtype not in self.copies:
            self.copies[dtype] = padded_copy(np.pad(self.by_atom.T, ((0, 1), (0, 0))), dtype)
        by_feature = padded(rank, n_atoms, dtype=dtype)
        return Basis(
            by_feature=by_feature,
            by_atom=padded(n_atoms, rank, dtype=dtype),
            squares=by_feature,  # this and the spectrum serve only a singular frame
            spectrum=np.zeros(rank),
            squared_norms=np.zeros(n_atoms),
            all_features=self.copies[dtype],
        )
