"""
Features for a linear model
===========================

``SparseCodingFeatures`` trains its atoms for the labels, so that a linear model can draw curved
boundaries. It needs no settings and no scaler.
"""

from matplotlib import pyplot
from sklearn.datasets import load_wine, make_moons
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingFeatures
from sklearn_sparse.plot import plot_atoms

X, X_test, y, y_test = train_test_split(*make_moons(800, noise=0.2, random_state=0), random_state=0)
models = {
    "the columns": LogisticRegression(),
    "the features": make_pipeline(SparseCodingFeatures(random_state=0), LogisticRegression()),
}
figure, axes = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    accuracy = model.fit(X, y).score(X_test, y_test)
    DecisionBoundaryDisplay.from_estimator(model, X, eps=0.3, cmap="RdBu", alpha=0.5, ax=ax)
    ax.scatter(*X_test.T, c=y_test, cmap="RdBu", edgecolors="white")
    ax.set_title(f"on {name}: {accuracy:.1%} right")

# %%
# For a table, ``plot_atoms`` shows which columns each feature responds to.

wine = load_wine()
features = SparseCodingFeatures(random_state=0).fit(wine.data, wine.target)
plot_atoms(features, x=wine.feature_names)
pyplot.show()
