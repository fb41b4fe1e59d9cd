"""Spike and slab under positive_code, against quadrature on every support of three atoms."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
from sklearn_sparse._engines.choose import choose_engine
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._model.standard import StandardForm
from sklearn_sparse.priors import SpikeAndSlab
from tests.helpers import fixed, with_holes

ATOMS = np.array([[1, 0.8, 0.2, 0], [0.7, 1, 0.5, 0.1], [0, 0.4, 1, 0.9]])
SIGMA, RATE = 0.2, 1 / (1 + np.e**0.5)
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
VALUES = np.append(0, 2.5 * (NODES + 1))
MASSES = np.append(1 - RATE, RATE * 2.5 * WEIGHTS * stats.halfnorm.pdf(VALUES[1:]))
PLACES = np.indices((len(VALUES),) * 3).reshape(3, -1).T
CODES = VALUES[PLACES]


@pytest.fixture(scope="module")
def case():
    """The model, rows, their log-likelihoods, and their posteriors over `CODES`."""
    model = fixed(ATOMS, 0.5, SIGMA, prior=SpikeAndSlab(1.0), positive_code=True)
    X, codes = model.sample(24, random_state=0)
    assert codes.min() == 0
    X[:4] -= 0.5 * ATOMS[1]  # rows that would like a negative code
    X[12:] = with_holes(X[12:], 0.3)
    fits, priors = CODES @ ATOMS, np.log(MASSES)[PLACES].sum(axis=1)
    joints = np.array([priors - np.nansum((row - fits) ** 2, axis=1) / 2 / SIGMA**2 for row in X])
    totals = logsumexp(joints, axis=1)
    constants = np.sum(~np.isnan(X), axis=1) * np.log(2 * np.pi * SIGMA**2) / 2
    return model, X, totals - constants, np.exp(joints - totals[:, None])


def test_the_score_and_its_audit_match_quadrature(case):
    model, X, expected, _ = case
    gaps = model.score_samples(X) - expected
    assert abs(gaps.mean()) < 0.1
    assert np.sqrt(np.mean(gaps**2)) < 0.25
    estimate, error = ais_log_likelihood(model, X, n_chains=64, n_steps=200, random_state=0)
    assert 0.5 < np.sqrt(np.mean(((estimate - expected) / error) ** 2)) < 1.7


def test_the_posterior_matches_quadrature(case):
    model, X, _, weights = case
    means = weights @ CODES
    exact = weights @ (CODES > 0), means, np.sqrt(weights @ CODES**2 - means**2)
    for ours, expected in zip((model.support_proba(X), *model.posterior(X)), exact, strict=True):
        assert np.sqrt(np.mean((ours - expected) ** 2)) < 0.03
    np.testing.assert_allclose(model.impute(X), np.where(np.isnan(X), means @ ATOMS, X), atol=0.15)


def test_the_learning_statistics_match_quadrature(case):
    model, X, _, weights = case
    form, copies = StandardForm(model._model()), 100
    engine = choose_engine(form.problem, Request(Task.STATISTICS))
    found = engine.statistics(np.tile(form.standard_rows(X), (copies, 1)), np.random.default_rng(0))
    total = weights.sum(axis=0)
    np.testing.assert_allclose(found.activations / copies, total @ (CODES > 0), rtol=0.15)
    products = found.code_products * SIGMA**2 / copies
    np.testing.assert_allclose(products.diagonal(), total @ CODES**2, rtol=0.15)


def test_codes_of_overlapping_atoms_are_positive_and_verified():
    rng = np.random.default_rng(0)
    model = fixed(rng.random((30, 10)), 2.0, 0.02, prior=SpikeAndSlab(1.0), positive_code=True)
    X = model.sample(300, random_state=0)[0]
    codes = model.transform(X)
    assert codes.min() == 0
    assert np.median(np.std(X - codes @ model.components_, axis=1)) < 0.03


def test_too_many_atoms_are_refused():
    with pytest.raises(ValueError, match="positive_code=True under prior='spike_and_slab' needs"):
        SparseCodingLearner(20_000, prior="spike_and_slab", positive_code=True).fit(np.eye(4))
