"""Properties that hold under random combinations of the options."""

import re
import warnings

import numpy as np
import pytest
from sklearn.base import clone

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner.parameters import PRIORS
from tests.helpers import planted, with_holes

pytestmark = pytest.mark.filterwarnings(
    "ignore:fit stopped", "ignore:Every code", "ignore:The likelihood"
)

DENSITIES = [name for name in PRIORS if name != "spike_and_slab"]


@pytest.fixture(params=range(54), scope="module")
def case(request):
    """A fitted model, which the tests share and leave as it is, and its rows."""
    rng = np.random.default_rng(request.param)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_atoms = pick(2, 5, 9)
    X, atoms = planted(60, 5, n_atoms, 0.2, density=0.4, seed=request.param)
    given = pick(None, None, np.abs(atoms))
    prior = DENSITIES[request.param % len(DENSITIES)]
    model = SparseCodingLearner(
        n_atoms,
        prior=prior,
        sigma=pick("scale", "learn"),
        fit_method=pick("marginal", "map"),
        transform_method=pick("map", "mean"),
        center=pick("auto", True, False),
        positive_code=pick(False, False, True),
        positive_dict=pick(False, False, True),
        split_sign=pick(False, True),
        dict_init=given,
        fit_dict=given is None or pick(False, True),
        max_iter=8,
        batch_size=pick(16, 256),
        random_state=0,
    )
    X = with_holes(X + 0.5, pick(0, 0, 0.2))
    if request.param >= 36:
        model.set_params(
            sigma=pick("scale", "learn", "scale_per_feature", "learn_per_feature"),
            widths=pick("auto", "learn", "equal"),
            transform_method=pick("map", "mean", "omp"),
        )
    if request.param >= 45:
        model.set_params(prior="spike_and_slab", fit_method="marginal", prune=model.fit_dict)
    return model.fit(X), X


def test_fit_transform_is_fit_then_transform(case):
    model, X = case
    codes = clone(model).fit_transform(X)
    np.testing.assert_array_equal(codes, model.transform(X))
    assert np.isfinite(model.inverse_transform(codes)).all()
    assert np.isfinite(model.sample(3, random_state=0)[0]).all()


def test_rows_are_independent_of_each_other(case):
    model, X = case
    for method in (model.transform, model.score_samples, model.impute):
        together = method(X[:12])
        assert np.isfinite(together).all()
        alone = np.concatenate([method(row[None]) for row in X[:12]])
        np.testing.assert_allclose(alone, together, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-7, 3e5])
def test_results_follow_a_change_of_units(case, factor):
    model, X = case
    scaled = clone(model).fit(factor * X)
    np.testing.assert_allclose(scaled.components_, model.components_, atol=1e-3)
    np.testing.assert_allclose(scaled.transform(factor * X) / factor, model.transform(X), atol=1e-2)
    X = X[:12]  # a score takes long
    jacobian = np.log(factor) * np.isfinite(X).sum(axis=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gaps = scaled.score_samples(factor * X) + jacobian - model.score_samples(X)
    # Where inference does not converge, and says so, its end depends on rounding.
    n_rough = max([int(re.search(r"(\d+) of", str(each.message))[1]) for each in caught] + [0])
    assert np.sum(np.abs(gaps) > 1e-2) <= n_rough
