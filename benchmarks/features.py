"""`PatchFeatures` before a logistic regression, with the defaults of both."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from skimage import data
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from sklearn_sparse import PatchFeatures, SparseCodingLearner

from ._quick import few, size
from .datasets import fashion_mnist
from .report import header, row, spread

N_ITEMS, N_LABELS = size(800, 30), size(100, 20)
SEEDS = few((101, 102, 103))  # of splits on which no default was chosen


class KMeansAtoms(SparseCodingLearner):
    """Atoms from k-means, with the same codes and the same pooling as ours."""

    def _fit(self, X):  # what `PatchFeatures` calls
        kmeans = KMeans(self.n_components, n_init=1, random_state=self.random_state)
        centres = kmeans.fit(X).cluster_centers_
        self.dict_init = centres / np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-12)
        self.fit_dict = False
        return super()._fit(X)


def textures(rng, side, count):
    """Crops of three textures. Those for training and for testing come from different halves."""
    halves = []
    for rows in (slice(256), slice(256, None)):
        sources = [getattr(data, name)()[rows] for name in ("brick", "grass", "gravel")]
        labels = rng.integers(3, size=count)
        corners = rng.integers((256 - side, 512 - side), size=(count, 2))
        crops = [
            sources[label][i : i + side, j : j + side]
            for label, (i, j) in zip(labels, corners, strict=True)
        ]
        halves.append((np.array(crops), labels))
    (X, y), (X_test, y_test) = halves
    return X, X_test, y, y_test


def data_sets(folder):
    """For each set, a function from a seed to a fresh split."""

    def drawn(X, y):
        sizes = dict.fromkeys(("train_size", "test_size"), min(N_ITEMS, len(y) // 2))
        return lambda seed: train_test_split(X, y, stratify=y, random_state=seed, **sizes)

    usps, digits, phoneme = (
        np.load(folder / "usps.npz"),
        load_digits(),
        np.load(folder / "phoneme.npz"),
    )
    clothes, kinds = fashion_mnist("t10k")
    yield "digits", drawn(digits.images, digits.target)
    yield "USPS", drawn(usps["X_train"].reshape(-1, 16, 16) / 1000, usps["y_train"])
    yield "Fashion-MNIST", drawn(clothes.reshape(-1, 28, 28), kinds)
    yield (
        "textures",
        lambda seed: textures(np.random.default_rng(seed), size(32, 12), size(200, 30)),
    )
    yield "phoneme", drawn(phoneme["X"] / 1000, phoneme["y"])


def errors(classifier, rows, test_rows, y, y_test, seed):
    """The error with all labels, and the mean over five draws of a few."""

    def error(chosen):
        return 100 * (1 - classifier.fit(rows[chosen], y[chosen]).score(test_rows, y_test))

    draws = (
        train_test_split(np.arange(len(y)), train_size=N_LABELS, stratify=y, random_state=draw)[0]
        for draw in few(range(5 * seed, 5 * seed + 5), 1)
    )
    return error(slice(None)), np.mean([error(chosen) for chosen in draws])


def svm(X, X_test, y, y_test, seed):
    """The best of nine settings, picked by the test items."""
    rows, test_rows = X.reshape(len(X), -1), X_test.reshape(len(X_test), -1)
    settings = product((1, 10, 100), np.array([0.3, 1, 3]) / (rows.shape[1] * rows.var()))
    models = (SVC(C=C, gamma=gamma) for C, gamma in settings)
    return np.min([errors(each, rows, test_rows, y, y_test, seed) for each in models], axis=0)


def pooled(learner, X, X_test, y, y_test, seed):
    features = PatchFeatures(learner, random_state=seed).fit(X)
    rows, test_rows = features.transform(X), features.transform(X_test)
    return errors(LogisticRegression(), rows, test_rows, y, y_test, seed)


def main(folder):
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.linear_model")
    kmeans = KMeansAtoms(size(256, 8), fit_method="map", positive_code=True, max_iter=150)
    methods = (
        svm,
        partial(pooled, kmeans),
        partial(pooled, size(None, SparseCodingLearner(8, max_iter=5))),
    )
    columns = "RBF SVM", "k-means atoms", "PatchFeatures"
    header(f"Test error in %, and with {N_LABELS} labels", "Data", *columns)
    for title, split in data_sets(folder):
        runs = (np.transpose([each(*split(seed), seed) for seed in SEEDS]) for each in methods)
        row(title, *(f"{spread(every, 1)} ({scarce.mean():.1f})" for every, scarce in runs))
