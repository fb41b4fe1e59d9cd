"""The manual's recipe for a first grid."""

import re
from pathlib import Path

import numpy as np
from sklearn.datasets import make_circles

from sklearn_sparse import SparseCodingLearner

PAGE = (Path(__file__).parents[1] / "docs/choosing.md").read_text(encoding="utf-8")
RECIPE = re.search(r"## A first grid.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]


def search(X, y):
    loading = "X, y = load_iris(return_X_y=True)\n"
    assert loading in RECIPE
    names = {"np": np, "SparseCodingLearner": SparseCodingLearner, "X": X, "y": y}
    exec(RECIPE.replace(loading, ""), names)
    return names["by_accuracy"]


def test_the_recipe_separates_rings_in_12_cells_and_in_any_units():
    X, y = make_circles(200, noise=0.08, factor=0.5, random_state=0)
    plain, scaled = (search(each, y).cv_results_["mean_test_score"] for each in (X, 1000 * X + 500))
    assert len(plain) <= 12 and plain.max() > 0.95
    np.testing.assert_allclose(scaled, plain, atol=0.02)
