"""Data for the benchmarks: patches of scikit-image's pictures, and planted models."""

import gzip
from pathlib import Path

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import linear_sum_assignment
from skimage import color, data, util
from sklearn.feature_extraction.image import extract_patches_2d

from . import _stand_ins
from ._quick import source

PICTURES = ("camera", "astronaut", "coffee", "chelsea", "rocket", "grass", "gravel", "brick")
FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist


def fashion_mnist(part="train"):
    """Rows of 784 pixels from 0 to 1, and their labels. The parts are "train" and "t10k"."""
    folder = source(FASHION, _stand_ins.fashion_mnist)
    pixels, labels = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8)
        for name in (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
    )
    return pixels[16:].reshape(-1, 784) / 255, labels[8:]


def raw_patches(count, side=8, seed=0, pictures=PICTURES):
    """Shuffled grey patches with values from 0 to 1, equally many from each picture."""
    parts = []
    for name in pictures:
        image = util.img_as_float(getattr(data, name)())
        grey = color.rgb2gray(image) if image.ndim == 3 else image
        share = -(-count // len(pictures))
        parts.append(extract_patches_2d(grey, (side, side), max_patches=share, random_state=seed))
    rows = np.concatenate(parts).reshape(-1, side * side)
    return np.random.default_rng(seed).permutation(rows)[:count]


def unit_patches(count, side=8, seed=0):
    """The reference work: mean-removed, unit-norm patches. Flat ones are left out."""
    rows = raw_patches(int(1.1 * count) + 100, side, seed)
    rows -= rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(rows, axis=1)
    return (rows[norms > 1e-6] / norms[norms > 1e-6, None])[:count]


def plain_patches(n_train, n_test, seed=0):
    """Training and test rows in grey levels, in orthonormal coordinates without the mean.

    Rounding noise is added, or flat patches would have an unbounded density.
    """
    rows = 255 * raw_patches(n_train + n_test, seed=seed)
    rows += np.random.default_rng(seed).uniform(-0.5, 0.5, rows.shape)
    return np.split(rows @ helmert(64).T, [n_train])


def whitened_patches(n_train, n_test, side=8, seed=0):
    """Training rows, test rows, and the matrix that maps them back to pixels.

    The whitening is fitted on the training rows and leaves out the patch's mean.
    """
    rows = raw_patches(n_train + n_test, side, seed)
    rows -= rows.mean(axis=1, keepdims=True)
    rows -= rows[:n_train].mean(axis=0)
    _, singular, axes = np.linalg.svd(rows[:n_train], full_matrices=False)
    spread, axes = singular[:-1] / np.sqrt(n_train), axes[:-1]
    white = rows @ axes.T / spread
    return white[:n_train], white[n_train:], spread[:, None] * axes


def planted(n_rows, n_features, n_atoms, sigma, density=1.0, seed=0):
    """Rows made from random unit atoms and Laplace codes, and those atoms."""
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(n_atoms, n_features))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.laplace(size=(n_rows, n_atoms)) * (rng.random((n_rows, n_atoms)) < density)
    return codes @ atoms + sigma * rng.normal(size=(n_rows, n_features)), atoms


def matched_cosine(found, truth):
    """Mean absolute cosine under the best one-to-one matching of atoms."""
    cosines = np.abs(truth @ found.T) / np.linalg.norm(found, axis=1)
    return cosines[linear_sum_assignment(cosines, maximize=True)].mean()


def unequal_sources(strengths, n_rows=8000, n_features=12, sigma=0.1, seed=0):
    """Rows made from dense Laplace sources of these strengths, and their atoms."""
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(len(strengths), n_features))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.laplace(size=(n_rows, len(strengths))) * strengths
    return codes @ atoms + sigma * rng.normal(size=(n_rows, n_features)), atoms


def uneven_set(n_rows=20_000, n_features=64, n_atoms=128, n_active=5, sigma=0.15, seed=0):
    """Rows made from atoms that differ in how often and how strongly they are used."""
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(n_atoms, n_features))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    rates = (np.arange(n_atoms) + 2.0) ** -0.8
    active = rng.random((n_rows, n_atoms)) < n_active * rates / rates.sum()
    codes = active * rng.laplace(size=active.shape) * np.exp(0.4 * rng.normal(size=n_atoms))
    return codes @ atoms + sigma * rng.normal(size=(n_rows, n_features)), atoms


def count_found(found, truth):
    """How many true atoms have a match above cosine 0.95."""
    return int(np.sum(np.abs(truth @ found.T).max(axis=1) > 0.95))


def count_twins(atoms):
    """How many atoms have another above cosine 0.9."""
    return int(np.sum(np.abs(atoms @ atoms.T - np.eye(len(atoms))).max(axis=1) > 0.9))
