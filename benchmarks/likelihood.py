"""Held-out likelihood beside probabilistic PCA and other learners' atoms.

Every choice is made on the last fifth of the training rows. Other learners' atoms get beta,
sigma and the prior's scale refitted by maximum marginal likelihood, under each prior. Each
learner runs with as many atoms as features, which is all that FastICA can do, and with twice that.
"""

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA, FastICA

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from . import peers
from .datasets import whitened_patches
from .report import header, row, spread, timed

PRIORS = ("laplace", "generalized_gaussian")
SEEDS = range(3)
AUDITED = 30


def ecg_windows(folder):
    signal = np.load(folder / "ecg_mitbih208.npz")["ecg"].astype(float)
    train, test = np.split(signal, [len(signal) * 4 // 5])
    return sliding_window_view(train, 32)[::4], sliding_window_view(test, 32)[::16]


def refit(atoms, X, prior, seed):
    model = SparseCodingLearner(
        prior=prior, sigma="learn", dict_init=atoms, fit_dict=False, random_state=seed
    )
    return model.fit(X)


def learners(train, n_atoms):
    """For each method, a function from a seed to atoms."""
    inner, held = np.split(train, [len(train) * 4 // 5])
    size = np.linalg.norm(train - train.mean(axis=0), axis=1).mean()

    def tuned(learn):
        def held_out(penalty):
            atoms = learn(inner - inner.mean(axis=0), n_atoms, penalty)
            return refit(atoms, inner, "laplace", 0).score(held[:1000])

        penalty = max(size * np.array([0.01, 0.04, 0.15]), key=held_out)
        return lambda seed: learn(train - train.mean(axis=0), n_atoms, penalty, seed=seed)

    def ica(seed):
        return FastICA(random_state=seed).fit(train).mixing_.T

    return {
        **({"FastICA's basis": ica} if n_atoms == train.shape[1] else {}),
        "scikit-learn's atoms": tuned(lambda *args, seed=0: peers.sklearn_atoms(*args, 1, seed)),
        "SPAMS's atoms": tuned(peers.spams_atoms),
    }


def report(name, prior, runs, test):
    seconds, models = zip(*runs, strict=True)
    rows = test[:: len(test) // AUDITED][:AUDITED]
    estimates = ais_log_likelihood(models[0], rows, n_chains=6, n_steps=200, random_state=0)[0]
    scores = [model.score(test) for model in models]
    row(
        name,
        len(models[0].components_),
        prior,
        spread(scores),
        f"{models[0].score(rows) - estimates.mean():+.2f}",
        f"{np.mean(seconds):.1f}",
    )


def compare_at(n_atoms, train, test):
    for name, learn in learners(train, n_atoms).items():
        found = [timed(learn, seed) for seed in SEEDS]
        for prior in PRIORS:
            runs = [(seconds, refit(atoms, train, prior, 0)) for seconds, atoms in found]
            report(name, prior, runs, test)
    for prior in PRIORS:
        models = [
            SparseCodingLearner(n_atoms, prior=prior, sigma="learn", random_state=seed)
            for seed in SEEDS
        ]
        report("sklearn_sparse", prior, [timed(model.fit, train) for model in models], test)


def compare(title, train, test):
    header(title, "Model", "Atoms", "Prior", "Held-out log-likelihood", "score − AIS", "Fit (s)")
    inner, held = np.split(train, [len(train) * 4 // 5])
    rank = max(range(1, train.shape[1]), key=lambda rank: PCA(rank).fit(inner).score(held))
    seconds, pca = timed(PCA(rank).fit, train)
    row("probabilistic PCA", rank, "gaussian", f"{pca.score(test):.2f}", "exact", f"{seconds:.1f}")
    for n_atoms in (train.shape[1], 2 * train.shape[1]):
        compare_at(n_atoms, train, test)


def main(folder):
    warnings.filterwarnings("ignore", "FastICA did not converge")
    compare("Whitened 8 × 8 patches", *whitened_patches(20_000, 2000, seed=1)[:2])
    compare("ECG windows of 32 samples", *ecg_windows(folder))
