"""What the learner does when it is told nothing but the number of atoms."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from sklearn_sparse import SparseCodingLearner
from tests.helpers import planted, unit_atoms


@pytest.mark.parametrize(("n_features", "share"), [(4, 0.07), (100, 0.35), (400, 0.5)])
def test_sigma_is_a_share_of_a_rows_length_up_to_half_the_rms(n_features, share):
    rows = planted(200, n_features, 3, 0.1)[0]
    model = SparseCodingLearner(2, fit_method="map", random_state=0).fit(rows)
    assert model.sigma_ == pytest.approx(share * np.sqrt(rows.var(axis=0).mean()))


def test_the_codes_keep_what_a_classifier_needs():
    X, y = make_classification(2000, 8, n_informative=8, n_redundant=0, n_classes=8, random_state=0)
    X, pipeline = scale(X), make_pipeline(SparseCodingLearner(random_state=0), LogisticRegression())
    ours, raw = (
        model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for model in (pipeline, LogisticRegression())
    )
    assert ours > raw - 0.01


@pytest.mark.parametrize("n_atoms", [64, 160])  # a lasso learns the atoms of the second
def test_the_likelihood_stage_keeps_the_atoms_of_a_crowded_set(n_atoms):
    rng = np.random.default_rng(0)
    atoms, rates = unit_atoms(50, 16, rng), (np.arange(50) + 10.0) ** -0.7
    is_active = rng.random((8000, 50)) < 2 * rates / rates.sum()
    rows = is_active * (0.3 + np.abs(rng.normal(size=(8000, 50)))) @ atoms
    model = SparseCodingLearner(n_atoms, random_state=0).fit(
        rows + 0.03 * rng.normal(size=(8000, 16))
    )
    assert np.mean(np.abs(atoms @ model.components_.T).max(axis=1) > 0.9) >= 0.97


def test_crowded_atoms_suit_the_lasso_that_beta_and_sigma_state():
    rows, settings = planted(500, 4, 8, 0.1)[0], {"beta": 2, "sigma": 0.3, "random_state": 0}
    model = SparseCodingLearner(32, **settings).fit(rows)
    assert model.converged_
    assert model._state.stage.name == "map"


@pytest.mark.parametrize("start", ["dict_init", "fit", "partial_fit"])
def test_crowded_atoms_that_were_given_or_learned_move_to_new_data(start):
    (old, _), (rows, atoms) = (planted(8000, 12, 30, 0.02, 0.05, seed) for seed in (1, 2))
    model = SparseCodingLearner(72, warm_start=True, random_state=0)
    if start == "dict_init":
        model.set_params(dict_init=unit_atoms(72, 12, np.random.default_rng(5)))
    else:
        model.fit(old)
    model.partial_fit(np.tile(rows, (5, 1))) if start == "partial_fit" else model.fit(rows)
    assert np.mean(np.abs(atoms @ model.components_.T).max(axis=1) > 0.9) >= 0.9


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_given_dictionary_codes_the_rows_as_given(n_rows):
    atoms = np.eye(3, 5)
    model = SparseCodingLearner(dict_init=atoms, fit_dict=False)
    codes = model.fit_transform(np.tile(4 * atoms[1], (n_rows, 1)))
    assert not model.mean_.any()
    np.testing.assert_allclose(codes, np.tile([0, 4, 0], (n_rows, 1)), atol=0.1)


def test_an_atom_for_each_of_very_many_features_is_refused():
    with pytest.raises(ValueError, match="Set n_components to a number"):
        SparseCodingLearner().fit(np.ones((5, 12_000)))


@pytest.mark.parametrize("n_atoms", [4, 2500])
def test_a_given_batch_size_is_honoured(n_atoms):
    model = SparseCodingLearner(n_atoms, fit_method="map", batch_size=50, random_state=0)
    assert model.partial_fit(planted(170, 16, 4, 0.1)[0]).n_iter_ == 3
