"""Ordinary data on which the defaults could go wrong without a word."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

from sklearn_sparse._features import sampling
from tests.features.test_features import small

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
def test_repeated_rows_act_as_weights(counts, container):
    X, y = make_classification(200, flip_y=0.2, random_state=0)
    repeated = small().fit(container(X.repeat(counts, axis=0)), y.repeat(counts))
    weighted = small().fit(container(X), y, counts)
    np.testing.assert_array_equal(repeated.transform(X), weighted.transform(X))


def test_a_sample_keeps_rare_classes_and_their_share_of_the_weight(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 500)
    X, y = make_blobs([20_000, 5000, 12, 3], 4, random_state=0)
    rows, weights = sampling.draw_rows(sampling.Rows(X), y, np.ones(len(y)), seed=0)
    assert len(rows) == 500 and np.sum(y[rows] == 3) == 3
    np.testing.assert_allclose(np.bincount(y[rows], weights), np.bincount(y), rtol=0.15)
    features = small().fit(X, y).transform(X[y > 1])
    assert LogisticRegression(C=100).fit(features, y[y > 1]).score(features, y[y > 1]) == 1


@pytest.mark.parametrize("most_entries", [20_000, 2000])
def test_sparse_dask_chunks_give_the_same_sample_as_in_memory(most_entries, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ENTRIES", most_entries)
    X = sparse.random_array((400, 200), density=0.05, format="csr", rng=0)
    y = X[:, :100].sum(axis=1) > X[:, 100:].sum(axis=1)
    chunks = da.from_array(X.toarray(), chunks=(150, 120)).map_blocks(sparse.csr_matrix)
    expected = small().fit(X, y).transform(X)
    np.testing.assert_array_equal(small().fit(chunks, y).transform(X), expected)
