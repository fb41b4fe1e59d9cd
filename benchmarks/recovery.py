"""Planted atoms, across noise and density. The truth picks SPAMS's best penalty."""

from functools import partial

import numpy as np

from sklearn_sparse import SparseCodingLearner

from . import peers
from ._quick import few, size
from .datasets import matched_cosine, planted
from .report import header, row, spread

SEEDS = few(range(100, 103))  # no constant of the library was chosen on these
N_ROWS, N_HELD_OUT = size((30_000, 500), (300, 10))
PENALTIES = (0.1, 0.3, 1.0, 2.0)
CASES = ((0.125, 0.6), (0.4, 0.3), (1.0, 0.1))  # the share of active codes, and the noise


def main():
    header(
        "Mean matched cosine: 16 features, 20 atoms, 30,000 rows, 3 seeds",
        "Active share",
        "σ",
        "Ours, default",
        "Ours, spike and slab",
        "Ours, searched",
        "SPAMS",
    )
    for density, sigma in few(CASES, 1):
        runs = [ours(density, sigma, seed) + theirs(density, sigma, seed) for seed in SEEDS]
        row(density, sigma, *(best(np.array(column)) for column in zip(*runs, strict=True)))


def ours(density, sigma, seed):
    """The default, spike and slab, and the better of that and Laplace by held-out likelihood."""
    X, atoms = planted(N_ROWS, 16, 20, sigma, density, seed)
    default = SparseCodingLearner(20, random_state=seed).fit(X)
    spike, laplace = (
        SparseCodingLearner(20, prior=prior, sigma="learn", random_state=seed).fit(X[:-N_HELD_OUT])
        for prior in ("spike_and_slab", "laplace")
    )
    searched = max(spike, laplace, key=lambda model: model.score(X[-N_HELD_OUT:]))
    return [[matched_cosine(model.components_, atoms)] for model in (default, spike, searched)]


def theirs(density, sigma, seed):
    X, atoms = planted(N_ROWS, 16, 20, sigma, density, seed)
    X -= X.mean(axis=0)
    learn = partial(peers.spams_atoms, X, 20, steps=300, seed=seed)
    return [[matched_cosine(learn(penalty), atoms) for penalty in PENALTIES]]


def best(cosines):
    """From a row for each seed and a column for each setting."""
    return spread(cosines[:, cosines.mean(axis=0).argmax()], 3)
