"""`sklearn_sparse.decomposition` beside `sklearn.decomposition`: the same calls, on one thread."""

import warnings
from functools import partial

import numpy as np
from sklearn import decomposition as theirs
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse import decomposition as ours

from . import peers
from ._quick import size
from .datasets import unit_patches
from .report import cpu_timed, header, row

PENALTY = 0.15


def objective(X, atoms, penalty, codes=None):
    codes = ours.sparse_encode(X, atoms, alpha=penalty) if codes is None else codes
    return np.sum((X - codes @ atoms) ** 2) / 2 + penalty * np.abs(codes).sum()


def least_seconds(*functions, repeats):
    return np.min(
        [[cpu_timed(each)[0] for each in functions] for _ in range(size(repeats, 1))], axis=0
    )


def fits(X, held_out):
    columns = "Seconds", "× lars, their default", "× cd", "Held-out objective ÷ their best − 1"
    header("fit", "Learner, rows × features, atoms", *columns)
    tiny = np.random.default_rng(7).laplace(size=(1030, 8))
    for name, rows, test, options in (
        (
            "MiniBatchDictionaryLearning",
            X,
            held_out,
            {"n_components": size(256, 8), "alpha": PENALTY},
        ),
        (
            "DictionaryLearning",
            X[:2000],
            held_out,
            {"n_components": size(128, 8), "alpha": PENALTY, "max_iter": 10},
        ),
        ("MiniBatchDictionaryLearning", tiny[:30], tiny[30:], {"n_components": 5, "alpha": 1}),
        ("DictionaryLearning", tiny[:30], tiny[30:], {"n_components": 5, "alpha": 1}),
    ):
        ours.DictionaryLearning(2).fit(tiny[:30])  # loads the kernels
        models = [
            getattr(module, name)(fit_algorithm=algorithm, random_state=7, **options)
            for module, algorithm in ((ours, "lars"), (theirs, "lars"), (theirs, "cd"))
        ]
        own, lars, cd = (cpu_timed(model.fit, rows)[0] for model in models)
        cost, *rivals = (objective(test, model.components_, options["alpha"]) for model in models)
        shape = f"{name}, {len(rows)} × {rows.shape[1]}, {options['n_components']}"
        row(
            shape,
            f"{own:.3f}",
            f"{lars / own:.0f}",
            f"{cd / own:.0f}",
            f"{cost / min(rivals) - 1:+.2%}",
        )


def codes(X, atoms):
    columns = "µs a call", "× scikit-learn", "× SPAMS", "Objective ÷ scikit-learn's − 1"
    header("sparse_encode", "Rows × features, atoms", "Algorithm", *columns)
    for rows, dictionary, repeats in (
        (X[:2000], atoms, 2),
        (X[:1], atoms[:128], 300),
        (X[:30, :8], atoms[:5, :8], 100),
    ):
        count = max(rows.shape[1] // 10, 1)
        for algorithm in ("lasso_lars", "lasso_cd", "omp"):
            penalty = PENALTY * (algorithm != "omp")
            calls = [
                partial(module.sparse_encode, rows, dictionary, algorithm=algorithm, alpha=penalty)
                for module in (ours, theirs)
            ]
            peer = peers.spams_lasso if penalty else peers.spams_omp_codes
            cost, rival = (objective(rows, dictionary, penalty, call()) for call in calls)
            calls.append(partial(peer, rows, dictionary, penalty or count))
            own, other, spams = least_seconds(*calls, repeats=repeats)
            ratios = f"{other / own:.1f}", f"{spams / own:.1f}", f"{cost / rival - 1:.0e}"
            shape = f"{len(rows)} × {rows.shape[1]}, {len(dictionary)}"
            row(shape, algorithm, f"{own * 1e6:.0f}", *ratios)


def main():
    X, held_out = np.split(unit_patches(size(25_000, 130), seed=7), [size(20_000, 100)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        codes(held_out, peers.spams_atoms(X, size(256, 16), PENALTY, steps=30))
        fits(X, held_out)
