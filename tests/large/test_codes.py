"""Lasso and pursuit codes of large dictionaries, against their conditions and scikit-learn's."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

from sklearn_sparse._engines.large import lasso
from sklearn_sparse._engines.large.screen import Screen
from tests.helpers import fixed, optimality_gap, planted, with_holes

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

X, ATOMS = planted(60, 96, 2500, 0.02, density=0.0012)
WIDTHS = np.exp(np.random.default_rng(0).normal(size=len(ATOMS)))


@pytest.mark.parametrize("signed", [False, True])
def test_a_shortlist_holds_the_best_atoms_and_bounds_the_rest(signed):
    rows = np.tile(X, (5, 1))  # enough for several tiles
    lists = Screen(ATOMS, np.ones(len(ATOMS))).shortlists(rows, np.full(len(rows), 40), signed)
    scores = rows @ ATOMS.T / np.linalg.norm(rows, axis=1, keepdims=True)
    for row, atoms, count, floor in zip(scores, lists.atoms, *lists[2:], strict=True):
        row = np.abs(row) if signed else row
        assert 36 <= count <= 40
        assert (
            np.delete(row, atoms[:count]).max() - 1e-6 <= floor <= row[atoms[:count]].min() + 1e-6
        )


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("penalty, widths", [(0.2, "equal"), (0.2, WIDTHS), (0.002, "equal")])
def test_lasso_codes_are_optimal_without_the_slow_method(
    penalty, widths, holes, positive, monkeypatch
):
    monkeypatch.delattr(lasso.fallback, "finish")
    model = fixed(ATOMS, beta=penalty, widths=widths, positive_code=positive)
    rows = with_holes(X[:20], holes)
    assert optimality_gap(model, rows).max() < 1e-7 * penalty


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_atoms_may_have_squares_beyond_the_range_of_float32(scale):
    codes = fixed(scale * ATOMS, beta=0.2 * scale).transform(X)
    np.testing.assert_allclose(codes * scale, fixed(ATOMS, beta=0.2).transform(X), atol=1e-8)


def test_an_atom_that_float32_cannot_tell_from_the_penalty_is_decided_in_float64():
    rows = ATOMS[:50] * (1 + 3e-8 * np.resize([1, -1], 50))[:, None]
    codes = fixed(ATOMS).transform(rows)
    np.testing.assert_allclose(
        codes, np.eye(50, len(ATOMS)) * np.resize([3e-8, 0], 2500), atol=1e-14
    )


@pytest.mark.parametrize("method", ["map", "omp"])
def test_copies_zero_atoms_and_empty_rows(method):
    atoms = np.vstack([np.tile(ATOMS[:5], (400, 1)), np.zeros((10, 96)), ATOMS[5:200]])
    rows = np.vstack([ATOMS[:3] * 5 + ATOMS[10:13], np.zeros(96), np.full(96, np.nan)])
    model = fixed(atoms, beta=2e3, sigma=0.01, transform_method=method)
    codes = model.transform(rows)
    assert not codes[3:].any()
    if method == "map":
        assert optimality_gap(model, rows, codes).max() < 1e-6
    else:
        np.testing.assert_allclose(codes[:3] @ atoms, rows[:3], atol=1e-9)


@pytest.mark.parametrize("holes", [0, 0.2])
def test_pursuit_of_planted_rows_agrees_with_scikit_learn(holes):
    rng = np.random.default_rng(1)
    rows = np.array([[30, -2, 0.1] @ ATOMS[rng.choice(2500, 3, replace=False)] for _ in range(20)])
    rows = with_holes(rows + 1e-3 * rng.normal(size=rows.shape), holes)
    model = fixed(ATOMS * WIDTHS[:, None], transform_method="omp", transform_n_nonzero_coefs=3)
    for row, code in zip(rows, model.transform(rows), strict=True):
        seen = ~np.isnan(row)
        norms = np.linalg.norm(ATOMS[:, seen], axis=1)
        expected = orthogonal_mp(ATOMS[:, seen].T / norms, row[seen], n_nonzero_coefs=3)
        np.testing.assert_allclose(code * WIDTHS, expected / norms, atol=1e-9)


def test_pursuit_of_noise_gives_least_squares_and_leaves_little_more_than_scikit_learn():
    rows = np.random.default_rng(2).normal(size=(60, 96))
    codes = fixed(ATOMS, transform_method="omp", transform_n_nonzero_coefs=20).transform(rows)
    assert np.all(np.count_nonzero(codes, axis=1) == 20)
    residuals = rows - codes @ ATOMS
    assert np.abs(residuals @ ATOMS.T)[codes != 0].max() < 1e-10
    theirs = rows - orthogonal_mp(ATOMS.T, rows.T, n_nonzero_coefs=20).T @ ATOMS
    assert np.sum(residuals**2) < 1.1 * np.sum(theirs**2)


def test_pursuit_stops_at_the_noise():
    model = fixed(ATOMS, sigma=0.025, transform_method="omp")
    codes = model.transform(X)
    assert np.sqrt(np.mean((X - codes @ ATOMS) ** 2, axis=1)).max() <= 0.025
    assert np.count_nonzero(codes) < 3.5 * len(X)


@pytest.mark.parametrize("method", ["map", "omp"])
def test_a_code_depends_neither_on_its_neighbours_nor_on_the_container(method):
    model = fixed(ATOMS, beta=100, sigma=0.03, transform_method=method)
    codes = model.transform(X)
    np.testing.assert_allclose(model.transform(X[7:8]), codes[7:8], atol=1e-9)
    split = model.set_params(sparse_output=True, split_sign=True).transform(X)
    assert split.nnz == np.count_nonzero(codes)
    np.testing.assert_array_equal(split.toarray(), np.maximum(np.hstack([codes, -codes]), 0))


def test_sparse_codes_take_no_gram_matrix_and_no_dense_block():
    rows, atoms = planted(600, 8, 8000, 0.1, density=0.0002)
    model = fixed(atoms, sparse_output=True)
    model.transform(rows[:1])
    tracemalloc.start()
    model.transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6


def test_the_engine_is_kept_until_an_attribute_changes(monkeypatch):
    model, built, build = fixed(ATOMS, beta=0.2), [], Screen.__init__
    before = dict(vars(model))
    codes = model.transform(X)
    monkeypatch.setattr(Screen, "__init__", lambda *given: built.append(build(*given)))
    np.testing.assert_array_equal(model.transform(X), codes)
    assert not built
    assert vars(model).keys() == before.keys()
    used = np.abs(codes).argmax() % len(ATOMS)
    for name, factor in (("components_", -1), ("widths_", 2)):
        getattr(model, name)[used] *= factor
        assert optimality_gap(model, X).max() < 1e-8
    model.beta_ *= 2
    assert optimality_gap(model, X).max() < 1e-8


@pytest.mark.parametrize("n_atoms", [5, len(ATOMS)])
def test_an_estimator_need_not_be_hashable(n_atoms):
    model = fixed(ATOMS[:n_atoms], beta=0.2)
    expected = model.transform(X)
    model.__class__ = type("Comparable", (type(model),), {"__eq__": lambda *pair: False})
    np.testing.assert_array_equal(model.transform(X), expected)


def test_the_engine_goes_with_its_estimator():
    model = fixed(ATOMS)
    kept = weakref.ref(model._model())
    assert kept() is not None
    del model
    gc.collect()
    assert kept() is None
