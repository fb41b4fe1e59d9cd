"""SPAMS and scikit-learn, called as their manuals advise."""

import warnings

import numpy as np
import spams
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ._quick import size


def spams_atoms(X, n_atoms, penalty, steps=150, threads=1, seed=0):
    """SPAMS takes no seed, so the seed shuffles its rows and picks its first atoms."""
    if seed:
        X = np.random.default_rng(seed).permutation(X)
    options = {"batchsize": 512, "numThreads": threads, "verbose": False}
    return spams.trainDL(
        np.asfortranarray(X.T), K=n_atoms, lambda1=penalty, iter=size(steps, 3), **options
    ).T


def spams_lasso(X, atoms, penalty, threads=1):
    """Sparse codes, one column for each row of X."""
    columns = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    return spams.lasso(*columns, lambda1=penalty, numThreads=threads)


def spams_omp(X, atoms, squared_error):
    columns = np.asfortranarray(X.T), np.asfortranarray(atoms.T)
    return spams.omp(*columns, eps=squared_error, numThreads=1).T @ atoms


def logistic_regression(C=1.0):
    """With a penalty of 1 / `C`, which scikit-learn calls `alpha` from version 1.10."""
    model = LogisticRegression(max_iter=1000)
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})


def sklearn_atoms(X, n_atoms, penalty, epochs=3, seed=0):
    model = MiniBatchDictionaryLearning(
        n_atoms, alpha=penalty, fit_algorithm="cd", max_iter=epochs, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(X).components_


def sklearn_lasso(X, atoms, penalty, algorithm="lasso_cd", threads=1):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return sparse_encode(X, atoms, algorithm=algorithm, alpha=penalty, n_jobs=threads)


def spams_omp_codes(X, atoms, count):
    """Sparse codes of `count` atoms, one column for each row of X."""
    return spams.omp(np.asfortranarray(X.T), np.asfortranarray(atoms.T), L=count, numThreads=1)
