"""`fit` on unit-norm 8 × 8 patches, on Fashion-MNIST, on a tiny table and on sparse text."""

import warnings
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, wait
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from . import peers
from ._large_data import glosses
from ._quick import few, size
from .datasets import fashion_mnist, planted, unit_patches
from .report import header, race, row, timed
from .speed import objective

REPEATS = 3


def learner(n_atoms=256, **params):
    return SparseCodingLearner(size(n_atoms, 8), random_state=0, **params)


def beside_spams(name, models, train, test, theirs, repeats):
    """The first model races SPAMS. The others are timed once."""
    ours, spams = np.zeros((2, len(models))), np.zeros(2)
    for i, threads in enumerate((1, 2)):
        fits = [partial(model.set_params(n_jobs=threads).fit, train) for model in models]
        ours[i, 0], spams[i] = race(fits[0], partial(theirs, threads=threads), repeats=repeats)[0]
        ours[i, 1:] = [timed(fit)[0] for fit in fits[1:]]
    for model, (one, two) in zip(models, ours.T, strict=True):
        audit = ais_log_likelihood(
            model, test[:20], n_chains=4, n_steps=size(250, 10), random_state=0
        )[0]
        row(
            f"{name}, {model.prior}, {model.n_components}",
            f"{one:.1f}",
            f"{one / spams[0]:.2f}",
            f"{two / spams[1]:.2f}",
            f"{one / two:.2f}",
            f"{model.score(test):.2f}",
            f"{model.score(test[:20]) - audit.mean():+.2f}",
        )


def marginal_fits(train, test):
    header(
        "fit beside 150 SPAMS steps with 256 atoms",
        "Rows, prior, atoms",
        "Seconds",
        "÷ SPAMS's time",
        "The same on two threads",
        "Speed-up of two threads",
        "Held-out score",
        "score − AIS",
    )
    models = [learner(), learner(128, prior="pareto"), learner(128, prior="cauchy")]
    theirs = partial(peers.spams_atoms, train, size(256, 8), 0.15)
    beside_spams("patches", models, train, test, theirs, REPEATS)

    train, test = np.split(fashion_mnist()[0][:3300], [size(3000, 100)])
    centred = train - train.mean(axis=0)
    centred /= np.sqrt(np.mean(np.sum(centred**2, axis=1)))
    theirs = partial(peers.spams_atoms, centred, size(256, 8), 0.05)
    beside_spams("Fashion-MNIST", [learner()], train, test, theirs, 1)


def tiny_steps():
    """A step on so few rows is nearly all Python."""
    header("8 atoms on 16 rows of 12 features", "fit_method", "Milliseconds a step")
    X, n_steps = planted(16, 12, 8, 0.3)[0], size(300, 10)
    for method in ("marginal", "map"):
        model = learner(8, fit_method=method, dict_init=X[:8], tol=0, max_iter=n_steps)
        row(method, f"{race(partial(model.fit, X))[0][0] / n_steps * 1e3:.2f}")


def sparse_text():
    header("30 steps of 50 atoms on TF-IDF, 2,000 × 5,000", "Input", "Seconds", "Held-out score")
    X = TfidfVectorizer(max_features=5000).fit_transform(glosses()[: size(5000, 200)])
    fits = (partial(learner(50, max_iter=30).fit, rows) for rows in (X[:2000], X[:2000].toarray()))
    for name, seconds, model in zip(("CSR", "dense"), *race(*fits, repeats=REPEATS), strict=True):
        row(name, f"{seconds:.1f}", f"{model.score(X[-100:]):.1f}")


def overheads(train, test):
    header("One way ÷ another", "Work", "Beside", "Ratio", "Seconds")

    def compare(work, beside, *calls):
        (slow, fast), _ = race(*calls, repeats=REPEATS)
        row(work, beside, f"{slow / fast:.2f}", f"{slow:.2f}")

    learned = learner(fit_method="map").fit(train)
    given = learner(fit_method="map", beta=learned.beta_)
    compare(
        "MAP fit, β learned", "that β given", *(partial(m.fit, train) for m in (learned, given))
    )
    model = learner().fit(train)
    holed = np.where(np.random.default_rng(0).random(test.shape) < 0.3, np.nan, test)
    calls = (partial(model.score, rows) for rows in (holed, test))
    compare(f"`score` of {len(test):,} rows, 30% missing", "whole rows", *calls)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
        for copies in (1, 10):
            rows = np.tile(train, (copies, 1))
            remote = da.from_array(rows, (len(rows) // 10, -1)).persist()
            wait(remote)
            calls = (partial(learner().fit, each) for each in (remote, rows))
            compare(f"`fit` on a Dask array of {len(rows):,} rows", "in memory", *calls)


def second_thread(train, many):
    """By turns, and apart from SPAMS, whose idle threads keep spinning for a while."""
    header("Two threads beside one", "Fit", "Seconds on one", "Speed-up")
    lasso = {"beta": 0.15, "sigma": 1, "center": False, "fit_method": "map"}
    for name, rows, params in (("default", train, {}), ("MAP", many, lasso)):
        fits = (partial(learner(n_jobs=threads, **params).fit, rows) for threads in (1, 2))
        (one, two), _ = race(*fits, repeats=3 * REPEATS)
        row(name, f"{one:.2f}", f"{one / two:.2f}")


def map_fit(train, test):
    """Ours stops at the first count of steps that reaches SPAMS's objective, or by itself."""
    header(
        "fit_method='map', beside SPAMS's held-out objective",
        *("Threads", "SPAMS's steps", "Seconds", "Objective"),
        *("Our steps", "Seconds", "Objective", "× SPAMS"),
    )
    settings = {"beta": 0.15, "sigma": 1, "center": False, "fit_method": "map"}
    for threads, their_steps, limits in (
        (1, 50, range(5, 101)),
        (1, 150, range(15, 101)),
        (2, 150, range(15, 101)),
        (1, 150, [learner().max_iter]),
    ):
        theirs = partial(peers.spams_atoms, train, size(256, 8), 0.15, their_steps, threads)
        goal, model = objective(test, theirs(), 0.15), learner(n_jobs=threads, **settings)
        for steps in few(limits):
            reached = objective(test, model.set_params(max_iter=steps).fit(train).components_, 0.15)
            if reached <= goal:
                break
        (ours, spams), _ = race(partial(model.fit, train), theirs, repeats=REPEATS)
        row(
            *(threads, their_steps, f"{spams:.2f}", f"{goal:.5f}"),
            *(model.n_iter_, f"{ours:.2f}", f"{reached:.5f}", f"{spams / ours:.1f}"),
        )


def load_kernels(X):
    for prior in ("laplace", "pareto"):
        learner(prior=prior, max_iter=6).fit(X[:1000]).score(X[:10])


def main():
    warnings.filterwarnings("ignore", "fit stopped at max_iter|Sending large graph")
    X = unit_patches(size(104_000, 340), seed=100)  # no constant of the library was chosen on it
    X, held_out = np.split(X, [size(100_000, 300)])
    train, test = X[:20_000], held_out[:2000]
    load_kernels(train)
    second_thread(train, X)
    with threadpool_limits(2, user_api="openmp"):  # SPAMS sets its own count through numThreads
        marginal_fits(train, test)
        map_fit(X, held_out)
        tiny_steps()
        sparse_text()
        overheads(train, test)
