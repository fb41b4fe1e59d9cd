"""Steps on a wide sparse matrix, which never make its rows dense."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._data.rows import Rows
from sklearn_sparse._learner.sparse_batch import SparseBatch

pytestmark = pytest.mark.filterwarnings("ignore:fit stopped")


def documents(n_topics, n_words, n_rows=300):
    """Counts of words. The first rows are far longer than the rest, so the warm-up clips them."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n_words, 0.02), n_topics)
    lengths = np.where(np.arange(n_rows) < 5, 80, 20)[:, None]
    return sparse.csr_array(
        rng.poisson(lengths * rng.dirichlet(np.full(n_topics, 0.3), n_rows) @ topics)
    )


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"sigma": "learn"},
        {"sigma": np.geomspace(0.2, 0.5, 300), "prior": "cauchy"},
        {"fit_method": "map", "center": False},
        {"positive_code": True, "positive_dict": True},
    ],
    ids=list,
)
def test_sparse_steps_are_those_of_the_dense_rows(params, monkeypatch):
    X, weights, dense_steps = documents(4, 300), np.arange(300) % 3, []
    model = SparseCodingLearner(4, max_iter=15, batch_size=150, random_state=0, **params)
    model.fit(X.toarray(), sample_weight=weights)
    expected = model.components_, model.widths_, model.beta_, model.sigma_
    monkeypatch.setattr(Rows, "reduce", lambda *arguments: dense_steps.append(arguments))
    model.fit(X, sample_weight=weights)
    found = model.components_, model.widths_, model.beta_, model.sigma_
    assert not dense_steps
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8)


def test_sparse_steps_through_the_shared_factorisation_score_as_dense_ones(monkeypatch):
    X = documents(40, 800, 700)

    def mean_score():
        """The two paths round differently, and seeds differ by several nats."""
        models = (SparseCodingLearner(40, max_iter=45, random_state=seed) for seed in range(3))
        return np.mean([model.fit(X[:600]).score(X[600:]) for model in models])

    score = mean_score()
    monkeypatch.setattr(SparseBatch, "take", lambda *arguments: None)
    assert score == pytest.approx(mean_score(), abs=0.1)


def test_a_sparse_matrix_with_holes_or_repeated_entries_is_fitted_as_its_dense_form():
    X = documents(4, 300).astype(float)
    halves = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr
    holed = X.copy()
    holed.data[::50] = np.nan
    model = SparseCodingLearner(4, sigma="learn", max_iter=9, random_state=0)
    for rows in (sparse.csr_array(halves, X.shape), holed):
        expected = model.fit(rows.toarray()).components_
        np.testing.assert_allclose(model.fit(rows).components_, expected, atol=1e-8)
