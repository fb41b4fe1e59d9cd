import pickle
import warnings

import numpy as np
import pytest
from sklearn.base import clone

from sklearn_sparse import SparseCodingImputer, SparseCodingLearner
from sklearn_sparse._data.rows import Rows
from sklearn_sparse._learner.parameters import make_plan
from sklearn_sparse._learner.starting.survey import survey
from tests.helpers import NO_DATA_WARNINGS, matched_cosines, planted

pytestmark = pytest.mark.filterwarnings(NO_DATA_WARNINGS)
X, ATOMS = planted(2000, 16, 8, 0.1, density=0.25)


def with_sentinels(rows, count):
    rows, index = rows.copy(), np.random.default_rng(count).choice(len(rows), count, replace=False)
    rows[index, index % rows.shape[1]] = -9999
    return rows, index


@pytest.mark.filterwarnings("ignore:The likelihood")
@pytest.mark.parametrize(("sigma", "count"), [(0.1, 1), ("scale", 20), ("learn", 20)])
def test_rows_with_a_sentinel_are_counted_and_change_nothing(sigma, count):
    rows, index = with_sentinels(X, count)
    with pytest.warns(UserWarning, match=f"^{count} wild row.*replace it with NaN"):
        model = SparseCodingLearner(8, sigma=sigma, random_state=0).fit(rows)
    clean = SparseCodingLearner(8, sigma=sigma, random_state=0).fit(np.delete(X, index, axis=0))
    for name in ("components_", "mean_", "sigma_", "beta_"):
        np.testing.assert_allclose(getattr(model, name), getattr(clean, name), atol=1e-6)
    assert matched_cosines(model.components_, ATOMS).mean() > 0.99
    assert model.score_samples(rows[index]).max() < -1e4  # they still get their true likelihood


def test_a_stream_leaves_out_wild_rows_too():
    rows = with_sentinels(np.tile(X, (12, 1))[: 256 * 90], 200)[0]
    with pytest.warns(UserWarning, match="^200 wild row"):
        model = SparseCodingLearner(8, random_state=0).partial_fit(rows)
    np.testing.assert_allclose(model.mean_, X.mean(axis=0), atol=0.01)
    assert matched_cosines(model.components_, ATOMS).mean() > 0.97


def surveyed(rows, per_feature=False, weights=None):
    data, sigma = Rows(rows), "scale_per_feature" if per_feature else "scale"
    plan = make_plan(SparseCodingLearner(2, sigma=sigma), data, streaming=False)
    return survey(data, weights, plan)


def n_wild(*arguments, **options):
    return surveyed(*arguments, **options).n_wild


@pytest.mark.parametrize("density", [0.1, 0.25, 1])
@pytest.mark.parametrize("seed", range(5))
def test_long_rows_are_kept_and_set_neither_the_mean_nor_the_spread(seed, density):
    rows = planted(4000, 16, 24, 0.1, density, seed)[0]
    norms, spread = np.linalg.norm(rows, axis=1, keepdims=True), rows.std()
    rows[:8] *= 100 * np.median(norms) / norms[:8]
    found = surveyed(rows)
    assert (found.n_wild, found.rows.n_rows) == (0, 4000)
    assert found.moments.spread == pytest.approx(spread, rel=0.03)
    np.testing.assert_allclose(found.moments.means, rows[8:].mean(axis=0), atol=0.01 * spread)


KINDS = [{}, {"sigma": "learn"}, {"prior": "spike_and_slab", "sigma": "learn"}]


@pytest.mark.parametrize("params", [*KINDS, {"fit_method": "map"}], ids=list)
def test_a_single_huge_row_is_harmless(params):
    rows = X[:200].copy()
    rows[7] = 1e6 * np.random.default_rng(0).normal(size=16)
    clean, model = (
        SparseCodingLearner(8, random_state=0, **params).fit(each) for each in (X[:200], rows)
    )
    assert (model.sigma_, model.beta_) == pytest.approx((clean.sigma_, clean.beta_), rel=0.03)
    assert matched_cosines(model.components_, ATOMS).mean() > 0.98


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_a_few_corrupt_cells_do_not_shield_each_other(fit_method):
    (rows, atoms), rng = planted(4000, 16, 16, 0.1, density=0.2), np.random.default_rng(1)
    rows[np.arange(8), rng.integers(16, size=8)] = rng.uniform(1000, 2000, 8)
    model = SparseCodingLearner(16, fit_method=fit_method, random_state=0).fit(rows)
    assert matched_cosines(model.components_, atoms).min() > 0.9


@pytest.mark.parametrize("params", KINDS, ids=list)
def test_twenty_junk_rows_do_no_harm(params):
    rows = np.tile(X, (2, 1))
    rows[:20] = 100 * np.random.default_rng(1).normal(size=(20, 16))
    model = SparseCodingLearner(8, random_state=0, **params).fit(rows)
    assert matched_cosines(model.components_, ATOMS).min() > 0.98
    assert model.sigma_ < 0.11


@pytest.mark.parametrize(("huge", "saved_after"), [(1024, 1025), (0, 1), (None, 10)])
def test_a_stream_may_be_saved_after_any_row(huge, saved_after):
    rows = np.tile(X, (8, 1))
    if huge is not None:
        rows[huge] *= 1e6
    model = SparseCodingLearner(8, sigma="learn", random_state=0).partial_fit(rows[:saved_after])
    model = pickle.loads(pickle.dumps(model)).partial_fit(rows[saved_after:])
    assert model.sigma_ == pytest.approx(0.1, rel=0.1)
    assert matched_cosines(model.components_, ATOMS).min() > 0.95


@pytest.mark.parametrize("params", KINDS, ids=list)
def test_a_rare_source_150_times_the_rest_gets_an_atom(params):
    rows, atoms = planted(6000, 16, 9, 0.1, density=0.25 * (np.arange(9) < 8), seed=4)
    rows[:20] += np.outer(np.linspace(100, 200, 20) * 4 * rows.std(), atoms[8])
    model = SparseCodingLearner(9, random_state=0, **params).fit(rows)
    assert matched_cosines(model.components_, atoms).min() > 0.99


@pytest.mark.parametrize("fit_method", ["marginal", "map"])
def test_a_loud_minority_leaves_the_other_rows_coded_as_without_it(fit_method):
    rows, is_quiet = X.copy(), np.arange(len(X)) % 50 > 0
    rows[~is_quiet] += 30 * X.std() * np.where(np.arange(16) % 2, 1, -1)
    clean, model = (
        SparseCodingLearner(9, fit_method=fit_method, random_state=0).fit(each)
        for each in (X, rows)
    )
    assert model.sigma_ == pytest.approx(clean.sigma_, rel=0.05)
    errors = [np.std((m.inverse_transform(m.transform(X)) - X)[is_quiet]) for m in (clean, model)]
    assert errors[1] < 1.1 * errors[0]
    assert matched_cosines(model.components_, ATOMS).min() > 0.95


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("share", [0.23, 0.7])
def test_pixels_that_are_placeholders_in_every_band_change_nothing(share):
    is_void = np.random.default_rng(0).random(len(X)) < share
    model = SparseCodingLearner(8, max_iter=12, random_state=0)
    with pytest.warns(UserWarning, match=f"^{is_void.sum()} wild row"):
        model.fit(np.where(is_void[:, None], -9999, X))
    clean = clone(model).fit(X[~is_void])
    np.testing.assert_allclose(model.components_, clean.components_, atol=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_placeholder_in_every_row_is_refused(method):
    with pytest.raises(ValueError, match="Every row of X holds a placeholder"):
        getattr(SparseCodingLearner(2), method)(with_sentinels(X, len(X))[0])


@pytest.mark.parametrize("n_rows", [60, 256, 5000])
@pytest.mark.parametrize("degrees", [1, 2, 30])
@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_are_not_wild(seed, degrees, n_rows):
    rows = planted(n_rows, 12, 8, 0.3, seed=seed, draw=lambda r, size: r.standard_t(degrees, size))[
        0
    ]
    assert n_wild(rows) == n_wild(rows, per_feature=True) == 0


def test_under_noise_per_feature_a_column_is_judged_in_its_own_units():
    rows = X * np.geomspace(1e-3, 1e6, 16)
    rows[:, 1] = np.arange(len(rows)) % 400 == 7  # a rare flag is no sentinel
    rows[:3, 0] = -99
    assert n_wild(rows, per_feature=True) == 3


def test_a_sentinel_is_found_in_a_column_of_rare_flags():
    rows = X.copy()
    rows[:, 0] = np.arange(len(rows)) % 20 == 1
    rows[::100, 0] = -9999
    assert n_wild(rows, per_feature=True) == 20


@pytest.mark.parametrize("seed", range(3))
def test_rare_events_are_not_wild(seed):
    assert n_wild(planted(2000, 10, 4, 0.01, density=0.01, seed=seed)[0]) == 0


@pytest.mark.parametrize("batch_size", [32, 256])
def test_a_burst_of_sentinels_does_not_spoil_a_stream(batch_size):
    rows = X.copy()
    rows[1000:1015, 3] = -9999
    with pytest.warns(UserWarning, match="^15 wild row"):
        model = SparseCodingLearner(8, batch_size=batch_size, random_state=0).partial_fit(rows)
    assert model.sigma_ == pytest.approx(0.035 * 4 * X.std(), rel=0.05)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_warning_names_a_switch_that_keeps_every_row(method):
    rows = with_sentinels(X[:512], 4)[0]
    model = SparseCodingLearner(2, sigma=1.0, beta=1.0, tol=1e3, random_state=0)
    with pytest.warns(UserWarning, match="wild_rows='keep'"):
        getattr(clone(model), method)(rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The columns seem")
        getattr(model.set_params(wild_rows="keep"), method)(rows)
    np.testing.assert_allclose(model.mean_, rows.mean(axis=0))


def with_events(n_rows, count, seed):
    """Gaussian rows, some of which also hold one atom at a size from 4 to 400."""
    rng = np.random.default_rng(seed)
    rows, sizes = rng.normal(size=(n_rows, 16)), 4 * 100 ** rng.random(count)
    rows[rng.choice(n_rows, count, replace=False)] += np.outer(sizes, ATOMS[0])
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_events_too_rare_for_a_sample_to_show_their_range_are_kept(seed):
    assert n_wild(with_events(100_000, 100, seed)) == 0


def test_a_stream_keeps_the_events_that_fit_keeps_and_finds_their_atom():
    rows = with_events(40_000, 400, seed=0)
    assert n_wild(rows) == 0
    model = SparseCodingLearner(4, random_state=0).partial_fit(rows)
    assert np.abs(model.components_ @ ATOMS[0]).max() > 0.99


@pytest.mark.parametrize("is_sentinel", [False, True])
@pytest.mark.parametrize("weight", [1, 2, 50])
def test_weights_count_as_repeated_rows(weight, is_sentinel):
    rows, weights = X[:1000].copy(), np.repeat([weight, 1], [30, 970])
    if is_sentinel:
        rows[:30, 3] = -9999
    else:
        rows[:30] += 300
    expected = 30 if is_sentinel else 0
    assert n_wild(rows, weights=weights.astype(float)) == expected
    assert n_wild(np.repeat(rows, weights, axis=0)) == weight * expected


def test_the_imputer_keeps_a_minority_of_large_rows():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(5, 15, 1000) * np.where(np.arange(1000) < 30, 250, 1)
    rows = np.outer(sizes, [1, 2]) + 0.1 * rng.normal(size=(1000, 2))
    filled = SparseCodingImputer(random_state=0).fit(rows).transform([[2226.5, np.nan]])
    assert filled[0, 1] == pytest.approx(4453, rel=0.01)


def test_sentinels_are_found_in_a_streams_first_batch():
    rows = X.copy()
    rows[10:30, 3] = -9999
    with pytest.warns(UserWarning, match="^20 wild row"):
        model = SparseCodingLearner(8, random_state=0).partial_fit(rows)
    assert model.sigma_ == pytest.approx(0.035 * 4 * X.std(), rel=0.05)


@pytest.mark.parametrize("per_feature", [False, True])
def test_a_sentinel_is_found_where_most_rows_are_zero(per_feature):
    rows = X * (np.arange(len(X)) % 5 == 0)[:, None]
    assert n_wild(rows, per_feature) == 0
    rows[7, 3] = -9999
    assert n_wild(rows, per_feature) == 1


@pytest.mark.parametrize(("unit", "value"), [(None, -999.9), (None, 500), (0.01, -32768)])
def test_a_stream_knows_a_lone_sentinel_by_its_value(unit, value):
    rows = X[:768].astype(np.float32) if unit is None else np.round(X[:768] / unit)
    rows[600, 3] = value
    with pytest.warns(UserWarning, match="^1 wild row"):
        SparseCodingLearner(2, random_state=0).partial_fit(rows)


def test_a_stream_of_whole_numbers_keeps_its_spikes():
    rng = np.random.default_rng(0)
    spikes = (rng.random((2560, 16)) < 0.001) * rng.integers(100, 900, (2560, 16))
    rows = rng.integers(-5, 6, spikes.shape) + spikes
    model = SparseCodingLearner(2, sigma=3, random_state=0).partial_fit(rows)
    assert model._state.moments.n_rows == len(rows)


@pytest.mark.parametrize("per_feature", [False, True])
def test_rounded_readings_that_recur_by_chance_are_no_sentinels(per_feature):
    rows = np.round(10 * X)
    rows[:60, 0] = np.round(np.random.default_rng(0).normal(2000, 5, 60))
    assert n_wild(rows, per_feature) == 0
    rows[:60, 0] = 2000
    assert n_wild(rows, per_feature) == 60


@pytest.mark.parametrize("levels", [[1], [10, 20, 49.9]])
def test_the_levels_of_a_rare_flag_are_no_sentinels(levels):
    rows = X / 100
    rows[:, 0] = 0
    rows[::20, 0] = np.resize(levels, 100)
    assert n_wild(rows) == 0
    rows[::20, 0] = -9999
    assert n_wild(rows) == 100


def test_sentinels_are_found_after_each_column_was_scaled():
    assert n_wild(with_sentinels(X, 100)[0] / np.linspace(1.1, 1.9, 16)) == 100
