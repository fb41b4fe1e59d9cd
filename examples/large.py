"""
Thousands of atoms
==================

A neural network's activations hold more features than they have dimensions. These made-up rows do
too: each has 64 entries, and is a sum of four of 2,000 hidden atoms.
"""

import numpy as np
from matplotlib import pyplot
from sklearn.preprocessing import normalize

from sklearn_sparse import SparseCodingLearner

rng = np.random.default_rng(0)
hidden = normalize(rng.normal(size=(2000, 64)))
X = rng.normal(0, 0.02, (80_000, 64))
for _ in range(4):
    X += rng.uniform(0.5, 1.5, (len(X), 1)) * hidden[rng.integers(len(hidden), size=len(X))]

model = SparseCodingLearner(
    2400,
    fit_method="map",
    beta=0.3,  # the lasso's penalty is beta * sigma**2
    sigma=1,
    positive_code=True,
    sparse_output=True,
    random_state=0,
).fit(X)
codes = model.transform(X[:1000])  # a CSR matrix
cosines = (hidden @ model.components_.T).max(axis=1)
print(f"A row uses {codes.nnz / 1000:.1f} atoms.")
print(f"{np.mean(cosines > 0.9):.1%} of the hidden atoms have a match above cosine 0.9.")

# %%
# For comparison, the same number of rows match the hidden atoms far less well.

by_rows = (hidden @ normalize(X[:2400]).T).max(axis=1)
figure, ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
bins = np.linspace(0.3, 1, 71)
ax.hist(by_rows, bins, color="0.7", label="2,400 rows")
ax.hist(cosines, bins, alpha=0.8, label="2,400 learned atoms")
ax.set(xlabel="cosine with the best match", ylabel="hidden atoms", yscale="log")
ax.legend(loc="upper left")
pyplot.show()
