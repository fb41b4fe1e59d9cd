"""scikit-learn's Gaussian mixture, fitted quickly enough to search for its best size."""

import numpy as np
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

_TOL, _RIDGE = 1e-3, 1e-6  # scikit-learn's defaults


def fit_mixture(X, size, seed):
    """The same EM from the same start, as two large products a step. scikit-learn finishes it."""
    first, second = np.triu_indices(X.shape[1])
    products, twice = X[:, first], 2 - (first == second)
    products *= X[:, second]
    shares, before = np.eye(size)[KMeans(size, random_state=seed).fit_predict(X)].T, -np.inf
    covariances = np.zeros((size, X.shape[1], X.shape[1]))
    while True:
        counts = shares.sum(axis=1) + 1e-14
        means, squares = shares @ X / counts[:, None], shares @ products / counts[:, None]
        squares -= means[:, first] * means[:, second]
        covariances[:, first, second] = covariances[:, second, first] = squares
        precisions = np.linalg.inv(covariances + _RIDGE * np.eye(X.shape[1]))
        precisions = (precisions + precisions.transpose(0, 2, 1)) / 2
        pulls = np.einsum("kij,kj->ki", precisions, means)
        heights = np.log(counts) + (np.linalg.slogdet(precisions)[1] - (pulls * means).sum(1)) / 2
        logs = (
            heights[:, None] + pulls @ X.T - precisions[:, first, second] * twice / 2 @ products.T
        )
        totals = logsumexp(logs, axis=0)
        if totals.mean() - before < _TOL:
            break
        # Tiny shares are set to zero, since subnormal numbers would slow the products down.
        shares, before = np.exp(logs - totals) * (logs - totals > -100), totals.mean()
    start = {"weights_init": counts / counts.sum(), "means_init": means}
    return GaussianMixture(size, tol=_TOL, precisions_init=precisions, **start).fit(X)
