"""What a gain for each row costs, and what it does for atoms, anomaly scores and intervals."""

import warnings
from functools import partial

import numpy as np
from scipy.linalg import helmert
from scipy.stats import norm
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from sklearn_sparse import SparseCodingImputer

from ._quick import size
from .datasets import matched_cosine, plain_patches, planted
from .likelihood import SEED, best_mixture, ecg_windows, learner
from .report import cpu_timed, header, row

BOTH = ("equal", "learn")


def planted_rows():
    header("Planted atoms in 32 features", "Spread of gains", "gains", "Mean cosine", "Score")
    even, atoms = planted(size(14_000, 400), 32, 48, sigma=0.1, density=0.1, seed=SEED)
    loudness = 1000 ** np.random.default_rng(SEED).uniform(-0.5, 0.5, (len(even), 1))
    dense, dense_atoms = planted(size(14_000, 400), 32, 24, sigma=0.3, seed=SEED)
    for name, X, truth in (
        ("1,000 times; 48 atoms, sparse codes", loudness * even, atoms),
        ("none; 24 atoms, Laplace codes", dense, dense_atoms),
    ):
        for gains in BOTH:
            model = learner(len(truth), gains=gains).fit(X[: size(10_000, 300)])
            cosine = matched_cosine(model.components_, truth)
            row(name, gains, f"{cosine:.4f}", f"{model.score(X[size(10_000, 300) :]):.3f}")


def costs(folder):
    header("CPU time ÷ that with equal gains", "Data", "fit", "Steps", "transform", "score")
    learner(63, gains="learn", max_iter=12).fit(plain_patches(300, 1)[0])  # loads the kernels
    for name, (train, test) in (
        ("raw patches", plain_patches(size(20_000, 300), size(2000, 20), SEED)),
        ("ECG", ecg_windows(folder)),
    ):
        fits = [cpu_timed(learner(train.shape[1], gains=gains).fit, train) for gains in BOTH]
        (first, equal), (second, varied) = fits
        ratios = [
            np.median([_ratio(equal, varied, method, test) for _ in range(size(3, 1))])
            for method in ("transform", "score")
        ]
        steps = f"{equal.n_iter_}, {varied.n_iter_}"
        row(name, f"{second / first:.2f} ({second:.1f} s)", steps, *(f"{r:.1f}" for r in ratios))


def _ratio(equal, varied, method, X):
    return cpu_timed(getattr(varied, method), X)[0] / cpu_timed(getattr(equal, method), X)[0]


def anomaly_tasks(folder):
    """Each name's training rows, ordinary and anomalous test rows, and learner's parameters."""
    rng = np.random.default_rng(SEED)
    train, test = plain_patches(size(8000, 300), size(1000, 40), SEED)
    half = len(test) // 2
    faults = 20 * helmert(64).T[rng.integers(64, size=half)]
    yield "patches; one pixel 20 levels up", train, test[:half], test[half:] + faults, {}
    train, test = ecg_windows(folder)
    yield "ECG; played backwards", train[::2], test[::2], test[1::2, ::-1], {}
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X = (X - X[y == 1].mean(axis=0)) / X[y == 1].std(axis=0)
    train, test = np.split(rng.permutation(X[y == 1]), [250])
    yield "breast cancer; malignant", train, test, X[y == 0], {"n_components": 10}


def anomalies(folder):
    columns = "Equal gains", "Learned gains", "Shape alone", "Gaussian mixture", "IsolationForest"
    header("Area under the ROC curve", "Rows; anomalies", *columns)
    for name, train, ordinary, odd, params in anomaly_tasks(folder):
        test, width = np.vstack([ordinary, odd]), train.shape[1]
        params = {"n_components": width} | params
        equal, varied = (learner(gains=gains, **params).fit(train) for gains in BOTH)
        scores = [equal.score_samples(test), varied.score_samples(test)]
        scores.append(scores[1] + width * np.log(varied.row_gains(test)))
        peers = best_mixture(train), IsolationForest(random_state=SEED).fit(train)
        scores += [peer.score_samples(test) for peer in peers]
        is_ordinary = np.arange(len(test)) < len(ordinary)
        row(name, *(f"{roc_auc_score(is_ordinary, each):.3f}" for each in scores))


def intervals():
    columns = "RMSE ÷ deviation", "Inside 90% (%)", "In the farthest tenth of rows", "Width"
    header("The imputer on skewed tables, 20% missing", "Table", "Model", *columns)
    for name, X in (
        ("breast cancer", datasets.load_breast_cancer().data),
        ("wine", datasets.load_wine().data),
    ):
        hidden = np.random.default_rng(SEED).random(X.shape) < 0.2
        holed, spreads = np.where(hidden, np.nan, X), X.std(axis=0)
        sizes = np.linalg.norm((X - X.mean(axis=0)) / spreads, axis=1)
        is_far = (sizes > np.quantile(sizes, 0.9))[:, None]
        own = partial(learner, X.shape[1] // 2, prior="gaussian", sigma="learn_per_feature")
        for label, each in (("default", None), *((f"gains={g!r}", own(gains=g)) for g in BOTH)):
            imputer = SparseCodingImputer(each, random_state=SEED).fit(holed)
            mean, std = imputer.learner_.impute(holed, return_std=True)
            reach = norm.ppf(0.95) * std
            inside = np.abs(mean - X) <= reach
            row(
                name,
                label,
                f"{np.sqrt(np.mean(((mean - X) / spreads)[hidden] ** 2)):.3f}",
                f"{100 * inside[hidden].mean():.1f}",
                f"{100 * inside[hidden & is_far].mean():.1f}",
                f"{np.mean((2 * reach / spreads)[hidden]):.2f}",
            )


def main(folder):
    warnings.filterwarnings("ignore", "sigma stopped at its floor|fit stopped at max_iter=12 ")
    planted_rows()
    costs(folder)
    anomalies(folder)
    intervals()
