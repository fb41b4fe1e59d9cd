"""The parts of non-negative data, and their amounts, on planted mixtures."""

import numpy as np
import pytest

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._vectors import normalised
from tests.helpers import matched_cosines, with_holes

CHANNELS = np.linspace(0, 1, 40)
SPECTRA = 0.2 + 1 / (1 + ((CHANNELS - np.linspace(0.1, 0.9, 5)[:, None]) / 0.1) ** 2)


def learner(n_parts, **params):
    positive = {"positive_code": True, "positive_dict": True}
    return SparseCodingLearner(n_parts, sigma="learn", random_state=0, **positive, **params)


def worst_degrees(model, parts):
    cosines = matched_cosines(model.components_, normalised(parts)[0])
    return np.degrees(np.arccos(min(cosines.min(), 1)))


def mixtures(parts, present, n_rows=400):
    rng, shape = np.random.default_rng(0), (n_rows, len(parts))
    amounts = rng.exponential(size=shape) * (rng.random(shape) < present)
    return amounts @ parts + 0.02 * rng.normal(size=(n_rows, len(CHANNELS))), amounts


def varying_mixtures():
    rng, parts = np.random.default_rng(0), SPECTRA[::2] * [[0.1], [1], [1]]
    ripples = np.cos(np.outer(np.arange(1, 5), np.pi * CHANNELS))
    variants = parts * (1 + 0.05 * rng.normal(size=(1000, 3, 4)) @ ripples)
    X = np.einsum("ij,ijk->ik", rng.dirichlet([0.2] * 3, 1000), variants)
    return X + 0.002 * rng.normal(size=X.shape), parts


@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_dark_part_is_found_among_parts_that_vary(holes):
    X, parts = varying_mixtures()
    model = learner(3).fit(with_holes(X, holes))
    assert worst_degrees(model, parts) < 7  # even its purest rows hold some of the bright ones


def test_parts_that_vary_are_not_spread_by_a_second_fit():
    X, _ = varying_mixtures()
    model = learner(3, warm_start=True).fit(X)
    first = model.components_.copy()
    assert worst_degrees(model.fit(X[1:]), first) < 1
    assert worst_degrees(learner(3, dict_init=first).fit(X), first) < 1


def test_a_rare_dense_dye_is_found():
    rng, dyes = np.random.default_rng(0), np.array([[0.65, 0.7, 0.29], [0.27, 0.57, 0.78]])
    amounts = rng.exponential(size=(10_000, 2))
    amounts[:, 1] *= 15 * (rng.random(10_000) < 0.003)
    X = amounts @ dyes + 0.05 * rng.normal(size=(10_000, 3))
    assert worst_degrees(learner(2).fit(X), dyes) < 2


@pytest.mark.parametrize("present", [0.5, 1])
def test_a_known_spectrum_gets_its_amounts(present):
    X, amounts = mixtures(SPECTRA[:3], present)
    given = SPECTRA[:3] * [[1], [0], [0]]
    model = learner(3, dict_init=given, fit_dict=[False, True, True], transform_method="refit")
    errors = model.fit_transform(X)[:, 0] - amounts[:, 0]
    assert np.linalg.norm(errors) < 0.08 * np.linalg.norm(amounts[:, 0])


def test_pruning_counts_the_parts():
    model = learner(9, prior="spike_and_slab", prune=True).fit(mixtures(SPECTRA, 0.4, 1000)[0])
    assert model.n_components_ == 5
    assert worst_degrees(model, SPECTRA) < 3
