"""
Choose settings without labels
==============================

With no scorer, ``GridSearchCV`` maximises the likelihood of held-out rows. These rows come from a
Laplace prior with β = 1, under noise with σ = 0.3.
"""

import numpy as np
from matplotlib import pyplot
from sklearn.model_selection import GridSearchCV

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.plot import plot_loss, plot_prior, plot_search

rng = np.random.default_rng(0)
atoms = rng.normal(size=(6, 10))
atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
X = rng.laplace(size=(3000, 6)) @ atoms + 0.3 * rng.normal(size=(3000, 10))

# %%
# Search the prior's shape, and let each fit learn β and σ.

model = SparseCodingLearner(6, sigma="learn", random_state=0)
shapes = GridSearchCV(model, {"prior": ["gaussian", "laplace", "cauchy"]}, cv=2).fit(X)
best = shapes.best_estimator_
print(f"Learned: {best.prior_}, beta = {best.beta_:.2f}, sigma = {best.sigma_:.2f}")

# %%
# A grid over β and σ finds them too. The codes pile up at zero because they are shrunk, but their
# tails follow the prior.

search = GridSearchCV(model, {"beta": [0.5, 1, 2], "sigma": [0.15, 0.3, 0.6]}, cv=2).fit(X)
print(f"Searched: {search.best_params_}")

figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
plot_search(search, ax=axes[0])
plot_prior(best, X, ax=axes[1])
plot_loss(best, ax=axes[2])
pyplot.show()
