"""The numerics of training, against finite differences, closed forms and scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from sklearn_sparse._features import targets
from sklearn_sparse._features.coder import Coder, lift
from sklearn_sparse._features.held_out import HeldOutModel, rms_length, split_rows
from sklearn_sparse._features.neighbours import near_copies
from sklearn_sparse._features.projection import fit_standardiser
from sklearn_sparse._features.table import predicting_axes
from sklearn_sparse._features.warp import Bins, Warp, first_warp, rises_of
from tests.helpers import with_holes


def coder_and_rows(positive, n_axes=6, n_atoms=40, penalty=0.1, ridge=0.5):
    rng = np.random.default_rng(0)
    metric = np.eye(n_axes) + 0.2 * rng.normal(size=(n_axes, n_axes))
    points = 2 * rng.normal(size=(n_atoms + 30, n_axes)) / np.sqrt(n_axes)
    return Coder(metric, lift(points[:n_atoms]), penalty, ridge, positive), points[n_atoms:]


def precise(coder):
    return coder._replace(tolerance=1e-12, dtype=np.float64)


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize(
    "sizes", [{}, {"n_axes": 1, "n_atoms": 256, "ridge": 2}, {"n_axes": 60, "penalty": 0.01}]
)
def test_training_codes_are_near_the_elastic_net(positive, sizes):
    coder, points = coder_and_rows(positive, **sizes)
    total = coder.penalty + coder.ridge
    net = ElasticNet(total / coder.atoms.shape[1], l1_ratio=coder.penalty / total, tol=1e-13)
    net.set_params(fit_intercept=False, positive=positive, max_iter=100_000)
    exact = net.fit(coder.atoms.T, lift(points @ coder.metric).T).coef_
    np.testing.assert_allclose(precise(coder).codes(points), exact, atol=1e-8)
    assert np.linalg.norm(coder.codes(points) - exact) < 2 * coder.tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("positive", [True, False])
def test_gradients_match_finite_differences(positive):
    coder, points = coder_and_rows(positive)
    coder, rng = precise(coder), np.random.default_rng(1)
    codes = coder.codes(points)
    in_codes = rng.normal(size=codes.shape)
    _, *gradients = coder.gradients(points, codes, in_codes)
    for name, gradient in zip(["metric", "atoms"], gradients, strict=True):
        change, losses = 1e-6 * rng.normal(size=gradient.shape), []
        for sign in 1, -1:
            moved = coder._replace(**{name: getattr(coder, name) + sign * change})
            moved = moved._replace(atoms=moved.atoms / np.linalg.norm(moved.atoms, axis=1)[:, None])
            losses.append(np.sum(in_codes * moved.codes(points)))
        assert (losses[0] - losses[1]) / 2 == pytest.approx(np.sum(gradient * change), rel=1e-4)


@pytest.mark.parametrize("n_classes", [None, 2, 4])
def test_the_held_out_model_is_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    codes, weights = np.maximum(rng.normal(size=(300, 12)), 0), rng.uniform(0.5, 1.5, 300)
    scores = codes[:, :4] + 0.5 * rng.normal(size=(300, 4))
    features = 2 * codes / rms_length(codes[:200], weights[:200])
    if n_classes:
        wanted = targets.classes(scores[:, :n_classes].argmax(axis=1))
        model = LogisticRegression().fit(features[:200], wanted.values[:200], weights[:200])
        predicted = model.predict_proba(features[200:])[:, : wanted.n_outputs]
    else:
        wanted = targets.quantities(scores, weights)
        model = Ridge().fit(features[:200], wanted.values[:200], weights[:200])
        predicted = model.predict(features[200:])
    expected = np.sum((predicted - wanted.columns()[200:]) ** 2, axis=1)
    found = HeldOutModel(codes, wanted, np.arange(300), weights, 200).errors(2.0)
    assert found.mean() == pytest.approx(expected.mean(), rel=0.01)


def test_each_fold_holds_out_its_share_of_every_class():
    labels, order = np.arange(200) // 8, np.random.default_rng(0).permutation(200)
    folds = split_rows(order, targets.classes(labels), np.arange(200))
    np.testing.assert_array_equal(
        [np.bincount(labels[rows]) for rows in folds], np.full((4, 25), 2)
    )


def test_the_gradient_in_the_warps_matches_finite_differences():
    coder, points = coder_and_rows(True)
    coder, rng, rows = precise(coder), np.random.default_rng(1), np.arange(20)
    points[:, 0] = points[:, 0] > 0
    warp = first_warp(points, 0.5)
    bins, rises = Bins(warp.knots, points, rng.random(30)), rises_of(warp.heights)
    heights = bins.heights(rises)
    warped, in_codes = bins.warped(heights, rows), rng.normal(size=(20, 40))
    np.testing.assert_allclose(warped, Warp(warp.knots, heights)(points[rows]), atol=1e-9)
    in_points = coder.gradients(warped, coder.codes(warped), in_codes)[0]
    change = 1e-6 * rng.normal(size=rises.shape)
    up, down = (
        np.sum(in_codes * coder.codes(bins.warped(bins.heights(rises * np.exp(step)), rows)))
        for step in (change, -change)
    )
    expected = np.sum(bins.gradient(heights, rows, in_points) * change)
    assert (up - down) / 2 == pytest.approx(expected, rel=1e-4)


def test_the_predicting_axis_of_two_classes_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 6)), rng.random(200)
    y = X[:, 0] - X[:, 1] ** 3 + rng.logistic(size=200) > 0
    table = fit_standardiser(X, np.ones(200), 0)[1]
    axis = predicting_axes(table, y[:, None] * 1.0, weights, 20.0, True)[:, 0]
    expected = LogisticRegression(tol=1e-10).fit(table.values, y, weights).coef_[0]
    np.testing.assert_allclose(axis / axis[0], expected / expected[0], atol=1e-5)


@pytest.mark.parametrize(("n_columns", "spread"), [(3, 0.01), (8, 0.3), (40, 0.5)])
def test_near_copies_are_found(n_columns, spread):
    rng, rows = np.random.default_rng(0), np.arange(900)
    points = rng.normal(size=(150, n_columns))[rows // 6]
    points += spread * rng.normal(size=points.shape)
    groups = near_copies(points, rows // 6 % 2, True, rows).reshape(150, 6)
    assert np.mean(groups == groups[:, :1]) > 0.9 and len(set(groups[:, 0])) > 75
    as_classes = near_copies(points, rows // 6, True, rows)
    assert np.bincount(as_classes).max() <= 3  # so no class is held out whole


@pytest.mark.parametrize("n_columns", [3, 10])
def test_independent_rows_and_lattices_have_no_near_copies(n_columns):
    rows = np.arange(1024)
    lattice = (rows[:, None] >> np.arange(10)) % 2 * 1.0
    for points in np.random.default_rng(0).normal(size=(1024, n_columns)), lattice:
        assert len(set(near_copies(points, 1 * (points[:, 0] > 0), True, rows))) > 950


def test_missing_values_are_filled_from_the_rest_of_their_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 12)) + 0.05 * rng.normal(size=(500, 12))
    holed = with_holes(X, 0.2)
    standardiser, table = fit_standardiser(holed, np.ones(500), 0)
    truth = standardiser.table(X).values[np.isnan(holed)]
    assert np.std(table.values[np.isnan(holed)] - truth) < 0.2 * np.std(truth)
