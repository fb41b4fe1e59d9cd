"""
Fill a table's missing values
=============================

``SparseCodingImputer`` fills each hole from the rest of its row, and says how sure it is. Here a
fifth of a table is hidden.
"""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer

from sklearn_sparse import SparseCodingImputer

table = load_breast_cancer()
is_hidden = np.random.default_rng(0).random(table.data.shape) < 0.2
X = np.where(is_hidden, np.nan, table.data)

imputer = SparseCodingImputer(random_state=0).fit(X)
filled, deviations = imputer.learner_.impute(X, return_std=True)
margins = 1.645 * deviations
is_inside = np.abs(filled - table.data) <= margins
print(f"{is_inside[is_hidden].mean():.0%} of the hidden values lie in their 90% intervals.")

# %%
# Other columns nearly fix a cell's radius, but say less about its texture and its symmetry.

figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.5), layout="constrained")
for ax, column in zip(axes, (0, 1, 8), strict=True):
    cells = is_hidden[:, column], column
    truth = table.data[cells]
    ax.errorbar(truth, filled[cells], margins[cells], fmt=".", ecolor="0.75")
    ax.axline((truth.mean(), truth.mean()), slope=1, color="black", linewidth=0.8)
    ax.set(title=table.feature_names[column], xlabel="hidden value")
axes[0].set_ylabel("filled value, with its 90% interval")
pyplot.show()
