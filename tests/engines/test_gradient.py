"""The engines' gradients against finite differences of the likelihood."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from sklearn_sparse._engines.ep.engine import Accuracy, ExpectationPropagation
from sklearn_sparse._engines.ep.shortcut import SharedFactorisation
from sklearn_sparse._engines.gibbs import BlockGibbs
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._model.standard import Problem
from sklearn_sparse.priors._density import Density
from tests.helpers import SHAPES, fixed, planted, quadrature, with_holes

SIGMA = 0.6


def standard_case(n_atoms, density, holes=0):
    X, atoms = planted(10, 4, n_atoms, SIGMA)
    return Problem(atoms / SIGMA, density), with_holes(X, holes) / SIGMA


def exact_ep(problem):
    engine = ExpectationPropagation(problem, Request(Task.GRADIENT))
    engine.runner.accuracy = Accuracy(1e-16, 500)
    return engine


def long_gibbs(problem):
    engine = BlockGibbs(problem, Request(Task.GRADIENT))
    engine.burn_in, engine.draws = 10, 30
    return engine


def by_ep(problem, X):
    return exact_ep(problem).likelihood(X).log_density.sum()


def by_quadrature(problem, X):
    estimator = fixed(problem.atoms, problem.density.beta, prior=problem.density.prior)
    return quadrature(estimator, X, points=201)[0].sum()


def differences(total, problem, X, h=1e-4):
    """In the atoms, in each feature's log sigma, and in each atom's log width."""
    atoms = problem.atoms

    def slope(changed):
        return (changed(h) - changed(-h)) / (2 * h)

    def with_noise(i, t):
        sigma = np.exp(t * np.eye(X.shape[1])[i])
        jacobian = -t * np.isfinite(X[:, i]).sum()
        return total(replace(problem, atoms=atoms / sigma), X / sigma) + jacobian

    def with_atoms(step, t):
        return total(replace(problem, atoms=atoms + t * step), X)

    cells = np.eye(atoms.size).reshape(-1, *atoms.shape)
    stretches = np.eye(len(atoms))[:, :, None] * atoms
    return np.array(
        [slope(partial(with_atoms, step)) for step in cells]
        + [slope(partial(with_noise, i)) for i in range(X.shape[1])]
        + [slope(partial(with_atoms, step)) for step in stretches]
    )


def flattened(gradient):
    noise = gradient.noise_observed - gradient.noise_expected
    widths = gradient.width_observed - gradient.width_expected
    return np.concatenate([gradient.atoms.ravel(), noise, widths])


@pytest.mark.parametrize("holes", [0, 0.25])
@pytest.mark.parametrize("n_atoms", [2, 6])
@pytest.mark.parametrize(
    ("shape", "positive"), [("laplace", False), ("laplace", True), ("logcosh", False)]
)
def test_the_ep_gradient_matches_finite_differences(shape, positive, n_atoms, holes):
    model, X = standard_case(n_atoms, Density(*SHAPES[shape], positive), holes)
    expected = differences(by_ep, model, X)
    found = flattened(exact_ep(model).gradient(X, None, None))
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("holes", [0, 0.25])
@pytest.mark.parametrize("shape", ["laplace", "cauchy"])
def test_the_gibbs_gradient_matches_finite_differences_on_average(shape, holes):
    model, X = standard_case(2, Density(*SHAPES[shape]), holes)
    expected = differences(by_quadrature, model, X)
    gradient = long_gibbs(model).gradient(np.tile(X, (500, 1)), None, np.random.default_rng(0))
    found = flattened(gradient) * len(X) / gradient.n_rows
    np.testing.assert_allclose(found, expected, atol=0.04 * np.abs(expected).max())


def test_both_engines_match_finite_differences_in_the_shape():
    prior = SHAPES["cauchy"][0]
    model, X = standard_case(2, Density(prior, 3.0))
    pair = (Density(prior, 2.8), Density(prior, 3.2))
    expected = np.diff([by_quadrature(replace(model, density=each), X) for each in pair])[0]
    assert exact_ep(model).gradient(X, pair, None).shape == pytest.approx(expected, rel=0.03)
    drawn = long_gibbs(model).gradient(np.tile(X, (300, 1)), pair, np.random.default_rng(0))
    assert drawn.shape * len(X) / drawn.n_rows == pytest.approx(expected, rel=0.05)


def large_case(shape, sigma, n_rows):
    X, atoms = planted(n_rows, 32, 64, sigma)
    return Problem(atoms / sigma, Density(*SHAPES[shape])), X / sigma


def relative_error(found, expected):
    return np.sum((found - expected) ** 2) / np.sum(expected**2)


def test_the_shortcut_is_exact_under_a_gaussian_prior():
    model, X = large_case("gaussian", 0.5, 20)
    found = SharedFactorisation(model, Request(Task.GRADIENT)).shortcut(X)
    covariance = np.eye(32) + model.atoms.T @ model.atoms / model.density.beta
    alphas = np.linalg.solve(covariance, X.T)
    in_covariance = alphas @ alphas.T - len(X) * np.linalg.inv(covariance)
    np.testing.assert_allclose(
        found.atoms, model.atoms @ in_covariance / model.density.beta, atol=1e-4
    )
    np.testing.assert_allclose(
        found.noise_observed - found.noise_expected, in_covariance.diagonal(), atol=1e-4
    )


@pytest.mark.parametrize("holes", [0, 0.001])
@pytest.mark.parametrize(("shape", "sigma"), [("laplace", 1.0), ("laplace", 0.05), ("pareto", 1.0)])
def test_the_corrected_shortcut_averages_to_full_ep(shape, sigma, holes):
    model, X = large_case(shape, sigma, 128)
    X, rng = with_holes(X, holes), np.random.default_rng(0)
    engine = SharedFactorisation(model, Request(Task.GRADIENT))
    expected = flattened(engine.full.gradient(X, None, rng))
    draws = [flattened(engine.gradient(X, None, rng)) for _ in range(30)]
    assert np.mean([relative_error(draw, expected) for draw in draws]) < 0.5
    assert relative_error(np.mean(draws, axis=0), expected) < 0.02


def test_the_corrected_shortcut_averages_to_full_ep_for_positive_codes():
    model, X = large_case("laplace", 1.0, 128)
    model = replace(model, density=replace(model.density, positive=True))
    assert SharedFactorisation.handles(model, Request(Task.GRADIENT))
    engine, rng = SharedFactorisation(model, Request(Task.GRADIENT)), np.random.default_rng(0)
    expected = flattened(engine.full.gradient(X, None, rng))
    assert relative_error(engine.shortcut(X).atoms, engine.full.gradient(X, None, rng).atoms) < 0.1
    draws = [flattened(engine.gradient(X, None, rng)) for _ in range(10)]
    assert relative_error(np.mean(draws, axis=0), expected) < 0.02


def test_a_few_large_rows_never_spoil_the_corrected_shortcut():
    """A random probe would mostly miss these rows, and now and then count one many times."""
    model, X = large_case("laplace", 1.0, 256)
    X[:3] += 120 * model.atoms[:3]
    engine, rng = SharedFactorisation(model, Request(Task.GRADIENT)), np.random.default_rng(0)
    expected = engine.full.gradient(X, None, rng).atoms
    assert relative_error(engine.shortcut(X).atoms, expected) > 0.4
    draws = [engine.gradient(X, None, rng).atoms for _ in range(20)]
    assert max(relative_error(draw, expected) for draw in draws) < 0.2


def test_the_corrected_shortcut_averages_to_full_eps_slope_in_the_priors_shape():
    model, X = large_case("pareto", 1.0, 128)
    pair = tuple(replace(model.density, beta=model.density.beta * each) for each in (1.5, 2))
    engine, rng = SharedFactorisation(model, Request(Task.GRADIENT)), np.random.default_rng(0)
    draws = [engine.gradient(X, pair, rng).shape for _ in range(30)]
    assert np.mean(draws) == pytest.approx(engine.full.gradient(X, pair, rng).shape, rel=0.15)
