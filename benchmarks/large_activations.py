"""Dictionaries of a language model's activations, beside a top-k sparse autoencoder."""

import tempfile
import warnings

import numpy as np
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse import SparseCodingLearner

from . import _autoencoder
from ._large_data import activations, many_atoms
from ._quick import size
from .report import cpu_timed, header, row

N_NONZERO = size(32, 8)
STEPS = size(24, 3)  # of 4,096 rows. The autoencoder gets the time that they take.
SMALL, LARGE = size((4096, 16_384), (64, 256))  # the numbers of atoms
RATES = {SMALL: (1e-3, 3e-3, 9e-3), LARGE: (3e-3,)}


def with_atoms(atoms, mean, **params):
    """A model that only codes."""
    model = SparseCodingLearner(
        dict_init=atoms, fit_dict=False, fit_method="map", center=False, sparse_output=True
    )
    model.set_params(**{"beta": 1.0, "sigma": 1.0} | params).fit(10 * atoms[:1])
    model.mean_ = mean.astype(model.mean_.dtype)
    return model


def pursuit(atoms, mean):
    return with_atoms(atoms, mean, transform_method="omp", transform_n_nonzero_coefs=N_NONZERO)


def left(rows, rebuilt):
    return np.sum((rows - rebuilt) ** 2) / np.sum((rows - rows.mean(axis=0)) ** 2)


def left_by(model, rows):
    return left(rows, model.inverse_transform(model.transform(rows)))


def compare(train, validation, test, n_atoms):
    model = SparseCodingLearner(n_atoms, fit_method="map", max_iter=STEPS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        seconds = cpu_timed(model.fit, train)[0]
    peers = {
        rate: _autoencoder.train(train, n_atoms, N_NONZERO, rate, seconds)[0]
        for rate in RATES[n_atoms]
    }
    errors = {
        rate: float(left(validation, _autoencoder.rebuild(peer, validation)))
        for rate, peer in peers.items()
    }
    peer = peers[min(errors, key=errors.get)]
    coder = pursuit(model.components_.astype(np.float32), model.mean_)
    many = np.array(train[: 2 * n_atoms], np.float32)
    used = coder.transform(many).indices, _autoencoder.encode(peer, many)
    row(
        n_atoms,
        f"{seconds:.0f}",
        f"{left_by(coder, test):.3f}",
        f"{left(test, _autoencoder.rebuild(peer, test)):.3f}",
        f"{left_by(pursuit(_autoencoder.atoms(peer), peer.b_dec.detach().numpy()), test):.3f}",
        *(f"{1 - len(np.unique(each)) / n_atoms:.1%}" for each in used),
        errors,
    )
    return model, peer


def coding_speed(title, atoms, mean, rows, peer=None):
    atoms = atoms.astype(np.float32)
    out = np.empty((len(rows), len(atoms)), np.float32)
    product = min(cpu_timed(np.matmul, rows, atoms.T, out)[0] for _ in range(3)) / len(rows)
    header(f"{title}: a product takes {product * 1e6:.0f} µs", "Codes", "Non-zeros", "Products")
    coders, scale = {"OMP": pursuit(atoms, mean)}, float(np.std(rows - mean))
    for name, positive in (("lasso", False), ("positive lasso", True)):
        coder = coders[name] = with_atoms(atoms, mean, positive_code=positive)

        def excess(beta, coder=coder):
            coder.beta_ = beta
            return coder.transform(rows[:128]).nnz / 128 - N_NONZERO

        coder.beta_ = brentq(excess, 0.6 * scale, 2.5 * scale, xtol=0.03 * scale)
    for name, coder in coders.items():
        coder.transform(rows[:1])
        seconds, codes = cpu_timed(coder.transform, rows)
        row(name, f"{codes.nnz / len(rows):.0f}", f"{seconds / len(rows) / product:.1f}")
        seconds = sum(cpu_timed(coder.transform, each[None])[0] for each in rows[:20])
        row(f"{name}, one row a call", "", f"{seconds / 20 / product:.0f}")
    if peer:
        seconds = cpu_timed(_autoencoder.encode, peer, rows)[0]
        row("autoencoder", N_NONZERO, f"{seconds / len(rows) / product:.1f}")


def planted_coding_speed():
    rows, atoms = many_atoms(size(2048, 128), 384, LARGE, N_NONZERO)
    coding_speed("Coding planted rows", atoms, np.zeros(384), rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        train, validation, test = (np.array(part, np.float32) for part in activations(folder))
    header(
        f"Variance left by {N_NONZERO} atoms",
        *("Atoms", "CPU s", "Ours", "Autoencoder", "Its atoms by OMP", "Unused", "Its unused"),
        "On validation, by rate",
    )
    compare(train, validation, test, SMALL)
    model, peer = compare(train, validation, test, LARGE)
    coding_speed("Coding activations", model.components_, model.mean_, test[:2048], peer)
    planted_coding_speed()
