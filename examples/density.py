"""
Score anomalies
===============

A fitted learner is a probability model of rows. This one has seen only the digits 0 to 4, so
other digits tend to score low.
"""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sklearn_sparse import SparseCodingLearner

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = SparseCodingLearner(24, sigma="learn", random_state=0).fit(X[y < 5])
scores, is_known = model.score_samples(X_test), y_test < 5
print(f"Area under the ROC curve: {roc_auc_score(is_known, scores):.2f}")

figure, ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
bins = np.histogram_bin_edges(scores, 40)
ax.hist(scores[is_known], bins, alpha=0.6, label="held-out digits 0 to 4")
ax.hist(scores[~is_known], bins, alpha=0.6, label="digits 5 to 9")
ax.set(xlabel="log-likelihood", ylabel="digits")
ax.legend()
pyplot.show()
