"""Ordinary data on which the defaults could go wrong without a word."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_digits, make_blobs, make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import average_precision_score, log_loss
from sklearn.pipeline import make_pipeline

from sklearn_sparse._features import sampling
from tests.features.test_features import held_out_score, small

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FRIEDMAN, RESPONSE = make_friedman1(600, noise=1, random_state=0)


@pytest.mark.parametrize(
    "y",
    [
        (10_000 * RESPONSE).astype(int),
        RESPONSE.round(),
        50 * (RESPONSE // 4).astype(int),
        np.random.default_rng(0).poisson(np.exp(RESPONSE / 12)),
        (400 * (FRIEDMAN[:, 0] - 0.5) ** 2).astype(int),
    ],
    ids=["prices", "whole floats", "few prices", "counts", "no trend"],
)
@pytest.mark.usefixtures("one_fold")
def test_whole_numbers_that_measure_something_act_as_floats(y):
    model = small().fit(FRIEDMAN, y)
    floats = small().set_params(target_type="continuous").fit(FRIEDMAN, y.astype(float))
    assert model.target_type_ == "continuous"
    np.testing.assert_array_equal(model.transform(FRIEDMAN), floats.transform(FRIEDMAN))


@pytest.mark.parametrize(
    "data",
    [
        load_digits(return_X_y=True),
        make_blobs(600, centers=6, random_state=0),
        make_blobs(600, 8, centers=100, random_state=0),
        make_blobs(list(200 // np.arange(1, 41) ** 2 + 1), 8, random_state=0),
        make_blobs([300, 200, 100, 2, 1], 8, random_state=0),
    ],
    ids=["digits", "six", "a hundred", "a long tail", "two strays"],
)
@pytest.mark.usefixtures("one_fold")
def test_class_numbers_stay_classes(data):
    X, y = data
    assert small(8, 1).fit(X[:700], 10 * y[:700]).target_type_ == "multiclass"


@pytest.mark.parametrize(("spread", "sign"), [(1, 1), (2, 1), (3, -1)])
def test_the_tail_of_a_skewed_column_is_kept(spread, sign):
    X = np.random.default_rng(0).lognormal(0, spread, (6000, 5))
    y = X[:, 0] > np.quantile(X[:, 0], 0.99)
    model = make_pipeline(small(64, 100), LogisticRegression()).fit(sign * X[:3000], y[:3000])
    assert average_precision_score(y[3000:], model.decision_function(sign * X[3000:])) > 0.95


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("counts", [np.full(200, 3), np.arange(200) % 4 + 1])
@pytest.mark.usefixtures("one_fold")
def test_repeated_rows_act_as_weights(counts, container):
    X, y = make_classification(200, flip_y=0.2, random_state=0)
    repeated = small().fit(container(X.repeat(counts, axis=0)), y.repeat(counts))
    weighted = small().fit(container(X), y, counts)
    np.testing.assert_array_equal(repeated.transform(X), weighted.transform(X))


def test_a_sample_keeps_rare_classes_and_their_share_of_the_weight(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 500)
    X, y = make_blobs([20_000, 5000, 12, 3], 4, random_state=0)
    _, rows, weights = sampling.training_rows(sampling.Rows(X), y, np.ones(len(y)), seed=0)
    assert len(rows) == 500 and np.sum(y[rows] == 3) == 3
    np.testing.assert_allclose(np.bincount(y[rows], weights), np.bincount(y), rtol=0.15)
    features = 10 * small().fit(X, y).transform(X[y > 1])  # which weakens the model's penalty
    assert LogisticRegression().fit(features, y[y > 1]).score(features, y[y > 1]) == 1


@pytest.mark.parametrize("most_entries", [20_000, 2000])
@pytest.mark.usefixtures("one_fold")
def test_sparse_dask_chunks_give_the_same_sample_as_in_memory(most_entries, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ENTRIES", most_entries)
    X = sparse.random_array((400, 200), density=0.05, format="csr", rng=0)
    y = X[:, :100].sum(axis=1) > X[:, 100:].sum(axis=1)
    chunks = da.from_array(X.toarray(), chunks=(150, 120)).map_blocks(sparse.csr_matrix)
    expected = small().fit(X, y).transform(X)
    np.testing.assert_array_equal(small().fit(chunks, y).transform(X), expected)


def test_a_weak_constituent_of_smooth_spectra_is_found():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 150)
    spectra, amounts = np.exp(-(((grid - rng.random((5, 1))) / 0.1) ** 2)), rng.random((400, 5))
    X = (amounts * [1, 1, 1, 1, 0.005]) @ spectra + 3e-4 * rng.normal(size=(400, 150))
    ridge = 1 - held_out_score(None, RidgeCV(np.logspace(-8, 0)), X, amounts[:, 4])
    assert 1 - held_out_score(small(64), Ridge(), X, amounts[:, 4]) < ridge + 0.003 < 0.1


def test_words_are_as_good_as_without_the_features():
    rng = np.random.default_rng(0)
    y, topics = rng.integers(3, size=1600), rng.lognormal(0, 0.7, (3, 3000)) / np.arange(5, 3005)
    counts = rng.multinomial(20, (topics / topics.sum(axis=1, keepdims=True))[y])
    X = TfidfTransformer().fit_transform(counts)
    raw = held_out_score(None, LogisticRegression(), X, y)
    assert held_out_score(small(64, 40), LogisticRegression(), X, y) > raw - 0.01


@pytest.mark.parametrize("n_columns", [20, 150])
def test_thresholds_on_a_few_of_many_columns_are_found(n_columns):
    X = np.random.default_rng(0).lognormal(size=(2400, n_columns))
    y = (X[:, 0] > 1.5) * np.where(X[:, 1] > 0.7, 2.0, -1.0)
    assert held_out_score(small(64, 320), Ridge(), X, y) > 0.9


def test_inputs_are_left_unwarped_where_every_column_matters():
    X, clusters = make_blobs(1600, 10, centers=60, cluster_std=3, random_state=0)
    model = small(64, 80).fit(X, clusters % 2)
    knots, heights = model._projection.warp
    assert model.n_iter_ > 1 and len(knots) == 10
    slopes = (heights[:, 1:] - heights[:, :1]) / (knots[:, 1:] - knots[:, :1])
    np.testing.assert_allclose(slopes, slopes[0, 0])


def subjects(spread):
    """150 subjects with 8 similar rows each, and then new ones."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(450, 20))
    y = (centres[:, :3].sum(axis=1) + 1.3 * rng.normal(size=450) > 0).repeat(8)
    X = centres.repeat(8, axis=0) + spread * rng.normal(size=(3600, 20))
    return X[:1200], X[1200:], y[:1200], y[1200:]


@pytest.mark.parametrize(("spread", "groups"), [(0.3, None), (0.7, np.arange(1200) // 8)])
def test_features_suit_new_subjects(spread, groups):
    X, X_test, y, y_test = subjects(spread)
    raw = log_loss(y_test, LogisticRegression().fit(X, y).predict_proba(X_test))
    with config_context(enable_metadata_routing=True):
        features = small(128, 160).set_fit_request(groups=True)
        model = make_pipeline(features, LogisticRegression()).fit(X, y, groups=groups)
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.05 * raw


def test_groups_that_no_distance_shows_are_held_out_together():
    """One column names the subject, and nothing else tells its label."""
    rng, groups = np.random.default_rng(0), np.arange(800) // 40
    X, y = np.column_stack([groups, rng.normal(size=(800, 5))]), rng.normal(size=20)[groups]
    scores = [
        make_pipeline(small(64, 160), Ridge()).fit(X, y, **params).score(X, y)
        for params in ({}, {"sparsecodingfeatures__groups": [f"s{each}" for each in groups]})
    ]
    assert scores[1] < 0.5 * scores[0]  # with groups, learning the subjects by heart does not pay


@pytest.mark.parametrize(("groups", "message"), [([0, 1], "shape"), ([7] * 600, "2 groups")])
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        small().fit(FRIEDMAN, RESPONSE, groups=groups)
