"""Planted data, and references that share no code with the library's inference."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

import sklearn_sparse
from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.priors import (
    Cauchy,
    CustomPrior,
    Gaussian,
    GeneralizedGaussian,
    Laplace,
    LogCosh,
    Pareto,
)

PUBLIC = [getattr(sklearn_sparse, name) for name in sklearn_sparse.__all__]
ESTIMATOR_CLASSES = [each for each in PUBLIC if hasattr(each, "fit")]


def hyperbola(s):
    return np.sqrt(1 + s**2)


# Each shape, with a beta that makes its codes of order 1.
SHAPES = {
    "laplace": (Laplace(), 1.0),
    "cauchy": (Cauchy(1.0), 1.5),
    "pareto": (Pareto(1.0), 3.5),
    "logcosh": (LogCosh(0.5), 0.7),
    "root": (GeneralizedGaussian(0.5), 2.5),
    "power_1.3": (GeneralizedGaussian(1.3), 1.0),
    "gaussian": (Gaussian(), 0.8),
    "custom": (CustomPrior(hyperbola), 1.5),
}


def unit_atoms(n_atoms, n_features, rng):
    atoms = rng.normal(size=(n_atoms, n_features))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def planted(n_rows, n_features, n_atoms, sigma, density=1.0, seed=0, draw=None):
    rng = np.random.default_rng(seed)
    atoms, shape = unit_atoms(n_atoms, n_features, rng), (n_rows, n_atoms)
    codes = (draw(rng, shape) if draw else rng.laplace(size=shape)) * (rng.random(shape) < density)
    return codes @ atoms + sigma * rng.normal(size=(n_rows, n_features)), atoms


def with_holes(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def matched_cosines(found, truth):
    cosines = np.abs(truth @ found[:, : truth.shape[1]].T)
    return cosines[linear_sum_assignment(cosines, maximize=True)]


def fixed(atoms, beta=1.0, sigma=1.0, **params):
    """A fitted model that has learned nothing."""
    atoms = np.asarray(atoms)
    params = {"fit_method": "map", "center": False, **params}
    model = SparseCodingLearner(beta=beta, sigma=sigma, dict_init=atoms, fit_dict=False, **params)
    return model.fit(np.zeros_like(atoms[:1], dtype=np.result_type(atoms, np.float32)))


def optimality_gap(model, X, codes=None):
    """Each row's worst breach of the first-order conditions, in the units of the penalty."""
    codes = np.asarray(model.transform(X) if codes is None else codes, dtype=float)
    atoms = model.components_.astype(float)
    pulls = np.nan_to_num(X - model.mean_ - codes @ atoms) @ atoms.T
    weight, widths = model.beta_ * model.sigma_**2, model.widths_
    near = 1e-11 * max(np.abs(codes).max(), 1e-30)
    above, below = (
        weight * model.prior_.derivative((codes + step) / widths) / widths for step in (near, -near)
    )
    if model.positive_code:
        assert codes.min() >= 0
        below = np.where(codes == 0, -np.inf, below)
    return np.maximum(np.maximum(pulls - above, below - pulls), 0).max(axis=1)


def quadrature(model, X, points=601):
    """Log-likelihoods, posterior means and deviations of one or two codes, on a grid."""
    atoms, sigma = model.components_, model.sigma_

    def grid(reach, count):
        edges = 0.003 * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach / 0.003))
        edges = edges[count // 2 :] if model.positive_code else edges
        s = (edges[1:] + edges[:-1]) / 2
        return s, np.log(np.diff(edges)) - model.beta_ * model.prior_.energy(s)

    s, log_prior = grid(30, points)
    log_prior -= logsumexp(grid(1e7, 200_001)[1])
    codes = np.stack(np.meshgrid(*[s] * len(atoms)), axis=-1).reshape(-1, len(atoms))
    log_prior = sum(np.meshgrid(*[log_prior] * len(atoms))).ravel()
    rebuilt, results = codes @ atoms + model.mean_, []
    for row in X:
        seen = ~np.isnan(row)
        misfit = np.sum((row - rebuilt)[:, seen] ** 2, axis=1) / sigma**2
        joint = log_prior - (misfit + seen.sum() * np.log(2 * np.pi * sigma**2)) / 2
        total = logsumexp(joint)
        weights = np.exp(joint - total)
        mean = weights @ codes
        results.append((total, mean, np.sqrt(weights @ codes**2 - mean**2)))
    return tuple(np.array(part) for part in zip(*results, strict=True))


def uneven(n_rows, n_features, n_atoms, n_active, sigma=0.15, seed=0):
    """Atoms that differ in how often and how strongly they are used."""
    rng = np.random.default_rng(seed)
    atoms, rates = unit_atoms(n_atoms, n_features, rng), (np.arange(n_atoms) + 2.0) ** -0.8
    active = rng.random((n_rows, n_atoms)) < n_active * rates / rates.sum()
    codes = active * rng.laplace(size=active.shape) * np.exp(0.4 * rng.normal(size=n_atoms))
    return codes @ atoms + sigma * rng.normal(size=(n_rows, n_features)), atoms


# For `pytest.mark.filterwarnings`: ordinary data must give none of these.
NO_DATA_WARNINGS = "error:.*(wild row|different units|at its floor|are unused|Every code)"
