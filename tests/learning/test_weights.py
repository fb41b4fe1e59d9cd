import dask.array as da
import numpy as np
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._data.containers import read_container
from sklearn_sparse._data.selection import Selection
from tests.helpers import matched_cosines, planted

FIRST, ATOMS = planted(1000, 10, 5, 0.1, density=0.3)
OTHER = planted(3000, 10, 5, 0.1, density=0.3, seed=1)[0] + 0.1
X = np.vstack([FIRST, OTHER])


def learner(**params):
    return SparseCodingLearner(5, random_state=0, **params)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", [np.asarray, lambda rows: da.from_array(rows, (1500, 10))])
def test_zero_removes_a_row_and_the_weights_scale_is_arbitrary(method, form):
    weights = 0.01 * (np.arange(len(X)) < 1000)
    model = getattr(learner(max_iter=3000), method)(form(X), sample_weight=weights)
    plain = getattr(learner(), method)(FIRST)
    for name in ("components_", "mean_", "sigma_", "beta_", "explained_variance_ratio_"):
        np.testing.assert_allclose(getattr(model, name), getattr(plain, name), atol=1e-6)


@pytest.mark.parametrize(
    "params",
    [{}, {"fit_method": "map", "sigma": 0.25}, {"prior": "spike_and_slab", "sigma": 0.25}],
    ids=list,
)
def test_weights_agree_with_repeated_rows(params):
    weights = np.where(np.arange(len(X)) < 1000, 60, 1)
    model = learner(tol=1, **params).fit(X, sample_weight=weights)
    repeated = learner(tol=1, **params).fit(np.repeat(X, weights, axis=0))
    np.testing.assert_allclose(model.mean_, repeated.mean_)
    assert model.sigma_ == pytest.approx(repeated.sigma_)
    assert model.score(FIRST[:200]) == pytest.approx(repeated.score(FIRST[:200]), abs=0.1)
    assert matched_cosines(model.components_, repeated.components_).min() > 0.99
    assert matched_cosines(model.components_, ATOMS).min() > 0.98


def test_a_light_batch_counts_for_little_in_a_stream():
    model = learner().partial_fit(np.tile(FIRST, (16, 1))[: 60 * 256])
    model.partial_fit(np.tile(OTHER, (6, 1)), sample_weight=np.full(18_000, 1e-4))
    assert matched_cosines(model.components_, ATOMS).min() > 0.98


def test_a_weighted_stream_does_not_depend_on_its_cuts():
    weights = np.random.default_rng(0).exponential(size=len(X)) * (np.arange(len(X)) % 7 > 0)
    whole, model = learner().partial_fit(X, sample_weight=weights), learner()
    for index in np.array_split(np.arange(len(X)), 23):
        model.partial_fit(X[index], sample_weight=weights[index])
    np.testing.assert_array_equal(model.components_, whole.components_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("bad", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1], ["a", "b", "c"]])
def test_bad_weights_are_refused(method, bad):
    with pytest.raises(ValueError, match="sample_weight must be 3 finite"):
        getattr(learner(), method)(X[:3], sample_weight=bad)


def test_routed_weights_reach_the_learner_only_on_request():
    rows, weights = FIRST[:200], np.arange(200.0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(learner(), Ridge().set_fit_request(sample_weight=True))
        pipeline.fit(rows, rows[:, 0], sample_weight=weights)
        np.testing.assert_allclose(pipeline[0].mean_, rows.mean(axis=0))
        pipeline[0].set_fit_request(sample_weight=True)
        pipeline.fit(rows, rows[:, 0], sample_weight=weights)
        np.testing.assert_allclose(pipeline[0].mean_, np.average(rows, 0, weights))


def test_a_weighted_batch_reads_few_chunks_and_still_follows_the_weights():
    weights, rng = np.arange(len(X)) % 3 * np.linspace(0, 1, len(X)), np.random.default_rng(0)
    rows = Selection(read_container(da.from_array(X, (40, 10))), weights)
    batches = np.array([rows.kept[rows.draw(256, rng)] for _ in range(200)])
    assert max(len(set(batch // 40)) for batch in batches) <= 16
    assert batches.mean() == pytest.approx(np.average(np.arange(len(X)), weights=weights), rel=0.02)
    assert np.mean(batches % 3 == 2) == pytest.approx(2 / 3, abs=0.01)
