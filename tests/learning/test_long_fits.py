"""Reports, early stops, continuation and streams."""

import warnings
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner import schedule
from sklearn_sparse._learner.state import Progress
from sklearn_sparse._learner.updates import gradient_ascent
from sklearn_sparse.priors import CustomPrior
from tests.helpers import fixed, hyperbola, matched_cosines, planted

X, ATOMS = planted(2000, 10, 12, 0.1, density=0.2)
STREAM = planted(42_000, 10, 12, 0.1, density=0.2)[0]  # of the same atoms


def learner(**params):
    return SparseCodingLearner(12, random_state=0, **params)


@cache
def shared_fit(n_rows=None, **params):
    return learner(**params).fit(X[:n_rows])


def first_fit():
    return deepcopy(shared_fit())


def test_the_loss_curve_is_the_cross_entropy():
    model = shared_fit(200)
    assert model.converged_
    assert len(model.loss_curve_) == -(-model.n_iter_ // 10) + 1
    assert model.loss_curve_[-1] == pytest.approx(-model.score(X[:200]))
    assert model.loss_curve_[-1] < model.loss_curve_[0] - 0.5


def test_the_loss_curve_of_a_map_fit_is_its_objective():
    model = learner(fit_method="map", beta=2, sigma=0.3).fit(X[:200])
    codes = model.transform(X[:200])
    misfit = np.sum((X[:200] - model.inverse_transform(codes)) ** 2) / (2 * 0.3**2)
    assert model.loss_curve_[-1] == pytest.approx((misfit + 2 * np.abs(codes).sum()) / 200)


@pytest.mark.parametrize(("size", "converged"), [(1e-4, True), (100.0, False)])
def test_wild_changes_that_cancel_do_not_pass_for_convergence(size, converged):
    model = shared_fit(200)
    state = replace(model._state, progress=Progress(2, improvements=(size, -size) * 100))
    assert (
        schedule.review(state, model._read(X[:200], state, False, True)[1]).converged == converged
    )


def test_heavy_tails_let_unused_atoms_narrow_but_not_vanish():
    rng = np.random.default_rng(0)
    rows = rng.standard_t(3, (1000, 6)) * [1, 1, 1, 0, 0, 0] + 0.05 * rng.normal(size=(1000, 6))
    settings = {"dict_init": np.eye(6), "fit_dict": False, "widths": "learn", "tol": 0}
    model = SparseCodingLearner(prior="generalized_gaussian", sigma=0.1, max_iter=150, **settings)
    with pytest.warns(ConvergenceWarning):
        unused = model.set_params(random_state=0).fit(rows).widths_[3:]
    assert 1e-4 < unused.min() <= unused.max() < 0.01  # under the full anchor they stay at 0.037


def test_a_learned_shape_does_not_let_unused_atoms_vanish():
    rng = np.random.default_rng(0)
    codes = rng.laplace(size=(40_000, 6)) * (rng.random((40_000, 6)) < [0.3, 0.3, 0, 0, 0, 0])
    settings = {"dict_init": np.eye(6), "fit_dict": False, "widths": "learn", "random_state": 0}
    model = SparseCodingLearner(prior="cauchy", sigma=0.1, **settings)
    assert model.partial_fit(codes + 0.05 * rng.normal(size=codes.shape)).widths_.min() > 0.01


def test_an_unconverged_fit_warns_once_and_names_the_cure():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model = learner(max_iter=7).fit(X)
    assert (len(caught), model.n_iter_, model.converged_) == (1, 7, False)


def test_a_smaller_tol_takes_more_steps():
    assert learner(tol=0.01).fit(X).n_iter_ > 2 * first_fit().n_iter_


def test_all_zero_codes_warn_once_and_name_beta_and_sigma():
    with pytest.warns(UserWarning, match="beta=1000 and sigma=10") as caught:
        codes = learner(beta=1000, sigma=10).fit_transform(X)
    assert len(caught) == 1
    assert not codes.any()


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_progress_bar(verbose, capsys):
    model = learner(verbose=verbose, tol=2).fit(X[:200])
    out, err = capsys.readouterr()
    assert (f"{model.n_iter_} steps" in err) == bool(verbose)
    assert not out


def test_a_callback_stops_the_fit_and_warm_start_resumes_it_exactly():
    scores = []

    def callback(model):
        scores.append(model.score(X[:5]))
        return model.n_iter_ == 25

    model = learner(callback=callback).fit(X)
    assert (len(scores), model.n_iter_, model.converged_) == (25, 25, False)
    model.set_params(callback=None, warm_start=True).fit(X)
    whole = first_fit()
    np.testing.assert_array_equal(model.components_, whole.components_)
    assert model.loss_curve_ == whole.loss_curve_


def test_ctrl_c_keeps_the_atoms_so_far(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    model = learner(warm_start=True)
    with monkeypatch.context() as patch:
        patch.setattr(gradient_ascent, "update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    assert model.n_iter_ >= 20
    assert not model.converged_
    assert matched_cosines(model.components_, ATOMS).mean() > 0.9
    np.testing.assert_array_equal(model.fit(X).components_, first_fit().components_)


@pytest.mark.parametrize(
    "change",
    [
        {"beta": 3.0},
        {"prior": "cauchy"},
        {"fit_method": "map"},
        {"positive_dict": True},
        {"sigma": "learn"},
    ],
    ids=str,
)
def test_warm_start_takes_up_changed_parameters(change):
    model = first_fit().set_params(warm_start=True)
    steps = model.n_iter_
    model.set_params(**change).fit(X)
    assert model.n_iter_ > steps
    assert model.score(X[:500]) > shared_fit(**change).score(X[:500]) - 0.3
    assert model.beta_ == change.get("beta", model.beta_)
    assert (model.components_.min() >= 0) == ("positive_dict" in change)


@pytest.mark.filterwarnings("ignore:Every code")
@pytest.mark.parametrize(
    "first", [{"sigma": 3}, {"beta": 1000}, {"prior": CustomPrior(hyperbola), "beta": 0.1}]
)
def test_warm_start_recovers_from_a_poor_first_fit(first):
    laplace = CustomPrior(np.abs) if "prior" in first else "laplace"
    model = learner(warm_start=True, tol=1, batch_size=256, **first).fit(X)
    model.set_params(prior=laplace, beta="learn", sigma="scale").fit(X)
    assert model.beta_ == pytest.approx(shared_fit().beta_, rel=0.15)


def test_a_continued_fit_keeps_the_atoms_that_are_now_given():
    model = learner(dict_init=ATOMS, fit_dict=False, warm_start=True).fit(X[:200])
    model.set_params(dict_init=-2 * ATOMS).fit(X[:200])
    np.testing.assert_array_equal(model.components_, -2 * ATOMS)


def test_a_stream_continues_a_fit_that_had_nothing_to_learn():
    model = learner(dict_init=ATOMS, fit_dict=False, beta=2).fit(X + 5)
    score = model.score(X + 5)
    assert model.partial_fit(X[:1] + 5).partial_fit(X[1:2] + 5).score(X + 5) == score


def test_a_stream_warns_of_an_unseen_column_and_of_zero_codes():
    with pytest.warns(UserWarning, match=r"nothing observed in column\(s\) \[3\]"):
        learner().partial_fit(np.where(np.arange(10) == 3, np.nan, X))
    with pytest.warns(UserWarning, match="Every code"):
        learner(beta=1000, sigma=10).partial_fit(X)


def test_a_fit_cannot_continue_with_another_number_of_atoms():
    with pytest.raises(ValueError, match="n_components must stay 12"):
        first_fit().set_params(warm_start=True).set_params(n_components=5).fit(X)


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_a_stream_of_uneven_batches_learns_as_well_as_fit(fit_method):
    train, test = np.split(STREAM + 5, [40_000])
    cuts = np.unique([1, 2, 3, *np.random.default_rng(0).integers(4, 20_000, 150)])
    model = learner(fit_method=fit_method)
    for batch in np.split(train, cuts):
        model.partial_fit(batch)
    whole = learner(fit_method=fit_method).fit(train)
    assert model.score(test) > whole.score(test) - 0.05
    assert matched_cosines(model.components_, ATOMS).mean() > 0.97
    uncut = learner(fit_method=fit_method).partial_fit(train)
    np.testing.assert_array_equal(model.components_, uncut.components_)


def test_a_stream_is_usable_from_its_first_row():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = learner().partial_fit(np.where(np.arange(10) == 3, np.nan, X[:1]))
        assert np.isfinite(model.score(X[:5]))
        assert np.isfinite(model.partial_fit(X[1:300]).transform(X)).all()


def test_a_short_stream_learns_its_noise():
    """It ends within the warm-up, for which `fit` lets sigma wait."""
    model = SparseCodingLearner(6, sigma="learn", random_state=0)
    model.partial_fit(planted(4096, 12, 6, 0.6, density=0.5)[0])
    assert model.sigma_ == pytest.approx(0.6, rel=0.08)


def test_a_bad_batch_leaves_the_stream_as_it_was():
    model = learner().partial_fit(X[:600])
    bad = X.copy()
    bad[-1, 2] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(bad)
    np.testing.assert_array_equal(
        model.partial_fit(X[600:]).components_, learner().partial_fit(X).components_
    )


@pytest.mark.parametrize(
    "params", [{}, {"fit_method": "map"}, {"dict_init": ATOMS, "fit_dict": False}], ids=list
)
def test_tol_zero_runs_all_of_max_iter(params):
    with pytest.warns(ConvergenceWarning):
        model = learner(tol=0, max_iter=400, batch_size=256, **params).fit(X)
    assert model.n_iter_ == 400
    usual = learner(**params).fit(X) if "dict_init" in params else shared_fit(**params)
    if "fit_method" in params:  # the likelihood is not its objective
        assert lasso_objective(model, usual.beta_) < lasso_objective(usual, usual.beta_) + 0.05
    else:
        assert model.score(X) > usual.score(X) - 0.05


def lasso_objective(model, beta):
    coder = fixed(model.components_, beta, model.sigma_)
    codes = coder.transform(X - model.mean_)
    misfit = np.sum((X - model.inverse_transform(codes)) ** 2) / (2 * model.sigma_**2)
    return (misfit + beta * np.abs(codes).sum()) / len(X)


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_a_smaller_tol_does_a_stream_no_harm(fit_method):
    usual, *stricter = (
        learner(sigma="learn", fit_method=fit_method, tol=tol)
        .partial_fit(STREAM[:40_000])
        .score(STREAM[40_000:])
        for tol in (0.1, 1e-4, 0)
    )
    assert min(stricter) >= usual


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_zero_rows_and_copies_in_dict_init_are_replaced(jitter):
    rows, atoms = planted(3000, 16, 18, 0.1, density=1 / 6)
    copies = rows[0] + jitter * np.random.default_rng(0).normal(size=(12, 16))
    model = SparseCodingLearner(dict_init=np.vstack([np.zeros((6, 16)), copies]), random_state=0)
    assert np.sum(matched_cosines(model.fit(rows).components_, atoms) > 0.95) >= 17
