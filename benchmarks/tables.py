"""Filling the holes of raw tables, beside scikit-learn's imputers.

Our imputer tunes itself, so each peer also gets the best of several settings, chosen with
hindsight on the true values.
"""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sparse import SparseCodingImputer

from ._quick import few, size
from .report import cpu_timed, header, row

SHARES = (0.2, 0.5)
FIRST_SEED = 1000  # no constant of the imputer was chosen on these


def shipped_tables():
    """Each name's entries, labels if it has classes, and number of seeds."""
    return {
        "linnerud": (datasets.load_linnerud().data, None, 40),
        "iris": (*datasets.load_iris(return_X_y=True), 10),
        "wine": (*datasets.load_wine(return_X_y=True), 10),
        "diabetes": (datasets.load_diabetes(scaled=False).data, None, 10),
        "breast cancer": (*datasets.load_breast_cancer(return_X_y=True), 10),
        "digits": (*datasets.load_digits(return_X_y=True), 3),
    }


def spectra(folder):
    """Thinned, and with one seed each, since IterativeImputer takes many minutes on the whole."""
    phoneme, ftir = (np.load(folder / f"{name}.npz") for name in ("phoneme", "fermentation_ftir"))
    band = ftir["X"][:, (ftir["wavenumber"] >= 950) & (ftir["wavenumber"] <= 1550)].astype(float)
    return {
        "phoneme": (phoneme["X"][::4, ::4] / 1000, phoneme["y"][::4], 1),
        "FTIR": (band[:, ::4], None, 1),
        "wide FTIR": (band[::10], None, 1),
    }


def peers(seed):
    """Each peer's settings. The first are its defaults."""
    return {
        "Iterative": [IterativeImputer(max_iter=size(n, 1), random_state=seed) for n in (10, 3, 1)],
        "KNN": [KNNImputer()]
        + [KNNImputer(n_neighbors=n, weights="distance") for n in few((3, 5, 10, 20), 1)],
        "Mean": [SimpleImputer()],
    }


def fill_standardised(peer, holed):
    scaler = StandardScaler().fit(holed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return scaler.inverse_transform(peer.fit_transform(scaler.transform(holed)))


def accuracy(filled, y, seed):
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    return 100 * cross_val_score(classifier, filled, y, cv=folds).mean()


def trial(X, y, share, seed):
    """For each method, its settings' errors and its defaults' accuracy and seconds.

    Also the percentage of the hidden entries that lie inside our 90% intervals.
    """
    hidden = np.random.default_rng(seed).random(X.shape) < share
    holed, ours = np.where(hidden, np.nan, X), SparseCodingImputer(random_state=seed)
    runs = {"Ours": [cpu_timed(ours.fit_transform, holed)]}
    for name, settings in peers(seed).items():
        runs[name] = [cpu_timed(fill_standardised, peer, holed) for peer in settings]

    deviations = np.broadcast_to(X.std(axis=0), X.shape)
    scored, found = hidden & (deviations > 0), {}
    for name, results in runs.items():
        seconds, fills = zip(*results, strict=True)
        misses = (np.array(fills) - X)[:, scored] / deviations[scored]
        found["errors", name] = np.sqrt(np.mean(misses**2, axis=1))
        found["accuracy", name] = np.nan if y is None else accuracy(fills[0], y, seed)
        found["seconds", name] = seconds[0]
    mean, std = ours.learner_.impute(holed, return_std=True)
    found["inside"] = 100 * np.mean((np.abs(mean - X) <= norm.ppf(0.95) * std)[scored])
    return found


def report(title, tables):
    methods = ["Ours", *peers(0)]
    for share in few(SHARES, 1):
        header(
            f"{title}, {share:.0%} missing",
            *("Table", "Ours", "Iterative", "Iterative, best", "KNN", "KNN, best", "Mean"),
            "Inside 90% (%)",
            f"Accuracy (%): {', '.join(methods)}",
            "Time ÷ Iterative's",
        )
        for name, (X, y, n_seeds) in tables.items():
            X, y = few(X[:, : size(None, 8)], 150), None if y is None else few(y, 150)
            trials = [trial(X, y, share, FIRST_SEED + seed) for seed in few(range(n_seeds), 1)]
            found = {key: np.mean([each[key] for each in trials], axis=0) for key in trials[0]}
            ours, iterative, knn, mean = (found["errors", method] for method in methods)
            errors = ours[0], iterative[0], iterative.min(), knn[0], knn.min(), mean[0]
            seconds = found["seconds", "Ours"]
            row(
                f"{name}, {X.shape[0]} × {X.shape[1]}",
                *(f"{error:#.3g}" for error in errors),
                f"{found['inside']:.1f}",
                "" if y is None else ", ".join(f"{found['accuracy', m]:.1f}" for m in methods),
                f"{seconds / found['seconds', 'Iterative']:.2g} ({seconds:.2g} s)",
            )


def main(folder):
    warnings.filterwarnings("ignore", "fit saw fewer than")  # half of linnerud is ten rows
    SparseCodingImputer().fit(datasets.load_iris().data)  # loads the kernels
    report("Shipped tables", shipped_tables())
    report("Spectra", spectra(folder))
