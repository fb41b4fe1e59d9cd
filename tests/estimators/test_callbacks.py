"""scikit-learn's callbacks follow a fit, where it has them."""

import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_sparse import (
    ConvolutionalLearner,
    PatchFeatures,
    PatchRestorer,
    SparseCodingImputer,
    SparseCodingLearner,
)
from tests.helpers import ESTIMATOR_CLASSES, planted, with_holes

callback = pytest.importorskip("sklearn.callback")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:fit stopped at max_iter")
X = planted(100, 5, 3, 0.2)[0]
Y = X[:, 0] > 0


def learner(**params):
    return SparseCodingLearner(3, max_iter=6, random_state=0, **params)


# From scikit-learn 1.10 on, callbacks have base classes, and the monitor has other names.
HAS_BASES = hasattr(callback, "AutoPropagatedCallbackMixin")
BASES = (callback.AutoPropagatedCallbackMixin, callback.FitCallback) if HAS_BASES else ()
SCORING, LOG = ("scoring_train", "train_scores") if HAS_BASES else ("scoring", "data")


class Recorder(*BASES):
    max_propagation_depth = None

    def __init__(self, stop_after=None):
        self.events, self.stop_after = [], stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.estimator_name} {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.estimator_name} {context.task_name}")
        return context.task_name == "step" and context.task_id + 1 == self.stop_after


def events_of_fit(n_steps):
    step = ["begin SparseCodingLearner step", "end SparseCodingLearner step"]
    return ["begin SparseCodingLearner fit", *step * n_steps, "end SparseCodingLearner fit"]


def test_each_step_is_a_task_and_the_result_is_the_same():
    recorder, steps = Recorder(), []
    model = learner(callback=lambda model: steps.append(model.n_iter_)).set_callbacks(recorder)
    np.testing.assert_array_equal(model.fit(X).components_, learner().fit(X).components_)
    assert recorder.events == ["setup", *events_of_fit(6), "teardown"]
    assert steps == [1, 2, 3, 4, 5, 6]


def test_a_callback_can_stop_the_fit():
    recorder = Recorder(stop_after=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert learner().set_callbacks(recorder).fit(X).n_iter_ == 2
    assert recorder.events == ["setup", *events_of_fit(2), "teardown"]


def test_an_error_still_tears_the_callbacks_down():
    recorder = Recorder()
    model = learner(callback=lambda model: 1 / 0).set_callbacks(recorder)
    before = set(vars(model))
    with pytest.raises(ZeroDivisionError):
        model.fit(X)
    assert recorder.events[-1] == "teardown" and set(vars(model)) == before


@pytest.mark.parametrize("weights", [None, np.arange(100.0)])
def test_the_scoring_monitor_scores_every_step_without_labels(weights):
    monitor = callback.ScoringMonitor(**{SCORING: {"score": lambda model, X, y: model.score(X)}})
    expected = []
    model = learner(callback=lambda model: expected.append(model.score(X)))
    model.set_callbacks(monitor).fit(X, sample_weight=weights)
    log = getattr(monitor.get_logs(), LOG)
    logged = [row["score"] for row in log if row["task_name"] == "step"]
    assert logged == expected and len(set(logged)) == 6


def weighted_score(model, X, y, sample_weight=None):
    return {"score": model.score(X, sample_weight=sample_weight)}


@pytest.mark.skipif(HAS_BASES, reason="callbacks ask for their metadata from scikit-learn 1.10 on")
@pytest.mark.parametrize("scoring", [weighted_score, {"score": check_scoring(learner())}])
def test_the_scoring_monitor_gets_the_weights(scoring):
    monitor, weights = callback.ScoringMonitor(scoring=scoring), np.arange(100.0)
    model = learner().set_callbacks(monitor).fit(X, sample_weight=weights)
    logged = [row["score"] for row in monitor.get_logs().data]
    assert model.score(X, sample_weight=weights) in logged and model.score(X) not in logged


def test_callbacks_reach_the_steps_through_a_search_a_pipeline_and_the_imputer():
    recorder = Recorder()
    steps = SparseCodingImputer(learner()), learner(), LogisticRegression()
    search = GridSearchCV(make_pipeline(*steps), {"sparsecodinglearner__sigma": [0.3]}, cv=2)
    search.set_callbacks(recorder).fit(with_holes(X, 0.1), Y)
    ours = [event for event in recorder.events if "SparseCoding" in event]
    imputer = ["begin SparseCodingImputer fit", *events_of_fit(6), "end SparseCodingImputer fit"]
    assert ours == (imputer + events_of_fit(6)) * 3
    assert recorder.events.count("setup") == recorder.events.count("teardown") == 1


def test_the_progress_bar_shows_each_estimator(capsys, monkeypatch):
    pytest.importorskip("rich")
    monkeypatch.setenv("COLUMNS", "200")
    pipeline = make_pipeline(SparseCodingImputer(), learner())
    pipeline.set_callbacks(callback.ProgressBar()).fit(with_holes(X, 0.1))
    shown = capsys.readouterr().out
    assert shown.count("100%") == 3


WITHOUT = """
import sys, numpy, sklearn.base, sklearn.impute, sklearn.pipeline
sys.modules["sklearn.callback"] = None
from sklearn_sparse import PatchFeatures, PatchRestorer, SparseCodingImputer, SparseCodingLearner
X = numpy.random.default_rng(0).normal(size=(30, 2))
model = SparseCodingImputer(SparseCodingLearner(callback=lambda model: model.n_iter_ == 2)).fit(X)
print(hasattr(model, "set_callbacks"), model.learner_.n_iter_)
"""


def test_fitting_works_where_scikit_learn_has_no_callbacks():
    assert subprocess.check_output([sys.executable, "-c", WITHOUT], text=True) == "False 2\n"


@pytest.mark.parametrize("wrapper", [PatchFeatures, PatchRestorer])
def test_callbacks_reach_the_learner_of_patches(wrapper):
    recorder = Recorder()
    signals = np.sin(np.arange(200).reshape(4, 50) / 2) + 0.1 * X.reshape(10, 50)[:4]
    model = wrapper(learner(fit_method="map"), patch_shape=(8,)).set_callbacks(recorder)
    model.fit(signals)
    assert recorder.events.count("end SparseCodingLearner step") == model.learner_.n_iter_ == 6
    assert recorder.events[-2:] == [f"end {wrapper.__name__} fit", "teardown"]


def manuals_recipe():
    page = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    exec(re.search(r"^def loss\(.*?(?=```)", page, re.DOTALL | re.MULTILINE)[0], names := {})
    return names["loss"]


ESTIMATORS = {
    "learner": learner(),
    "imputer": SparseCodingImputer(random_state=0),
    "features": PatchFeatures(learner(fit_method="map"), patch_shape=(3,)),
    "restorer": PatchRestorer(learner(fit_method="map", sigma=0.2), patch_shape=(3,)),
    "waveforms": ConvolutionalLearner(1, dict_init=[[1, -1]], fit_dict=False, max_iter=3),
}
# Any other estimator of the package joins them with its defaults.
ESTIMATORS |= {
    cls.__name__: cls() for cls in ESTIMATOR_CLASSES if cls not in map(type, ESTIMATORS.values())
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_can_be_monitored_and_is_saved_without_the_monitor(name):
    loss = manuals_recipe()
    monitor = callback.ScoringMonitor(**{SCORING: {"loss": loss}})
    model = clone(ESTIMATORS[name]).set_callbacks(monitor).fit(X)
    assert loss(model, X, None) in [row["loss"] for row in getattr(monitor.get_logs(), LOG)]
    saved = pickle.dumps(model)
    assert not re.findall(rb"sklearn\.\w+", saved)
    assert not (pickle.loads(saved).transform(X) != model.transform(X)).sum()


def test_a_wrapped_learners_callbacks_and_requests_are_saved_without_scikit_learns_objects():
    with config_context(enable_metadata_routing=True):
        inner = learner().set_callbacks(recorder := Recorder()).set_fit_request(sample_weight="w")
    model = SparseCodingImputer(inner)
    model.learner_ = clone(inner).fit(X)
    saved, n_events = pickle.dumps(model), len(recorder.events)
    assert not re.findall(rb"sklearn\.\w+|Recorder", saved)
    assert pickle.loads(saved).learner.get_metadata_routing().consumes("fit", ["w"]) == {"w"}
    inner.fit(X)
    assert len(recorder.events) == 2 * n_events  # the original keeps its callback


def test_callbacks_follow_an_unfitted_estimator_to_a_worker():
    sent = pickle.loads(pickle.dumps(learner().set_callbacks(Recorder(stop_after=2))))
    assert sent.fit(X).n_iter_ == 2


@pytest.mark.skipif(not HAS_BASES, reason="callbacks get metadata from scikit-learn 1.10 on")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_takes_validation_rows_exactly_where_it_asks_for_them(name):
    monitor = callback.ScoringMonitor(scoring_val={"score": lambda model, X, y: model.score(X)})
    with config_context(enable_metadata_routing=True, enable_metadata_auto_requests=True):
        model = clone(ESTIMATORS[name]).set_callbacks(monitor)
        routing = model.get_metadata_routing()
        assert not routing.consumes("partial_fit", ["X_val"])
        n_scores = {"learner": 7, "waveforms": 4}
        assert bool(routing.consumes("fit", ["X_val"])) == (name in n_scores)
        if name in n_scores:
            make_pipeline(model).fit(X[:70], X_val=X[70:])
            scores = [row["score"] for row in monitor.get_logs().val_scores]
            assert len(scores) == n_scores[name] and scores[-1] == model.score(X[70:])


def test_an_argument_that_no_callback_asks_for_is_refused():
    with pytest.raises(TypeError, match="sample_weights"):
        learner().fit(X, sample_weights=np.ones(100))
