"""scikit-learn's contract, saving, progress and bad input."""

import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.linalg import norm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import ConvolutionalLearner
from tests.waveforms.helpers import learner, small, with_atoms

PLANTED = small(n_signals=2)
X = PLANTED.X


@pytest.fixture(scope="module")
def model():
    return learner().fit(X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ConvolutionalLearner(2, max_iter=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning", "error:X was read as")
def test_a_recording_in_a_column_is_pointed_out():
    column = X[0, :300, None]
    with pytest.warns(UserWarning, match=r"300 signals of 1 sample.*atom_length.*\[None\]"):
        ConvolutionalLearner(1, max_iter=1).fit(column)
    ConvolutionalLearner(1, max_iter=1).fit(column[None])
    ConvolutionalLearner(1, atom_length=1, max_iter=1).fit(column)


def test_a_pipeline_classifies_by_when_a_waveform_occurs():
    y, signals = np.arange(80) % 2, np.random.default_rng(0).normal(0, 0.1, (80, 120))
    for signal, label in zip(signals, y, strict=True):
        signal[20 + 50 * label :][:20] += 2 * PLANTED.waveforms[0]
    pipeline = make_pipeline(learner(1), LogisticRegression()).fit(signals[:50], y[:50])
    assert pipeline.score(signals[50:], y[50:]) == 1
    assert len(pipeline[0].get_feature_names_out()) == pipeline[1].n_features_in_ == 143


def test_a_saved_model_gives_the_same_results_and_holds_only_public_names(model):
    saved = pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(saved).events(X), model.events(X))
    assert pickle.loads(saved).score(X) == model.score(X)
    words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
    assert not [word for word in words if word.startswith("sklearn") and "._" in word]
    assert len(saved) < 3000


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_samples", [100, 1500, 40_000])
def test_a_saved_model_holds_no_stretch_of_the_signal(n_samples):
    signal = small(n_signals=1, n_samples=n_samples, rate=0.02).X
    saved = pickle.dumps(learner().fit(signal))
    assert len(saved) < 3000
    for values in signal[0], signal[0].astype(np.float32):
        assert not any(values[i : i + 2].tobytes() in saved for i in range(n_samples - 1))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_waveform_that_comes_once_is_not_kept():
    signals, secret = X.copy(), 5 * np.random.default_rng(0).normal(size=24)
    signals[0, 700:724] += secret
    atoms = learner(4).fit(signals).components_
    assert max(np.abs(np.correlate(a, secret, "full")).max() for a in atoms) < 0.8 * norm(secret)


def test_unused_places_change_nothing():
    with pytest.warns(UserWarning, match="atoms are unused"):
        some, many = (learner(count).fit(X).events(X) for count in (20, 200))
    np.testing.assert_array_equal(many, some)


def test_a_clone_fits_to_the_same_atoms(model):
    np.testing.assert_array_equal(clone(model).fit(X).components_, model.components_)


def test_given_atoms_stay_as_they_are():
    atoms = 3 * PLANTED.waveforms
    model = clone(with_atoms(atoms)).fit(X)
    np.testing.assert_array_equal(model.components_, 3 * PLANTED.waveforms)
    assert not np.shares_memory(model.components_, model.dict_init)
    assert np.std(model.inverse_transform(model.transform(X)) - PLANTED.clean) < 0.07


def test_progress_is_shown_only_on_request(capsys):
    learner().fit(X).events(X)
    assert capsys.readouterr() == ("", "")
    learner(verbose=1).fit(X).events(X)
    printed = capsys.readouterr().err
    assert "sigma=" in printed and "100%" in printed


ENDLESS = """
import os, signal, threading
from sklearn_sparse._kernels import interrupts
from sklearn_sparse._waveforms import search
from tests.waveforms.helpers import small, with_atoms
signal.signal(signal.SIGINT, signal.default_int_handler)
planted = small(n_signals=1)
model = with_atoms(planted.waveforms).fit(planted.X)
events, compiled = model.events(planted.X), search._search

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    interrupts._LAST_ASKED[:] = [0] * len(interrupts._LAST_ASKED)  # as if a second had passed

def endless(coding, active, candidates, prices):
    coding.moves_left[:] = 10**15
    coding.squared_norms[:] = 0  # so each new event looks like a gain, and is taken out again
    threading.Timer(0.05, press_ctrl_c).start()
    compiled(coding, active, candidates, prices)
    os._exit(1)

search._search = endless
for method in model.fit, model.events, model.transform, model.baseline, model.score:
    try:
        method(planted.X)
    except KeyboardInterrupt:
        print(method.__name__)
search._search = compiled
assert (model.events(planted.X) == events).all()
"""


@pytest.mark.skipif(os.name == "nt", reason="os.kill cannot send Ctrl-C there")
def test_ctrl_c_stops_each_method_within_a_search_and_leaves_the_model_whole():
    command, root = [sys.executable, "-c", ENDLESS], Path(__file__).parents[2]
    printed = subprocess.check_output(command, cwd=root, text=True, timeout=300)
    assert printed.split() == ["fit", "events", "transform", "baseline", "score"]


def test_activations_have_the_indices_that_all_estimators_take(model):
    assert model.transform(X).indices.dtype == np.int32


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not learner(max_iter=1).fit(X).converged_


def test_callbacks_see_each_step_and_can_stop_the_fit():
    pytest.importorskip("sklearn.callback")
    from tests.estimators.test_callbacks import Recorder

    recorder = Recorder(stop_after=2)
    model = learner().set_callbacks(recorder).fit(X)
    step = ["begin ConvolutionalLearner step", "end ConvolutionalLearner step"]
    fit = ["begin ConvolutionalLearner fit", *step, *step, "end ConvolutionalLearner fit"]
    assert recorder.events == ["setup", *fit, "teardown"]
    assert model.n_iter_ == 2 and len(model.events(X))


@pytest.mark.parametrize(
    "params",
    [
        *({"n_components": 0}, {"atom_length": 2.5}, {"atom_length": 1501}, {"beta": -1}),
        *({"sigma": "scale"}, {"positive_code": "yes"}, {"fit_dict": False}, {"max_iter": 0}),
        *(
            {"n_components": 10_000},
            {"noise": "pink"},
            {"tol": -1},
            {"n_jobs": 0},
            {"fit_baseline": None},
            {"verbose": "loud"},
        ),
        *({"dict_init": np.ones(shape)} for shape in [(3, 24), (2, 23), (2, 24, 2), 24]),
        {"dict_init": np.full((2, 24), np.nan)},
    ],
    ids=lambda params: next(iter(params)),
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        learner(**params).fit(X)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[0], r"signal\[None\]"),
        (X.T, "axes .signal, sample."),
        (np.ones((2, 50, 3, 3)), "axes .signal, sample."),
        ([np.ones((50, 2)), np.ones((50, 3))], "equally many channels"),
        ([X[0], X[0, :0]], "0 sample|empty"),
        (np.where(X > 0.5, np.inf, X), "infinity"),
        (X * np.nan, "all of its values are NaN"),
        (np.dstack([X, X * np.nan]), "Channel 1"),
        (X * 1j, "Complex"),
    ],
)
def test_bad_signals_are_refused_and_leave_the_model_as_it_was(model, bad, message):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(bad)
    assert pickle.dumps(model) == before


def test_signals_that_do_not_suit_the_model_are_refused(model):
    with pytest.raises(NotFittedError):
        learner().events(X)
    with pytest.raises(ValueError, match="2 channel"):
        model.events(np.dstack([X, X]))
    with pytest.raises(ValueError, match="infinity"):
        model.events(np.where(X > 0.5, np.inf, X))
    with pytest.raises(ValueError, match=r"list\(X\)"):
        model.transform(X[:, :100])
    with pytest.raises(ValueError, match="Activations must have"):
        model.inverse_transform(np.ones((1, 101)))


def test_signals_of_different_lengths_have_no_column_names():
    model = with_atoms(PLANTED.waveforms).fit([X[0], X[1, :700]])
    with pytest.raises(ValueError, match="different lengths"):
        model.get_feature_names_out()
