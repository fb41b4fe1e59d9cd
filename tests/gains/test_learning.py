import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from sklearn_sparse import PatchRestorer, SparseCodingLearner
from sklearn_sparse.plot import plot_prior
from tests.helpers import NO_DATA_WARNINGS, matched_cosines, planted, with_holes

pytestmark = pytest.mark.filterwarnings(NO_DATA_WARNINGS, "ignore:fit stopped at max_iter")
EVEN, ATOMS = planted(2000, 12, 6, 0.1, density=0.4)
GAINS = 1000 ** np.random.default_rng(1).uniform(-0.5, 0.5, len(EVEN))
X = 3 + GAINS[:, None] * EVEN


def learner(n_atoms=6, **params):
    return SparseCodingLearner(
        n_atoms, **{"gains": "learn", "sigma": "learn", "random_state": 0} | params
    )


@pytest.fixture(scope="module")
def model():
    return learner().fit(X)


def test_the_planted_model_is_found(model):
    assert model.converged_
    assert matched_cosines(model.components_, ATOMS).mean() > 0.995
    assert model.sigma_ == pytest.approx(0.1, rel=0.15)
    np.testing.assert_allclose(model.mean_, 3, atol=0.01)  # the plain mean is off by 0.2
    errors = np.log(model.row_gains(X) / GAINS)
    assert abs(errors.mean()) < 0.15
    assert errors.std() < 0.4  # of a spread of 2
    drawn = model.sample(4000, random_state=0)[0]
    levels = [np.log(np.linalg.norm(rows - 3, axis=1)) for rows in (X, drawn)]
    np.testing.assert_allclose(
        *np.quantile(levels[0], [[0.1, 0.5, 0.9]]),
        np.quantile(levels[1], [0.1, 0.5, 0.9]),
        atol=0.4,
    )


def test_quiet_rows_are_coded_as_well_as_loud_ones(model):
    errors = np.linalg.norm(model.inverse_transform(model.transform(X)) - X, axis=1) / GAINS
    assert errors[GAINS < 0.1].mean() == pytest.approx(errors[GAINS > 10].mean(), rel=0.15)
    assert errors.mean() < 0.1 * np.sqrt(12)


def test_rows_without_gains_lose_next_to_nothing():
    train, test = np.split(planted(5000, 12, 6, 0.3)[0], [3000])
    equal, varied = (learner(gains=gains).fit(train) for gains in ("equal", "learn"))
    assert varied.score(test) > equal.score(test) - 0.05
    assert np.log(varied.row_gains(test)).std() < 0.05


@pytest.mark.parametrize(
    "params",
    [
        {"prior": "generalized_gaussian"},
        {"prior": "spike_and_slab"},
        {"fit_method": "map", "sigma": "scale"},
        {"sigma": "learn_per_feature"},
        {"sigma": 0.1, "beta": 2.0},
        {"dict_init": ATOMS * (np.arange(6) < 2)[:, None], "fit_dict": np.arange(6) >= 2},
    ],
    ids=lambda params: "-".join(params),
)
def test_gains_work_with_other_options(params):
    model = learner(max_iter=60, **params).fit(X)
    assert matched_cosines(model.components_, ATOMS).mean() > 0.98
    assert np.log(model.row_gains(X[:300]) / GAINS[:300]).std() < 0.6


def test_gains_work_with_positive_codes():
    rows, atoms = planted(2000, 12, 6, 0.1, 0.4, draw=lambda rng, shape: rng.exponential(1, shape))
    model = learner(positive_code=True, max_iter=60).fit(GAINS[:, None] * rows)
    assert matched_cosines(model.components_, atoms).mean() > 0.98
    assert np.log(model.row_gains(GAINS[:, None] * rows) / GAINS).std() < 0.6


def test_holes_and_weights_are_honoured():
    others = 3 + GAINS[:, None] * planted(2000, 12, 6, 0.1, 0.4, seed=5)[0]
    rows = with_holes(np.vstack([X, others]), 0.15)
    model = learner(max_iter=60).fit(rows, sample_weight=np.repeat([1, 1e-3], 2000))
    assert matched_cosines(model.components_, ATOMS).mean() > 0.98
    assert np.log(model.row_gains(rows[:300]) / GAINS[:300]).std() < 0.6


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("center", [True, False])
def test_flat_and_huge_rows_are_kept_and_do_no_harm(center, method):
    even, atoms = planted(2000, 24, 6, 0.1, density=0.4)
    rows = np.tile(GAINS[:, None] * even, (16, 1))  # a stream's warm-up takes half of them
    rows[::3], rows[1::100, 2], rows[5::1000] = 0, -9876.5 * GAINS[:320], 1e12 * GAINS[:32, None]
    # The rows with a huge entry share a direction, which may earn an atom.
    model = getattr(learner(7, center=center, max_iter=60), method)(sparse.csr_matrix(rows))
    # So short a fit may leave two atoms mixed, with or without such rows, but finds their span.
    assert np.linalg.norm(atoms @ np.linalg.qr(model.components_.T)[0], axis=1).min() > 0.99
    assert model.sigma_ == pytest.approx(0.1, rel=0.3)
    assert np.isfinite(model.score(rows[:100]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("offset", "padding"), [(3, 0), (0.1, 0), (0, 1)])
def test_rows_of_padding_do_not_pull_the_mean(offset, padding, method):
    rows = np.tile(offset + GAINS[:, None] ** 0.5 * EVEN, (16, 1))
    rows[::5] = padding
    model = getattr(learner(max_iter=60), method)(rows)
    assert matched_cosines(model.components_, ATOMS).min() > 0.95
    np.testing.assert_allclose(model.mean_, offset, atol=0.03)


@pytest.mark.parametrize(
    "rows", [np.zeros((20, 4)), np.ones((20, 4)), X[:1], X[:3, :1]], ids=np.shape
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_degenerate_data_gives_a_finite_model(rows, method):
    model = getattr(learner(sigma="scale", max_iter=12, batch_size=10), method)(rows)
    assert np.isfinite(model.score(rows))
    assert np.isfinite(model.transform(rows)).all()


def test_a_stream_does_not_depend_on_its_cuts_or_on_being_saved_between_batches():
    whole, cut = learner().partial_fit(X), learner()
    for part in np.split(X[:1536], [1, 100, 700]):
        cut.partial_fit(part)
    cut = pickle.loads(pickle.dumps(cut)).partial_fit(X[1536:])
    np.testing.assert_array_equal(cut.components_, whole.components_)
    np.testing.assert_array_equal(cut.score_samples(X[:20]), whole.score_samples(X[:20]))


def test_a_fit_does_not_depend_on_the_unit_or_the_threads():
    first = learner(max_iter=15).fit(X)
    second = learner(max_iter=15, n_jobs=2).fit(X * 2.0**40)
    np.testing.assert_allclose(second.components_, first.components_, atol=1e-4)
    np.testing.assert_allclose(second.row_gains(X[:50] * 2.0**40), first.row_gains(X[:50]), 1e-3)


def test_a_continued_fit_can_take_up_gains_and_drop_them(model):
    later = learner(gains="equal", wild_rows="keep", max_iter=30, warm_start=True).fit(X)
    later.set_params(gains="learn", max_iter=150).fit(X)
    assert later.score(X) > model.score(X) - 0.5
    np.testing.assert_array_equal(
        later.set_params(gains="equal", max_iter=2).fit(X).row_gains(X), 1
    )


def test_a_search_without_labels_chooses_gains():
    search = GridSearchCV(learner(max_iter=20), {"gains": ["equal", "learn"]}, cv=2, refit=False)
    assert search.fit(X[:600]).best_params_ == {"gains": "learn"}


@pytest.mark.parametrize("name", ["gains", "wild_rows"])
def test_an_unknown_option_is_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        learner(**{name: "auto"}).fit(X)


def test_the_restorer_refuses_gains():
    with pytest.raises(ValueError, match="learner__gains"):
        PatchRestorer(learner()).fit(np.ones((1, 16, 16)))


def test_the_plot_of_the_prior_shows_codes_at_a_gain_of_one(model):
    edges = plot_prior(model, X).patches[0].get_data().edges
    assert edges.max() < 3 * np.abs(EVEN @ np.linalg.pinv(ATOMS)).max()
