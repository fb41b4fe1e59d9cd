"""The two learners, and what all the estimators share with scikit-learn's."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn import decomposition as theirs
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import decomposition as ours
from sklearn_sparse._learner.updates import least_squares
from sklearn_sparse.decomposition import DictionaryLearning, MiniBatchDictionaryLearning
from tests.helpers import planted

ROWS, ATOMS = planted(1300, 10, 16, 0.05, density=0.15)
X, HELD_OUT = ROWS[:300], ROWS[300:]
LEARNERS = [DictionaryLearning, MiniBatchDictionaryLearning]


def objective(rows, atoms, alpha, positive=False):
    codes = ours.sparse_encode(rows, atoms, alpha=alpha, positive=positive)
    return np.sum((rows - codes @ atoms) ** 2) / 2 + alpha * np.abs(codes).sum()


def passes_at_its_width(check):
    """The checks' data have several widths, and a `SparseCoder` fits only one."""
    for width in (1, 2, 3, 4, 5, 10):
        try:
            return check(ours.SparseCoder(ATOMS[:, :width]))
        except (ValueError, AssertionError) as error:
            if "different numbers of features" not in f"{error}{error.__cause__}":
                raise
    pytest.fail("No width suits this check.")


@parametrize_with_checks([*(each(max_iter=5) for each in LEARNERS), ours.SparseCoder(np.eye(1))])
def test_scikit_learn_checks(estimator, check):
    if isinstance(estimator, ours.SparseCoder):
        return passes_at_its_width(check)
    if isinstance(estimator, DictionaryLearning):  # its fit_transform is always the lasso's
        estimator.set_params(transform_algorithm="lasso_lars")
    check(estimator)


@pytest.mark.parametrize("name", ours.__all__)
def test_the_signature_is_theirs(name):
    found, expected = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(m, name)).parameters.values()
        ]
        for m in (ours, theirs)
    )
    assert found == expected


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_held_out_objective_is_level_with_theirs_or_lower(learner, positive):
    """Either side's objective varies by half a percent with the seed."""
    rows, held_out = (np.abs(X), np.abs(HELD_OUT)) if positive else (X, HELD_OUT)
    options = {"alpha": 0.3, "max_iter": 6, "fit_algorithm": "cd"}
    options |= {"positive_code": positive, "positive_dict": positive}
    found = rival = 0
    for seed in range(3):
        for_us, for_them = (
            cls(16, random_state=seed, **options).fit(rows).components_
            for cls in (learner, getattr(theirs, learner.__name__))
        )
        found += objective(held_out, for_us, 0.3, positive)
        rival += objective(held_out, for_them, 0.3, positive)
    assert found <= 1.005 * rival


def test_rows_that_share_a_strong_direction_give_distinct_first_atoms():
    rows = ROWS + 20 * np.random.default_rng(0).normal(size=(len(ROWS), 1))
    atoms = DictionaryLearning(16, max_iter=0, random_state=0).fit(rows).components_
    assert np.median(np.abs(atoms @ atoms.T)) < 0.5


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("rows", [0 * ROWS, 0 * ROWS + 3, ROWS[:1], ROWS[:, :1], 1e30 * ROWS])
def test_degenerate_rows_give_unit_atoms(learner, rows):
    atoms = learner(3, max_iter=2, random_state=0).fit(rows).components_
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), np.ones(3))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("unit", [1e-100, 1e90])
def test_the_atoms_do_not_depend_on_the_unit(learner, unit):
    plain, scaled = (
        learner(16, alpha=0.3 * each, max_iter=2, random_state=0).fit(each * X).components_
        for each in (1, unit)
    )
    np.testing.assert_allclose(scaled, plain, atol=1e-9)


@pytest.mark.parametrize("overshoot", [1.5, 20])
def test_the_error_is_the_objective_and_never_rises(overshoot, monkeypatch):
    monkeypatch.setattr(least_squares, "_OVERSHOOT", overshoot)
    model = DictionaryLearning(16, alpha=0.3, max_iter=40, random_state=0)
    codes, errors = model.fit_transform(X), model.error_
    assert len(errors) == model.n_iter_
    assert np.all(np.diff(errors) <= 0)
    assert errors[-1] < 0.99 * errors[0]
    misfit = np.sum((X - codes @ model.components_) ** 2) / 2
    assert errors[-1] == pytest.approx(misfit + 0.3 * np.abs(codes).sum())


def test_dict_init_needs_code_init_in_the_batch_learner():
    model = DictionaryLearning(16, dict_init=3 * ATOMS, max_iter=0, random_state=0)
    assert not np.allclose(model.fit(X).components_, 3 * ATOMS)
    model.set_params(code_init=np.zeros((300, 16)))
    np.testing.assert_array_equal(model.fit(X).components_, 3 * ATOMS)


def test_a_start_with_too_few_signed_atoms_is_completed_and_made_positive():
    options = {"positive_dict": True, "alpha": 100, "max_iter": 1, "random_state": 0}
    atoms = MiniBatchDictionaryLearning(20, dict_init=ATOMS, **options).fit(X).components_
    assert atoms.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), np.ones(20))


def test_unused_atoms_are_drawn_again():
    start = np.tile(ATOMS[0], (16, 1))
    model = MiniBatchDictionaryLearning(16, alpha=0.3, dict_init=start, batch_size=50, tol=0)
    atoms = model.set_params(random_state=0, max_iter=5).fit(X).components_
    assert ours.sparse_encode(X, atoms, alpha=0.3).any(axis=0).all()


def test_max_iter_counts_epochs_and_each_rule_stops_the_fit():
    seen = []
    options = {"batch_size": 128, "max_iter": 30, "random_state": 0}
    model = MiniBatchDictionaryLearning(tol=0, max_no_improvement=None, **options)
    model.set_params(callback=seen.append).fit(X)
    assert (model.n_iter_, model.n_steps_) == (30, 90)
    assert [len(each["X_batch"]) for each in seen[:4]] == [128, 128, 44, 128]
    np.testing.assert_array_equal(seen[-1]["dictionary"], model.components_)
    assert model.set_params(tol=0.1).fit(X).n_steps_ == 4
    assert 4 < model.set_params(tol=0, max_no_improvement=1).fit(X).n_steps_ < 90


def test_the_batch_learner_calls_back_at_every_fifth_pass():
    seen = []
    DictionaryLearning(16, max_iter=7, callback=seen.append, random_state=0).fit(X)
    assert [each["ii"] for each in seen] == [0, 5]
    assert seen[1]["current_cost"] == pytest.approx(objective(X, seen[1]["dictionary"], 1))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_do_not_matter_and_an_error_keeps_the_fit(learner, dtype):
    rows, options = X.astype(dtype), {"max_iter": 3, "random_state": 0}
    model = learner(n_jobs=2, **options).fit(rows)
    with pytest.raises(ValueError, match="different numbers of features"):
        model.set_params(dict_init=ATOMS, **{"code_init": X} if hasattr(model, "error_") else {})
        model.fit(rows[:, :4])
    assert model.transform(rows).dtype == model.components_.dtype == dtype
    np.testing.assert_array_equal(model.components_, learner(**options).fit(rows).components_)


def test_a_saved_model_names_nothing_private_and_goes_on_learning():
    model = MiniBatchDictionaryLearning(16, random_state=0).partial_fit(X[:100])
    saved = pickle.dumps(model)
    assert b"sklearn_sparse.decomposition:MiniBatchDictionaryLearning" in saved
    assert saved.count(b"sklearn") == 1
    assert b"format_version" in saved
    loaded = pickle.loads(saved).partial_fit(X[100:])
    np.testing.assert_array_equal(loaded.components_, model.partial_fit(X[100:]).components_)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_saved_model_holds_no_training_row(learner):
    rows = planted(1000, 30, 40, 0.1)[0]
    saved = pickle.dumps(learner(8, max_iter=5, random_state=0).fit(rows))
    assert len(saved) < 20 * rows[0].nbytes
    assert not any(row[:3].tobytes() in saved for row in rows)
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    assert np.abs(units @ pickle.loads(saved).components_.T).max() < 0.98
