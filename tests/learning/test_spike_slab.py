"""Learning under the spike-and-slab prior."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
from sklearn_sparse.priors import SpikeAndSlab
from tests.helpers import NO_DATA_WARNINGS, fixed, matched_cosines, planted, uneven, with_holes

pytestmark = pytest.mark.filterwarnings(NO_DATA_WARNINGS)
X, ATOMS = uneven(5000, 24, 32, 3)
ONE_SPLIT = ShuffleSplit(1, test_size=100, random_state=0)


def learner(n_atoms=32, **params):
    params = {"prior": "spike_and_slab", "sigma": "learn", "random_state": 0, **params}
    return SparseCodingLearner(n_atoms, **params)


def n_found(model):
    return np.sum(matched_cosines(model.components_, ATOMS) > 0.95)


@pytest.fixture(scope="module")
def model():
    return learner().fit(X)


def test_the_atoms_and_the_noise_of_uneven_data_are_found(model):
    assert n_found(model) == 32
    assert model.sigma_ == pytest.approx(0.15, rel=0.03)
    assert model.beta_ == pytest.approx(np.log(1 / model.activity_.mean() - 1))
    assert np.mean(model.transform(X) == 0) > 0.9


def test_the_score_passes_its_audit(model):
    estimate = ais_log_likelihood(model, X[:100], n_chains=4, n_steps=1000, random_state=0)[0]
    assert -0.5 < model.score(X[:100]) - estimate.mean() < 0.1


def test_the_rates_and_widths_of_the_true_model_are_learned():
    widths, rates = np.geomspace(0.5, 2, 8), np.geomspace(0.4, 0.05, 8)
    truth = fixed(ATOMS[:8], 1, 0.1, prior=SpikeAndSlab(1.0), widths=widths)
    truth.activity_ = rates
    model = learner(8, dict_init=ATOMS[:8]).fit(truth.sample(10_000, random_state=0)[0])
    np.testing.assert_allclose(model.activity_, rates, rtol=0.15)
    np.testing.assert_allclose(model.widths_ * model.prior_.scale, widths, rtol=0.12)
    assert model.sigma_ == pytest.approx(0.1, rel=0.02)


def test_pruning_finds_the_count_and_a_stream_keeps_it():
    model = learner(48, prune=True).fit(X)
    assert model.n_components_ == n_found(model) == 32
    assert model.activity_.shape == model.widths_.shape == model.get_feature_names_out().shape
    assert model.partial_fit(np.tile(X[:, ::-1], (2, 1))).transform(X[:3]).shape == (3, 32)
    assert learner(48, prune=True).partial_fit(X).n_components_ == 48


@pytest.mark.parametrize(
    "fit",
    [
        lambda model: model.fit(with_holes(X, 0.2)),
        lambda model: model.partial_fit(np.tile(X, (24, 1))),
        lambda model: model.fit(da.from_array(X, (2500, 24))),
    ],
    ids=["holes", "stream", "dask"],
)
def test_other_forms_of_the_data_give_up_their_atoms(fit):
    model = fit(learner())
    assert n_found(model) >= 30
    assert model.sigma_ == pytest.approx(0.15, rel=0.06)


def test_dense_sources_of_unequal_strength_are_found():
    rows, atoms = planted(4000, 12, 6, 0.1, draw=lambda r, size: r.laplace(0, [5, *[1] * 5], size))
    assert matched_cosines(learner(6).fit(rows).components_, atoms).mean() > 0.97


def test_a_search_finds_the_true_log_odds():
    rows = fixed(ATOMS[:12], 2, 0.1, prior=SpikeAndSlab(1.0)).sample(400, random_state=0)[0]
    model = learner(12, dict_init=ATOMS[:12], fit_dict=False, tol=1)
    search = GridSearchCV(model, {"beta": [-1, 0.5, 2, 3.5]}, cv=ONE_SPLIT).fit(rows)
    np.testing.assert_allclose(search.best_estimator_.activity_, 1 / (1 + np.exp(2)))


@pytest.mark.parametrize(("density", "best"), [(0.2, "spike_and_slab"), (1, "laplace")])
def test_a_search_picks_spike_and_slab_only_for_sparse_codes(density, best):
    grid = {"prior": ["laplace", "spike_and_slab"]}
    split = ShuffleSplit(1, test_size=400, random_state=0)
    search = GridSearchCV(learner(6), grid, cv=split, refit=False)
    assert search.fit(planted(3000, 10, 6, 0.1, density)[0]).best_params_ == {"prior": best}


def test_results_do_not_depend_on_threads_or_on_saving(model):
    twin = pickle.loads(pickle.dumps(learner(n_jobs=2).fit(X)))
    np.testing.assert_array_equal(twin.score_samples(X[:40]), model.score_samples(X[:40]))
    resumed = pickle.loads(pickle.dumps(twin)).partial_fit(X[:1000])
    np.testing.assert_array_equal(resumed.components_, twin.partial_fit(X[:1000]).components_)


def test_a_warm_start_can_change_to_and_from_the_prior():
    model = learner(8, prior="laplace", warm_start=True).fit(X[:1000])
    assert not hasattr(model, "support_proba")
    assert model.set_params(prior="spike_and_slab").fit(X[:1000]).activity_.shape == (8,)
    assert not hasattr(model.set_params(prior="laplace").fit(X[:1000]), "activity_")


def test_true_atoms_that_are_nearly_parallel_are_both_kept():
    atoms = np.eye(4, 10)
    atoms[1, :2] = 0.93, (1 - 0.93**2) ** 0.5
    rows = fixed(atoms, 1.5, 0.02, prior=SpikeAndSlab(1.0)).sample(2000, random_state=0)[0]
    model = learner(6, prune=True).fit(rows)
    assert model.n_components_ == 4
    assert matched_cosines(model.components_, atoms).min() > 0.995
