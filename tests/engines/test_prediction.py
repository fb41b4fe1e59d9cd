"""Predictive means, deviations and draws, against references that share no code with them."""

import numpy as np
import pytest
from scipy.special import softmax

from sklearn_sparse import SparseCodingImputer
from sklearn_sparse._engines.choose import choose_engine
from sklearn_sparse._engines.ep.engine import ExpectationPropagation
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._model.standard import StandardForm
from sklearn_sparse.priors import SpikeAndSlab
from tests.engines.test_spike_slab import N_ATOMS, enumerate_supports
from tests.helpers import SHAPES, fixed, planted, with_holes


def gaussian_case(n_atoms, n_features):
    widths, sigma = np.geomspace(0.3, 3, n_atoms), np.geomspace(0.1, 2, n_features)
    atoms = planted(1, n_features, n_atoms, 0)[1]
    model = fixed(atoms, 0.8, sigma, prior="gaussian", widths=widths)
    model.mean_ = np.arange(n_features, dtype=float)
    X = with_holes(model.sample(12, random_state=0)[0], 0.45)
    X[0], X[1] = np.nan, 1.0
    return model, X


def closed_form(model, row):
    """The mean and the covariance of the holes."""
    loadings = model.components_ * model.widths_[:, None] / np.sqrt(model.beta_)
    C, holes = loadings.T @ loadings + np.diag(model.sigma_**2), np.isnan(row)
    gain = np.linalg.solve(C[~holes][:, ~holes], C[~holes][:, holes]).T
    mean = model.mean_[holes] + gain @ (row - model.mean_)[~holes]
    return mean, C[holes][:, holes] - gain @ C[~holes][:, holes]


def draws_of(model, row, count, engine=None):
    form = StandardForm(model._model())
    engine = (engine or choose_engine)(form.problem, Request(Task.DRAW))
    rows = form.standard_rows(np.tile(row, (count, 1)))
    values = engine.draw(rows, np.random.default_rng(0).spawn(count)).values
    return form.model_rows(values)[:, np.isnan(row)]


def assert_drawn_from(draws, mean, covariance):
    """Whitened draws have no mean and unit covariance, within five standard errors."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T).T
    products = white[:, :, None] * white[:, None] - np.eye(len(mean))
    for values in (white, products):
        assert np.all(np.abs(values.mean(axis=0)) < 5 * values.std(axis=0) / len(draws) ** 0.5)


@pytest.mark.parametrize("shape", [(3, 7), (12, 7), (20, 90)])
def test_the_gaussian_prior_gives_the_closed_form_by_either_engine(shape):
    model, X = gaussian_case(*shape)
    form = StandardForm(model._model())
    engine = ExpectationPropagation(form.problem, Request(Task.PREDICTION, with_std=True))
    by_ep = engine.prediction(form.standard_rows(X))
    filled, std = model.impute(X, return_std=True)
    ep_filled, ep_std = form.model_rows(by_ep.mean), by_ep.std * model.sigma_
    for i, holes in enumerate(np.isnan(X)):
        mean, covariance = closed_form(model, X[i])
        deviation = covariance.diagonal() ** 0.5
        np.testing.assert_allclose(filled[i, holes], mean, atol=1e-7)
        np.testing.assert_allclose(std[i, holes], deviation, rtol=1e-7)
        # EP caps its sites and stops at a divergence of 1e-5, so it is near but not exact.
        assert np.all(np.abs(ep_filled[i, holes] - mean) < 0.003 * deviation)
        np.testing.assert_allclose(ep_std[i, holes], deviation, rtol=0.003)
    seen = ~np.isnan(X)
    assert np.array_equal(filled[seen], X[seen]) and not std[seen].any()


@pytest.mark.parametrize("engine", [None, ExpectationPropagation])
@pytest.mark.parametrize("row", [0, 3])
def test_gaussian_draws_have_the_joint_distribution(engine, row):
    model, X = gaussian_case(12, 7)
    assert_drawn_from(draws_of(model, X[row], 1500, engine), *closed_form(model, X[row]))


def by_quadrature(model, row):
    """The holes' means and deviations under two atoms, on a grid of their codes."""
    edges = 0.01 * np.sinh(np.linspace(0 if model.positive_code else -1, 1, 301) * 9)
    s = (edges[1:] + edges[:-1]) / 2
    log_prior = np.log(np.diff(edges)) - model.beta_ * model.prior_.energy(s)
    rebuilt = np.stack(np.meshgrid(s, s), axis=-1).reshape(-1, 2) @ model.components_
    misfit = np.nansum((row - rebuilt) ** 2, axis=1) / (2 * model.sigma_**2)
    weights = softmax(np.add.outer(log_prior, log_prior).ravel() - misfit)
    mean = weights @ rebuilt
    return mean, np.sqrt(weights @ (rebuilt - mean) ** 2 + model.sigma_**2)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_prior_matches_quadrature(shape, positive):
    """The atoms are correlated, so deviations that ignored the codes' covariance would be off."""
    prior, beta = SHAPES[shape]
    atoms = [[1, 0.6, 0.2, 1.5, 1], [0.6, 1, 0.5, 1.5, -1]]
    model = fixed(atoms, beta, 0.3, prior=prior, positive_code=positive)
    X = np.clip(model.sample(12, random_state=0)[0], -4, 4)
    X[:, 3:] = np.nan
    filled, std = model.impute(X, return_std=True)
    mean, deviation = np.array([by_quadrature(model, row) for row in X]).swapaxes(0, 1)[..., 3:]
    assert np.abs((filled[:, 3:] - mean) / deviation).max() < 0.1
    assert np.abs(std[:, 3:] / deviation - 1).max() < 0.1
    np.testing.assert_array_equal(model.impute(X), filled)


@pytest.mark.parametrize("shape", ["laplace", "pareto", "root"])
def test_an_overcomplete_model_is_calibrated_on_its_own_rows(shape):
    prior, beta = SHAPES[shape]
    model = fixed(planted(1, 12, 20, 0)[1], beta, 0.2, prior=prior)
    truth = model.sample(500, random_state=0)[0]
    X = with_holes(truth, 0.3)
    filled, std = model.impute(X, return_std=True)
    z = (filled - truth)[np.isnan(X)] / std[np.isnan(X)]
    assert np.sqrt(np.mean(z**2)) == pytest.approx(1, abs=0.1)
    draws = draws_of(model, X[0], 600)
    np.testing.assert_allclose(draws.std(axis=0), std[0, np.isnan(X[0])], rtol=0.12)


def test_an_infinite_deviation_reaches_only_its_own_atoms_entries():
    model = fixed([[1.0, 0, 0, 0], [0, 1, 1, 0]], 1.0, 0.5, prior=SHAPES["cauchy"][0])
    row = np.array([np.nan, 1, np.nan, np.nan])
    std = model.impute([row], return_std=True)[1][0]
    assert (std[0], std[1], std[3]) == (np.inf, 0, 0.5) and 0.5 < std[2] < 1
    # The prior is the standard Cauchy distribution, whose tail the noise hardly changes.
    beyond = np.mean(np.abs(draws_of(model, row, 1500)[:, 0]) > 5)
    assert beyond == pytest.approx(1 - 2 * np.arctan(5) / np.pi, abs=0.03)


def test_spike_and_slab_matches_enumeration():
    widths, sigma = np.geomspace(0.5, 2, N_ATOMS), np.linspace(0.1, 0.4, 8)
    model = fixed(planted(1, 8, N_ATOMS, 0)[1], 1.5, sigma, prior=SpikeAndSlab(1.0), widths=widths)
    X = model.sample(8, random_state=0)[0]
    X[:, [1, 4, 6]], X[0] = np.nan, np.nan
    filled, std = model.impute(X, return_std=True)
    for i, holes in enumerate(np.isnan(X)):
        log_joint, codes, spreads = enumerate_supports(model, X[i])
        weights, atoms = softmax(log_joint), model.components_[:, holes]
        centred = (codes - weights @ codes) @ atoms
        covariance = atoms.T @ np.tensordot(weights, spreads, 1) @ atoms
        covariance += (centred.T * weights) @ centred + np.diag(sigma[holes] ** 2)
        mean, deviation = weights @ codes @ atoms, covariance.diagonal() ** 0.5
        assert np.abs((filled[i, holes] - mean) / deviation).max() < 0.15
        np.testing.assert_allclose(std[i, holes], deviation, rtol=0.1)
    assert_drawn_from(draws_of(model, X[-1], 600), mean, covariance)


@pytest.mark.parametrize("prior", ["gaussian", "laplace", SpikeAndSlab(1.0)])
def test_a_rows_results_do_not_depend_on_its_neighbours(prior):
    """Draws aside, which must differ between equal rows."""
    X, atoms = planted(30, 6, 8, 0.3)
    X = with_holes(X, 0.2)
    imputer = SparseCodingImputer(fixed(atoms, 1.0, 0.3, prior=prior))
    imputer.set_params(random_state=0).fit(X)
    for method in imputer.transform, lambda X: np.hstack(imputer.learner_.impute(X, True)):
        alone = np.vstack([method(row[None]) for row in X])
        np.testing.assert_allclose(method(X[::-1])[::-1], alone, atol=1e-9)


def test_return_std_is_checked():
    with pytest.raises(ValueError, match="return_std must be True or False"):
        fixed([[1.0]]).impute([[np.nan]], return_std="yes")
