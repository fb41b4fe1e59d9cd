"""Codes, events, baselines and scores for given atoms, against dense algebra."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import cauchy, multivariate_normal, norm
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse._waveforms import baseline, coder, lasso, search
from sklearn_sparse._waveforms.moves import Prices
from sklearn_sparse._waveforms.products import Activations
from sklearn_sparse._waveforms.strips import make_strip
from tests.helpers import with_holes
from tests.waveforms.helpers import learner, shifted_atoms, small, with_atoms

PLANTED = small()


@pytest.fixture(scope="module")
def model():
    return learner().fit(PLANTED.X + np.sin(np.arange(1500) / 100))


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("channels", "missing"), [((), 0), ((), 0.3), ((3,), 0.2)])
def test_codes_meet_the_optimality_conditions(positive, channels, missing):
    planted = small(1, n_signals=2, n_samples=300, rate=0.03, channels=channels)
    X = with_holes(planted.X, missing)[:, 10:-10]  # events hang over both ends
    atoms = np.concatenate([planted.waveforms, planted.waveforms[:1]])  # with a duplicate
    model = with_atoms(atoms, sigma=0.1, beta=2, noise="white", positive_code=positive).fit(X)
    rows, codes = shifted_atoms(atoms, 280), model.transform(X).toarray()
    rebuilt = (codes @ rows).reshape(X.shape)
    np.testing.assert_allclose(model.inverse_transform(codes), rebuilt, atol=1e-12)
    slopes = np.nan_to_num(X - model.baseline(X) - rebuilt).reshape(2, -1) @ rows.T / 0.2
    assert np.count_nonzero(codes) > 30 and (codes.min() >= 0) == positive
    np.testing.assert_allclose(slopes[codes != 0], np.sign(codes[codes != 0]), atol=1e-7)
    assert (slopes if positive else np.abs(slopes)).max() < 1 + 1e-7


def test_codes_that_are_not_optimal_are_reported(model, monkeypatch):
    monkeypatch.setattr(lasso, "_MOST_MOVES", 1)
    with pytest.warns(ConvergenceWarning, match="4 of 4 signals could not be verified"):
        model.transform(PLANTED.X)


@pytest.mark.parametrize("method", ["events", "transform", "baseline", "score"])
def test_a_search_that_runs_out_of_moves_is_reported(model, monkeypatch, method):
    monkeypatch.setattr(search, "_MOST_MOVES", 1)
    with pytest.warns(ConvergenceWarning, match="4 of 5 signals could not be verified"):
        getattr(model, method)([*PLANTED.X, np.full(1500, np.nan)])


@pytest.mark.filterwarnings("ignore:No waveform stands out")
def test_fit_and_a_score_without_baseline_report_it_too(monkeypatch):
    monkeypatch.setattr(search, "_MOST_MOVES", 1)
    with pytest.warns(ConvergenceWarning, match="last step of fit could not be verified"):
        model = with_atoms(PLANTED.waveforms, fit_baseline=False).fit(PLANTED.X)
    with pytest.warns(ConvergenceWarning, match="4 of 4 signals could not be verified"):
        model.score(PLANTED.X)


@pytest.mark.parametrize("norm", [1 - 1e-7, 1 + 1e-7, 0.9, 1.1])
def test_the_search_ends_whatever_the_atoms_norms(norm):
    """Far above the noise, a rounding error in a norm can make every exchange look like a gain."""
    atoms = norm * PLANTED.waveforms[:, :, None]
    signal = PLANTED.clean[0, :, None]
    strip = make_strip([signal], 20, np.zeros(1), 1e-4)
    events, unfinished = search.search_events(
        strip, atoms, Prices(5.0, 1e-9, False), Activations.none()
    )
    assert not len(unfinished) and strip.residual(events, atoms).std() < 1  # the assumed noise


def test_amplitudes_are_least_squares_and_not_shrunk():
    atoms, X = 2 * PLANTED.waveforms, PLANTED.X[:1, :600]
    model = with_atoms(atoms, fit_baseline=False).fit(PLANTED.X)
    events = model.events(X)
    rows = shifted_atoms(atoms, 600)[events["atom"] * 619 + events["position"] + 19]
    np.testing.assert_allclose(events["amplitude"], np.linalg.lstsq(rows.T, X[0], None)[0], 1e-6)
    events = model.events(PLANTED.X)
    true = PLANTED.amplitudes[events["item"], events["atom"], events["position"].clip(0, 1480)]
    assert np.mean(2 * events["amplitude"][true > 0] - true[true > 0]) == pytest.approx(0, abs=0.04)


def baseline_covariance(model, n_samples):
    """Of a first level, a first slope, and the steps of the slope."""
    t, time = np.arange(n_samples), model.baseline_time_
    ramps = np.maximum(t - 1 - t[:, None], 0) / time**2
    rows = np.vstack([baseline.START_SPREAD * np.array([t * 0 + 1, t / time]), ramps])
    return model.sigma_**2 * rows.T @ rows


def test_the_baseline_is_the_posterior_mean(model):
    rng = np.random.default_rng(0)
    x = with_holes(np.sin(np.arange(200) / 60) + rng.normal(0, 0.03, (1, 200)), 0.3)[0]
    assert not len(model.events([x]))
    seen, covariance = ~np.isnan(x), baseline_covariance(model, 200)
    noisy = covariance[np.ix_(seen, seen)] + model.sigma_**2 * np.eye(seen.sum())
    expected = model.level_ + covariance[:, seen] @ np.linalg.solve(noisy, x[seen] - model.level_)
    np.testing.assert_allclose(model.baseline([x])[0], expected, atol=1e-6)


def log_terms(model, x):
    """log p(x, set of events) for every set there is, with amplitudes and baseline integrated."""
    seen = ~np.isnan(x)
    rows = model.amplitude_scale_ * shifted_atoms(model.components_, len(x))[:, seen]
    rest, mean = model.sigma_**2 * np.eye(len(x)), np.full(seen.sum(), model.level_[0])
    if model.baseline_time_:
        rest += baseline_covariance(model, len(x))
    rest, terms = rest[np.ix_(seen, seen)], []
    for size in range(len(rows) + 1):
        for chosen in map(list, combinations(range(len(rows)), size)):
            density = multivariate_normal(mean, rest + rows[chosen].T @ rows[chosen])
            terms.append(density.logpdf(x[seen]) - size * model.beta_)
    return np.array(terms) - len(rows) * np.log1p(np.exp(-model.beta_))


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("hole", [[], [5]])
def test_the_score_is_a_tight_bound_on_the_enumerated_likelihood(has_baseline, hole):
    atom, rng = np.array([[1, -2, 1]]) / 6**0.5, np.random.default_rng(0)
    sizes = rng.normal(0, 20, 602) * (rng.random(602) < 0.05)
    train = np.convolve(sizes, atom[0], "valid") + rng.normal(0, 0.5, 600)
    model = with_atoms(atom, fit_baseline=has_baseline).fit(train[None])
    for amplitudes in [0] * 9, [0, 0, 0, 20, 0, 0, 0, 0, 0], [0, 0, 15, 0, 0, 0, 0, -25, 0]:
        x = np.convolve(amplitudes, atom[0], "valid") + rng.normal(0, 0.5, 7)
        x[hole] = np.nan
        terms, bound = log_terms(model, x), model.score([x])
        assert bound <= terms.max() + 1e-6
        # One observed sample of the last event could also be the baseline's, and there it is loose.
        if not (has_baseline and hole and amplitudes[7]):
            assert bound > logsumexp(terms) - 1.5
        if not has_baseline:
            assert bound == pytest.approx(terms.max(), abs=1e-8)


def results(model, X):
    events = model.events(X)
    codes = np.concatenate([each.toarray()[0] for each in model.transform(X)])
    places = np.c_[events["item"], events["atom"], events["position"]]
    return places, events["amplitude"], codes, *model.baseline(X), model.score_samples(X)


def test_results_do_not_depend_on_tiles_threads_or_other_signals(model, monkeypatch):
    long = with_holes(small(n_signals=1, n_samples=9000).X + np.sin(np.arange(9000) / 90), 0.05)
    X = [long[0], PLANTED.X[0, :700], PLANTED.X[1, :5]]
    whole = results(model, X)
    assert model.score_samples(X[1:2])[0] == pytest.approx(whole[-1][1], rel=1e-12)
    monkeypatch.setattr(coder, "_CORE_LENGTHS", 50)
    cut = results(model, X)
    monkeypatch.setattr(model, "n_jobs", 2)
    for expected, one_thread, two_threads in zip(whole, cut, results(model, X), strict=True):
        np.testing.assert_allclose(one_thread, expected, atol=1e-6)
        np.testing.assert_array_equal(two_threads, one_thread)


def test_tiles_that_disagree_are_reported(model, monkeypatch):
    monkeypatch.setattr(coder, "_CORE_LENGTHS", 4)
    monkeypatch.setattr(coder, "margin_of", lambda model: 0)
    with pytest.warns(ConvergenceWarning, match="could not be verified"):
        model.events(PLANTED.X[:1])


def test_memory_does_not_grow_with_the_signal(model):
    peaks = []
    for n_samples in 100_000, 400_000:
        X = np.resize(PLANTED.X.astype(np.float32), (1, n_samples))
        tracemalloc.start()
        model.events(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 300_000 * 4  # less than a copy of the added samples


def test_a_signal_with_nothing_observed_has_no_events(model):
    X = [np.full(100, np.nan)]
    assert not len(model.events(X)) and not model.transform(X).nnz
    assert model.score(X) == 0


@pytest.mark.parametrize("sigmas", [1e4, 1e5, -5e5])
def test_a_large_offset_costs_only_the_log_of_its_chance(sigmas):
    planted = small(n_signals=1)
    model = with_atoms(planted.waveforms).fit(planted.X)
    change = model.score(planted.X + sigmas * model.sigma_) - model.score(planted.X)
    chances = 1e-6 * cauchy.pdf(sigmas, scale=1e3), norm.pdf(0, scale=1e3)
    assert change == pytest.approx(np.log(chances[0] / chances[1]), abs=0.2)
