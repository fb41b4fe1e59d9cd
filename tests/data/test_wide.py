import tracemalloc

import numpy as np
import pytest

from sklearn_sparse import SparseCodingLearner
from tests.helpers import planted, with_holes


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize(
    "params",
    [{}, {"fit_method": "map"}, {"prior": "spike_and_slab", "sigma": "learn_per_feature"}],
    ids=list,
)
def test_a_wide_table_needs_a_few_times_its_own_memory(params):
    X = with_holes(planted(100, 10_000, 5, 0.001)[0], 1e-4)
    model = SparseCodingLearner(5, max_iter=6, random_state=0, **params)
    model.fit(X[:, :300])  # compiling is not what is measured
    tracemalloc.start()
    codes = model.fit(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes
    assert np.nanvar(X - model.inverse_transform(codes)) < 0.5 * np.nanvar(X)


def test_too_many_features_for_the_atoms_are_refused_at_once():
    with pytest.raises(ValueError, match="50000 atoms of 50000 features would need"):
        SparseCodingLearner().fit(np.zeros((2, 50_000)))


def test_rare_holes_in_wide_rows_hardly_change_the_fit():
    X = planted(100, 400, 3, 0.05)[0] + 7
    whole, holed = (
        SparseCodingLearner(3, sigma="learn", random_state=0).fit(rows)
        for rows in (X, with_holes(X, 0.008))
    )
    assert holed.sigma_ == pytest.approx(whole.sigma_, rel=0.005)
    assert holed.score(X) == pytest.approx(whole.score(X), abs=0.3)
