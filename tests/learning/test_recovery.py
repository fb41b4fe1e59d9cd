"""Learning finds what was planted."""

from functools import cache

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._engines import gibbs
from sklearn_sparse._engines.ep.engine import ExpectationPropagation
from tests.helpers import matched_cosines, planted, with_holes

ONE_SPLIT = ShuffleSplit(1, test_size=0.4, random_state=0)
CODES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "laplace": lambda rng, shape: rng.laplace(size=shape),
    "student": lambda rng, shape: rng.standard_t(2, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}
TIE = 0.02  # nats a row, within which two models that can both express the truth score


@cache
def rows_of(codes):
    """To train on, and held out."""
    return np.split(planted(7000, 12, 8, 0.3, draw=CODES[codes])[0], [5000])


@cache
def fitted(codes, prior, n_atoms, fit_method):
    model = SparseCodingLearner(
        n_atoms, prior=prior, sigma="learn", fit_method=fit_method, random_state=0
    )
    return model.fit(rows_of(codes)[0])


@cache
def held_out(codes, prior, n_atoms=8):
    return fitted(codes, prior, n_atoms, "marginal").score(rows_of(codes)[1])


def test_marginal_learning_recovers_dense_codes_and_beats_map():
    cosines = []
    for seed in range(3):
        X, atoms = planted(12_000, 10, 12, 0.3, seed=seed)
        model = SparseCodingLearner(12, beta=1, sigma=0.3, random_state=seed).fit(X[:8000])
        cosines.append(matched_cosines(model.components_, atoms).mean())
        score = model.score(X[8000:])
        assert score > model.set_params(fit_method="map").fit(X[:8000]).score(X[8000:])
    assert np.mean(cosines) >= 0.95


def test_the_gibbs_engine_recovers_atoms_beta_and_sigma(monkeypatch):
    monkeypatch.setattr(gibbs, "_MAX_EP_COST", 0)
    monkeypatch.delattr(ExpectationPropagation, "gradient")
    X, atoms = planted(5000, 12, 8, 0.3)
    for seed in range(3):
        model = SparseCodingLearner(8, sigma="learn", random_state=seed).fit(X)
        assert matched_cosines(model.components_, atoms).mean() > 0.98
        assert (model.beta_, model.sigma_) == pytest.approx((1, 0.3), rel=0.05)


def test_a_search_with_no_scorer_picks_the_true_beta_and_sigma():
    near = {"beta": [0.5, 1, 2], "sigma": [0.15, 0.3, 0.6]}
    corners = {"beta": [0.25, 4], "sigma": [0.075, 1.2]}
    model = SparseCodingLearner(6, tol=1, batch_size=256, random_state=0)
    search = GridSearchCV(model, [near, corners], cv=ONE_SPLIT, refit=False)
    assert search.fit(planted(1000, 10, 6, 0.3)[0]).best_params_ == {"beta": 1, "sigma": 0.3}
    assert search.best_score_ > np.sort(search.cv_results_["mean_test_score"])[-2] + 0.5


@pytest.mark.parametrize(
    ("codes", "truth", "rivals"),
    [
        ("gaussian", "gaussian", ["laplace"]),
        ("laplace", "laplace", ["gaussian", "cauchy"]),
        ("student", "cauchy", ["gaussian", "laplace"]),
        ("cauchy", "cauchy", ["gaussian", "laplace"]),
    ],
)
def test_held_out_score_picks_the_true_prior(codes, truth, rivals):
    assert held_out(codes, truth) > max(held_out(codes, rival) for rival in rivals) + TIE


def test_cauchys_prior_gains_nothing_on_gaussian_codes():
    """It nears the Gaussian as beta grows, so it may tie with the truth."""
    assert held_out("gaussian", "cauchy") < held_out("gaussian", "gaussian") + TIE / 4


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_beta_and_sigma_are_learned_within_five_percent(fit_method):
    X, model = rows_of("laplace")[0], fitted("laplace", "laplace", 8, fit_method)
    # MAP atoms are not the true ones, so their best beta is not the true one either.
    best = SparseCodingLearner(
        sigma="learn", dict_init=model.components_, fit_dict=False, random_state=0
    ).fit(X)
    expected = (1, 0.3) if fit_method == "marginal" else (best.beta_, best.sigma_)
    assert (model.beta_, model.sigma_) == pytest.approx(expected, rel=0.05)


def test_the_tail_and_the_scale_of_a_prior_are_learned():
    model = fitted("student", "cauchy", 8, "marginal")
    assert (model.beta_, model.prior_.scale, model.sigma_) == pytest.approx(
        (1.5, 2**0.5, 0.3), rel=0.1
    )


def test_a_search_over_the_number_of_atoms_does_not_pick_the_largest():
    model = SparseCodingLearner(sigma="learn", random_state=0)
    search = GridSearchCV(model, {"n_components": [4, 8, 16, 24]}, cv=ONE_SPLIT, refit=False)
    tables = (planted(5000, 12, 8, 0.3, seed=seed)[0] for seed in range(3))
    scores = [search.fit(X).cv_results_["mean_test_score"] for X in tables]
    too_few, true, twice, largest = np.mean(scores, axis=0)
    assert true > max(too_few, largest)
    # Surplus atoms switch off, so a larger model can tie with the true one, but gains nothing.
    assert twice < true + TIE


CHANGES = {
    "clean": lambda X: X,
    "tiny": lambda X: X * 1e-6,
    "huge": lambda X: X * 1e6,
    "offset": lambda X: X + 100,
    "constant_columns": lambda X: np.hstack([X, np.full((len(X), 4), 7.0)]),
    "holes": lambda X: with_holes(X, 0.3),
}


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
@pytest.mark.parametrize("change", CHANGES)
def test_awkward_data_gives_up_its_atoms(change, fit_method):
    X, atoms = planted(2000, 16, 24, 0.1, density=1 / 8)
    model = SparseCodingLearner(24, fit_method=fit_method, random_state=0).fit(CHANGES[change](X))
    assert np.sum(matched_cosines(model.components_, atoms) > 0.95) >= 21


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_non_negative_parts_are_recovered(fit_method):
    rng = np.random.default_rng(0)
    atoms = np.exp(-((np.arange(40) - np.arange(4, 40, 8)[:, None]) ** 2) / 18)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = rng.exponential(size=(2000, 5)) @ atoms + 0.05 * rng.normal(size=(2000, 40))
    params = {"positive_code": True, "positive_dict": True, "fit_method": fit_method}
    model = SparseCodingLearner(5, sigma="learn", random_state=0, **params).fit(X)
    assert min(model.components_.min(), model.transform(X).min()) >= 0
    assert not model.mean_.any()
    assert matched_cosines(model.components_, atoms).min() > 0.97
    assert (model.beta_, model.sigma_) == pytest.approx((1, 0.05), rel=0.15)
