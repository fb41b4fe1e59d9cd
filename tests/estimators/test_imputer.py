"""SparseCodingImputer: scikit-learn's contract, awkward tables, and accuracy beside the peers."""

import pickle
import re
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import SparseCodingImputer, SparseCodingLearner
from sklearn_sparse._imputer import covariance
from sklearn_sparse._imputer import fit as table_fit
from tests.helpers import fixed, planted, with_holes
from tests.patches.saved_arrays import nearest_saved_cosine

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.IterativeImputer. Early")
WINE = datasets.load_wine().data
X = with_holes(WINE, 0.2)


def fill(X, **params):
    return SparseCodingImputer(random_state=0, **params).fit_transform(X)


def error(filled, truth, X):
    """The RMS at the holes, in column deviations."""
    return np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[np.isnan(X)] ** 2))


@pytest.fixture(scope="module")
def imputer():
    return SparseCodingImputer(random_state=0).fit(X)


@parametrize_with_checks([SparseCodingImputer(add_indicator=True, sample_posterior=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["iris", "wine", "diabetes", "breast_cancer"])
def test_it_matches_iterative_imputer_and_its_intervals_hold(name):
    truth, found = getattr(datasets, f"load_{name}")().data, []
    for seed in (51, 52):
        X = with_holes(truth, 0.2, seed)
        filled, std = SparseCodingImputer(random_state=seed).fit(X).learner_.impute(X, True)
        scaler = StandardScaler().fit(X)
        peer = scaler.inverse_transform(IterativeImputer().fit_transform(scaler.transform(X)))
        inside = np.mean((np.abs(filled - truth) < 1.645 * std)[np.isnan(X)])
        found.append((error(filled, truth, X) / error(peer, truth, X), inside))
    ratio, inside = np.mean(found, axis=0)
    assert ratio < 1.02 and 0.84 < inside < 0.96


def test_em_without_a_ridge_finds_the_maximum_likelihood():
    """With holes in one of two columns, the maximum is a regression on the complete rows."""
    rows = np.random.default_rng(0).normal(size=(400, 2)) @ [[1, 0.8], [0, 0.6]]
    rows[rows[:, 0] > 0.3, 1] = np.nan
    estimate = covariance.Estimate.independent(2)
    for _ in range(400):
        estimate = covariance.update(covariance.complete(estimate, rows), 0.0)
    (x, y), whole = rows[~np.isnan(rows[:, 1])].T, rows[:, 0]
    slope, intercept = np.polyfit(x, y, 1)
    expected = whole.var() * np.outer([1, slope], [1, slope])
    expected[1, 1] += np.var(y - slope * x)
    np.testing.assert_allclose(estimate.covariance, expected, rtol=1e-6)
    np.testing.assert_allclose(
        estimate.mean, [whole.mean(), intercept + slope * whole.mean()], 1e-5
    )


@pytest.mark.parametrize(("n_rows", "n_columns"), [(300, 30), (50, 80)])
def test_it_finds_a_small_model_that_nears_the_truth_on_new_rows(n_rows, n_columns):
    model = fixed(planted(1, n_columns, 3, 0)[1], 0.1, 0.2, prior="gaussian")
    truth = model.sample(n_rows + 300, random_state=0)[0]
    X = with_holes(truth, 0.2)
    imputer = SparseCodingImputer(random_state=0).fit(X[:n_rows])
    truth, X = truth[n_rows:], X[n_rows:]
    filled, std = imputer.learner_.impute(X, return_std=True)
    assert 3 <= imputer.learner_.n_components_ <= 8
    assert error(filled, truth, X) < 1.1 * error(model.impute(X), truth, X)
    assert 0.86 < np.mean((np.abs(filled - truth) < 1.645 * std)[np.isnan(X)]) < 0.94


def test_observed_entries_come_back_unchanged_and_the_input_is_left_alone(imputer):
    for dtype in (np.float64, np.float32):
        given = X.astype(dtype)
        filled = imputer.transform(given)
        assert filled.dtype == dtype and np.isfinite(filled).all()
        np.testing.assert_array_equal(np.where(np.isnan(X), np.nan, filled), given)
    np.testing.assert_array_equal(imputer.learner_.impute(X), imputer.transform(X))


def test_the_columns_units_do_not_matter(imputer):
    scales, shifts = np.geomspace(1e-12, 1e12, 13), np.arange(13) * 100
    filled = fill((X + shifts) * scales) / scales - shifts
    np.testing.assert_allclose(filled, imputer.transform(X), rtol=1e-6)


def test_constant_binary_skewed_and_duplicate_columns_and_an_empty_row():
    extras = [np.full(178, 7.3), np.zeros(178), WINE[:, 6] > 2, np.exp(WINE[:, 5]), 3 * WINE[:, 2]]
    truth = np.column_stack([WINE, *extras])
    X = with_holes(truth, 0.2)
    X[0] = np.nan
    filled, holes = fill(X), np.isnan(X)
    assert np.array_equal(filled[:, 13:15], truth[:, 13:15])
    assert np.mean((filled[:, 15].round() == truth[:, 15])[holes[:, 15]]) > 0.85
    assert error(filled[:, 16], truth[:, 16], X[:, 16]) < 0.6
    twin_is_seen = ~holes[:, 2]
    assert error(*(each[twin_is_seen, 17] for each in (filled, truth, X))) < 0.15
    assert np.all(np.abs(filled[0] - truth.mean(axis=0)) <= 0.15 * truth.std(axis=0) + 1e-12)


def test_a_rare_flag_keeps_its_effect():
    rng = np.random.default_rng(0)
    flag = rng.random(1000) < 0.02
    table = np.column_stack([flag, 8 * flag + 0.3 * rng.normal(size=1000), rng.normal(size=1000)])
    imputer = SparseCodingImputer(random_state=0).fit(with_holes(table, 0.2))
    filled = imputer.transform([[1, np.nan, 0], [0, np.nan, 0]])
    np.testing.assert_allclose(filled[:, 1], [8, 0], atol=0.3)


def test_a_sentinel_is_reported_and_does_no_harm(imputer):
    with pytest.warns(UserWarning, match="^1 placeholder") as caught:
        other = SparseCodingImputer(random_state=0).fit(np.vstack([X, np.r_[-9999, X[0, 1:]]]))
    assert [each.filename for each in caught] == [__file__]
    assert error(other.transform(X), WINE, X) < 1.02 * error(imputer.transform(X), WINE, X)


@pytest.mark.parametrize("n_rows", [1, 30, 120])
@pytest.mark.parametrize("value", [-9999, 1e30])
def test_a_placeholder_counts_as_a_hole_and_comes_back_unchanged(n_rows, value):
    marked, holed = X.copy(), X.copy()
    index = np.random.default_rng(0).permutation(len(X))[:n_rows]
    marked[index, 4], holed[index, 4] = value, np.nan
    with pytest.warns(UserWarning, match=rf"^{n_rows} placeholder.*column\(s\) \[4\]"):
        imputer = SparseCodingImputer(random_state=0).fit(marked)
    expected = np.where(marked == value, value, fill(holed))
    np.testing.assert_allclose(imputer.transform(marked), expected)
    draws = imputer.set_params(sample_posterior=True).transform(marked)  # they follow their row
    assert np.all(np.abs(draws - expected) < 5 * WINE.std(axis=0))


def test_a_placeholder_that_fit_never_saw_is_no_evidence_unless_all_values_are_real(imputer):
    marked, holed = (np.c_[np.full(len(X), value), X[:, 1:]] for value in (-9999, np.nan))
    loaded = pickle.loads(pickle.dumps(imputer))
    np.testing.assert_allclose(loaded.transform(marked)[:, 1:], imputer.transform(holed)[:, 1:])
    loaded.set_params(learner__wild_rows="keep").fit(X)
    np.testing.assert_allclose(loaded.transform(marked), imputer.learner_.impute(marked))


@pytest.mark.parametrize(
    "params", [{"verbose": 0}, {"n_jobs": 2}, {"random_state": 5}, {"prior": "gaussian"}]
)
def test_a_nested_setting_that_leaves_the_model_alone_changes_nothing(imputer, params):
    other = clone(imputer).set_params(**{f"learner__{name}": v for name, v in params.items()})
    np.testing.assert_array_equal(clone(other).fit_transform(X), imputer.transform(X))


def test_the_learners_mean_is_the_one_that_fills_also_as_the_learner_goes_on():
    table = np.vstack([X, 3 * WINE[:1]])  # an outlier, which has less weight in the mean
    imputer = SparseCodingImputer(random_state=0).fit(table)
    mean = imputer.transform(np.full((1, 13), np.nan))[0]
    np.testing.assert_allclose(imputer.learner_.mean_, mean)
    np.testing.assert_allclose(imputer.learner_.partial_fit(mean[None]).mean_, mean)


@pytest.mark.parametrize("table", [[[1.0, 2]], [[1, np.nan], [np.nan, 2]], [[0, 2], [2, np.nan]]])
def test_the_smallest_tables_give_their_means(table):
    filled = SparseCodingImputer(random_state=0).fit(table).transform([[np.nan, 9], [np.nan] * 2])
    np.testing.assert_allclose(filled, [[1, 9], [1, 2]])


def test_a_column_that_the_sample_of_a_long_table_misses_gets_its_mean(monkeypatch):
    monkeypatch.setattr(table_fit, "_MAX_ROWS", 50)
    table = np.column_stack([planted(20_000, 3, 1, 0.1)[0], np.full(20_000, np.nan)])
    table[:2, 3] = 4, 6
    with pytest.warns(UserWarning, match=r"fewer than 10 values in column\(s\) \[3\]"):
        np.testing.assert_allclose(fill(table)[2:, 3], 5, atol=0.1)


@pytest.mark.parametrize("n_columns", [300, 2100])
def test_a_wide_table_nears_the_truth_without_forming_its_covariance(n_columns, monkeypatch):
    monkeypatch.delattr(covariance, "complete")
    model = fixed(planted(1, n_columns, 3, 0)[1] * np.sqrt(n_columns), 0.5, 1.0, prior="gaussian")
    truth = model.sample(100, random_state=0)[0]
    X = with_holes(truth, 0.2)
    imputer = SparseCodingImputer(random_state=0).fit(X[:70])
    truth, X = truth[70:], X[70:]
    filled, std = imputer.learner_.impute(X, return_std=True)
    assert error(filled, truth, X) < 1.1 * error(model.impute(X), truth, X)
    assert 0.86 < np.mean((np.abs(filled - truth) < 1.645 * std)[np.isnan(X)]) < 0.94


@pytest.mark.parametrize("share", [0.05, 0.1])
def test_intervals_hold_with_nearly_as_many_atoms_as_a_column_has_entries(share):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(20, 12)) @ rng.normal(size=(12, 600)) + rng.normal(0, 0.1, (20, 600))
    X = with_holes(truth, share)
    learner = SparseCodingImputer(random_state=0).fit(X).learner_
    filled, std = learner.impute(X, return_std=True)
    assert len(learner.components_) >= 12
    assert 0.86 < np.mean((np.abs(filled - truth) < 1.645 * std)[np.isnan(X)]) < 0.98


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_intervals_hold_in_a_tall_table_with_little_noise(noise):
    rng = np.random.default_rng(2)
    truth = rng.normal(size=(500, 12)) @ rng.normal(size=(12, 30)) + rng.normal(0, noise, (500, 30))
    X = with_holes(truth, 0.3)
    filled, std = SparseCodingImputer(random_state=0).fit(X).learner_.impute(X, return_std=True)
    assert 0.88 < np.mean((np.abs(filled - truth) < 1.645 * std)[np.isnan(X)]) < 0.93


@pytest.mark.parametrize("n_columns", [256, 257])
def test_a_short_table_fills_new_rows_nearly_to_their_noise(n_columns):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(60, 12)) @ rng.normal(size=(12, n_columns))
    truth += rng.normal(0, 0.1, truth.shape)
    X = with_holes(truth, 0.05)
    filled = SparseCodingImputer(random_state=0).fit(X[:20]).transform(X[20:])
    # The columns' deviation is 3.5, and their noise 0.1.
    assert np.sqrt(np.mean((filled - truth[20:])[np.isnan(X[20:])] ** 2)) < 0.5


def test_a_short_table_fills_each_column_from_its_copy():
    truth = np.repeat(np.random.default_rng(0).normal(size=(80, 50)), 2, axis=1)
    X = with_holes(truth, 0.1)
    has_copy = np.isnan(X) & ~np.isnan(X[:, np.arange(100) ^ 1])
    errors = SparseCodingImputer(random_state=0).fit_transform(X) - truth
    assert np.sqrt(np.mean(errors[has_copy] ** 2)) < 0.5  # the column means give 1


def frame():
    table = pd.DataFrame(X[:60, :4], columns=list("abcd"), index=np.arange(60) * 2 + 7)
    return table.assign(b=WINE[:60, 1], never=np.nan, count=pd.array([1, pd.NA, 3] * 20, "Int64"))


@pytest.mark.parametrize("add_indicator", [False, True])
def test_names_index_indicators_and_dropped_columns_follow_simple_imputer(add_indicator):
    later = frame().assign(b=with_holes(WINE[:60, 1], 0.3), never=1.0)
    results = []
    for each in SparseCodingImputer(), SimpleImputer():
        each.set_params(add_indicator=add_indicator).set_output(transform="pandas").fit(frame())
        with pytest.warns(UserWarning, match=r"Skipping features without any observed.*'never'"):
            results.append((each.transform(later), each.indicator_))
    (ours, our_indicator), (theirs, their_indicator) = results
    pd.testing.assert_frame_equal(ours.iloc[:, 5:], theirs.iloc[:, 5:])
    assert (
        list(ours) == list(theirs) and ours.index.equals(later.index) and ours.notna().all().all()
    )
    if add_indicator:
        assert list(our_indicator.features_) == list(their_indicator.features_)
    else:
        assert our_indicator is None


def test_it_works_in_a_column_transformer_and_a_search():
    table, y = frame().drop(columns="never").assign(kind=["x", "y"] * 30), WINE[:60, 12]
    parts = [("fill", SparseCodingImputer(), list("abcd")), ("code", OneHotEncoder(), ["kind"])]
    pipeline = make_pipeline(ColumnTransformer(parts), LinearRegression())
    prefix = "columntransformer__fill__learner__"
    grid = {f"{prefix}beta": [2.0], f"{prefix}sigma": [0.5], f"{prefix}n_components": [1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(table, y)
    learner = search.best_estimator_[0]["fill"].learner_
    assert (learner.beta_, learner.sigma_, list(learner.feature_names_in_)) == (2, 0.5, [*"abcd"])
    assert pipeline.fit(table, y)[0].get_feature_names_out()[3] == "fill__d"


def test_polars_and_dask_give_the_same_entries(imputer):
    table = pl.DataFrame(X).fill_nan(None)
    filled = SparseCodingImputer(random_state=0).set_output(transform="polars").fit_transform(table)
    assert (
        filled.columns
        == SimpleImputer().set_output(transform="polars").fit_transform(table).columns
    )
    np.testing.assert_allclose(filled.to_numpy(), imputer.transform(X), rtol=1e-9)
    with pytest.warns(UserWarning, match="Skipping"):
        lazy = fill(da.from_array(np.c_[X, X[:, 0] * np.nan], (50, 14)), add_indicator=True)
    expected = np.c_[imputer.transform(X), np.isnan(X), np.ones(178)]
    np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-9)


def test_draws_follow_the_seed_and_scatter_as_the_deviations_say(imputer):
    sampler = pickle.loads(pickle.dumps(imputer)).set_params(sample_posterior=True)
    before, holes = pickle.dumps(sampler), np.isnan(X)
    first = sampler.transform(X)
    assert pickle.dumps(sampler) == before
    np.testing.assert_array_equal(sampler.set_params(n_jobs=2).transform(X), first)
    draws = np.array([sampler.set_params(random_state=seed).transform(X) for seed in range(1, 21)])
    assert np.all(draws[:, ~holes] == X[~holes]) and np.all(draws[:, holes] != first[holes])
    mean, std = imputer.learner_.impute(X, return_std=True)
    z = (draws - mean)[:, holes] / std[holes]
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.04)
    assert np.std(z.mean(axis=1)) < 0.1  # the rows do not share their random numbers


def test_a_sparse_prior_beats_the_default_on_sparse_rows():
    truth, atoms = planted(300, 12, 16, 0.05, density=0.1)
    X = with_holes(truth, 0.2)
    learner = SparseCodingLearner(
        prior="spike_and_slab", sigma=0.05, dict_init=atoms, fit_dict=False
    )
    assert error(fill(X, learner=learner), truth, X) < 0.7 * error(fill(X), truth, X)
    assert not hasattr(learner, "components_")


def test_a_given_learners_warnings_reach_the_user():
    with pytest.warns(UserWarning, match="very different units"):
        fill(X, learner=SparseCodingLearner(1))


def test_a_saved_model_names_only_public_classes(imputer):
    saved = pickle.dumps(imputer)
    assert set(re.findall(rb"sklearn(?:_sparse|\.)[\w.]*", saved)) == {
        b"sklearn_sparse",
        b"sklearn_sparse.priors",
    }
    np.testing.assert_array_equal(pickle.loads(saved).transform(X), imputer.transform(X))


def test_the_released_format_loads():
    fixture = Path(__file__).parents[1] / "saved/imputer_format_2.pickle"
    imputer, rows, filled = pickle.loads(fixture.read_bytes())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping features")
        np.testing.assert_allclose(imputer.transform(rows), filled, rtol=1e-9)


@pytest.mark.parametrize(
    ("params", "table", "message"),
    [
        ({}, frame().assign(city="Oslo"), "column 'city' holds 'Oslo'"),
        ({}, frame().assign(city=pd.Categorical(["a", None] * 30)), "column 'city'"),
        ({}, frame().assign(day=pd.Timestamp("2020-01-01")), "column 'day'"),
        ({}, frame().assign(wait=pd.Timedelta(hours=2)), "column 'wait'"),
        ({}, pl.DataFrame({"a": [1.0, None], "city": [None, "Oslo"]}), "column 'city'"),
        ({}, [[1, "2"], [3, "n/a"]], "column 1 holds 'n/a'"),
        ({}, [[1, np.inf]], "infinity"),
        ({}, [[np.nan, np.nan]], "at least one observed entry"),
        ({"learner": "cauchy"}, X, "learner must be"),
        ({"add_indicator": 1}, X, "add_indicator must be"),
        ({"sample_posterior": "no"}, X, "sample_posterior must be"),
        ({"random_state": -1}, X, "random_state must be"),
    ],
)
def test_bad_input_is_named_and_leaves_the_fit_as_it_was(imputer, params, table, message):
    other = pickle.loads(pickle.dumps(imputer))
    with pytest.raises(ValueError, match=message):
        other.set_params(**params).fit(table)
    other.set_params(**imputer.get_params())
    np.testing.assert_array_equal(other.transform(X), imputer.transform(X))


@pytest.mark.parametrize("shape", [(5, 40), (30, 40), (700, 40), (5, 300), (30, 300)])
@pytest.mark.parametrize("loudness", [1, 100])
def test_a_saved_model_holds_no_training_row(shape, loudness):
    table = np.random.default_rng(0).normal(size=shape)
    table[0] *= loudness if len(table) > 10 else 1
    imputer = SparseCodingImputer(random_state=0).fit(table)
    for rows in (table, table - imputer.learner_.mean_):
        assert nearest_saved_cosine(imputer, rows) < 0.97


@pytest.mark.parametrize("n_huge", [1, 3])
def test_huge_entries_spoil_neither_their_columns_nor_their_row(n_huge):
    spoiled, holed, columns = X.copy(), X.copy(), np.flatnonzero(~np.isnan(X[3]))[:n_huge]
    spoiled[3, columns], holed[3, columns] = 123456.7, np.nan
    holes = np.isnan(spoiled)
    np.testing.assert_allclose(fill(spoiled)[holes], fill(holed)[holes])
    assert holes[3].any()


def test_nothing_is_filled_from_a_far_entry_in_a_column_that_hardly_varied():
    faint = np.zeros(len(X))
    faint[:2] = 0.001, 0.002
    imputer = SparseCodingImputer(random_state=0).fit(np.c_[X, faint])
    inked, holed = (imputer.transform(np.c_[X, faint + value]) for value in (1.0, np.nan))
    np.testing.assert_allclose(inked[:, :-1], holed[:, :-1])


def test_a_row_that_is_far_out_as_a_whole_is_extrapolated():
    rng, slopes = np.random.default_rng(0), np.array([1.0, 2, -3, 4])
    line = rng.normal(size=(200, 1)) * slopes + rng.normal(0, 0.01, (200, 4))
    filled = SparseCodingImputer(random_state=0).fit(line).transform([[500, 1000, -1500, np.nan]])
    assert filled[0, 3] == pytest.approx(2000, rel=0.01)


@pytest.mark.parametrize("n_strays", [1, 3])
def test_huge_rows_do_no_harm(imputer, n_strays):
    strays = WINE[:n_strays] * np.random.default_rng(0).normal(0, 1e4, (n_strays, 13))
    other = SparseCodingImputer(random_state=0).fit(np.vstack([X, strays]))
    assert error(other.transform(X), WINE, X) < 1.05 * error(imputer.transform(X), WINE, X)
