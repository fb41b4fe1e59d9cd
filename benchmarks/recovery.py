"""Planted atoms, across noise and density. The truth picks the peers' best penalty."""

from itertools import product

import numpy as np

from sklearn_sparse import SparseCodingLearner

from . import peers
from .datasets import matched_cosine, planted
from .report import header, row, spread, timed

PENALTIES = (0.1, 0.3, 1.0, 2.0)


def main():
    header(
        "Mean matched cosine: 16 features, 20 atoms, 30,000 rows, 3 seeds (seconds a fit)",
        "Active share",
        "σ",
        "Ours, default",
        "Ours, searched",
        "SPAMS",
        "scikit-learn",
    )
    for density, sigma in product((0.125, 0.4, 1.0), (0.1, 0.3, 0.6)):
        cells = {name: [] for name in ("default", "searched", "spams", "sklearn")}
        for seed in range(3):
            X, atoms = planted(30_000, 16, 20, sigma, density, seed)

            def record(name, runs, cells=cells, atoms=atoms):
                cells[name].append(
                    [(matched_cosine(found, atoms), seconds) for seconds, found in runs]
                )

            seconds, model = timed(SparseCodingLearner(20, random_state=seed).fit, X)
            record("default", [(seconds, model.components_)])
            record("searched", [timed(search, X, seed)])
            record("spams", [timed(peers.spams_atoms, X, 20, p, 300, seed=seed) for p in PENALTIES])
            record("sklearn", [timed(peers.sklearn_atoms, X, 20, p, seed=seed) for p in PENALTIES])
        row(density, sigma, *(best(np.array(runs)) for runs in cells.values()))


def search(X, seed):
    """The better of two priors by held-out likelihood, which needs no truth."""
    models = [
        SparseCodingLearner(20, prior=prior, sigma="learn", random_state=seed).fit(X[:-3000])
        for prior in ("laplace", "generalized_gaussian")
    ]
    return max(models, key=lambda model: model.score(X[-3000:])).components_


def best(runs):
    cosines, seconds = runs[:, runs[:, :, 0].mean(axis=0).argmax()].T
    return f"{spread(cosines, 3)} ({seconds.mean():.1f})"
