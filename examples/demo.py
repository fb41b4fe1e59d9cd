"""
Sparse codes in a Pipeline
==========================

Learn 256 atoms of handwritten digits, and search the prior's steepness β and the noise σ for the
classifier that follows. ``make demo`` runs this.
"""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.plot import plot_atoms, plot_search

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
learner = SparseCodingLearner(256, positive_code=True, center=True, random_state=0)
classifier = LogisticRegression(max_iter=1000)
pipeline = Pipeline([("scale", StandardScaler()), ("codes", learner), ("classify", classifier)])

print("Searching beta and sigma. The first run also compiles, for up to half a minute.")
search = GridSearchCV(pipeline, {"codes__beta": [2, 6], "codes__sigma": [0.25, 0.5]}, cv=2)
search.fit(X, y)
codes = search.best_estimator_[:-1].transform(X_test)
print(f"Best: {search.best_params_}")
print(f"A digit uses {np.count_nonzero(codes) / len(codes):.0f} of the 256 atoms.")
print(f"Accuracy on the codes:  {search.score(X_test, y_test):.3f}")
print(f"Accuracy on the pixels: {classifier.fit(X, y).score(X_test, y_test):.3f}")

# %%
# The atoms were learned on standardised pixels, so they are scaled back for the picture.

atoms = search.best_estimator_["codes"].components_ * search.best_estimator_["scale"].scale_
figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
plot_atoms(atoms[:36], (8, 8), ax=left).set_title("36 atoms, as changes to the mean digit")
plot_search(search, ax=right)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/demo.png")
print("The picture is in output/demo.png")
