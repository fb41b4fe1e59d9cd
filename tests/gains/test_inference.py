"""Inference under a known prior on the gains, beside sums over a fine grid of gains."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from sklearn_sparse import SparseCodingImputer, ais_log_likelihood
from sklearn_sparse._model.gains import FLOOR, GainPrior
from tests.helpers import SHAPES, fixed, optimality_gap, unit_atoms, with_holes

WEIGHTS, CENTRES, SPREADS = np.array([[1e-9, 0.6, 0.4], [FLOOR, -0.8, 1.2], [0.01, 0.5, 0.8]])
GRID = np.linspace(-3.5, 4.5, 65)
LOG_PRIOR = np.log(stats.norm.pdf(GRID[:, None], CENTRES, SPREADS) @ WEIGHTS * (GRID[1] - GRID[0]))
PRIORS = {name: {"prior": prior, "beta": beta} for name, (prior, beta) in SHAPES.items()} | {
    "positive": {"positive_code": True},
    "spike": {"prior": "spike_and_slab"},
    "uneven": {"widths": np.geomspace(0.3, 3, 5), "sigma": np.geomspace(0.2, 0.8, 8)},
}


def pair(n_atoms=5, n_features=8, **params):
    """One model with equal gains, and with the gains above."""
    atoms = unit_atoms(n_atoms, n_features, np.random.default_rng(0))
    equal, varied = (fixed(atoms, **{"sigma": 0.4, **params}) for _ in range(2))
    varied._gains = GainPrior(WEIGHTS, CENTRES, SPREADS)
    return equal, varied


def on_grid(method, X):
    """The method's results for each row at each gain, as rows × gains × the rest."""
    found = method((X[:, None] / np.exp(GRID)[:, None]).reshape(-1, X.shape[1]))
    shaped = lambda part: part.reshape(len(X), len(GRID), -1)  # noqa: E731
    return tuple(map(shaped, found)) if isinstance(found, tuple) else shaped(found)


def log_joint(equal, X):
    counts = np.sum(~np.isnan(X), axis=1, keepdims=True)
    return on_grid(equal.score_samples, X)[..., 0] - counts * GRID + LOG_PRIOR


def mixed(joint, means, stds):
    weights, gains = softmax(joint, axis=1)[..., None], np.exp(GRID)[:, None]
    mean = np.sum(weights * gains * means, axis=1)
    squares = (gains * means - mean[:, None]) ** 2 + (gains * stds) ** 2
    return mean, np.sqrt(np.sum(weights * squares, axis=1))


@pytest.mark.parametrize("n_features", [1, 3, 40])
def test_under_a_gaussian_prior_the_score_is_that_of_a_scale_mixture(n_features):
    equal, model = pair(5, n_features, prior="gaussian")
    variance = 1 / (2 * equal.prior_.energy(np.ones(1))[0])
    covariance = variance * equal.components_.T @ equal.components_ + 0.16 * np.eye(n_features)
    X, normal = model.sample(30, random_state=0)[0], stats.multivariate_normal(cov=covariance)
    joint = np.array([normal.logpdf(X / np.exp(u)) - n_features * u for u in GRID]).T + LOG_PRIOR
    np.testing.assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), atol=0.003)
    log_gains = softmax(joint, axis=1) @ GRID
    np.testing.assert_allclose(np.log(model.row_gains(X)), log_gains, atol=0.01)


@pytest.mark.filterwarnings("ignore:The likelihood")  # at gains that are absurd for a row
@pytest.mark.parametrize("name", PRIORS)
def test_scores_posteriors_and_fills_integrate_the_gain_out(name):
    equal, model = pair(**PRIORS[name])
    X = model.sample(3 if name == "spike" else 6, random_state=1)[0]
    X[1:] = with_holes(X[1:], 0.3)
    joint = log_joint(equal, X)
    tolerance = 0.2 if name == "spike" else 0.03  # annealing is noisy
    np.testing.assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), atol=tolerance)
    for method, where in (
        (lambda each: each.posterior, np.s_[:]),
        (lambda each: lambda rows: each.impute(rows, return_std=True), np.isnan(X)),
    ):
        mean, std = mixed(joint, *on_grid(method(equal), X))
        found = method(model)(X)
        assert np.max(np.abs(found[0][where] - mean[where]) / std[where]) < 2 * tolerance
        np.testing.assert_allclose(found[1][where], std[where], rtol=2 * tolerance)
    if name == "spike":
        chances = np.einsum("ij,ijk->ik", softmax(joint, axis=1), on_grid(equal.support_proba, X))
        np.testing.assert_allclose(model.support_proba(X), chances, atol=0.1)


@pytest.mark.parametrize("name", ["laplace", "root", "spike"])
def test_the_audit_agrees_with_the_score(name):
    model = pair(**PRIORS[name])[1]
    X = with_holes(model.sample(8, random_state=2)[0], 0.1)
    estimates, errors = ais_log_likelihood(model, X, n_chains=16, n_steps=40, random_state=0)
    gaps = estimates - model.score_samples(X)
    assert abs(gaps.mean()) < 0.15
    assert np.all(np.abs(gaps) < 0.1 + 4 * errors)


def test_samples_have_the_gains_of_the_prior():
    equal, model = pair(2, 200)
    X, codes = model.sample(3000, random_state=0)
    log_gains = np.log(np.std(X - codes @ equal.components_, axis=1) / 0.4)
    cdf = lambda u: stats.norm.cdf(u[:, None], CENTRES, SPREADS) @ WEIGHTS  # noqa: E731
    assert stats.kstest(log_gains, cdf).pvalue > 0.01


def test_drawn_holes_have_the_predicted_mean_and_deviation():
    model = pair()[1]
    imputer = SparseCodingImputer(model, sample_posterior=True, random_state=0)
    row = 3 * model.sample(1, random_state=3)[0]
    imputer.fit(np.zeros((2, 8))).learner_ = model
    row[0, :3] = np.nan
    drawn = imputer.transform(np.tile(row, (2000, 1)))
    mean, std = (each[0, :3] for each in model.impute(row, return_std=True))
    assert np.all(np.abs(drawn[:, :3].mean(axis=0) - mean) < 0.1 * std)
    np.testing.assert_allclose(drawn[:, :3].std(axis=0), std, rtol=0.1)


@pytest.mark.parametrize("n_atoms", [12, 2100])
def test_codes_are_optimal_at_the_rows_gain_and_in_the_datas_units(n_atoms):
    equal, model = pair(n_atoms, 16)
    X = with_holes(np.geomspace(0.1, 20, 20)[:, None] * equal.sample(20, random_state=0)[0], 0.05)
    gains, codes = model.row_gains(X)[:, None], model.transform(X)
    assert optimality_gap(equal, X / gains, codes / gains).max() < 1e-5
    assert np.all(codes.any(axis=1))
    assert np.std(np.log(gains[:, 0] / np.geomspace(0.1, 20, 20))) < 0.4
    np.testing.assert_allclose(model.set_params(sparse_output=True).transform(X).toarray(), codes)
    np.testing.assert_array_equal(equal.row_gains(X), 1)


@pytest.mark.parametrize("name", ["laplace", "cauchy", "positive", "spike"])
def test_empty_flat_and_huge_rows_get_finite_answers(name):
    model = pair(**PRIORS[name])[1]
    row = model.sample(1, random_state=0)[0][0]
    X = np.array([row * np.nan, row * 0, row * 1e-200, row * 1e12, row])
    scores, gains = model.score_samples(X), model.row_gains(X)
    assert np.isfinite([scores, gains]).all()
    assert np.isfinite([model.transform(X), model.posterior(X)[0]]).all()
    assert np.isfinite(model.posterior(X[1:])[1]).all()
    assert scores[0] == 0
    assert scores[1] == pytest.approx(scores[2], abs=0.5)
    assert scores[3] < scores[4] - 200
    assert gains[1] < 0.1 * gains[4] < 1e-9 * gains[3]
    assert not model.transform(X)[:2].any()
    np.testing.assert_allclose(model.score_samples(X[4:]), scores[4:], rtol=1e-9)


def test_gains_are_found_where_similar_atoms_of_very_uneven_widths_trouble_ep():
    rng = np.random.default_rng(0)
    atoms = np.cumsum(np.cumsum(rng.normal(size=(32, 16)), axis=1), axis=1)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    params = PRIORS["root"] | {"widths": np.geomspace(0.1, 100, 32), "sigma": 0.1}
    equal, model = (fixed(atoms, **params) for _ in range(2))
    model._gains = GainPrior(WEIGHTS, CENTRES, 4 * SPREADS)
    assert np.abs(np.log(model.row_gains(equal.sample(2000, random_state=0)[0]))).max() < 1.5
