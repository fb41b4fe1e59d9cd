"""Codes that are not shrunk: refitted ones, and those of matching pursuit with one sign."""

import numpy as np
import pytest
from scipy.optimize import nnls

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.priors import GeneralizedGaussian, Pareto, SpikeAndSlab
from tests.helpers import fixed, planted, with_holes

SMALL, LARGE = 30, 2100  # atoms


def rows_and_atoms(n_atoms):
    X, atoms = planted(25, 12, n_atoms, 0.1, density=4 / n_atoms)
    X = np.vstack([X[:10], with_holes(X[10:], 0.3), np.zeros(12), np.full(12, np.nan)])
    return X, atoms * np.linspace(0.5, 2, n_atoms)[:, None]


def best_values(atoms, row, positive):
    seen = ~np.isnan(row)
    if not len(atoms):
        return np.zeros(0)
    if positive:
        return nnls(atoms[:, seen].T, row[seen])[0]
    return np.linalg.lstsq(atoms[:, seen].T, row[seen], rcond=None)[0]


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("n_atoms", "params"),
    [
        (SMALL, {}),
        (SMALL, {"gains": "learn"}),
        (SMALL, {"prior": Pareto(1.0)}),
        (SMALL, {"prior": GeneralizedGaussian(0.5)}),
        (SMALL, {"prior": SpikeAndSlab(1.0)}),
        (LARGE, {}),
    ],
)
def test_refitted_codes_are_least_squares_on_the_modes_support(n_atoms, params, positive):
    X, atoms = rows_and_atoms(n_atoms)
    model = fixed(atoms, 3.0, 0.2, positive_code=positive, **params)
    model.fit(X)
    modes, codes = model.transform(X), model.set_params(transform_method="refit").transform(X)
    assert np.count_nonzero(codes) > len(X)
    assert not codes[modes == 0].any()
    for row, used, code in zip(X, modes != 0, codes, strict=True):
        np.testing.assert_allclose(code[used], best_values(atoms[used], row, positive), atol=1e-7)


@pytest.mark.parametrize("prior", ["gaussian", "cauchy", "logcosh"])
def test_refitting_needs_exact_zeros(prior):
    X = planted(25, 4, 4, 0.1)[0]
    model = SparseCodingLearner(prior=prior, transform_method="refit", max_iter=1, tol=0)
    with pytest.raises(ValueError, match="'refit' needs codes that are exactly zero"):
        model.fit(X)


def positive_pursuit(atoms, row, count):
    """Bruckstein, Elad and Zibulevsky's, which solves under the constraint at every step."""
    code, norms = np.zeros(len(atoms)), np.linalg.norm(atoms, axis=1)
    while np.count_nonzero(code) < count:
        used = code > 0
        used[np.argmax(atoms @ (row - code @ atoms) / norms)] = True
        code[used] = nnls(atoms[used].T, row)[0]
    return code


@pytest.mark.parametrize("n_atoms", [SMALL, LARGE])
def test_positive_pursuit_matches_a_plain_version(n_atoms):
    X, atoms = rows_and_atoms(n_atoms)
    model = fixed(atoms, transform_method="omp", transform_n_nonzero_coefs=3, positive_code=True)
    expected = [positive_pursuit(atoms, row, 3) for row in X[:10]]
    np.testing.assert_allclose(model.transform(X)[:10], expected, atol=1e-8)


@pytest.mark.parametrize("n_atoms", [SMALL, LARGE])
def test_positive_pursuit_of_overlapping_atoms_stops_only_when_it_must(n_atoms):
    rng = np.random.default_rng(0)
    atoms = rng.random((n_atoms, 12))
    X = with_holes(rng.random((30, 4)) @ atoms[:4] + 0.01 * rng.normal(size=(30, 12)), 0.1)
    model = fixed(atoms, sigma=0.01, transform_method="omp")
    assert model.transform(X).min() < 0
    codes = fixed(atoms, sigma=0.01, transform_method="omp", positive_code=True).transform(X)
    assert codes.min() == 0
    for row, code in zip(X, codes, strict=True):
        residual = row - code @ atoms
        correlations = atoms @ np.nan_to_num(residual)
        np.testing.assert_allclose(correlations[code > 0], 0, atol=1e-8)
        assert np.nanmean(residual**2) <= 0.01**2 or correlations.max() < 1e-7
