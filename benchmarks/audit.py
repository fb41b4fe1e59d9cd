"""score against annealed importance sampling, on models learned from real patches."""

import numpy as np

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from ._quick import size
from .datasets import whitened_patches
from .report import cpu_timed, header, row

PRIORS = (
    "gaussian",
    "logcosh",
    "laplace",
    "generalized_gaussian",
    "cauchy",
    "pareto",
    "spike_and_slab",
)


def main():
    train, test, _ = whitened_patches(size(20_000, 300), size(80, 3))
    header(
        "128 atoms on whitened 8 × 8 patches, 80 held-out rows",
        "Prior",
        "score",
        "AIS",
        "score − AIS",
        "Mean absolute difference",
        "AIS's error on one row",
        "Fit (s)",
    )
    for prior in PRIORS:
        seconds, model = cpu_timed(
            SparseCodingLearner(size(128, 8), prior=prior, random_state=0).fit, train
        )
        scores = model.score_samples(test)
        # The score under spike and slab is itself 300 steps of AIS.
        n_steps = size(3000 if prior == "spike_and_slab" else 300, 10)
        estimates, errors = ais_log_likelihood(
            model, test, n_chains=8, n_steps=n_steps, random_state=0
        )
        gaps = scores - estimates
        row(
            prior,
            f"{scores.mean():.2f}",
            f"{estimates.mean():.2f}",
            f"{gaps.mean():+.2f} ± {gaps.std() / np.sqrt(len(gaps)):.2f}",
            f"{np.abs(gaps).mean():.2f}",
            f"{errors.mean():.2f}",
            f"{seconds:.0f}",
        )
