"""A width for each atom."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
from tests.helpers import NO_DATA_WARNINGS, fixed, matched_cosines, optimality_gap, planted, uneven

pytestmark = pytest.mark.filterwarnings(NO_DATA_WARNINGS)
X, ATOMS = uneven(6000, 24, 32, 3)


@pytest.fixture(scope="module")
def model():
    return SparseCodingLearner(32, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("strengths", "cosine"),
    [([5, 1, 1, 1, 1, 1], 0.99), ([20, 1, 1, 1, 1, 1], 0.98), (np.geomspace(1, 20, 6), 0.98)],
    ids=["5", "20", "graded"],
)
def test_sources_of_unequal_strength_are_found(strengths, cosine):
    rows, atoms = planted(8000, 12, 6, 0.1, draw=lambda rng, size: rng.laplace(0, strengths, size))
    model = SparseCodingLearner(6, sigma="learn", random_state=0).fit(rows)
    assert matched_cosines(model.components_, atoms).mean() > cosine
    # In the true sources' coordinates, since sampling error lends a weak atom some of a strong one.
    loadings = (model.widths_ / model.beta_)[:, None] * model.components_ @ np.linalg.pinv(atoms)
    np.testing.assert_allclose(np.abs(loadings).max(axis=0), strengths, rtol=0.07)


def test_atoms_of_uneven_use_are_found_where_equal_widths_lose_them(model):
    equal = SparseCodingLearner(32, widths="equal", random_state=0).fit(X)
    ours, released = (np.sum(matched_cosines(m.components_, ATOMS) > 0.95) for m in (model, equal))
    assert ours >= 28 > released
    assert model.score(X[:500]) > equal.score(X[:500])


def test_the_codes_solve_the_lasso_with_a_penalty_for_each_atom(model):
    assert np.mean(model.widths_**2) == pytest.approx(1)
    assert model.widths_.max() > 3 * model.widths_.min()
    assert optimality_gap(model, X[:200]).max() < 1e-7


def test_the_score_of_learned_widths_passes_its_audit(model):
    estimate = ais_log_likelihood(model, X[:20], n_chains=8, n_steps=100, random_state=0)[0]
    assert model.score(X[:20]) == pytest.approx(estimate.mean(), abs=0.1)


def test_a_model_rebuilt_from_its_attributes_is_the_same(model):
    rebuilt = fixed(model.components_, model.beta_, model.sigma_, widths=model.widths_)
    rows = X[:50] - model.mean_
    np.testing.assert_allclose(rebuilt.transform(rows), model.transform(X[:50]), atol=1e-9)
    np.testing.assert_allclose(rebuilt.score_samples(rows), model.score_samples(X[:50]))


def test_widths_and_noise_match_the_gaussian_closed_form():
    rows, atoms = planted(10, 5, 7, 0.3)
    widths, sigma = np.geomspace(0.2, 5, 7), np.geomspace(0.1, 2, 5)
    model = fixed(atoms, 2.0, sigma, prior="gaussian", widths=widths)
    loadings = widths[:, None] ** 2 / 2 * atoms
    covariance = atoms.T @ loadings + np.diag(sigma**2)
    expected = stats.multivariate_normal(cov=covariance).logpdf(rows)
    np.testing.assert_allclose(model.score_samples(rows), expected, atol=1e-8)
    np.testing.assert_allclose(ais_log_likelihood(model, rows, n_steps=5)[0], expected, atol=1e-3)
    gain = loadings @ np.linalg.inv(covariance)
    mean, std = model.posterior(rows)
    np.testing.assert_allclose(mean, rows @ gain.T, atol=1e-8)
    np.testing.assert_allclose(model.transform(rows), mean, atol=1e-4)
    np.testing.assert_allclose(std[0] ** 2, widths**2 / 2 - np.sum(gain * loadings, axis=1))
    drawn = model.sample(40_000, random_state=0)[0]
    np.testing.assert_allclose(drawn.var(axis=0), covariance.diagonal(), rtol=0.03)


@pytest.mark.parametrize(
    "params",
    [
        {"beta": 2.0},
        {"fit_method": "map"},
        {"prior": "gaussian"},
        {"dict_init": ATOMS, "fit_dict": False},
    ],
    ids=list,
)
@pytest.mark.filterwarnings("ignore:fit stopped")
def test_auto_keeps_widths_equal_in_the_released_settings_and_learn_frees_them(params):
    auto = SparseCodingLearner(32, max_iter=30, batch_size=256, random_state=0, **params)
    assert np.all(auto.fit(X).widths_ == 1)
    assert auto.set_params(widths="learn").fit(X).widths_.std() > 0.1
    assert np.mean(auto.widths_**2) == pytest.approx(1)


def test_the_default_fit_makes_no_copies_of_atoms():
    atoms = SparseCodingLearner(96, random_state=0).fit(load_digits().data).components_
    assert np.sum(np.abs(atoms @ atoms.T - np.eye(96)) > 0.9) <= 4


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("weighted", [False, True])
def test_the_shares_of_variance_follow_their_definition_and_add_up(weighted):
    rows, weights = X[:1500] + 3, 1 + weighted * np.arange(1500) % 4
    model = SparseCodingLearner(12, max_iter=12, random_state=0).fit(rows, sample_weight=weights)
    codes, x = model.transform(rows), rows - model.mean_
    rebuilt, total = codes @ model.components_, np.sum(weights @ x**2)
    expected = weights @ (codes * ((2 * x - rebuilt) @ model.components_.T)) / total
    np.testing.assert_allclose(model.explained_variance_ratio_, expected)
    assert expected.sum() == pytest.approx(1 - np.sum(weights @ (x - rebuilt) ** 2) / total)


def test_a_stream_tracks_the_variance_explained():
    model = SparseCodingLearner(12, random_state=0).partial_fit(np.tile(X, (5, 1)))
    left = np.sum((X - model.inverse_transform(model.transform(X))) ** 2) / X.var(axis=0).sum()
    assert model.explained_variance_ratio_.sum() == pytest.approx(1 - left / len(X), abs=0.05)


def test_many_unused_atoms_are_counted():
    rows = planted(600, 20, 1, 0.05)[0]
    with pytest.warns(UserWarning, match="of 24 atoms are unused.*lower n_components"):
        SparseCodingLearner(24, prior="spike_and_slab", sigma=0.2, random_state=0).fit(rows)
