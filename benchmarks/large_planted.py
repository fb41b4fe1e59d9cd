"""Finding 4,096 planted atoms in 128 features, beside a top-k sparse autoencoder."""

import pickle
import time

from sklearn_sparse import SparseCodingLearner

from . import _autoencoder
from ._large_data import many_atoms, share_found
from .report import header, row

SPIKE = {"prior": "spike_and_slab", "prune": True, "center": False}
FITS = {
    "MAP": {"n_components": 4096, "fit_method": "map", "positive_code": True, "center": True},
    "default": {"n_components": 4096},
    "spike and slab, from 5,000 atoms": {"n_components": 5000, "sigma": "learn", **SPIKE},
}
TRIALS = [(8, 1e-3), (8, 4e-3), (8, 1.6e-2), (16, 4e-3)]  # the autoencoder's k and rate
TRIAL_SECONDS, SECONDS = 20, 150


def fit(X, truth, params):
    """The model, and pairs of a CPU time and the share found by then."""
    curve, start = [], [time.process_time()]

    def note(model):
        if model.n_iter_ % 5 == 0 or model.converged_:
            now = time.process_time()
            curve.append((now - start[0], share_found(model.components_, truth)))
            start[0] += time.process_time() - now

    model = SparseCodingLearner(random_state=0, callback=note, **params).fit(X)
    curve.append((time.process_time() - start[0], share_found(model.components_, truth)))
    return model.set_params(callback=None), curve


def summary(curve):
    best = max(share for _, share in curve)
    reached = [
        next((f"{seconds:.0f}" for seconds, share in curve if share >= goal), "never")
        for goal in (0.95, best - 0.005)
    ]
    return f"{curve[-1][1]:.1%}", *reached, f"{curve[-1][0]:.0f}"


def ours(X, truth):
    for name, params in FITS.items():
        SparseCodingLearner(**params).partial_fit(X[:10]).transform(X[:1])  # loads the kernels
        model, curve = fit(X, truth, params)
        notes = f"saved in {len(pickle.dumps(model)) / model.components_.nbytes:.1f} × its atoms"
        if "prior" in params:
            notes += f"; {model.n_components_} atoms, {model.activity_.sum():.2f} active"
            notes += f", sigma {model.sigma_:.4f}"
        row(name, *summary(curve), notes)


def theirs(X, truth):
    def found(model):
        return share_found(_autoencoder.atoms(model), truth)

    trials = {each: found(_autoencoder.train(X, 4096, *each, TRIAL_SECONDS)[0]) for each in TRIALS}
    best = max(trials, key=trials.get)
    curve = _autoencoder.train(X, 4096, *best, SECONDS, found)[1]
    row("autoencoder", *summary(curve), f"k and rate {best}, from {trials}")
    print(*(f"{seconds:.0f} s: {share:.1%}" for seconds, share in curve), sep=", ")


def main():
    X, truth = many_atoms(seed=100)  # no constant of the library was chosen on it
    header("Planted atoms", "Method", "Found", "s to 95%", "s to its best", "s in all", "Notes")
    ours(X, truth)
    theirs(X, truth)
