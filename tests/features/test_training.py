"""Each choice that a fit makes, on data where that choice alone decides the result."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from sklearn_sparse._engines.map import fallback
from tests.features.test_features import held_out_score, small

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("one_fold")]
X = np.random.default_rng(0).normal(size=(1200, 8))
NOISE = np.random.default_rng(1).normal(size=1200)


@pytest.mark.parametrize("y", [None, X[:300, :4] ** 3], ids=["unlabelled", "labelled"])
def test_a_feature_grows_along_its_component(y):
    rows = X[:300, :4]
    model = small().fit(rows, y)
    typical = model.transform(rows).T @ rows
    cosines = np.sum(typical * model.components_, axis=1) / np.linalg.norm(typical, axis=1)
    assert np.median(cosines) > 0.9


def test_without_labels_the_atoms_go_to_the_heavy_rows():
    weights = np.where(X[:, 0] > 0, 1, 1e-3)
    rows = np.column_stack([X[:, 1:5] * (X[:, :1] > 0), X[:, 1:5] * (X[:, :1] <= 0)])
    atoms = small(16, 30).fit(rows, None, weights).components_
    assert np.sum(atoms[:, :4] ** 2) > 0.8 * 16


def test_training_serves_the_heavy_rows():
    is_heavy, wanted = np.arange(1200) % 3 == 0, X[:, 0] * X[:, 1]
    y = np.where(is_heavy, wanted, 3 * X[:, 2] * X[:, 3])
    features = small(24, 80).fit(X, y, np.where(is_heavy, 1, 1e-3)).transform(X)
    assert held_out_score(None, Ridge(), features, wanted) > 0.6


def test_features_are_long_for_clean_targets_and_short_for_noise():
    """Their length sets how much the linear model's default penalty counts."""
    clean, noisy = (small().fit_transform(X[:200], y[:200]) for y in (X[:, 0], NOISE))
    assert np.linalg.norm(clean) > 8 * np.linalg.norm(noisy)


def test_random_labels_of_wide_rows_give_no_confidence_on_new_ones():
    """A linear model fits such labels exactly, so it must not see those that are held out."""
    rows, y = np.random.default_rng(2).normal(size=(500, 200)), NOISE[:500] > 0
    model = make_pipeline(small(), LogisticRegression()).fit(rows[:200], y[:200])
    assert log_loss(y[200:], model.predict_proba(rows[200:])) < 1.1 * np.log(2)


def test_training_that_does_not_help_is_undone():
    assert small(24, 80).fit(X[:200], NOISE[:200]).n_iter_ == 1


def test_the_held_out_rows_are_learned_from_in_the_end():
    rows = np.random.default_rng(2).normal(size=(1130, 100))
    y = rows.sum(axis=1) + NOISE[:1130]
    ours, ridge = (
        1 - model.fit(rows[:130], y[:130]).score(rows[130:], y[130:])
        for model in (make_pipeline(small(), Ridge()), RidgeCV())
    )
    assert ours < 2 * ridge


def test_a_curve_along_an_oblique_direction_is_found_as_the_loss_falls():
    rows, model = np.random.default_rng(2).normal(size=(1600, 16)), small(32, 160)
    assert held_out_score(model, Ridge(), rows, np.cos(rows.sum(axis=1) / 2)) > 0.7
    assert len(model.loss_curve_) == -(-model.n_iter_ // 10)
    assert np.mean(model.loss_curve_[-5:]) < 0.5 * np.mean(model.loss_curve_[:3])


def test_a_target_that_never_varies_does_no_harm_to_the_others():
    y = np.column_stack([X[:300, 0], np.zeros(300)])
    features = small().fit_transform(X[:300], y)
    assert held_out_score(None, Ridge(), features, y[:, 0]) > 0.9


def test_infinity_in_a_sparse_matrix_is_refused():
    model, spoilt = small().fit(X[:60]), X[:60].copy()
    spoilt[7, 3] = -np.inf
    for method in model.transform, model.fit:
        with pytest.raises(ValueError, match="infinity.*column 3"):
            method(sparse.csr_array(spoilt))


def test_codes_that_cannot_be_verified_are_reported(monkeypatch):
    def fail(problem, rows, found, failed):
        return found._replace(verified=np.zeros(len(rows), bool))

    model = small().fit(X[:60])
    monkeypatch.setattr(fallback, "finish_rows", fail)
    with pytest.warns(ConvergenceWarning, match="3 of 3 rows could not be verified"):
        model.transform(X[:3])
