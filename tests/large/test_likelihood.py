"""The likelihood of large dictionaries, against enumeration, full EP and finite differences."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from sklearn_sparse._engines.ep.engine import ExpectationPropagation
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._engines.large import spectrum
from sklearn_sparse._engines.large.spectrum import SharedSpectrum
from sklearn_sparse._engines.large.spike_slab import ShortlistSupports
from sklearn_sparse._model.standard import Problem
from sklearn_sparse.priors import Laplace, SpikeAndSlab
from sklearn_sparse.priors._density import Density
from sklearn_sparse.priors._spike_slab import SpikeSlabDensity
from tests.helpers import fixed, planted, with_holes

RATES, SLAB = np.geomspace(0.003, 0.05, 10), 12.0


def spike_problem(holes):
    rows, atoms = planted(25, 20, 10, 1 / SLAB, density=0.2)
    atoms[1] = atoms[0] + 0.02 * atoms[1]  # twins, which take each other's place
    atoms *= np.linspace(1, 1.5, 10)[:, None]
    density = SpikeSlabDensity(SpikeAndSlab(SLAB), 0.0, activity=RATES)
    return Problem(atoms, density), with_holes(SLAB * rows, holes)


def log_joints(atoms, row, supports):
    atoms, row = atoms[:, ~np.isnan(row)], row[~np.isnan(row)]
    covariances = np.eye(len(row)) + SLAB**2 * (atoms.T * supports[:, None]) @ atoms
    misfits = np.linalg.inv(covariances) @ row @ row + np.linalg.slogdet(2 * np.pi * covariances)[1]
    return np.log(np.where(supports, RATES, 1 - RATES)).sum(axis=1) - misfits / 2


@pytest.mark.parametrize("holes", [0, 0.3])
def test_the_spike_and_slab_score_is_near_the_sum_over_all_supports(holes):
    problem, rows = spike_problem(holes)
    supports = np.array(list(product([False, True], repeat=10)))
    exact = [logsumexp(log_joints(problem.atoms, row, supports)) for row in rows]
    engine = ShortlistSupports(problem, Request(Task.LIKELIHOOD))
    assert engine.sparse_codes(rows).verified.all()
    errors = np.abs(engine.likelihood(rows).log_density - exact)
    assert np.median(errors) < 1e-3
    assert errors.max() < 0.15  # where twins, or two weak atoms, move together


@pytest.mark.parametrize("holes", [0, 0.3])
def test_a_support_is_better_than_its_neighbours_and_has_the_right_posterior(holes):
    problem, rows = spike_problem(holes)
    (codes, _, verified), uncertainty = ShortlistSupports(problem, Request(Task.CODES)).search(rows)
    assert verified.all()
    variances, worths, fit_variances = np.zeros(10), np.zeros(10), np.zeros(20)
    for row, code in zip(rows, codes.toarray(), strict=True):
        on = code != 0
        values = log_joints(problem.atoms, row, np.vstack([on, on ^ np.eye(10, dtype=bool)]))
        assert values.argmax() == 0
        atoms = problem.atoms[on] * ~np.isnan(row)
        covariance = np.linalg.inv(atoms @ atoms.T + np.eye(len(atoms)) / SLAB**2)
        np.testing.assert_allclose(code[on], covariance @ atoms @ np.nan_to_num(row))
        variances[on] += covariance.diagonal()
        worths[on] += values[0] - values[1:][on]
        fit_variances += np.sum(atoms * (covariance @ atoms), axis=0)
    for found, expected in zip(uncertainty, (variances, worths, fit_variances), strict=True):
        np.testing.assert_allclose(found, expected)


def test_a_hard_support_is_found_or_its_score_is_reported_as_rough():
    rows, atoms = planted(
        60, 32, 2049, 1 / 30, 0.0025, draw=lambda rng, shape: rng.normal(size=shape)
    )
    rng = np.random.default_rng(0)  # the same draws again, for the supports
    rng.normal(size=atoms.size + 60 * 2049)
    known = []
    for row, on in zip(30 * rows, rng.random((60, 2049)) < 0.0025, strict=True):
        noise = multivariate_normal(cov=np.eye(32) + 900 * atoms[on].T @ atoms[on])
        known.append(noise.logpdf(row) + np.log(np.where(on, 0.0025, 0.9975)).sum())
    problem = Problem(atoms, SpikeSlabDensity(SpikeAndSlab(30.0), np.log(399)))
    once, twice = (
        ShortlistSupports(problem, Request(Task.LIKELIHOOD, rough=rough)).likelihood(30 * rows)
        for rough in (True, False)
    )
    is_missed = twice.log_density < np.array(known) - 10
    assert is_missed.sum() <= 0.6 * np.sum(once.log_density < np.array(known) - 10)
    assert np.sum(is_missed & twice.converged) <= 1
    assert twice.converged[~is_missed].mean() > 0.9


def laplace_problem(positive):
    rows, atoms = planted(6, 24, 400, 0.1, density=0.01)
    atoms = atoms * np.linspace(0.5, 1.5, 400)[:, None]
    return Problem(atoms, Density(Laplace(), 3.0, positive)), 5 * rows


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("holes", [0, 0.3])
def test_the_laplace_score_and_posterior_are_near_those_of_full_ep(positive, holes):
    problem, rows = laplace_problem(positive)
    rows, request = (
        np.vstack([with_holes(rows, holes), np.full(24, np.nan)]),
        Request(Task.POSTERIOR),
    )
    ours, full = SharedSpectrum(problem, request), ExpectationPropagation(problem, request)
    found = ours.likelihood(rows)
    assert found.converged.all()
    np.testing.assert_allclose(
        found.log_density, full.likelihood(rows).log_density, atol=0.1 if positive else 0.03
    )
    for part, expected in zip(ours.posterior(rows)[:2], full.posterior(rows)[:2], strict=True):
        assert np.linalg.norm(part - expected) < 0.02 * np.linalg.norm(expected)


def test_rows_far_from_a_one_sided_prior_need_no_full_ep():
    problem, rows = laplace_problem(True)
    problem, request = replace(problem, atoms=np.abs(problem.atoms)), Request(Task.LIKELIHOOD)
    found = SharedSpectrum(problem, replace(request, rough=True)).likelihood(np.abs(rows))
    assert found.converged.all()
    expected = ExpectationPropagation(problem, request).likelihood(np.abs(rows)).log_density
    np.testing.assert_allclose(found.log_density, expected, rtol=1e-3)


@pytest.mark.parametrize("positive", [False, True])
def test_a_row_that_does_not_converge_gets_full_ep_or_a_lower_bound(positive, monkeypatch):
    monkeypatch.setattr(spectrum, "_MAX_SWEEPS", 1)
    (problem, rows), request = laplace_problem(positive), Request(Task.LIKELIHOOD)
    expected = ExpectationPropagation(problem, request).likelihood(rows).log_density
    found = SharedSpectrum(problem, request).likelihood(rows)
    np.testing.assert_allclose(found.log_density, expected)
    bounds = SharedSpectrum(problem, replace(request, rough=True)).likelihood(rows)
    assert not bounds.converged.any()
    assert np.all((bounds.log_density < expected) & (bounds.log_density > 5 * expected))


@pytest.mark.parametrize("positive", [False, True])
def test_the_gradient_in_the_scales_matches_finite_differences(positive):
    problem, rows = laplace_problem(positive)
    rows, request = with_holes(rows, 0.1), Request(Task.POSTERIOR)

    def total(log_widths, log_sigmas):
        atoms = problem.atoms * np.exp(log_widths[:, None] - log_sigmas)
        engine = SharedSpectrum(replace(problem, atoms=atoms), request)
        values = engine.likelihood(rows / np.exp(log_sigmas)).log_density
        return np.sum(values - ~np.isnan(rows) @ log_sigmas)

    found = SharedSpectrum(problem, request).scale_gradient(rows)
    by_atom, by_feature = 0.01 * (np.arange(400) > 250), 0.01 * (np.arange(24) > 10)
    slopes = (
        found.width_observed - found.width_expected,
        found.noise_observed - found.noise_expected,
    )
    rise = total(by_atom, 0 * by_feature) - total(-by_atom, 0 * by_feature)
    assert 2 * slopes[0] @ by_atom == pytest.approx(rise, rel=0.02, abs=0.002)
    rise = total(0 * by_atom, by_feature) - total(0 * by_atom, -by_feature)
    assert 2 * slopes[1] @ by_feature == pytest.approx(rise, rel=0.02)


@pytest.mark.parametrize(
    "prior, beta, loudest", [("laplace", 20.0, 8), (SpikeAndSlab(1.0), 6.0, 2)]
)
def test_a_score_does_not_depend_on_the_other_rows(prior, beta, loudest):
    rows, atoms = planted(40, 32, 2100, 0.1, density=0.001)
    rows[5] *= loudest
    rows[6], rows[7], atoms[0] = 0, np.nan, 0
    model = fixed(atoms, beta, 0.1, prior=prior)
    scores = model.score_samples(rows)
    np.testing.assert_allclose(model.score_samples(rows[3:4]), scores[3:4], atol=1e-6)
    assert np.isfinite(scores).all()
    assert model.score(rows[7:8]) == pytest.approx(0, abs=0.02)
