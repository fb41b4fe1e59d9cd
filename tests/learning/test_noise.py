"""A sigma for each feature, and the warnings that lead to it."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, load_wine
from sklearn.preprocessing import scale

from sklearn_sparse import SparseCodingLearner
from tests.helpers import NO_DATA_WARNINGS, fixed, matched_cosines, planted, with_holes

pytestmark = pytest.mark.filterwarnings(NO_DATA_WARNINGS)
CLEAN = planted(3000, 12, 4, 0)[0]
SIGMA = np.geomspace(0.15, 0.8, 12)
X = CLEAN + SIGMA * np.random.default_rng(1).normal(size=CLEAN.shape)
UNITS = np.random.default_rng(0).permutation(np.geomspace(1e-6, 1e6, 12))


def learner(sigma, **params):
    return SparseCodingLearner(4, sigma=sigma, random_state=0, **params)


def rebuilt(model, rows):
    return model.inverse_transform(model.transform(rows))


@pytest.mark.parametrize(
    "params", [{}, {"fit_method": "map"}, {"prior": "spike_and_slab"}], ids=list
)
def test_each_features_noise_is_learned(params):
    # With few features the others cannot tell a quiet column's noise from its signal.
    (clean, atoms), sigma = planted(3000, 30, 4, 0), np.geomspace(0.15, 0.8, 30)
    rows = clean + sigma * np.random.default_rng(1).normal(size=clean.shape)
    model = learner("learn_per_feature", **params).fit(rows)
    np.testing.assert_allclose(model.sigma_, sigma, rtol=0.15)
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    if not params:
        assert matched_cosines(model.components_, atoms).min() > 0.97


@pytest.mark.parametrize("sigma", ["learn_per_feature", "scale_per_feature", SIGMA], ids=range(3))
def test_columns_may_have_any_units(sigma):
    model = learner(sigma, tol=2).fit(X)
    other = learner(sigma if isinstance(sigma, str) else sigma * UNITS, tol=2).fit(X * UNITS)
    np.testing.assert_allclose(rebuilt(other, X * UNITS) / UNITS, rebuilt(model, X), atol=1e-5)
    np.testing.assert_allclose(other.sigma_, model.sigma_ * UNITS, rtol=1e-5)
    assert other.score(X * UNITS) + np.log(UNITS).sum() == pytest.approx(model.score(X))


def test_a_sigma_for_each_column_gives_what_standardising_gives():
    wine = load_wine().data
    model, standard = (
        learner("scale_per_feature", tol=2).fit(wine),
        learner("scale", tol=2).fit(scale(wine)),
    )
    np.testing.assert_allclose(model.sigma_, 0.035 * 13**0.5 * wine.std(axis=0))
    ours = (rebuilt(model, wine) - wine.mean(axis=0)) / wine.std(axis=0)
    np.testing.assert_allclose(ours, rebuilt(standard, scale(wine)), atol=1e-6)


@pytest.mark.parametrize("sigma", ["learn_per_feature", "scale_per_feature"])
def test_a_constant_column_does_no_harm(sigma):
    rows = np.hstack([X * UNITS, np.full((len(X), 2), [0, 1e-9])])
    model = learner(sigma).fit(rows)
    assert not model.components_[:, 12:].any()
    errors = rebuilt(model, rows)[:, :12] / UNITS - CLEAN
    assert errors.std() < 1.03 * np.std(rebuilt(learner(sigma).fit(X), X) - CLEAN)


def test_a_model_with_noise_per_feature_is_rebuilt_from_its_attributes():
    model = learner("scale_per_feature", center=False).fit(X * UNITS)
    twin = fixed(model.components_, model.beta_, model.sigma_, widths=model.widths_)
    np.testing.assert_array_equal(twin.components_, model.components_)
    np.testing.assert_allclose(twin.transform(X * UNITS), model.transform(X * UNITS))


def test_a_stream_with_holes_learns_each_features_noise():
    """With 12 features the likelihood could not tell the quietest one's noise from its signal."""
    sigma, units = np.geomspace(0.15, 0.8, 30), np.resize(UNITS, 30)
    rows = planted(30_000, 30, 4, 0)[0] + sigma * np.random.default_rng(1).normal(size=(30_000, 30))
    model = learner("learn_per_feature").partial_fit(with_holes(rows * units, 0.1))
    np.testing.assert_allclose(model.sigma_ / units, sigma, rtol=0.2)


@pytest.mark.parametrize(
    "rows",
    [load_wine().data, load_breast_cancer().data, X * np.append(np.ones(11), 1e-9)],
    ids=["wine", "cancer", "teslas"],
)
@pytest.mark.filterwarnings("ignore:fit stopped")
def test_mixed_units_under_one_sigma_are_pointed_out(rows):
    with pytest.warns(UserWarning, match="very different units.*'scale_per_feature'"):
        learner("scale", max_iter=3).fit(rows)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_a_few_dead_columns_among_hundreds_are_not_taken_for_other_units():
    rows, model = planted(200, 300, 4, 0.1)[0], learner("scale", fit_method="map", max_iter=3)
    rows[:, :3] *= [1e-8, 1e-30, 1e-30]
    model.fit(rows)  # a warning would be an error
    rows[:, 3] *= 1e-8
    with pytest.warns(UserWarning, match="very different units"):
        model.fit(rows)


def test_a_sigma_at_its_floor_says_so():
    with (
        pytest.warns(UserWarning, match="very different units"),
        pytest.warns(UserWarning, match="atoms are unused"),
        pytest.warns(UserWarning, match="sigma stopped at its floor.*learn_per_feature"),
    ):
        SparseCodingLearner(sigma="learn", random_state=0).fit(load_breast_cancer().data)
    with pytest.warns(UserWarning, match=r"floor in column\(s\) \[0, 12\]"):
        learner("learn_per_feature").fit(np.hstack([X, X[:, :1]]))


@pytest.mark.parametrize("load", [load_iris, load_digits, load_diabetes])
@pytest.mark.parametrize("sigma", ["scale", "scale_per_feature"])
def test_ordinary_data_gives_no_warning(load, sigma):
    assert SparseCodingLearner(sigma=sigma, random_state=0).fit(load().data).converged_


def test_a_column_that_starts_constant_in_a_stream_may_have_any_units():
    rows = X.copy()
    rows[:300, 0] = 0
    plain, other = (learner("learn_per_feature").partial_fit(each) for each in (rows, rows * UNITS))
    assert other.sigma_[0] / UNITS[0] == pytest.approx(plain.sigma_[0], rel=0.1)
