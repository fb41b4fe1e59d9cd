"""The imputer's bounds, empty columns and draws, in every container and at any scale."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer

from sklearn_sparse import SparseCodingImputer
from tests.helpers import fixed, planted, with_holes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X = with_holes(load_iris().data, 0.2)
HOLES = np.isnan(X)


def fitted(X=X, **params):
    return SparseCodingImputer(random_state=0, **params).fit(X)


def test_means_are_clipped_to_their_bounds_and_observed_entries_are_not():
    low, high = [5.5, -np.inf, 2, 1], 6
    filled = fitted(min_value=low, max_value=high).transform(X)
    np.testing.assert_array_equal(
        filled, np.where(HOLES, np.clip(fitted().transform(X), low, high), X)
    )


def test_bounds_in_a_series_are_matched_by_name():
    frame, low = pd.DataFrame(X, columns=list("abcd")), pd.Series({"d": 2, "c": 0, "b": 0, "a": 6})
    np.testing.assert_array_equal(
        fitted(frame, min_value=low).transform(frame),
        fitted(frame, min_value=[6, 0, 0, 2]).transform(frame),
    )


def test_equal_rows_get_independent_draws_from_the_truncated_distribution():
    imputer, rows = fitted(sample_posterior=True), np.tile([6, 3, np.nan, 1.4], (1000, 1))
    mean, std = (each[0, 2] for each in imputer.learner_.impute(rows, return_std=True))
    free = imputer.transform(rows)[:, 2]
    np.testing.assert_array_equal(imputer.transform(rows)[:, 2], free)
    imputer.set_params(min_value=mean - 0.5 * std, max_value=mean + std)
    bounded = imputer.transform(rows)[:, 2]
    for draws, limits in (free, (-np.inf, np.inf)), (bounded, (-0.5, 1)):
        assert len(set(draws)) == 1000 and abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.1
        assert stats.kstest(draws, stats.truncnorm(*limits, mean, std).cdf).pvalue > 1e-3
    far = imputer.set_params(min_value=50, max_value=60).transform(rows[:5])[:, 2]
    assert np.all((far >= 50) & (far <= 60))


@pytest.mark.parametrize("sample_posterior", [False, True])
def test_empty_columns_are_kept_as_simple_imputer_keeps_them(sample_posterior):
    frame = pd.DataFrame(np.insert(X, 1, np.nan, axis=1), columns=list("abcde"))
    later = frame.assign(b=[np.nan, 7] * 75)
    options = {"keep_empty_features": True, "add_indicator": True}
    ours, theirs = (
        each.set_output(transform="pandas").transform(later)
        for each in (
            fitted(frame, sample_posterior=sample_posterior, **options),
            SimpleImputer(**options).fit(frame),
        )
    )
    assert list(ours) == list(theirs) and ours.notna().all().all()
    pd.testing.assert_frame_equal(ours.drop(columns=[*"acde"]), theirs.drop(columns=[*"acde"]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"min_value": [0, 1]}, "min_value must be a number, or 4 numbers"),
        ({"max_value": "high"}, "max_value must be"),
        ({"max_value": np.nan}, "max_value must be"),
        ({"min_value": 1, "max_value": [2, 2, 1, 2]}, r"below max_value.*\[2\]"),
        ({"keep_empty_features": 1}, "keep_empty_features must be"),
    ],
)
def test_a_bad_option_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        fitted(**params)


def filtered(X):
    lazy = da.from_array(np.vstack([X, np.full((9, 4), -1)]), (40, 4))
    return lazy[lazy[:, 0] != -1]


CONTAINERS = {
    "dask_frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
    "filtered_dask": filtered,
    "sparse_frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, np.nan)),
    "sparse_frame_of_zeros": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_indicators_and_draws_are_the_same_in_every_container(name):
    table = CONTAINERS[name](X)
    ours, plain = fitted(table, add_indicator=True), fitted()
    for sample_posterior in False, True:
        filled = ours.set_params(sample_posterior=sample_posterior).transform(table)
        expected = plain.set_params(sample_posterior=sample_posterior).transform(X)
        np.testing.assert_allclose(np.asarray(filled), np.c_[expected, HOLES], rtol=1e-8)


@pytest.mark.parametrize("n_seen", [1, 2, 3, 9])
def test_a_column_with_few_values_is_named_in_a_warning(n_seen):
    frame = pd.DataFrame(planted(500, 4, 2, 0.3)[0], columns=list("abcd"))
    frame.loc[n_seen:, "c"] = np.nan
    with pytest.warns(UserWarning, match=r"fewer than 10 values in column\(s\) \['c'\]"):
        fitted(frame)


@pytest.mark.parametrize("scale", [1e-200, 1e90, [1e-200, 1, 1e-30, 1e60]], ids=str)
def test_extreme_units_give_the_same_entries_and_deviations(scale):
    scale, found = np.array(scale), fitted(X * scale)
    np.testing.assert_allclose(found.transform(X * scale) / scale, fitted().transform(X), rtol=1e-6)
    np.testing.assert_allclose(
        found.learner_.impute(X * scale, return_std=True)[1] / scale,
        fitted().learner_.impute(X, return_std=True)[1],
        rtol=1e-6,
    )


def test_wide_rows_get_the_gaussian_conditional_distribution():
    atoms, rng = 5 * planted(1, 600, 3, 0)[1], np.random.default_rng(0)
    model = fixed(atoms, sigma=0.3, prior="gaussian")
    covariance = atoms.T @ atoms + 0.09 * np.eye(600)
    for share in 0.02, 0.99:
        row = with_holes(model.sample(1, rng)[0], share)
        holes = np.isnan(row[0])
        slopes = np.linalg.solve(covariance[~holes][:, ~holes], covariance[~holes][:, holes])
        left = covariance[holes][:, holes] - covariance[holes][:, ~holes] @ slopes
        mean, std = (each[0, holes] for each in model.impute(row, return_std=True))
        np.testing.assert_allclose(mean, row[0, ~holes] @ slopes, atol=1e-9)
        np.testing.assert_allclose(std**2, left.diagonal())
    rows = np.tile(row, (100, 1))
    imputer = fitted(model.sample(30, rng)[0], learner=model, sample_posterior=True)
    errors = imputer.transform(rows)[:, holes] - mean
    white = np.linalg.solve(np.linalg.cholesky(left), errors.T)
    assert (white.mean(), white.std()) == pytest.approx((0, 1), abs=0.02)
