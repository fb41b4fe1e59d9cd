"""Learning large dictionaries."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner.atoms import nearest_stronger
from sklearn_sparse._learner.updates import least_squares
from sklearn_sparse._learner.updates.batch_sums import BatchSums
from sklearn_sparse._learner.updates.record import Record
from tests.helpers import fixed, matched_cosines, planted, unit_atoms, with_holes

X, ATOMS = planted(
    8000,
    40,
    160,
    0.03,
    density=2.5 / 160,
    draw=lambda rng, shape: 0.5 + rng.exponential(size=shape),
)
BRIEF = {"n_components": 160, "random_state": 0, "max_iter": 8}
KINDS = [{"fit_method": "map"}, {}, {"prior": "spike_and_slab"}]
brief = pytest.mark.filterwarnings("ignore:fit stopped at max_iter")


def n_found(model, truth=ATOMS):
    return np.sum(matched_cosines(model.components_, truth) > 0.95)


@pytest.mark.parametrize(
    "params", [{"fit_method": "map", "positive_code": True, "center": True}, {}]
)
def test_the_planted_atoms_are_found(early, params):
    model = SparseCodingLearner(160, random_state=0, **params).fit(X)
    assert model.converged_
    assert n_found(model) >= 157
    left = np.var(X - model.inverse_transform(model.transform(X)), axis=0).sum()
    assert model.explained_variance_ratio_.sum() == pytest.approx(
        1 - left / X.var(0).sum(), abs=0.02
    )


def test_atoms_are_found_in_rows_with_missing_values(early):
    model = SparseCodingLearner(160, fit_method="map", beta=10, sigma=0.2, random_state=0)
    assert n_found(model.fit(with_holes(X, 0.15))) >= 155


def test_atoms_and_gains_are_found_in_rows_of_uneven_loudness(early):
    gains = np.exp(np.random.default_rng(0).normal(size=len(X)))
    model = SparseCodingLearner(160, gains="learn", center=False, random_state=0)
    model.fit(X * gains[:, None])
    assert n_found(model) >= 0.95 * 160
    ratios = model.row_gains(10 * X[:300]) / model.row_gains(X[:300])
    assert np.median(ratios) == pytest.approx(10, rel=0.1)


def test_spike_and_slab_finds_the_size_the_sparsity_and_the_noise(early):
    model = SparseCodingLearner(
        240, prior="spike_and_slab", prune=True, sigma="learn", center=False, random_state=0
    ).fit(X)
    assert n_found(model) == 160
    assert model.n_components_ <= 164
    assert model.activity_.sum() == pytest.approx(2.5, rel=0.04)
    assert model.sigma_ == pytest.approx(0.03, rel=0.03)


def test_beta_and_sigma_follow_the_likelihood(early):
    atoms = unit_atoms(160, 40, np.random.default_rng(0)) * (np.arange(40) < 30)
    rows = fixed(atoms, beta=3.0, sigma=0.4).sample(3000, random_state=0)[0]
    model = SparseCodingLearner(dict_init=atoms, fit_dict=False, sigma="learn", random_state=0)
    model.fit(rows)
    assert model.beta_ == pytest.approx(3, rel=0.03)
    assert model.sigma_ == pytest.approx(0.4, rel=0.03)


def test_the_refit_approaches_the_solution_of_its_linear_system(monkeypatch):
    rng = np.random.default_rng(0)
    codes = sparse.random(300, 160, 0.05, "csr", np.float32, rng)
    residuals = (0.1 * rng.normal(size=(300, 40)) + codes.sign() @ ATOMS).astype(np.float32)
    inertia, is_free = rng.uniform(0, 5, 160), np.arange(160) >= 10
    products, gradient = (codes.T @ codes).toarray(), codes.T @ residuals
    uses = np.bincount(codes.indices)
    batch = BatchSums(300, products.__matmul__, gradient, uses, products.diagonal(), *[None] * 4)
    stretches = np.sum(gradient * ATOMS, axis=1)
    one_row = (products.trace() + stretches.sum()) / codes.nnz
    system = (products + np.diag(stretches + inertia + one_row))[10:, 10:]
    expected = ATOMS.copy()
    expected[10:] += 1.5 * np.linalg.solve(system, (gradient - stretches[:, None] * ATOMS)[10:])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    for n_steps, error in ((2, 0.2), (20, 1e-5)):
        monkeypatch.setattr(least_squares, "_SOLVER_STEPS", n_steps)
        record = Record.blank(len(ATOMS))._replace(inertia=inertia)
        moved = least_squares.refit(ATOMS, batch, record, ~is_free, False)[0]
        assert np.linalg.norm(moved - expected) < error * np.linalg.norm(ATOMS - expected)


@pytest.mark.parametrize("signed", [False, True])
def test_the_nearest_stronger_atom(signed):
    rng = np.random.default_rng(0)
    atoms, strengths = unit_atoms(600, 8, rng), rng.random(600)
    cosines = (np.abs if signed else np.array)(atoms @ atoms.T) * (strengths > strengths[:, None])
    nearest, found = nearest_stronger(atoms, strengths, signed)
    np.testing.assert_allclose(found, cosines.max(axis=1), atol=1e-6)
    np.testing.assert_array_equal(nearest[found > 0], cosines.argmax(axis=1)[found > 0])


@pytest.mark.parametrize("params", KINDS)
def test_a_stream_depends_neither_on_its_cuts_nor_on_being_saved_between_batches(early, params):
    whole = SparseCodingLearner(**BRIEF, **params, batch_size=512).partial_fit(X[:3000])
    cut = SparseCodingLearner(**BRIEF, **params, batch_size=512)
    for piece in np.split(X[:1024], [30, 700]):
        cut.partial_fit(piece)
    cut = pickle.loads(pickle.dumps(cut)).partial_fit(X[1024:3000])
    assert whole.n_iter_ == 5
    np.testing.assert_array_equal(cut.components_, whole.components_)
    assert cut.beta_ == whole.beta_


@brief
@pytest.mark.parametrize("params", KINDS)
def test_containers_threads_and_units_do_not_matter(early, params, tmp_path):
    rows = X[:2000].astype(np.float16)
    np.save(tmp_path / "rows.npy", rows)
    settings = BRIEF | params | {"batch_size": 1200, "max_iter": 4}
    expected = SparseCodingLearner(**settings).fit(rows.astype(float))
    mapped = SparseCodingLearner(**settings, n_jobs=2).fit(np.load(tmp_path / "rows.npy", "r"))
    np.testing.assert_array_equal(mapped.components_, expected.components_)
    for unit in (2.0**-300, 2.0**300):
        scaled = SparseCodingLearner(**settings).fit(unit * rows.astype(float))
        np.testing.assert_allclose(scaled.components_, expected.components_, atol=1e-3)


@brief
def test_dask_workers_code_the_rows(early, monkeypatch):
    monkeypatch.setattr("sklearn_sparse._learner.batches._MAX_LOCAL_SIZE", 0)
    settings = BRIEF | {"n_components": 200, "fit_method": "map", "max_iter": 4}
    # Rough codes depend on the other rows of their block, and a chunk ends a block.
    monkeypatch.setattr("sklearn_sparse._engines.large.lasso._ROUGH_ROUNDS", 100)
    expected = SparseCodingLearner(**settings).fit(X)
    model = SparseCodingLearner(**settings).fit(da.from_array(X, chunks=(3000, -1)))
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-4)


@pytest.mark.parametrize("params", [KINDS[0], {**KINDS[2], "prune": True}])
def test_fixed_atoms_stay_and_are_not_learned_again(early, params):
    start, is_free = np.zeros((160, 40)), np.arange(160) >= 100
    start[:100] = ATOMS[:100] * np.linspace(0.9, 1.1, 100)[:, None]
    model = SparseCodingLearner(dict_init=start, fit_dict=is_free, random_state=0, **params).fit(X)
    np.testing.assert_array_equal(model.components_[:100], start[:100])
    assert n_found(model, ATOMS[100:]) >= 58


@brief
@pytest.mark.parametrize("params", KINDS)
def test_given_atoms_survive_batches_that_use_each_only_a_few_times(early, params):
    model = SparseCodingLearner(
        dict_init=ATOMS, batch_size=40, max_iter=8, random_state=0, **params
    )
    assert matched_cosines(model.fit(X).components_, ATOMS).min() > 0.97


@brief
def test_atoms_are_kept_from_being_negative(early):
    rng = np.random.default_rng(0)
    truth = np.array([rng.permutation(40) < 5 for _ in range(160)]) / 5**0.5
    rows = (rng.random((4000, 160)) < 0.01) @ truth
    model = SparseCodingLearner(160, fit_method="map", positive_dict=True, random_state=0).fit(rows)
    assert model.components_.min() == 0
    assert n_found(model, truth) >= 150


@brief
@pytest.mark.filterwarnings("ignore:Every code", "ignore:.* rows are rough")
@pytest.mark.parametrize("params", KINDS)
@pytest.mark.parametrize("rows", [X[:1], X[:20], np.zeros((50, 40)), np.tile(X[:2], (40, 1))])
def test_too_few_distinct_rows_still_give_unit_atoms(early, params, rows):
    model = SparseCodingLearner(**BRIEF, **params).fit(rows)
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert np.isfinite(model.score(X[:2]))


@brief
@pytest.mark.parametrize("params", KINDS)
def test_memory_and_the_saved_model_follow_atoms_times_features(params):
    rows = np.random.default_rng(0).laplace(size=(600, 48)).astype(np.float32)
    SparseCodingLearner(2100, max_iter=2, **params).fit(rows[:4])  # loads the kernels
    tracemalloc.start()
    model = SparseCodingLearner(17_000, max_iter=4, random_state=0, **params).fit(rows[:200])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * model.components_.nbytes  # a Gram matrix would be 700 times
    assert len(pickle.dumps(model)) < 3.7 * model.components_.nbytes


@pytest.mark.parametrize(
    "params, message",
    [
        ({"n_components": 2**18 + 1}, "n_components must be at most 262,144"),
        ({"prior": "cauchy"}, "needs prior='laplace' or 'spike_and_slab'"),
        ({"prior": "spike_and_slab", "transform_method": "mean"}, "transform_method='mean'"),
    ],
)
def test_what_would_need_a_huge_gram_matrix_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        SparseCodingLearner(**{"n_components": 17_000} | params).fit(X)


def test_a_method_that_would_need_one_is_refused():
    model = fixed(unit_atoms(17_000, 4, np.random.default_rng(0)))
    with pytest.raises(ValueError, match="prediction .* n_components of at most 16,384"):
        model.impute([[1, 2, 3, np.nan]])
