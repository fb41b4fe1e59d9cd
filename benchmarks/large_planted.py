"""Finding 4,096 planted atoms in 128 features, beside a top-k sparse autoencoder."""

import pickle
import time

from sklearn_sparse import SparseCodingLearner

from . import _autoencoder
from ._large_data import many_atoms, share_found
from ._quick import size
from .report import header, row

N_ATOMS, SPARE = size(4096, 32), size(5000, 40)
SPIKE = {"prior": "spike_and_slab", "prune": True, "center": False}
FITS = {
    "MAP": {"n_components": N_ATOMS, "fit_method": "map", "positive_code": True, "center": True},
    "default": {"n_components": N_ATOMS},
    "spike and slab, from 5,000 atoms": {"n_components": SPARE, "sigma": "learn", **SPIKE},
}
TRIALS = [(8, 1e-3), (8, 4e-3), (8, 1.6e-2), (16, 4e-3)]  # the autoencoder's k and rate
TRIAL_SECONDS, SECONDS = size(20, 0.05), size(150, 0.2)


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

    trials = {
        each: found(_autoencoder.train(X, N_ATOMS, *each, TRIAL_SECONDS)[0]) for each in TRIALS
    }
    best = max(trials, key=trials.get)
    curve = _autoencoder.train(X, N_ATOMS, *best, SECONDS, found)[1]
    row("autoencoder", *summary(curve), f"k and rate {best}, from {trials}")
    print(*(f"{seconds:.0f} s: {share:.1%}" for seconds, share in curve), sep=", ")


def main():
    # No constant of the library was chosen on this seed.
    X, truth = many_atoms(size(200_000, 600), size(128, 32), N_ATOMS, size(8, 3), seed=100)
    header("Planted atoms", "Method", "Found", "s to 95%", "s to its best", "s in all", "Notes")
    ours(X, truth)
    theirs(X, truth)
