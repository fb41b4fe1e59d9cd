"""Small planted signals, and the model written out as dense matrices."""

import numpy as np

from benchmarks.signals import match, planted_events, recall_and_precision
from sklearn_sparse import ConvolutionalLearner


def small(seed=1, **changes):
    sizes = {"n_signals": 4, "n_samples": 1500, "n_waveforms": 2, "length": 20, "rate": 0.008}
    return planted_events(seed, **sizes | changes)


def learner(n_components=2, **params):
    return ConvolutionalLearner(n_components, **{"atom_length": 24, "random_state": 0} | params)


def with_atoms(atoms, **params):
    return ConvolutionalLearner(len(atoms), dict_init=atoms, fit_dict=False, **params)


def assert_recovered(planted, model, X, share=0.9):
    assert match(planted.waveforms, model.components_)[1].min() > 0.99
    assert min(recall_and_precision(planted, model.components_, model.events(X))) > share


def shifted_atoms(atoms, n_samples):
    """A row for each column of `transform`: the atom at that position, as a flat signal."""
    atoms = np.atleast_3d(atoms)
    length = atoms.shape[1]
    rows = np.zeros((len(atoms), n_samples + length - 1, n_samples + 2 * length, atoms.shape[2]))
    for column in range(rows.shape[1]):
        rows[:, column, column + 1 : column + 1 + length] = atoms
    return rows[:, :, length:-length].reshape(-1, n_samples * atoms.shape[2])
