"""Set12 at noise 25, learning from the noisy picture alone.

The settings of both methods were chosen on scikit-image's astronaut and coffee, which are not in
Set12.
"""

from functools import partial

import numpy as np
from scipy.linalg import helmert

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.priors import Pareto

from . import peers
from .images import cut, join, psnr, set12
from .report import header, row, spread, timed

NOISE = 25
# Coordinates that leave out a patch's mean. Subtracting the mean instead would leave a
# direction with no noise in it, which misleads sigma="learn".
AXES = helmert(64)


def ours(sigma, X, seed):
    common = {"center": False, "random_state": seed}
    if sigma == "learn":  # by the likelihood, with everything else learned too
        sigma = SparseCodingLearner(64, prior="cauchy", sigma=sigma, **common).fit(X).sigma_
    model = SparseCodingLearner(
        256, prior=Pareto(0.08 * sigma), beta=1.6, sigma=sigma, fit_method="map", **common
    )
    return model.inverse_transform(model.fit_transform(X)), sigma


def spams(X, seed):
    atoms = peers.spams_atoms(X, 256, 4 * NOISE, seed=seed + 1)
    return peers.spams_omp(X, atoms, 64 * (1.15 * NOISE) ** 2), NOISE


def main(folder):
    header(
        "PSNR in dB", "Picture", "SPAMS with OMP", "Ours, σ given", "Ours, σ learned", "Learned σ"
    )
    results, seconds = [], []
    for seed, (name, clean) in enumerate(set12(folder)):
        patches = cut(clean + NOISE * np.random.default_rng(seed).normal(size=clean.shape))
        means, methods = (
            patches.mean(axis=1, keepdims=True),
            (spams, partial(ours, NOISE), partial(ours, "learn")),
        )
        times, outputs = zip(
            *(timed(method, patches @ AXES.T, seed) for method in methods), strict=True
        )
        results.append([psnr(join(X @ AXES + means, clean.shape), clean) for X, _ in outputs])
        seconds.append(times)
        row(name, *(f"{value:.2f}" for value in results[-1]), f"{outputs[2][1]:.1f}")
    results = np.array(results)
    row("mean", *(f"{value:.2f}" for value in results.mean(axis=0)), "")
    row("less SPAMS", "", *(spread(column - results[:, 0]) for column in results.T[1:]), "")
    row("seconds a picture", *(f"{value:.0f}" for value in np.mean(seconds, axis=0)), "")
