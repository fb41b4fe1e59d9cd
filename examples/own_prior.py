"""A prior of your own, as a function and as a class, judged by held-out likelihood."""

import numpy as np

from sklearn_sparse import SparseCodingLearner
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


def main(n_rows=6000):
    truth = SparseCodingLearner(
        prior=Hyperbolic(4.0), beta=1, sigma=0.3, dict_init=np.eye(5, 8), fit_dict=False
    )
    X, X_test = np.split(truth.fit(np.zeros((1, 8))).sample(n_rows, random_state=0)[0], 2)
    for prior in ("gaussian", "laplace", CustomPrior(hyperbola), Hyperbolic()):
        model = SparseCodingLearner(5, prior=prior, sigma="learn", random_state=0).fit(X)
        print(f"{type(model.prior_).__name__:12} {model.score(X_test):.3f} nats a row")
    print(f"{'the truth':12} {truth.score(X_test):.3f}")


if __name__ == "__main__":
    main()
