import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.plot import plot_atoms, plot_loss, plot_prior, plot_search
from tests.helpers import planted

X = planted(300, 12, 5, 0.3)[0]


@pytest.fixture(scope="module")
def model():
    return SparseCodingLearner(5, split_sign=True, random_state=0).fit(X)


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
    search = GridSearchCV(make_pipeline(SparseCodingLearner(5, random_state=0)), grid, cv=2)
    with pytest.warns(UserWarning, match="Every code"):
        ax = plot_search(search.fit(X))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.3", "3", "scale"]
    ringed = [(text.get_position(), text.get_text()) for text in ax.texts if text.get_bbox_patch()]
    assert ringed == [((0, 0), f"{search.best_score_:.4g}")]


def test_bad_arguments_are_named(model):
    with pytest.raises(ValueError, match="shape must be"):
        plot_atoms(model, (5, 5))
    with pytest.raises(NotFittedError):
        plot_atoms(SparseCodingLearner())
    with pytest.raises(ValueError, match="both beta and sigma"):
        plot_search(GridSearchCV(model, {"beta": [1]}, cv=2).fit(X))


def test_the_extras_are_not_imported_until_used():
    code = "import sys, sklearn_sparse.plot; print({'matplotlib', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
