"""scikit-learn's contract, and bad arguments."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
from tests.helpers import planted

X, ATOMS = planted(300, 5, 7, 0.2, density=0.3)


@pytest.fixture(scope="module")
def model():
    return SparseCodingLearner(random_state=0).fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Every code")
@parametrize_with_checks(
    [
        SparseCodingLearner(max_iter=3),  # which is enough to pass through both stages
        SparseCodingLearner(prior="cauchy", sigma="learn", transform_method="mean", max_iter=3),
        SparseCodingLearner(
            fit_method="map", positive_code=True, positive_dict=True, split_sign=True, max_iter=3
        ),
        SparseCodingLearner(prior="spike_and_slab", prune=True, max_iter=7),
        SparseCodingLearner(sigma="learn_per_feature", transform_method="omp", max_iter=3),
    ],
    # Weights and repeated rows give the same batches only in distribution: see test_weights.py.
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "minibatches are random"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("split_sign", [False, True])
def test_pandas_output_names_every_column(split_sign):
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(300) + 50)
    model = SparseCodingLearner(7, split_sign=split_sign, max_iter=6, random_state=0)
    codes = model.set_output(transform="pandas").fit_transform(frame)
    ends = ["_pos", "_neg"] if split_sign else [""]
    assert list(codes) == [f"sparsecodinglearner{j}{end}" for end in ends for j in range(7)]
    assert codes.index.equals(frame.index)
    assert list(model.feature_names_in_) == list("abcde")
    plain = SparseCodingLearner(7, max_iter=6, random_state=0).fit(X)
    np.testing.assert_allclose(
        model.inverse_transform(codes), plain.transform(X) @ plain.components_ + X.mean(0)
    )
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[list("edcba")])


def test_a_pipeline_scores_with_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), SparseCodingLearner(random_state=0)).fit(X)
        assert pipeline.score(X) == pytest.approx(pipeline.score_samples(X).mean())


def test_score_weights_rows(model):
    assert model.score(X[:3], sample_weight=[2, 0, 1]) == pytest.approx(model.score(X[[0, 0, 2]]))
    with pytest.raises(ValueError, match="sample_weight"):
        model.score(X[:3], sample_weight=[1, -1, 1])


@pytest.mark.parametrize("fit_dict", [False, True])
def test_dict_init_survives(fit_dict):
    given = 3 * ATOMS
    model = SparseCodingLearner(dict_init=given, fit_dict=fit_dict, random_state=0).fit(X)
    for kept in (given, model.dict_init, clone(model).dict_init):
        np.testing.assert_array_equal(kept, 3 * ATOMS)
    assert not np.shares_memory(model.components_, given)
    assert np.array_equal(model.components_, given) != fit_dict
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1 if fit_dict else 3)


def test_a_set_beta_acts_as_a_constructed_one(model):
    changed = deepcopy(model).set_params(beta=0.7).fit(X)
    built = SparseCodingLearner(beta=0.7, random_state=0).fit(X)
    np.testing.assert_array_equal(changed.transform(X), built.transform(X))


def test_sigma_defaults_to_a_share_of_a_centred_rows_length():
    model = SparseCodingLearner(random_state=0).fit(X + 3)
    assert model.sigma_ == pytest.approx(0.035 * np.sqrt(X.var(axis=0).sum()))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sigma": 0}, "sigma must be a positive number or 'learn' or 'scale' or .*, got 0"),
        ({"sigma": np.nan}, "sigma must be"),
        ({"sigma": 1e-200}, "sigma within a factor"),
        ({"beta": -1}, "beta must be a positive number or 'learn', got -1"),
        ({"beta": [1, 2]}, "beta must be"),
        ({"beta": 1e300}, "beta=1e.300"),
        ({"prior": "laplase"}, "prior must be one of .'laplace'"),
        ({"n_components": 0}, "n_components must be an integer >= 1 or None"),
        ({"n_components": 2.5}, "n_components must be"),
        ({"n_components": 10**6}, "n_components must be at most 262,144"),
        ({"fit_method": "em"}, "fit_method must be 'marginal' or 'map'"),
        ({"transform_method": None}, "transform_method must be"),
        ({"center": "yes"}, "center must be True or False or 'auto'"),
        ({"split_sign": "no"}, "split_sign must be"),
        ({"positive_code": 1}, "positive_code must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"batch_size": -3}, "batch_size must be"),
        ({"tol": -1}, "tol must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"callback": 3}, "callback must be"),
        ({"verbose": "loud"}, "verbose must be"),
        ({"random_state": "seed"}, "random_state must be"),
        ({"sigma": [1, 2]}, "sigma must hold 5 positive numbers, one for each feature"),
        ({"sigma": [1, 1, 0, 1, 1]}, "sigma must hold.*got values from 0"),
        ({"widths": "free"}, "widths must be 'auto' or 'learn' or 'equal'"),
        ({"widths": [1, np.nan, 1, 1, 1]}, "widths must hold 5 positive"),
        ({"widths": np.ones(5), "sigma": "scale_per_feature"}, "widths cannot be numbers"),
        ({"transform_n_nonzero_coefs": 0}, "transform_n_nonzero_coefs must be"),
        ({"sparse_output": "csr"}, "sparse_output must be"),
        ({"prune": True}, "prune=True needs prior='spike_and_slab'"),
        ({"prior": "spike_and_slab", "prune": True, "widths": np.ones(5)}, "no given widths"),
        ({"prior": "spike_and_slab", "fit_method": "map"}, "fit_method='marginal'"),
        ({"prior": "spike_and_slab", "beta": np.inf}, "beta must be a finite number"),
        ({"fit_dict": False}, "dict_init"),
        ({"dict_init": ATOMS.T}, r"dict_init must be .* shape \(n_components, 5\)"),
        ({"dict_init": ATOMS, "n_components": 3}, r"shape \(3, 5\)"),
        ({"dict_init": ATOMS * np.nan}, "dict_init must be a finite"),
        ({"dict_init": ATOMS, "positive_dict": True}, "no negative entry"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(params, message):
    model = SparseCodingLearner(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transform(X)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.zeros((0, 3)), "X must have at least 1 row"),
        (np.array([[1, 2, np.inf]]), "infinity.*column 2"),
        (
            pd.DataFrame({"a": [1.0, 2], "b": [np.nan] * 2}),
            r"nothing observed in column\(s\) \['b'\]",
        ),
        ([["a", "b"]], "column 0 holds 'a'"),
        (np.ones(4), "2D"),
    ],
)
def test_bad_data_is_named_and_leaves_an_earlier_fit_intact(model, bad, message):
    model = deepcopy(model)
    codes = model.transform(X)
    with pytest.raises(ValueError, match=message):
        model.fit(bad)
    np.testing.assert_array_equal(model.transform(X), codes)
    assert not hasattr(model, "feature_names_in_")


def test_the_other_methods_check_their_arguments(model):
    for call, message in [
        (lambda: model.inverse_transform(X[:, :3]), "5 columns of codes"),
        (lambda: model.sample(0), "n_samples"),
        (lambda: model.impute(X * np.inf), "infinity"),
        (lambda: ais_log_likelihood(model, X, n_chains=1), "n_chains"),
        (lambda: ais_log_likelihood("model", X), "model must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
