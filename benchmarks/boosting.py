"""`SparseCodingFeatures` on twenty tables, spectra and text, beside trees and linear models.

The method is in docs/benchmarks/features.md.
"""

import warnings
from itertools import product

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from scipy import sparse
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sparse import SparseCodingFeatures

from . import labelled
from ._quick import size
from .peers import logistic_regression
from .report import cpu_timed, header, row


def is_regression(y):
    return y.dtype.kind == "f"


def error(model, X, y):
    """The share of variance left, or the Brier score, with a floor."""
    if is_regression(y):
        return 0.005 + np.mean((model.predict(X) - y) ** 2) / y.var()
    return 0.005 + np.sum((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2) / len(y)


def linear(y, C=1.0):
    return Ridge(1 / C) if is_regression(y) else logistic_regression(C)


def trees(name, y, **params):
    kind = getattr(ensemble, name + ("Regressor" if is_regression(y) else "Classifier"))
    return kind(random_state=0, **params)


def features(X, y):
    transformer = SparseCodingFeatures(n_components=size(None, 8), random_state=0)
    return make_pipeline(transformer, linear(y)).fit(X, y)


def columns(X, y):
    steps = SimpleImputer(), StandardScaler(with_mean=not sparse.issparse(X))
    return make_pipeline(*steps, RidgeCV() if is_regression(y) else linear(y)).fit(X, y)


def boosting(X, y):
    return trees("HistGradientBoosting", y).fit(X, y)


def tuned_boosting(X, y):
    """The tree's size, the leaves' size and the rounds are chosen on a held-out fifth."""
    options = {"max_iter": size(1000, 5), "early_stopping": True, "validation_fraction": 0.2}
    models = [
        trees("HistGradientBoosting", y, max_leaf_nodes=leaves, min_samples_leaf=size, **options)
        for leaves, size in product((4, 12, 31), (5, 20))
    ]
    best = max(models, key=lambda model: model.fit(X, y).validation_score_.max())
    rounds = max(int(best.validation_score_.argmax()), 1)
    return clone(best).set_params(early_stopping=False, max_iter=rounds).fit(X, y)


def catboost(X, y):
    kind = CatBoostRegressor if is_regression(y) else CatBoostClassifier
    options = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    return kind(iterations=size(None, 5), **options).fit(X, y)


def extra_trees(X, y):
    return trees("ExtraTrees", y).fit(X, y)


def nystroem_error(X, X_test, y, y_test):
    """With 256 features, at the best of twelve settings on the test rows."""
    errors = []
    for gamma in np.array([0.1, 0.4, 1.6, 6.4]) / X.var(axis=0).sum():
        kernel = Nystroem(gamma=gamma, n_components=min(256, len(X)), random_state=0)
        train, test = kernel.fit_transform(X), kernel.transform(X_test)
        errors += [error(linear(y, C).fit(train, y), test, y_test) for C in (1, 20, 400)]
    return min(errors)


METHODS = {
    "features": features,
    "boosting": boosting,
    "tuned boosting": tuned_boosting,
    "CatBoost": catboost,
    "extra trees": extra_trees,
    "columns": columns,
}
NYSTROEM = {  # from the fitted models to the rows that it is given
    "Nystroem on our inputs": lambda models: models["features"][0]._learner_rows,
    "Nystroem on columns": lambda models: models["columns"][:-1].transform,
}


def measure(X, X_test, y, y_test):
    """Each method's error, and the seconds to fit and predict for those in `METHODS`."""
    models, errors, seconds = {}, [], []
    for name, fit in METHODS.items():
        fitting, models[name] = cpu_timed(fit, X, y)
        predicting, found = cpu_timed(error, models[name], X_test, y_test)
        errors.append(found)
        seconds.append(fitting + predicting)
    for inputs in (each(models) for each in NYSTROEM.values()):
        errors.append(nystroem_error(inputs(X), inputs(X_test), y, y_test))
    return errors, seconds


def compare_on_tables(tables):
    names, results = [*METHODS, *NYSTROEM], {}
    header("Error", "Table", *names)
    for title, split in tables:
        results[title] = measure(*split)
        row(title, *(f"{each:.4f}" for each in results[title][0]))
    errors, seconds = (np.array(each) for each in zip(*results.values(), strict=True))
    ratios, is_tuning = errors / errors[:, [1]], np.isin([*results], labelled.TUNING_TABLES)
    header("Error ÷ that of boosting: geometric mean; worst", "Tables", *names)
    for title, part in ("tuning", is_tuning), ("others", ~is_tuning), ("all", slice(None)):
        row(title, *(f"{gmean(each):.2f}; {each.max():.2f}" for each in ratios[part].T))
        row(f"{title}, seconds", *(f"{each:.1f}" for each in seconds[part].sum(axis=0)))


def compare_with_columns(sets):
    header("Error", "Data", "features", "standardised columns", "raw columns")
    for title, (X, X_test, y, y_test) in sets:
        raw = RidgeCV(np.logspace(-8, 3, 23)) if is_regression(y) else linear(y)
        models = features(X, y), columns(X, y), raw.fit(X, y)
        cells = [(error(each, X_test, y_test), each.score(X_test, y_test)) for each in models]
        row(title, *(f"{found:.3f} (score {score:.3f})" for found, score in cells))


def main(folder):
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn[.]")
    features(np.eye(8), np.arange(8.0)).predict(np.eye(8))  # loads the compiled kernels
    compare_on_tables(labelled.tables(folder))
    compare_with_columns([*labelled.spectra(folder), *labelled.texts()])
