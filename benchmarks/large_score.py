"""The time and the error of `score` with 4,096 atoms of a language model's activations."""

import tempfile
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
from sklearn_sparse._engines.ep.engine import ExpectationPropagation
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._model.standard import StandardForm

from ._large_data import activations
from ._quick import size
from .report import cpu_timed, header, row

AUDITED_ROWS, EP_ROWS = 4, 24
AIS_STEPS = {"laplace": size(30, 10), "spike_and_slab": size(250, 10)}


def fits(train):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = SparseCodingLearner(size(4096, 128), max_iter=size(16, 6), random_state=0).fit(
            train
        )
        spike = SparseCodingLearner(
            dict_init=model.components_, prior="spike_and_slab", max_iter=6, random_state=0
        )
        return model, spike.fit(train)


def audit(model, test):
    model.score_samples(test[:1])
    seconds, scores = cpu_timed(model.score_samples, test[:128])
    exact, errors = ais_log_likelihood(
        model, test[:AUDITED_ROWS], n_chains=2, n_steps=AIS_STEPS[model.prior], random_state=0
    )
    gaps = ", ".join(
        f"{a:+.1f} ± {b:.1f}" for a, b in zip(scores[:AUDITED_ROWS] - exact, errors, strict=True)
    )
    row(model.prior, f"{seconds / len(scores) * 1e3:.1f}", f"{scores.mean():.1f}", gaps)


def against_full_ep(model, rows):
    form = StandardForm(model._model())
    full = ExpectationPropagation(form.problem, Request(Task.LIKELIHOOD))
    seconds, found = cpu_timed(full.likelihood, form.standard_rows(rows))
    gaps = model.score_samples(rows) - found.log_density - form.log_jacobian(rows)
    print(
        f"\nAgainst full EP, which takes {seconds / len(rows) * 1e3:.0f} ms a row: "
        f"{gaps.mean():+.2f} on average, and from {gaps.min():+.2f} to {gaps.max():+.2f}."
    )


def measure(train, test):
    header("Scores at 384 × 4,096", "Prior", "ms a row", "Mean score", "Score − AIS, row by row")
    models = fits(train)
    for model in models:
        audit(model, test)
    against_full_ep(models[0], test[:EP_ROWS])
    return models


def main():
    with tempfile.TemporaryDirectory() as folder:
        train, _, test = (np.array(part, np.float32) for part in activations(folder))
    measure(train, test)
