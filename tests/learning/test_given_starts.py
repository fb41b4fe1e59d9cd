"""Which of the atoms in `dict_init` are kept, replaced and merged."""

import numpy as np
import pytest

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.priors import SpikeAndSlab
from tests.helpers import fixed, matched_cosines, planted, unit_atoms


def test_atoms_that_no_row_uses_are_drawn_afresh():
    """They point at two empty columns, so no gradient would ever move them."""
    rows, atoms = (np.pad(each, ((0, 0), (0, 2))) for each in planted(1000, 10, 6, 0.02, 0.3))
    start = np.vstack([atoms[:4], np.eye(12)[10:]])
    model = SparseCodingLearner(dict_init=start, fit_method="map", random_state=0).fit(rows)
    assert matched_cosines(model.components_, atoms).min() > 0.95


def test_a_given_atom_that_few_rows_use_is_never_drawn_afresh():
    rows, atoms = planted(2000, 10, 6, 0.05, density=np.array([0.4] * 5 + [0.01]))
    cosines = []

    def watch(model):
        cosines.append(model.components_[5] @ atoms[5])

    SparseCodingLearner(dict_init=atoms, fit_method="map", callback=watch, random_state=0).fit(rows)
    assert min(cosines) > 0.6


def test_pruning_merges_twins_that_share_a_sources_rows():
    rng = np.random.default_rng(0)
    atoms = unit_atoms(4, 10, rng)
    rows = fixed(atoms, 1, 0.1, prior=SpikeAndSlab(1.0)).sample(1000, random_state=0)[0]
    twins = np.tile(atoms, (2, 1)) + 0.05 * rng.normal(size=(8, 10))
    model = SparseCodingLearner(
        dict_init=twins, prior="spike_and_slab", sigma="learn", prune=True, random_state=0
    ).fit(rows)
    assert model.n_components_ == 4
    assert matched_cosines(model.components_, atoms).min() > 0.99


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_the_likelihood_does_not_turn_crowded_atoms_away_from_their_sources():
    rng = np.random.default_rng(0)
    atoms, rates = unit_atoms(28, 8, rng), (np.arange(28) + 2.0) ** -0.8
    is_active = rng.random((2000, 28)) < 1.5 * rates / rates.sum()
    rows = is_active * (0.3 + np.abs(rng.normal(size=(2000, 28)))) @ atoms
    model = SparseCodingLearner(dict_init=atoms, tol=0, max_iter=150, batch_size=256)
    model.set_params(random_state=0).fit(rows + 0.03 * rng.normal(size=rows.shape))
    assert np.sum(model.components_ * atoms, axis=1).mean() > 0.93
