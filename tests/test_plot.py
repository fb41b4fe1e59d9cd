import subprocess
import sys
from copy import copy

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sparse import PatchFeatures, PatchRestorer, SparseCodingImputer, SparseCodingLearner
from sklearn_sparse.plot import plot_atoms, plot_events, plot_loss, plot_prior, plot_search
from tests.helpers import planted
from tests.waveforms import helpers as convolution

X = planted(300, 12, 5, 0.3)[0]


@pytest.fixture(scope="module")
def model():
    return SparseCodingLearner(5, split_sign=True, random_state=1).fit(X)


@pytest.mark.parametrize("shape", [(3, 4), (2, 2, 3)])
def test_tiles_hold_the_atoms_row_by_row(model, shape):
    ax = pyplot.subplots()[1]
    assert plot_atoms(model, shape, n_columns=3, ax=ax) is ax
    tile = ax.images[0].get_array()[shape[0] + 1 :, shape[1] + 1 : 2 * shape[1] + 1]
    atom = model.components_[4]
    np.testing.assert_allclose(2 * tile.ravel() - 1, atom / np.abs(atom).max())
    assert len(pyplot.get_fignums()) == 1


def test_curves_follow_the_atoms(model):
    for line, atom in zip(plot_atoms(model).lines, model.components_, strict=True):
        assert np.corrcoef(line.get_ydata(), atom)[0, 1] == pytest.approx(1)


def test_the_prior_is_drawn_over_signed_codes(model):
    ax = plot_prior(model, X)
    s, density = ax.lines[0].get_data()
    np.testing.assert_allclose(density, model.beta_ / 2 * np.exp(-model.beta_ * np.abs(s)))
    heights, edges, _ = ax.patches[0].get_data()
    assert heights[edges[1:] < 0].any()


def test_the_loss_curve_ends_at_the_last_step(model):
    steps, losses = plot_loss(model).lines[0].get_data()
    assert (steps[-1], list(losses)) == (model.n_iter_, model.loss_curve_)


def test_the_heat_map_rings_the_best_cell_of_a_pipeline_search():
    grid = {"sparsecodinglearner__beta": [9, 1], "sparsecodinglearner__sigma": [3, 0.3, "scale"]}
    search = GridSearchCV(make_pipeline(SparseCodingLearner(5, tol=2, random_state=0)), grid, cv=2)
    with pytest.warns(UserWarning, match="Every code"):
        ax = plot_search(search.fit(X))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.3", "3", "scale"]
    ringed = [(text.get_position(), text.get_text()) for text in ax.texts if text.get_bbox_patch()]
    assert ringed == [((0, 0), f"{search.best_score_:.4g}")]


def texts(labels):
    return [label.get_text() for label in labels]


def test_curves_lie_at_the_given_x_in_every_column(model):
    x = np.geomspace(1550, 950, 12)
    assert all(np.array_equal(line.get_xdata(), x) for line in plot_atoms(model, x=x).lines)
    ax = plot_atoms(model, x=x, n_columns=2)
    shift = ax.lines[1].get_xdata()[0] - x[0]
    first, second = np.split(ax.get_xticks(), 2)
    np.testing.assert_allclose(second - shift, first)
    assert texts(ax.get_xticklabels()) == [f"{tick:g}" for tick in first] * 2


def test_atoms_can_be_ordered_by_explained_variance(model):
    ax, shares = plot_atoms(model, order="variance"), model.explained_variance_ratio_
    numbers = [int(label.partition(":")[0]) for label in texts(ax.get_yticklabels())]
    assert list(shares[numbers]) == sorted(shares, reverse=True) and numbers != sorted(numbers)
    for line, atom in zip(ax.lines, model.components_[numbers], strict=True):
        assert np.corrcoef(line.get_ydata(), atom)[0, 1] == pytest.approx(1)


def test_a_tiny_negative_share_is_labelled_as_zero(model):
    model = copy(model)
    model.explained_variance_ratio_ = np.array([-1e-5, 0.25, -0.002, 0.5, 1e-5])
    labels = texts(plot_atoms(model, order="variance").get_yticklabels())
    assert labels == ["3: 50.0%", "1: 25.0%", "4: 0.0%", "0: 0.0%", "2: -0.2%"]


@pytest.mark.filterwarnings("error::UserWarning")  # of a layout that has no room left
def test_long_names_keep_both_ends_on_one_line():
    names = ["first " + "word " * 40 + end for end in "ab"] + ["two\nlines", "x" * 50]
    ax = plot_atoms(np.eye(4), x=names, ax=pyplot.subplots(layout="constrained")[1])
    ax.figure.draw_without_rendering()
    first, second, *others = texts(ax.get_yticklabels())
    assert first.startswith("first word") and first.endswith("word a") and second.endswith("word b")
    assert others == ["two lines", "x" * 50]


def test_a_searched_pipeline_is_drawn_as_its_learner_with_the_tables_names():
    table = pd.DataFrame(100 * X, columns=list("abcdefghijkl"))
    learner = SparseCodingLearner(5, fit_method="map", sparse_output=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), learner, "passthrough")
    search = GridSearchCV(pipeline, {}, cv=2, scoring=lambda *_: 0).fit(table)
    scaler, learner = search.best_estimator_[0], search.best_estimator_[1]
    assert texts(plot_atoms(search).get_yticklabels()) == list(table)
    assert list(plot_loss(search).lines[0].get_ydata()) == learner.loss_curve_
    ours, direct = plot_prior(search, table), plot_prior(learner, scaler.transform(table))
    np.testing.assert_array_equal(ours.patches[0].get_data()[0], direct.patches[0].get_data()[0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_imputers_atoms_do_not_depend_on_the_columns_units():
    sizes = []
    for scales in 1, np.geomspace(1, 1e6, 12):
        table = pd.DataFrame(X * scales, columns=list("abcdefghijkl")).assign(never=np.nan)
        imputer = SparseCodingImputer(random_state=0).fit(table)
        ax = plot_atoms(imputer)
        assert texts(ax.get_yticklabels()) == list(table)[:-1]
        sizes.append(np.abs(ax.images[0].get_array()))
    np.testing.assert_allclose(*sizes, atol=1e-6)
    assert plot_prior(imputer, table).patches[0].get_data()[0].any()


def overlap(labels):
    boxes = [label.get_window_extent() for label in labels]
    return any(box.count_overlaps(boxes) > 1 for box in boxes)


@pytest.mark.parametrize("names", [None, list("abcdefghijkl")])
def test_each_cell_of_many_atoms_lies_at_its_name_and_below_its_number(names):
    atoms = X[:150] / np.abs(X[:150]).max(axis=1, keepdims=True)
    ax = plot_atoms(atoms, x=names)
    ax.figure.draw_without_rendering()
    assert not overlap([*ax.texts, *ax.get_yticklabels()]) and max(ax.figure.get_size_inches()) < 14
    assert texts(ax.texts) == [str(number) for number in range(150)]
    assert texts(ax.get_yticklabels()) == (names or [str(number) for number in range(12)]) * 3
    for number, (atom, label) in enumerate(zip(atoms, ax.texts, strict=True)):
        band, (x, y) = ax.images[number // 64], label.get_position()
        left, _, bottom, top = band.get_extent()
        np.testing.assert_allclose(band.get_array()[:, int(x - left)], atom)
        assert top - 1 < y < top and set(np.arange(top + 0.5, bottom)) <= set(ax.get_yticks())


def test_a_huge_table_shows_its_strongest_columns_and_says_what_is_left_out():
    atoms = np.random.default_rng(0).normal(size=(300, 640))
    atoms[:, ::10] *= 10
    names = [f"word {number}" for number in range(640)]
    ax = plot_atoms(atoms, x=names)
    assert texts(ax.get_yticklabels()) == names[::10] * 2 and len(ax.texts) == 256
    assert ax.get_title() == "the first 256 of 300 atoms"
    assert ax.get_ylabel() == "the strongest 64 of 640 features"


def test_columns_that_are_named_by_numbers_are_the_curves_axis(model):
    wrapper = BaseEstimator()
    wrapper.fit, wrapper.learner_, wrapper.components_ = print, model, np.eye(3)
    wrapper.feature_names_in_ = np.array(["950", "1000.5", "1100"], dtype=object)
    assert plot_atoms(wrapper).lines[0].get_xdata().tolist() == [950, 1000.5, 1100]


def test_a_wrappers_patches_are_drawn_as_tiles(model):
    wrapper = BaseEstimator()
    wrapper.fit, wrapper.learner_, wrapper.patch_shape_ = print, model, (2, 2)
    tiles, expected = plot_atoms(wrapper), plot_atoms(model, (2, 2, 3))
    np.testing.assert_array_equal(tiles.images[0].get_array(), expected.images[0].get_array())


class Peak(BaseEstimator):
    """Scores best at size 4, kind "b" and rate 0.1."""

    def __init__(self, size=4, kind="b", rate=0.1):
        self.size, self.kind, self.rate = size, kind, rate

    def fit(self, X):
        return self

    def score(self, X):
        return -abs(self.size - 4) - 10 * (self.kind != "b") - abs(np.log10(self.rate) + 1) / 8


def test_any_one_or_two_parameters_are_drawn_at_their_best():
    grid = {"size": [8, 2, 4], "kind": ["a", "b"], "rate": [0.1, 1]}
    search = GridSearchCV(Peak(), grid, cv=2).fit(X)
    ax = plot_search(search, "size")
    assert ax.lines[0].get_xydata().tolist() == [[2, -2], [4, 0], [8, -4]]
    assert ax.collections[-1].get_offsets().tolist() == [[4, 0]] and ax.get_xscale() == "log"
    ax = plot_search(search, ["kind", "rate"])
    cells = {text.get_position(): float(text.get_text()) for text in ax.texts}
    assert cells == {(0, 0): -10, (1, 0): 0, (0, 1): -10.12, (1, 1): -0.125}
    assert (ax.get_xlabel(), texts(ax.get_xticklabels())) == ("kind", ["a", "b"])
    for parameters in None, "beta":
        with pytest.raises(ValueError, match=r"one or two of \['kind', 'rate', 'size'\]"):
            plot_search(search, parameters)


def test_a_random_search_on_several_metrics_is_drawn_as_a_scatter():
    ranges = {"rate": stats.loguniform(1e-3, 10), "size": stats.uniform(0, 9)}
    metrics = {"peak": lambda model, X: model.score(X), "other": lambda *_: 0}
    search = RandomizedSearchCV(Peak(), ranges, n_iter=20, cv=2, scoring=metrics, refit="peak")
    ax = plot_search(search.set_params(random_state=0).fit(X))
    points, ring = (each.get_offsets().tolist() for each in ax.collections)
    assert sorted(points) == sorted([p["rate"], p["size"]] for p in search.cv_results_["params"])
    assert ring == [[search.best_params_["rate"], search.best_params_["size"]]]


def test_bad_arguments_are_named(model):
    with pytest.raises(ValueError, match="shape must be"):
        plot_atoms(model, (5, 5))
    with pytest.raises(NotFittedError):
        plot_atoms(SparseCodingLearner())
    with pytest.raises(NotFittedError):
        plot_loss(SparseCodingImputer())
    with pytest.raises(ValueError, match="x must hold 12"):
        plot_atoms(model, x=[1, 2])
    with pytest.raises(ValueError, match="only one of them"):
        plot_atoms(model, (3, 4), x=np.arange(12))
    with pytest.raises(ValueError, match="order='variance' needs"):
        plot_atoms(model.components_, order="variance")
    with pytest.raises(ValueError, match="that holds one, got Pipeline"):
        plot_loss(make_pipeline(StandardScaler()).fit(X))


def test_the_extras_are_not_imported_until_used():
    code = "import sys, sklearn_sparse.plot; print({'matplotlib', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("wrapper", [PatchFeatures, PatchRestorer])
def test_a_model_of_patches_is_drawn_from_its_own_input(wrapper):
    pictures = X.reshape(-1, 5, 12)
    learner = SparseCodingLearner(4, fit_method="map", beta=0.5, sigma=0.3, random_state=0)
    model = wrapper(learner, patch_shape=(3, 4)).fit(pictures)
    assert plot_atoms(model, n_columns=2).images[0].get_array().shape == (7, 9)
    heights, edges, _ = plot_prior(model, pictures).patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_a_wrappers_own_atoms_names_and_losses_come_first(model):
    wrapper = BaseEstimator()
    wrapper.fit, wrapper.learner_, wrapper.components_ = print, model, np.array([[1, -2, 4.0]])
    wrapper.feature_names_in_ = np.array(list("abc"))
    wrapper.loss_curve_, wrapper.n_iter_ = [3, 2, 1], 25
    ax = plot_atoms(wrapper)
    assert texts(ax.get_yticklabels()) == list("abc")
    assert ax.images[0].get_array().ravel().tolist() == [0.25, -0.5, 1]
    assert plot_loss(wrapper).lines[0].get_xydata().tolist() == [[0, 3], [10, 2], [20, 1]]


def test_names_are_drawn_as_text():
    name, other = "cost_$_per_$", r"$\nonsense$"
    grid, metrics = {name: [name, other], other: [1, 2]}, {name: lambda *_: 0}

    class Named(Peak):
        def set_params(self, **params):
            return self

    search = GridSearchCV(Named(), grid, cv=2, scoring=metrics, refit=name).fit(X)
    atoms = plot_atoms(np.eye(2), x=[name, other])
    searches = plot_search(search, name), plot_search(search, [name, other])
    for axis in atoms.yaxis, *(ax.xaxis for ax in searches):
        axis.figure.canvas.draw()  # a formula that cannot be parsed fails here
        assert texts(axis.get_ticklabels()) == [name, other]


@pytest.fixture(scope="module")
def waveforms():
    signals = convolution.small(channels=(2,)).X
    return convolution.learner().fit(signals), signals


def test_waveforms_are_drawn_with_a_curve_for_each_channel(waveforms):
    model, _ = waveforms
    lines = plot_atoms(make_pipeline(model), x=np.arange(24) / 360).lines
    curves = np.reshape([line.get_ydata() for line in lines], (2, 2, 24))
    for curve, atom in zip(curves, model.components_, strict=True):
        assert np.corrcoef(curve.ravel(), atom.T.ravel())[0, 1] == pytest.approx(1)
    with pytest.raises(ValueError, match="Waveforms are drawn as curves"):
        plot_atoms(model, (4, 6))
    with pytest.raises(ValueError, match="fitted SparseCodingLearner"):
        plot_loss(model)


def test_a_stretch_has_the_events_of_the_whole_signal(waveforms):
    model, signals = waveforms
    long = np.tile(signals[1], (12, 1))
    long[9100:9110] = np.nan
    ax, events = plot_events(model, [signals[0], long], 9003, 9600, item=1), model.events([long])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), long[9003:9600, 0])
    assert texts(ax.get_legend().get_texts()) == ["atom 0", "atom 1"]
    for number, dots in enumerate(ax.collections):
        times = events["peak"][events["atom"] == number]
        shown = times[(times >= 9003) & (times < 9600)]
        np.testing.assert_allclose(dots.get_offsets()[:, 0], shown, rtol=0, atol=1e-4)


def test_a_stretch_that_is_not_there_is_refused(model, waveforms):
    for name, value in ("start", 1500), ("start", -1), ("stop", 0.5), ("item", 4):
        with pytest.raises(ValueError, match=name):
            plot_events(*waveforms, **{name: value})
    with pytest.raises(ValueError, match="fitted ConvolutionalLearner"):
        plot_events(model, X)
