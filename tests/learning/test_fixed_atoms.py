"""Some atoms are known, and the rest are learned."""

import pickle

import numpy as np
import pytest

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.priors import SpikeAndSlab
from tests.helpers import fixed, matched_cosines, planted, with_holes

X, ATOMS = planted(2000, 10, 6, 0.1, density=0.3)
FREE = np.array([True, False, True, True, False, True])
GIVEN = ATOMS * np.array([0, 1.5, 0, 0, 0.7, 0])[:, None]
SPIKE = {"prior": "spike_and_slab", "sigma": "learn"}


def learner(**params):
    return SparseCodingLearner(
        **{"dict_init": GIVEN, "fit_dict": FREE, "tol": 1, "random_state": 0} | params
    )


def check(model, given=GIVEN):
    np.testing.assert_array_equal(model.components_[~FREE], given[~FREE])
    np.testing.assert_allclose(np.linalg.norm(model.components_[FREE], axis=1), 1)
    assert matched_cosines(model.components_[FREE], ATOMS[FREE]).min() > 0.95


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"prior": "cauchy"},
        {"fit_method": "map"},
        {"widths": np.linspace(1, 1.5, 6)},
        {"sigma": "learn"},
        {"sigma": "learn_per_feature"},
        {"sigma": "scale_per_feature", "fit_method": "map"},
        SPIKE,
        SPIKE | {"sigma": "learn_per_feature", "widths": "equal"},
    ],
    ids=str,
)
def test_fixed_atoms_stay_exactly_and_the_others_are_found(params):
    model = learner(**params).fit(X)
    check(model)
    # The attributes describe the very model that learning measured.
    few = learner(callback=lambda model: model.n_iter_ == 15, **params).fit(X[:12])
    if few.fit_method == "marginal" and few.prior != "spike_and_slab":
        assert few.loss_curve_[-1] == pytest.approx(-few.score(X[:12]), abs=1e-3)


def test_the_code_of_a_fixed_atom_is_an_amount_of_the_given_row():
    lengths = np.array([1, 1e4, 1, 1, 1e-3, 1])
    usual, model = learner().fit(X), learner(dict_init=GIVEN * lengths[:, None]).fit(X)
    np.testing.assert_allclose(model.transform(X) * lengths, usual.transform(X), atol=1e-5)
    assert model.score(X) == pytest.approx(usual.score(X))


def test_equal_widths_apply_to_the_atoms_as_published():
    model = learner(fit_method="map", beta=2, sigma=0.3, center=False).fit(X[:200])
    assert np.all(model.widths_ == 1)
    codes = fixed(model.components_, 2, 0.3).transform(X[:200])
    misfit = np.sum((X[:200] - codes @ model.components_) ** 2) / (2 * 0.3**2)
    assert model.loss_curve_[-1] == pytest.approx((misfit + 2 * np.abs(codes).sum()) / 200)


@pytest.mark.parametrize("params", [{}, {"sigma": "learn_per_feature"}, SPIKE], ids=str)
def test_a_saved_stream_keeps_its_fixed_atoms(params):
    model = pickle.loads(pickle.dumps(learner(**params).partial_fit(with_holes(X[:700], 0.05))))
    check(model.partial_fit(np.tile(X, (10, 1))))


def test_pruning_spares_a_fixed_atom_that_is_useless_or_a_copy():
    X = fixed(ATOMS, 2, 0.1, prior=SpikeAndSlab(1.0)).sample(2000, random_state=0)[0]
    useless = np.linalg.svd(ATOMS)[2][-1]
    given = np.vstack([np.zeros((9, 10)), useless, ATOMS[0], 2 * ATOMS[0]])
    params = {"dict_init": given, "fit_dict": np.arange(12) < 9, "prune": True, "tol": 0.1}
    model = learner(**params, **SPIKE).fit(X)
    assert model.n_components_ == 8
    np.testing.assert_array_equal(model.components_[-3:], given[-3:])
    np.testing.assert_array_equal(model.partial_fit(X).components_[-3:], given[-3:])
    with pytest.raises(ValueError, match="only those that are left"):
        model.set_params(dict_init=given + 1, fit_dict=np.arange(12) > 9).partial_fit(X)


@pytest.mark.parametrize("n_fixed", [2, 6])
def test_the_atoms_that_pruning_left_can_be_fixed(n_fixed):
    X = fixed(ATOMS, 2, 0.1, prior=SpikeAndSlab(1.0)).sample(2000, random_state=0)[0]
    start = np.vstack([np.linalg.svd(ATOMS)[2][-2:], ATOMS])
    model = learner(dict_init=start, fit_dict=True, prune=True, tol=0.1, **SPIKE).fit(X)
    assert model.n_components_ == 6
    given = model.components_
    model.set_params(dict_init=given, fit_dict=np.arange(6) >= n_fixed, prune=False)
    is_same = np.all(model.partial_fit(X).components_ == given, axis=1)
    np.testing.assert_array_equal(is_same, np.arange(6) < n_fixed)


def test_a_stream_keeps_the_noise_of_columns_that_only_fixed_atoms_reach():
    X = fixed(ATOMS, 2, 0.1, prior=SpikeAndSlab(1.0)).sample(2000, random_state=0)[0]
    params = {"dict_init": np.vstack([ATOMS, np.zeros(10)]), "fit_dict": np.arange(7) == 6}
    model = learner(prior="spike_and_slab", sigma="learn_per_feature", prune=True, **params).fit(X)
    assert model.n_components_ == 6
    np.testing.assert_allclose(model.partial_fit(X).sigma_, 0.1, rtol=0.25)


def test_a_continued_fit_fixes_and_frees_atoms():
    model = learner(warm_start=True, dict_init=ATOMS + 0.1, fit_dict=False).fit(X)
    check(model.set_params(dict_init=GIVEN, fit_dict=FREE).fit(X))
    atoms = model.set_params(fit_dict=True).fit(X).components_
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1)


def test_a_free_copy_of_a_fixed_atom_is_drawn_afresh():
    given = np.where(FREE[:, None], ATOMS[4], GIVEN)
    check(learner(dict_init=given).fit(X), given)


@pytest.mark.parametrize("flag", [True, False])
def test_equal_flags_mean_the_one_flag(flag):
    each, one = (learner(dict_init=ATOMS, fit_dict=f).partial_fit(X) for f in ([flag] * 6, flag))
    np.testing.assert_array_equal(each.transform(X), one.transform(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fit_dict": [True, False]}, "6 such flags"),
        ({"fit_dict": [1, 0, 1, 1, 0, 1]}, "6 such flags"),
        ({"fit_dict": ~FREE}, r"row\(s\) \[0, 2, 3, 5\] of dict_init, which are zero"),
        ({"dict_init": None, "n_components": 6}, "pass them as dict_init"),
    ],
)
def test_bad_flags_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        learner(**params).fit(X)
