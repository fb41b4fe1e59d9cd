"""
A prior of your own
===================

Give a prior's shape as a function or as a class, and judge it by held-out likelihood.
"""

import numpy as np
from matplotlib import pyplot

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.plot import plot_prior
from sklearn_sparse.priors import CustomPrior, Prior


def hyperbola(s):
    return np.hypot(1, s)


class Hyperbolic(Prior):
    """As a class, the shape can have a scale, which is then learned."""

    def __init__(self, scale="learn"):
        self.scale = scale

    def energy(self, s):
        return np.hypot(1, s / self.scale)

    def derivative(self, s):
        return s / self.scale / np.hypot(self.scale, s)


# %%
# Draw rows from a model with that prior, and fit four priors to them. Each title gives the
# held-out log-likelihood.

truth = SparseCodingLearner(
    prior=Hyperbolic(4.0), beta=1, sigma=0.3, dict_init=np.eye(5, 8), fit_dict=False
)
X, X_test = np.split(truth.fit(np.zeros((1, 8))).sample(6000, random_state=0)[0], 2)
print(f"Held-out log-likelihood of the true model: {truth.score(X_test):.3f}")

figure, axes = pyplot.subplots(2, 2, figsize=(8, 6), layout="constrained")
priors = "gaussian", "laplace", CustomPrior(hyperbola), Hyperbolic()
for ax, prior in zip(axes.flat, priors, strict=True):
    model = SparseCodingLearner(5, prior=prior, sigma="learn", random_state=0).fit(X)
    plot_prior(model, X_test, ax=ax)
    ax.set_title(f"{type(model.prior_).__name__}: {model.score(X_test):.3f}")
pyplot.show()
