"""The flaws of real recordings: each occurrence is still one event, and each source one atom."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from benchmarks.signals import FLAWS, count_matches, flawed_spikes, hats
from sklearn_sparse._waveforms import regression, whitening
from sklearn_sparse._waveforms.products import Activations
from tests.helpers import with_holes
from tests.waveforms.helpers import learner, shifted_atoms, small, with_atoms

pytestmark = pytest.mark.filterwarnings("ignore:.*atoms are unused", "ignore:.*placeholder")
N = 12_000
HAT = hats([40], 3, 80)[24:56]


def assert_one_source(signal, times, tolerance=0.5, **params):
    model = learner(**{"n_components": 3, "atom_length": 32} | params).fit(signal[None])
    events = model.events(signal[None])
    np.testing.assert_allclose(events["peak"], times, atol=tolerance)
    assert model.components_.reshape(model.n_components, -1).any(axis=1).sum() == 1
    return model


@pytest.mark.parametrize(("seed", "n_samples"), [(10, 6000), (11, 20_000)])
@pytest.mark.parametrize("flaw", FLAWS)
def test_each_spike_is_one_event_of_one_atom(flaw, seed, n_samples):
    tolerance = {"between samples": 0.05, "autoregressive": 1}.get(flaw, 0.5)
    assert_one_source(*flawed_spikes(flaw, seed, n_samples), tolerance)


@pytest.mark.parametrize(
    "params",
    [
        *({"positive_code": True}, {"fit_baseline": False}, {"sigma": 0.06}),
        {"n_components": 1, "dict_init": [HAT], "fit_dict": False},
    ],
    ids=lambda params: list(params)[-1],
)
def test_the_noise_is_learned_beside_other_options(params):
    assert_one_source(*flawed_spikes("hum", 12, N), **params)


@pytest.mark.parametrize(("period", "width"), [(10, 1), (20, 2), (36, 3)])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_quick_steady_rhythm_is_not_taken_for_hum(period, width, correlation):
    times = np.arange(40, 3000, period)
    noise = lfilter([1], [1, -correlation], np.random.default_rng(13).normal(0, 0.05, 3040))
    X = [hats(times, width, 3040) + noise]
    model = learner(3, atom_length=10 * width).fit(X)
    events = model.events(X)
    assert count_matches(events["peak"], times, 1.5) == len(times) >= len(events) - 1
    assert not events["atom"].any()
    assert (len(model.noise_filter_) > 1) == (correlation > 0)


@pytest.mark.parametrize("period", [7.2, 20])
def test_a_hum_with_harmonics_is_not_taken_for_events(period):
    signal, times = flawed_spikes("none", 13, 4000)
    phases = 2 * np.pi * np.arange(4000) / period * np.c_[[1, 2, 3]]
    X = [signal + [0.5, 0.2, 0.2] @ np.sin(phases)]
    events = learner(atom_length=32).fit(X).events(X)
    np.testing.assert_allclose(events["peak"][events["log_odds"] > 5], times, atol=0.5)


def test_an_event_between_samples_is_not_split_over_both_sides():
    rng = np.random.default_rng(2)
    times = np.cumsum(rng.uniform(50, 100, 100))
    assert_one_source(hats(times, 2, 8000) + rng.normal(0, 0.05, 8000), times, n_components=1)


def test_holes_in_correlated_noise():
    signal, times = flawed_spikes("hum", 12, N)
    holed = with_holes(signal[None], 0.1)[0]
    assert_one_source(holed, times)
    events = assert_one_source(signal, times).events(holed[None])  # fit saw no hole
    np.testing.assert_allclose(events["peak"], times, atol=0.5)


def test_atoms_are_in_the_signals_units_and_free_of_a_loud_channel():
    signal, times = flawed_spikes("loud channel", 12, N)
    model = assert_one_source(signal * [1e-4, 1e3], times)
    heights = model.events([signal * [1e-4, 1e3]])["amplitude"] * model.components_[0, :, 0].max()
    assert heights.mean() == pytest.approx(1e-4, rel=0.05)


def test_white_noise_is_found_white_and_can_be_assumed():
    signal, times = flawed_spikes("none", 12, N)
    assert assert_one_source(signal, times).noise_filter_.tolist() == [[[1]]]
    hummed = flawed_spikes("hum", 12, 2000)[0][None]
    white, auto = (learner(1, noise=noise).fit(hummed) for noise in ("white", "auto"))
    assert white.noise_filter_.tolist() == [[[1]]] and auto.score(hummed) > white.score(hummed)


def test_a_flat_stretch_is_its_own_baseline():
    signal, times = flawed_spikes("flat start", 12, N)
    assert np.all(assert_one_source(signal, times).baseline(signal[None])[0, : N // 3] == 3)


def test_the_silence_between_clean_waveforms_is_data():
    rng, bump = np.random.default_rng(0), np.hanning(20)
    clean = np.tile(np.pad(bump, 90), 10)[None]
    model = with_atoms(bump[None]).fit(clean + rng.normal(0, 0.05, clean.shape))
    np.testing.assert_allclose(model.events(clean)["amplitude"], np.ones(10), atol=0.01)


def test_a_placeholder_that_fit_never_saw_is_missing():
    signal, times = flawed_spikes("none", 12, N)
    model, spoilt = assert_one_source(signal, times), np.array([signal, signal])
    spoilt[:, 1000:1003] = [[-9999], [np.nan]]
    first, second = model.score_samples(spoilt)
    assert first == pytest.approx(second)


def test_a_rare_large_source_and_a_common_small_one_have_an_atom_each():
    signal, times = flawed_spikes("none", 12, N)
    rare = times[[2, 11, 20]] + 190
    X = (signal + 50 * hats(rare, 1.7, N))[None]
    events = learner(4, atom_length=32).fit(X).events(X)
    peaks = sorted((events["peak"][events["atom"] == k] for k in set(events["atom"])), key=len)
    for found, true in zip(peaks, (rare, times), strict=True):
        np.testing.assert_allclose(found, true, atol=0.5)


def test_alike_sources_of_different_sizes_stay_apart():
    rng, times = np.random.default_rng(0), np.arange(100, N - 100, 100)
    X = (5 * hats(times[::2], 3, N) + hats(times[1::2], 2.4, N) + rng.normal(0, 0.05, N))[None]
    atoms = learner(4, atom_length=32).fit(X).events(X)["atom"]
    assert len(set(atoms[::2])) == len(set(atoms[1::2])) == 1 and atoms[0] != atoms[1]


def test_alike_sources_that_only_the_noise_blurs_stay_apart():
    rng, times = np.random.default_rng(0), np.arange(100, 40_000, 50)
    X = hats(times[::2], 3, 40_100) + hats(times[1::2], 2.3, 40_100) + rng.normal(0, 0.25, 40_100)
    assert learner(atom_length=32).fit(X[None]).components_.any(axis=1).all()


def test_events_in_a_burst_of_noise_are_not_believed():
    signal, times = flawed_spikes("none", 12, N)
    signal[4120:4280] += np.random.default_rng(0).normal(0, 0.4, 160)
    assert_one_source(signal, times)


@pytest.mark.parametrize("seed", range(3))
def test_bursts_louder_than_the_events_do_not_hide_those_elsewhere(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(100, 7900, 100) + rng.integers(-30, 30, 78)
    signal = hats(times, 3, 8000) + rng.normal(0, 0.05, 8000)
    for start in 1050, 3550, 6050:  # each covers two events
        signal[start : start + 200] += rng.normal(0, 1.5, 200)
    events = learner(3, atom_length=32).fit(signal[None]).events(signal[None])
    assert count_matches(events["peak"], times, 0.5) >= 70 and len(events) <= 78


def test_log_odds_are_those_of_the_enumerated_model():
    planted = small(n_signals=1)
    model = with_atoms(planted.waveforms, fit_baseline=False, beta=5, sigma=0.15).fit(planted.X)
    x = planted.X[0, :300]
    events = model.events([x])
    columns = events["atom"] * 319 + events["position"] + 19
    rows = shifted_atoms(planted.waveforms, 300)[columns]
    assert len(rows) > 3 and np.abs(np.triu(rows @ rows.T, 1)).max() > 0.05

    def log_density(scales):
        covariance = 0.15**2 * np.eye(300) + (rows.T * scales**2) @ rows
        return multivariate_normal(cov=covariance).logpdf(x)

    for own, found in zip(np.eye(len(rows)), events["log_odds"], strict=True):
        others = 300 * (1 - own)  # their amplitudes are free
        ratio = log_density(others + model.amplitude_scale_ * own) - log_density(others)
        assert found == pytest.approx(ratio - 5, abs=0.01)


def mixed_noise(n_samples):
    """Two channels that mix an autoregression with coefficient 0.8 and white noise."""
    sources = np.random.default_rng(0).normal(size=(n_samples, 2))
    sources[:, 0] = lfilter([1], [1, -0.8], sources[:, 0])
    return sources @ np.array([[1, 2], [0.3, -0.1]])


@pytest.fixture(scope="module")
def coloured():
    X = mixed_noise(N) + 30 * hats(np.arange(200, N, 400), 3, N)[:, None] * [1, -0.5]
    return with_atoms(HAT[None, :, None] * [1, -0.5], fit_baseline=False).fit(X[None]), X


def test_the_filter_whitens_the_noise(coloured):
    model, _ = coloured
    white = whitening.whiten(mixed_noise(N), model.noise_filter_) / model.sigma_
    pairs = np.c_[white[1:], white[:-1]]
    np.testing.assert_allclose(pairs.T @ pairs / N, np.eye(4), atol=0.06)
    assert np.linalg.det(model.noise_filter_[0]) == pytest.approx(1)


def test_codes_are_optimal_in_the_noises_metric(coloured):
    model, x = coloured[0], coloured[1][100:700]
    taps, codes = model.noise_filter_, model.transform([x]).toarray()[0]
    matrix = sum(np.kron(np.eye(600, k=lag), tap) for lag, tap in enumerate(taps))
    rows = shifted_atoms(model.components_, 600) @ matrix
    slopes = rows @ (x.ravel() @ matrix - codes @ rows) / np.linalg.norm(rows[300]) / model.penalty_
    np.testing.assert_allclose(slopes[codes != 0], np.sign(codes[codes != 0]), atol=1e-6)
    assert codes.any() and np.abs(slopes[40:]).max() < 1 + 1e-6


@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_score_of_noise_is_its_gaussian_density(missing):
    model = with_atoms([HAT], fit_baseline=False, beta=50, sigma=1).fit(50 * HAT[None])
    model.noise_filter_ = np.array([1, -0.7]).reshape(2, 1, 1)
    x = with_holes(lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=(1, 80))), missing)
    seen = ~np.isnan(x[0])
    # Three samples before the signal's start, the noise is unknown: its variance is 10,000.
    decay = 0.7 ** np.arange(3, 83)
    covariance = toeplitz(0.7 ** np.arange(80)) / 0.51 + (1e4 - 1 / 0.51) * np.outer(decay, decay)
    expected = multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(x[0, seen])
    assert model.score(list(x)) == pytest.approx(expected, abs=1e-6)


def test_variances_are_the_diagonal_of_the_inverse():
    rng = np.random.default_rng(0)
    atoms, places = rng.normal(size=(2, 9, 1)), np.sort(rng.choice(40, 12, replace=False))
    events = Activations(places, np.arange(12) % 2, np.ones(12))
    _, factor = regression.fit_amplitudes(np.zeros((50, 1)), np.ones((50, 1)), atoms, events, 0.1)
    rows = shifted_atoms(atoms, 50)[events.atom * 58 + places + 8]
    expected = np.diag(np.linalg.inv(rows @ rows.T + 0.1 * np.eye(12)))
    np.testing.assert_allclose(regression.variances(factor), expected)
