"""
Learn from a stream, or with Dask
=================================

``partial_fit`` learns from pieces of any size, and ``fit`` reads a Dask array in batches. The
second part needs the ``dask`` extra.
"""

import dask.array as da
import numpy as np
from matplotlib import pyplot

from sklearn_sparse import SparseCodingLearner

rng = np.random.default_rng(0)
atoms = rng.normal(size=(12, 16))


def read(count):
    codes = rng.laplace(size=(count, 12)) * (rng.random((count, 12)) < 0.2)
    return codes @ atoms + 0.3 * rng.normal(size=(count, 16))


X_test, sizes = read(500), rng.integers(500, 1500, size=80)
model = SparseCodingLearner(12, sigma="learn", random_state=0)
scores = [model.partial_fit(read(size)).score(X_test) for size in sizes]

# %%
# Every step reads from the chunks, so persist them if they fit in memory. With a
# ``distributed.Client``, the same lines run on its cluster.

X = da.from_array(read(40_000), chunks=(10_000, -1)).persist()
model = SparseCodingLearner(12, sigma="learn", random_state=0).fit(X)
rebuilt = model.inverse_transform(model.transform(X))  # lazy
print(f"The codes leave {((X - rebuilt).var() / X.var()).compute():.1%} of the variance.")

figure, ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(np.cumsum(sizes), scores, label="partial_fit on the stream")
ax.axhline(model.score(X_test), color="C1", linestyle="--", label="fit on the Dask array")
ax.set(xlabel="rows seen", ylabel="held-out log-likelihood")
ax.legend()
pyplot.show()
