"""Both engines' gradients against finite differences of the likelihood."""

from dataclasses import replace

import numpy as np
import pytest

from sklearn_sparse._inference import ep
from sklearn_sparse._inference.gibbs import Sampler
from sklearn_sparse._model import Model
from sklearn_sparse.priors._density import Density
from tests.helpers import SHAPES, fixed, planted, quadrature, with_holes

EXACT = ep.Accuracy(1e-16, 500)


def by_ep(model, X):
    return ep.Propagator(model, EXACT).posterior(X).log_likelihood.sum()


def by_quadrature(model, X):
    estimator = fixed(model.atoms, model.density.beta, model.sigma, prior=model.density.prior)
    return quadrature(estimator, X, points=201)[0].sum()


def differences(total, model, X, h=1e-4):
    """In the atoms, log sigma and the log of the prior's width."""
    atoms = np.empty_like(model.atoms)
    for cell in np.ndindex(atoms.shape):
        step = np.zeros_like(atoms)
        step[cell] = h
        up, down = (total(replace(model, atoms=model.atoms + s), X) for s in (step, -step))
        atoms[cell] = up - down
    factors = np.exp([h, -h])
    noise = [total(replace(model, sigma=model.sigma * f), X) for f in factors]
    width = [total(replace(model, density=model.density.stretched(f)), X) for f in factors]
    return np.append(atoms, [-np.diff(noise), -np.diff(width)]) / (2 * h)


def flattened(gradient):
    scales = gradient.noise_pull - gradient.noise_push, gradient.prior_pull - gradient.prior_push
    return np.append(gradient.atoms, scales)


@pytest.mark.parametrize("holes", [0, 0.25])
@pytest.mark.parametrize("n_atoms", [2, 6])
@pytest.mark.parametrize(
    ("shape", "positive"), [("laplace", False), ("laplace", True), ("logcosh", False)]
)
def test_the_ep_gradient_matches_finite_differences(shape, positive, n_atoms, holes):
    X, atoms = planted(10, 4, n_atoms, 0.6)
    model, X = Model(atoms, Density(*SHAPES[shape], positive), 0.6), with_holes(X, holes)
    expected = differences(by_ep, model, X)
    found = flattened(ep.Propagator(model, EXACT).gradient(X, None))
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("holes", [0, 0.25])
@pytest.mark.parametrize("shape", ["laplace", "cauchy"])
def test_the_gibbs_gradient_matches_finite_differences_on_average(shape, holes):
    X, atoms = planted(10, 4, 2, 0.6)
    model, X = Model(atoms, Density(*SHAPES[shape]), 0.6), with_holes(X, holes)
    expected = differences(by_quadrature, model, X)
    sampler = Sampler(model, burn_in=10, draws=30)
    gradient = sampler.gradient(np.tile(X, (500, 1)), None, np.random.default_rng(0))
    found = flattened(gradient) * len(X) / gradient.n_rows
    np.testing.assert_allclose(found, expected, atol=0.04 * np.abs(expected).max())


def test_both_engines_match_finite_differences_in_the_shape():
    X, atoms = planted(10, 4, 2, 0.6)
    prior = SHAPES["cauchy"][0]
    model, pair = Model(atoms, Density(prior, 3.0), 0.6), (Density(prior, 2.8), Density(prior, 3.2))
    expected = np.diff([by_quadrature(replace(model, density=each), X) for each in pair])[0]
    assert ep.Propagator(model, EXACT).gradient(X, pair).shape == pytest.approx(expected, rel=0.03)
    drawn = Sampler(model, 10, 30).gradient(np.tile(X, (300, 1)), pair, np.random.default_rng(0))
    assert drawn.shape * len(X) / drawn.n_rows == pytest.approx(expected, rel=0.05)
