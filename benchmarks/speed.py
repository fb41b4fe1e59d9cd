"""`transform` beside SPAMS and scikit-learn: same data, same threads, interleaved repeats."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from sklearn_sparse import SparseCodingLearner

from . import peers
from ._quick import few, size
from .datasets import unit_patches
from .report import header, race, row

PENALTIES = (0.15, 0.05, 0.02)
# A patch's side, the number of atoms, and the number of rows.
SHAPES = (4, 32, 40_000), (8, 256, 4000), (10, 400, 3000), (16, 1024, 4000), (28, 1000, 1500)


def lasso(X, atoms, penalty, threads=1):
    options = {"fit_dict": False, "center": False, "fit_method": "map", "n_jobs": threads}
    return SparseCodingLearner(beta=penalty, sigma=1, dict_init=atoms, **options).fit(X[:10])


def objective(X, atoms, penalty, codes=None):
    codes = lasso(X, atoms, penalty).transform(X) if codes is None else codes
    codes = codes.astype(float)
    return (np.sum((X - codes @ atoms) ** 2) / 2 + penalty * np.abs(codes).sum()) / len(X)


def beside_spams(X, atoms, penalty, threads):
    model = lasso(X, atoms, penalty, threads)
    model.transform(X[:10])
    ours, theirs = (
        partial(model.transform, X),
        partial(peers.spams_lasso, X, atoms, penalty, threads),
    )
    seconds, (codes, rival) = race(ours, theirs)
    gap = objective(X, atoms, penalty, codes) / objective(X, atoms, penalty, rival.T.toarray()) - 1
    return seconds / len(X), gap


def transform_reference(X, atoms):
    header(
        "transform, 64 × 256",
        "Penalty",
        "Threads",
        "µs a row",
        "× SPAMS",
        "× scikit-learn",
        "Objective ÷ SPAMS's − 1",
        "÷ scikit-learn's − 1",
    )
    some = X[: size(600, 20)]
    for penalty in few(PENALTIES, 1):
        exact = objective(some, atoms, penalty)
        for threads in (1, 2):
            peers.sklearn_lasso(some[:4], atoms, penalty, threads=threads)  # starts its workers
            (ours, spams), gap = beside_spams(X[:10_000], atoms, penalty, threads)
            encoders = [
                partial(peers.sklearn_lasso, some, atoms, penalty, name, threads)
                for name in ("lasso_cd", "lasso_lars")
            ]
            seconds, codes = race(*encoders, repeats=1)
            other = exact / objective(some, atoms, penalty, codes[seconds.argmin()]) - 1
            row(
                penalty,
                threads,
                f"{ours * 1e6:.1f}",
                f"{spams / ours:.1f}",
                f"{seconds.min() / len(some) / ours:.0f}",
                f"{gap:.0e}",
                f"{other:.0e}",
            )


def transform_shapes():
    header(
        "transform on one thread: × SPAMS (µs a row)",
        "Features × atoms",
        "Type",
        *(f"Penalty {p}" for p in PENALTIES),
        "Worst objective ÷ SPAMS's − 1",
    )
    for side, n_atoms, n_rows in size(SHAPES, [(4, 32, 100)]):
        train, X = np.split(unit_patches(10_000 + n_rows, side), [10_000])
        atoms = peers.spams_atoms(train, n_atoms, 0.15, steps=20, threads=2)
        for dtype in (np.float64, np.float32):
            results = [beside_spams(X.astype(dtype), atoms.astype(dtype), p, 1) for p in PENALTIES]
            cells = [f"{spams / ours:.1f} ({ours * 1e6:.1f})" for (ours, spams), _ in results]
            row(
                f"{side**2} × {n_atoms}",
                dtype.__name__,
                *cells,
                f"{max(gap for _, gap in results):.0e}",
            )


def omp(X, atoms):
    header("OMP, 64 × 256: × spams.omp", "Atoms a row", "Dense output", "Sparse output")
    for count in (5, 10, 20):
        options = {"transform_method": "omp", "transform_n_nonzero_coefs": count}
        ours = [lasso(X, atoms, 0.1).set_params(sparse_output=s, **options) for s in (False, True)]
        calls = [partial(model.transform, X) for model in ours]
        (dense, sparse, spams), _ = race(*calls, partial(peers.spams_omp_codes, X, atoms, count))
        row(count, f"{spams / dense:.1f}", f"{spams / sparse:.1f}")


def main():
    X = unit_patches(size(100_000, 300))
    with threadpool_limits(2, user_api="openmp"):  # SPAMS sets its own count through numThreads
        atoms = peers.spams_atoms(X, size(256, 32), 0.15)
        transform_reference(X, atoms)
        omp(X[:10_000], atoms)
        transform_shapes()
