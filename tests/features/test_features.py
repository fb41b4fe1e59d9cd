"""`SparseCodingFeatures` as a user meets it."""

import io
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_circles, make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import SparseCodingFeatures, SparseCodingLearner, plot
from tests.helpers import with_holes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WINE, CULTIVARS = load_wine(return_X_y=True)


def small(n_components=24, max_iter=2, **params):
    nested = {"max_iter": max_iter, **params}
    model = SparseCodingFeatures(n_components=n_components, random_state=0)
    return model.set_params(**{f"learner__{name}": value for name, value in nested.items()})


def held_out_score(features, linear, X, y):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    return make_pipeline(*filter(None, [features, linear])).fit(X, y).score(X_test, y_test)


@pytest.fixture(scope="module")
def wine_model():
    return small().fit(WINE, CULTIVARS)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [small(8, 1)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "held-out rows are random"
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.usefixtures("one_fold")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_labels_find_a_ring_among_noisy_columns_in_any_units():
    ring, y = make_circles(1200, noise=0.1, factor=0.5, random_state=0)
    X = np.hstack([ring, np.random.default_rng(0).normal(size=(1200, 10))]) * np.logspace(-5, 5, 12)
    assert held_out_score(small(32, 300), LogisticRegression(), X, y) > 0.95
    unlabelled = small(32).fit_transform(X)
    assert held_out_score(None, LogisticRegression(), unlabelled, y) < 0.8


def test_without_labels_a_ring_becomes_linear():
    X, y = make_circles(400, noise=0.1, factor=0.5, random_state=0)
    features = SparseCodingFeatures(random_state=0).fit_transform(X)
    assert features.shape == (400, 256) and np.mean(features == 0) > 0.5
    assert held_out_score(None, LogisticRegression(), features, y) > 0.95


def test_regression_explains_what_a_linear_model_cannot():
    X, y = make_friedman1(1200, noise=1, random_state=0)
    assert held_out_score(None, Ridge(), X, y) < 0.8
    assert held_out_score(small(64, 300), Ridge(), X, 1e6 * y) > 0.88


def test_random_labels_are_not_learned_by_heart():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 10)), rng.integers(2, size=200)
    model = make_pipeline(SparseCodingFeatures(random_state=0), LogisticRegression()).fit(X, y)
    assert model.score(X, y) < 0.8


@pytest.mark.parametrize("signed", [False, True])
def test_features_are_optimal_elastic_net_codes(signed):
    model = small(positive_code=not signed, split_sign=signed, beta=0.5, sigma=0.4).fit(WINE)
    codes, atoms = model.transform(WINE) / model.scale_, model.learner_.components_
    codes = codes[:, :24] - codes[:, 24:] if signed else codes
    slopes = (model._learner_rows(WINE) - codes @ atoms) @ atoms.T - model._ridge * codes
    penalty = 0.5 * 0.4**2
    assert 0 < np.mean(codes != 0) < 0.9 and (codes < 0).any() == signed
    np.testing.assert_allclose(slopes[codes != 0], penalty * np.sign(codes[codes != 0]), rtol=1e-7)
    assert (abs(slopes) if signed else slopes).max() < penalty * (1 + 1e-7)


def test_every_way_to_set_the_number_of_features_gives_the_same_ones():
    first, *others = (
        model.set_params(random_state=0).fit_transform(WINE[::4])
        for model in (
            SparseCodingFeatures(n_components=8),
            SparseCodingFeatures().set_params(learner__n_components=8),
            SparseCodingFeatures(SparseCodingLearner(8)),
            SparseCodingFeatures(SparseCodingLearner(99), n_components=8),
        )
    )
    assert first.shape == (45, 8) and first.min() == 0
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.usefixtures("one_fold")
def test_a_saved_model_grows_in_proportion_to_its_atoms():
    few, many = (len(pickle.dumps(small(count).fit(WINE))) for count in (100, 400))
    assert many < 4 * few


def saved_arrays(model):
    arrays = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                arrays.append(np.atleast_2d(value))

    Collector(io.BytesIO()).dump(model)
    return [each for array in arrays for each in (array, array.T)]


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    ("shape", "copies"), [((30, 200), 1), ((200, 40), 1), ((200, 40), 6), ((3000, 40), 1)]
)
@pytest.mark.usefixtures("one_fold")
def test_no_training_row_can_be_read_from_a_saved_model(shape, copies, labelled):
    """No saved vector is like a row, at any stage of its way to the atoms."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape).repeat(copies, axis=0)
    X += rng.normal(size=X.shape) / 100
    y = np.sin(X).sum(axis=1) * X[:, 0] > 0 if labelled else None
    model = small(256, 80).fit(X, y)
    projection, arrays, compared = model._projection, saved_arrays(model), 0
    table = projection.standardiser.table(X)
    for rows in X, table.values, projection.coordinates(table), projection(X):
        for vectors in (each for each in arrays if each.shape[1] == rows.shape[1] > 20):
            # The last coordinate on the sphere is much the same in every row.
            alike = 1 - cdist(vectors[:, :-1], rows[:, :-1], "cosine")
            assert not (np.abs(alike) > 0.95).any()
            compared += len(vectors)
    assert compared > 256


def test_a_row_that_holds_every_maximum_is_not_saved():
    X = np.random.default_rng(0).normal(size=(200, 8))
    X[0] = 5 + X[0] / 10
    model = small().fit(X, X[:, 1] * X[:, 2])
    saved = np.concatenate([each.ravel() for each in saved_arrays(model)])
    for row in X[0], model._projection.standardiser.table(X).values[0]:
        assert not np.isclose(saved[:, None], row, rtol=1e-7).any()


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X * np.logspace(-80, 80, 13), y),
        lambda X, y: (X + 1000, y),
        lambda X, y: (sparse.csr_matrix(X), y),
        lambda X, y: (sparse.coo_array(X), y[:, None]),
        lambda X, y: (pd.DataFrame(X).add_prefix("x"), pd.Series(y).map("zya".__getitem__)),
        lambda X, y: (da.from_array(X, chunks=50), list(y)),
    ],
    ids=["units", "offsets", "csr", "coo", "frame and strings", "dask"],
)
def test_another_form_gives_the_same_features(change, wine_model):
    X, y = change(WINE, CULTIVARS)
    features = np.asarray(small().fit(X, y).transform(X))
    np.testing.assert_allclose(features, wine_model.transform(WINE), atol=1e-3)


def test_missing_values_cost_little_in_dense_and_sparse_tables():
    X = with_holes(WINE, 0.15)
    assert held_out_score(small(), LogisticRegression(), X, CULTIVARS) > 0.9
    model = small().fit(X, CULTIVARS)
    np.testing.assert_allclose(model.transform(sparse.csr_array(X)), model.transform(X), atol=1e-8)
    assert np.isfinite(model.transform(np.full((1, 13), np.nan))).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("count", "value"), [(1, -1e30), (20, -999), (20, 0)])
@pytest.mark.usefixtures("one_fold")
def test_extreme_values_do_not_silence_their_column(count, value, container):
    X = 1000 + np.random.default_rng(0).normal(size=(800, 6))
    y = X[:, 0] > 1000
    X[:count, 0] = value
    model = make_pipeline(small(), LogisticRegression(max_iter=1000))
    model.fit(container(X[:500]), y[:500])
    assert model.score(X[500:], y[500:]) > 0.9


def test_a_wide_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=4000), rng.integers(20, 10_000, size=(4000, 6))
    words[:, 0] = 10 * y + rng.integers(10, size=4000)
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 6)))
    tracemalloc.start()
    score = held_out_score(small(), LogisticRegression(), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.99 and peak < 0.5 * 8 * 2000 * 10_000


def test_zero_weight_removes_a_row(wine_model):
    X, y = np.vstack([WINE, 1e6 * WINE[:30]]), np.append(CULTIVARS, [7] * 30)
    model = small().fit(X, y, sample_weight=np.arange(len(y)) < len(WINE))
    np.testing.assert_allclose(model.transform(WINE), wine_model.transform(WINE), atol=1e-3)


def test_one_overwhelming_weight_does_not_break_the_fit():
    weights = np.where(np.arange(len(WINE)) == 0, 1e50, 1)
    assert np.isfinite(small().fit(WINE, CULTIVARS, weights).transform(WINE)).all()


def test_weights_decide_which_rows_the_features_serve():
    X = np.random.default_rng(0).normal(size=(1500, 100))
    is_heavy = np.arange(1500) % 2 == 0
    y = np.where(is_heavy, X[:, 0], X[:, 1])
    features = small(16).fit(X, y, np.where(is_heavy, 1, 1e-3)).transform(X)
    served, ignored = (held_out_score(None, Ridge(), features, X[:, j]) for j in (0, 1))
    assert served > 0.8 and ignored < 0.3


@pytest.mark.parametrize("size", [1, 2])
def test_a_tiny_class_does_no_harm(size):
    y = np.where(np.arange(len(WINE)) < size, 3, CULTIVARS)
    assert make_pipeline(small(), LogisticRegression()).fit(WINE, y).score(WINE, y) > 0.95


@pytest.mark.usefixtures("one_fold")
def test_a_search_reaches_the_learner():
    pipeline = Pipeline([("f", small(None, max_iter=1)), ("c", LogisticRegression())])
    grid = {"f__learner__n_components": [1, 16], "f__learner__beta": [1.0]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(WINE, CULTIVARS)
    assert search.best_estimator_["f"].transform(WINE).shape[1] == 16


@pytest.mark.parametrize("y", [None, CULTIVARS])
@pytest.mark.parametrize(("name", "values"), [("beta", (0.3, 3)), ("sigma", (0.2, 0.9))])
@pytest.mark.usefixtures("one_fold")
def test_a_larger_penalty_gives_sparser_features(name, values, y):
    low, high = (small(**{name: value}).fit_transform(WINE, y) for value in values)
    assert np.count_nonzero(high) < 0.8 * np.count_nonzero(low)


@pytest.mark.usefixtures("one_fold")
def test_a_penalty_that_leaves_nothing_is_reported():
    with pytest.warns(UserWarning, match="Every feature .* is zero"):
        small(beta=1e4).fit(WINE, CULTIVARS)


@pytest.mark.usefixtures("one_fold")
def test_output_options_and_threads():
    options = {"positive_code": False, "split_sign": True}
    frame = small(**options).set_output(transform="pandas").fit_transform(WINE, CULTIVARS)
    model = small(**options, sparse_output=True).set_params(n_jobs=2).fit(WINE, CULTIVARS)
    assert frame.shape[1] == 48 and frame.columns[0] == "sparsecodingfeatures0"
    np.testing.assert_array_equal(model.transform(WINE).toarray(), frame)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"learner__prior": "cauchy"}, CULTIVARS, "prior='cauchy'"),
        ({"learner__sigma": "learn"}, CULTIVARS, "sigma"),
        ({"n_components": 10**5}, CULTIVARS, "at most 4,096"),
        ({"n_components": 0}, CULTIVARS, "n_components"),
        ({"learner__fit_method": "fast"}, CULTIVARS, "fit_method"),
        ({"learner__tol": -1}, CULTIVARS, "tol"),
        ({}, pd.Series(CULTIVARS, dtype="string").where(CULTIVARS > 0), "y contains NaN"),
        ({"target_type": "binary"}, CULTIVARS, "at most 2 classes"),
        ({"target_type": "ordinal"}, CULTIVARS, "target_type"),
        ({"target_type": "continuous"}, CULTIVARS.astype(str), "must hold numbers"),
        ({}, CULTIVARS[1:], "an entry for each of the 178 rows"),
        ({}, np.where(CULTIVARS, CULTIVARS, np.nan), "y contains NaN"),
    ],
)
def test_bad_input_is_refused_and_the_earlier_fit_stays(params, y, message, wine_model):
    model = pickle.loads(pickle.dumps(wine_model))
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(WINE, y)
    np.testing.assert_array_equal(model.transform(WINE), wine_model.transform(WINE))


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.usefixtures("one_fold")
def test_progress_and_plots(labelled, capsys):
    X, y = make_friedman1(300, n_features=9, random_state=0)
    model = small(max_iter=40).set_params(verbose=1).fit(X, y if labelled else None)
    assert "step" in capsys.readouterr().err
    assert model.components_.shape == (24, 9)
    assert plot.plot_atoms(model, (3, 3)).images
    assert list(plot.plot_loss(model).lines[0].get_ydata()) == model.loss_curve_ != []
    assert plot.plot_prior(model, X).lines
