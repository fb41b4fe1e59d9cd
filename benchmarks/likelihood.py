"""Held-out likelihood beside probabilistic PCA, a Gaussian mixture and other learners' atoms.

Every choice is made on the last fifth of the training rows. Other learners' atoms get all that
ours do: beta, sigma and a width for each atom, by maximum marginal likelihood, and about as many
rows to learn from.
"""

import warnings
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA, FastICA, MiniBatchDictionaryLearning

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from . import peers
from ._quick import few, size
from .datasets import plain_patches, whitened_patches
from .mixture import fit_mixture
from .report import header, row

SEED = 21  # no constant of the library was chosen on it
N_PATCHES = size((20_000, 2000), (300, 20))  # for training and for testing
AUDITED = size(40, 4)
MIXTURE_SIZES = few((1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 56, 80))
EPOCHS = size(10, 1)

learner = partial(
    SparseCodingLearner, sigma="learn", random_state=SEED, **size({}, {"max_iter": 10})
)


def ecg_windows(folder):
    signal = np.load(folder / "ecg_mitbih208.npz")["ecg"].astype(float)
    train, test = np.split(signal, [len(signal) * 4 // 5])
    return sliding_window_view(train, 32)[::4], sliding_window_view(test, 32)[::16]


def data_sets(folder):
    return {
        "raw 8 × 8 patches": plain_patches(*N_PATCHES, SEED),
        "whitened 8 × 8 patches": whitened_patches(*N_PATCHES, seed=SEED)[:2],
        "ECG windows of 32 samples": ecg_windows(folder),
    }


def split(train):
    return np.split(train, [len(train) * 4 // 5])


def best_mixture(train):
    """Its size grows until two in a row have failed to beat the best."""
    (inner, held), scores = split(train), {}
    counts = [count for count in MIXTURE_SIZES if count >= (7 if len(train) > 5000 else 1)]
    for count in counts:
        scores[count] = fit_mixture(inner, count, SEED).score(held)
        if (best := max(scores, key=scores.get)) not in list(scores)[-2:]:
            break
    return fit_mixture(train, best, SEED)


def audited(model, test):
    """The mean score, and in brackets the score less AIS on some rows, with its standard error."""
    scores, step = model.score_samples(test), len(test) // AUDITED
    estimates = ais_log_likelihood(
        model, test[::step], n_chains=8, n_steps=size(200, 10), random_state=0
    )[0]
    gaps = scores[::step] - estimates
    return f"{scores.mean():.2f} ({gaps.mean():+.2f} ± {gaps.std() / np.sqrt(len(gaps)):.2f})"


def fit(train, n_atoms=None, **params):
    return learner(n_atoms, **params).fit(train)


def densities(title, train, test):
    header(title, "Model", "Size", "Held-out log-likelihood (score − AIS)", "Without flat rows")
    (inner, held), width = split(train), train.shape[1]
    # Patches that are exactly flat are all one row, on which a model can pile any density.
    _, kinds, counts = np.unique(test.round(9), axis=0, return_inverse=True, return_counts=True)
    varied = test[counts[kinds] < 3]

    def report(name, count, model, score):
        row(name, count, score, f"{model.score(varied):.2f}" if len(varied) < len(test) else "")

    rank = max(few(range(1, width)), key=lambda rank: PCA(rank).fit(inner).score(held))
    pca, mixture = PCA(rank).fit(train), best_mixture(train)
    report("probabilistic PCA", rank, pca, f"{pca.score(test):.2f}")
    report("Gaussian mixture", mixture.n_components, mixture, f"{mixture.score(test):.2f}")
    for n_atoms, prior, gains in (
        (width, "laplace", "equal"),
        (width, "laplace", "learn"),
        (2 * width, "generalized_gaussian", "learn"),
    ):
        model = fit(train, n_atoms, prior=prior, gains=gains)
        report(f"{prior}, gains={gains!r}", n_atoms, model, audited(model, test))


def sklearn_atoms(X, penalty, epochs):
    """With its early stopping turned off."""
    options = {"fit_algorithm": "cd", "tol": 0, "max_no_improvement": None, "random_state": SEED}
    model = MiniBatchDictionaryLearning(X.shape[1], alpha=penalty, max_iter=epochs, **options)
    return model.fit(X).components_


def spams_atoms(X, penalty, epochs):
    return peers.spams_atoms(X, X.shape[1], penalty, steps=epochs * len(X) // 512, seed=SEED)


def refit(atoms, train, **params):
    return fit(train, dict_init=atoms, fit_dict=False, center=True, widths="learn", **params)


def tuned(learn, train):
    """The penalty is chosen on shorter runs."""
    inner, held = split(train - train.mean(axis=0))
    length = np.linalg.norm(inner, axis=1).mean()

    def held_out(penalty):
        return refit(learn(inner, penalty, 2), inner).score(held[:1000])

    penalty = max(length * np.array(few([0.01, 0.04, 0.15], 1)), key=held_out)
    return learn(train - train.mean(axis=0), penalty, EPOCHS)


def atoms(title, train, test):
    settings = [{"gains": "equal"}, {"gains": "learn"}]
    header(f"{title}: as many atoms as features", "Atoms from", "Equal gains", "Learned gains")
    for name, found in (
        ("FastICA", FastICA(random_state=SEED).fit(train).mixing_.T),
        ("SPAMS", tuned(spams_atoms, train)),
        ("scikit-learn", tuned(sklearn_atoms, train)),
    ):
        row(name, *(audited(refit(found, train, **each), test) for each in settings))


def main(folder):
    warnings.filterwarnings("ignore", "FastICA did not|Objective did not|sigma stopped at its")
    for title, (train, test) in data_sets(folder).items():
        densities(title, train, test)
        if not title.startswith("raw"):
            atoms(title, train, test)
