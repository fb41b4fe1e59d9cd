"""256 features before a linear model, beside other features and other models.

The method is in docs/benchmarks/features.md.
"""

import warnings
from functools import partial

import numpy as np
import spams
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler
from sklearn.svm import SVC

from sklearn_sparse import SparseCodingFeatures

from . import labelled
from ._quick import few, size
from .peers import logistic_regression
from .report import header, row, spread
from .tuning import Method, test_errors

N_FEATURES = size(256, 8)
SCALERS = {"scaler": ("common", "standard")}
COMMON = {"scaler": ("common",)}
# The lasso's penalty, as a share of a row's length.
SHARES = size((0.0125, 0.025, 0.05, 0.1, 0.2, 0.4), (0.2,))
GAMMAS = {"gamma": tuple(2.0**power for power in size(range(-8, 9), [0]))}
STRENGTHS = {"C": tuple(10.0**power for power in size(range(-4, 7), [0, 1]))}


class Scaler(TransformerMixin, BaseEstimator):
    """Centred rows with an RMS length of 1, whose columns are standardised or keep their ratios."""

    def __init__(self, kind):
        self.kind = kind

    def fit(self, X, y=None):
        self.columns_ = StandardScaler(with_std=self.kind == "standard").fit(X)
        self.length_ = np.sqrt(self.columns_.transform(X).var(axis=0).sum())
        return self

    def transform(self, X):
        return self.columns_.transform(X) / self.length_


class PeerCodes(TransformerMixin, BaseEstimator):
    """A peer's atoms. SPAMS codes for both, since it solves the same lasso much sooner."""

    learned = {}  # cells that differ only in a later step share their atoms

    def __init__(self, peer, share, seed):
        self.peer, self.share, self.seed = peer, share, seed

    def fit(self, X, y=None):
        key = self.peer, self.share, self.seed, hash(X.tobytes())
        if key not in self.learned:
            self.learned[key] = self.learn(X)
        self.atoms_ = self.learned[key]
        return self

    def learn(self, X):
        if self.peer == "SPAMS":  # it takes no seed, so the seed shuffles its rows
            columns = np.asfortranarray(np.random.default_rng(self.seed).permutation(X).T)
            options = {"iter": size(150, 3), "batchsize": 512, "numThreads": 1, "verbose": False}
            return spams.trainDL(
                columns, K=N_FEATURES, lambda1=self.share, posAlpha=True, **options
            )
        options = {"fit_algorithm": "cd", "positive_code": True, "max_iter": 5}
        model = MiniBatchDictionaryLearning(N_FEATURES, alpha=self.share, **options)
        return model.set_params(random_state=self.seed).fit(X).components_.T

    def transform(self, X):
        columns = np.asfortranarray(X.T), np.asfortranarray(self.atoms_)
        return spams.lasso(*columns, lambda1=self.share, pos=True, numThreads=1).T.tocsr()


class WithoutLabels(SparseCodingFeatures):
    def fit(self, X, y=None):
        return super().fit(X)


def scaled(seed, scaler):
    return Scaler(scaler)


def nystroem(seed, scaler, gamma):
    kernel = Nystroem(gamma=gamma, n_components=N_FEATURES, random_state=seed)
    return make_pipeline(Scaler(scaler), kernel)


def peer_codes(peer, seed, scaler, share, rescale):
    after = MaxAbsScaler() if rescale else FunctionTransformer()
    return make_pipeline(Scaler(scaler), PeerCodes(peer, share, seed), after)


def ours(seed, kind=SparseCodingFeatures, **params):
    return kind(n_components=N_FEATURES, random_state=seed, **params)


def logistic(seed, C=1.0):
    return logistic_regression(C)


def svm(seed, C, gamma):
    return SVC(C=C, gamma=gamma)


def perceptron(seed, alpha):
    network = MLPClassifier(N_FEATURES, alpha=alpha, learning_rate_init=0.003, random_state=seed)
    to_unit_entries = FunctionTransformer(lambda X: X * X.shape[1] ** 0.5)
    return make_pipeline(to_unit_entries, network.set_params(max_iter=size(200, 5)))


def boosting(seed, max_leaf_nodes):
    options = {"max_leaf_nodes": max_leaf_nodes, "max_features": 0.3, "early_stopping": False}
    return HistGradientBoostingClassifier(max_iter=size(100, 3), random_state=seed, **options)


def ridge(seed, C=1.0):
    return Ridge(1 / C)


DICTIONARY = SCALERS | {"share": SHARES, "rescale": (False, True)}
CLASSIFIERS = {
    "SparseCodingFeatures": Method(ours, {}, logistic, {}),
    "without labels": Method(partial(ours, kind=WithoutLabels), {}, logistic, {}),
    "raw columns": Method(scaled, SCALERS, logistic, STRENGTHS),
    "Nystroem": Method(nystroem, SCALERS | GAMMAS, logistic, STRENGTHS),
    "SPAMS": Method(partial(peer_codes, "SPAMS"), DICTIONARY, logistic, STRENGTHS),
    "MiniBatch": Method(partial(peer_codes, "MiniBatch"), DICTIONARY | COMMON, logistic, STRENGTHS),
    "RBF SVM": Method(scaled, SCALERS, svm, GAMMAS | STRENGTHS),
    "MLP": Method(scaled, SCALERS, perceptron, {"alpha": few((0.001, 0.01, 0.1, 1, 10), 1)}),
    "boosting": Method(scaled, COMMON, boosting, {"max_leaf_nodes": (8, 31)}),
}
ONE_SEED = ("MiniBatch", "RBF SVM", "MLP", "boosting")
ON_SMALL_SETS = ("SparseCodingFeatures", "raw columns", "Nystroem", "RBF SVM", "MLP", "boosting")
REGRESSORS = {
    "SparseCodingFeatures": Method(partial(ours, target_type="continuous"), {}, ridge, {}),
    "raw columns": Method(scaled, SCALERS, ridge, STRENGTHS),
    "Nystroem": Method(nystroem, SCALERS | GAMMAS, ridge, STRENGTHS),
}


def compare(title, methods, splits, seeds):
    header(title, "Method", "Test error (%)", "Last setting")
    for name, method in methods.items():
        errors, chosen = test_errors(method, splits, seeds[:1] if name in ONE_SEED else seeds)
        row(name, spread(errors) if len(errors) > 1 else f"{errors[0]:.2f}", chosen)


def main(folder):
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn[.]")
    warnings.filterwarnings("ignore", "n_components > n_samples")
    for title, split in few([*labelled.large_sets(folder)], 1):
        compare(title, CLASSIFIERS, [split], few([1, 2, 3]))
    for title, splits in few([*labelled.small_sets()], 1):
        compare(title, {name: CLASSIFIERS[name] for name in ON_SMALL_SETS}, splits, [1])
    for title, splits in few([*labelled.regression_sets()], 1):
        compare(f"{title}, variance unexplained", REGRESSORS, splits, [1])
