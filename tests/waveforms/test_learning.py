"""Learning finds what was planted, with no settings but the atoms' number and length."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.model_selection import GridSearchCV

from benchmarks.signals import planted_events
from sklearn_sparse._waveforms import sampling, updates
from tests.helpers import with_holes
from tests.waveforms.helpers import assert_recovered, learner, small, with_atoms

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PLANTED = small()


@pytest.fixture(scope="module")
def model():
    return learner().fit(PLANTED.X)


@pytest.mark.parametrize("positive", [False, True])
def test_waveforms_events_noise_and_rate_are_found(positive):
    planted = planted_events(20, n_signals=4)
    model = learner(3, atom_length=48, positive_code=positive).fit(planted.X)
    assert_recovered(planted, model, planted.X, 0.95)
    assert model.sigma_ == pytest.approx(0.1, rel=0.02)
    assert np.exp(-model.beta_) == pytest.approx(0.004, rel=0.15)
    assert model.converged_ and not model.joined_lags_.any()
    denoised = model.inverse_transform(model.transform(planted.X)) + model.baseline(planted.X)
    assert np.std(denoised - planted.clean) < 0.06


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_offsets_do_not_matter(model, unit):
    X = unit * (PLANTED.X + 500)
    scaled = learner().fit(X)
    np.testing.assert_allclose(scaled.components_, model.components_, atol=1e-6)
    ours, expected = scaled.events(X), model.events(PLANTED.X)
    np.testing.assert_array_equal(ours["position"], expected["position"])
    np.testing.assert_allclose(ours["amplitude"] / unit, expected["amplitude"], 1e-5)
    assert scaled.score(X) + 1500 * np.log(unit) == pytest.approx(model.score(PLANTED.X))


def test_a_wandering_baseline_does_not_become_an_atom():
    wander = 10 * np.sin(np.arange(1500) / 120 + np.arange(4)[:, None]) + np.c_[[0, 30, -9, 5]]
    with pytest.warns(UserWarning, match="1 of 3 atoms are unused"):
        model = learner(3).fit(PLANTED.X + wander)
    assert_recovered(PLANTED, model, PLANTED.X + wander)
    assert np.std(model.baseline(PLANTED.X + wander) - wander) < 0.04


def test_missing_values_and_different_lengths():
    X = with_holes(PLANTED.X, 0.1)
    X[0, 300:330] = np.nan
    X = [np.r_[signal, np.full(50 * i, np.nan)] for i, signal in enumerate(X)]
    model = learner().fit(X)
    assert_recovered(PLANTED, model, X)
    assert model.sigma_ == pytest.approx(0.1, rel=0.04)
    rebuilt = model.inverse_transform(model.transform(X))
    assert list(map(len, rebuilt)) == list(map(len, X))
    holes = np.isnan(X[1][:1500])
    assert np.std((rebuilt[1][:1500] - PLANTED.clean[1])[holes]) < np.std(PLANTED.clean[1]) / 3


def test_channels():
    planted = small(channels=(3,))
    X = planted.X + [0, 100, -7]
    model = learner().fit(X)
    assert model.components_.shape == (2, 24, 3)
    assert_recovered(planted, model, X)


def test_a_signal_without_noise():
    assert_recovered(PLANTED, learner().fit(PLANTED.clean), PLANTED.clean)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_noiseless_pulses_whose_tails_underflow():
    peaks = np.arange(200, 3000, 300)
    pulses = np.exp(-((np.arange(3000) - peaks[:, None]) ** 2) / 32)
    X = [np.random.default_rng(0).uniform(0.3, 1, len(peaks)) @ pulses]
    events = learner(1, atom_length=32, fit_baseline=False).fit(X).events(X)
    np.testing.assert_allclose(events["peak"], peaks, atol=0.5)


def test_flat_stretches_do_not_lower_the_noise_level():
    X = np.c_[PLANTED.X, np.zeros((4, 3000))]
    model = learner().fit(X)
    assert model.sigma_ == pytest.approx(0.1, rel=0.05)
    assert_recovered(PLANTED, model, X)


def test_placeholders_are_left_out():
    X = PLANTED.X.copy()
    X[0, 700], X[1, ::100] = 65535, -9999
    with pytest.warns(UserWarning, match="16 placeholder"):
        model = learner().fit(X)
    expected = learner().fit(np.where(np.abs(X) > 9000, np.nan, X))
    np.testing.assert_allclose(model.components_, expected.components_, atol=0.02)
    assert model.sigma_ == pytest.approx(expected.sigma_, rel=0.01)


def test_a_glitch_does_not_take_over():
    X = PLANTED.X.copy()
    X[0, 700] = 1234567.8
    assert_recovered(PLANTED, learner().fit(X), PLANTED.X)


@pytest.mark.parametrize("scale", [0, 1])
def test_noise_alone_gives_no_events(scale):
    X = np.random.default_rng(0).normal(3, scale, (2, 1000))
    with pytest.warns(UserWarning, match="No waveform stands out"):
        model = learner().fit(X)
    assert not len(model.events(X)) and np.isfinite(model.score(X))


def beats(shapes, period):
    """One of `shapes` after the other, and noise."""
    signal = np.pad(shapes, ((0, 0), (0, period - shapes.shape[1]))).reshape(1, -1)
    return signal + np.random.default_rng(0).normal(0, 0.05, signal.shape)


def test_a_shape_between_two_atoms_is_one_occurrence():
    t = np.arange(24)
    atoms = np.exp(-(((t - 12) / np.c_[[1.5, 5]]) ** 2))
    X = beats(np.tile([[1, 0], [0, 1], [0.9, 0.5]], (30, 1)) @ atoms, 60)
    model = with_atoms(atoms).fit(X)
    events = model.events(X)
    assert np.abs(events["position"] - 60 * np.arange(90)).max() <= 1
    assert 0 in range(*model.joined_lags_[0, 1]) and 0 in range(*model.joined_lags_[1, 0])


def test_a_steady_rhythm_within_an_atoms_length_is_not_joined():
    pulse = np.sin(np.linspace(0, 2 * np.pi, 10))[None]
    X = beats(pulse.repeat(80, axis=0), 15)
    model = with_atoms(np.pad(pulse, ((0, 0), (0, 20))), sigma=0.05).fit(X)
    assert model.events(X)["position"].tolist() == list(range(0, 1200, 15))


def test_an_occurrence_between_two_samples_is_one_event():
    pulse = np.exp(-(((np.arange(24) - 12) / 3) ** 2))
    shifts = np.random.default_rng(1).uniform(-0.5, 0.5, 60)
    X = beats(np.array([10 * ndimage.shift(pulse, shift) for shift in shifts]), 70)
    assert np.abs(np.diff(learner(1).fit(X).events(X)["position"]) - 70).max() <= 1


def test_a_search_picks_the_planted_number_of_atoms():
    search = GridSearchCV(learner(), {"n_components": [1, 2, 3, 4]}, cv=2, refit=False)
    with pytest.warns(UserWarning, match="atoms are unused"):
        search.fit(PLANTED.X)
    assert search.best_params_ == {"n_components": 2}


def test_a_search_picks_the_true_sigma_and_beta():
    grid = {"sigma": [0.07, 0.1, 0.2], "beta": [2, 5, 20]}
    search = GridSearchCV(with_atoms(PLANTED.waveforms), grid, cv=2).fit(PLANTED.X)
    assert (search.best_estimator_.sigma_, search.best_estimator_.beta_) == (0.1, 5)


def test_atoms_that_start_off_centre_move_to_the_middle():
    first = np.pad(PLANTED.waveforms, ((0, 0), (20, 20)))
    first = np.array([first[0, 27:59], first[1, 1:33]])  # each is cut off, on opposite sides
    assert_recovered(PLANTED, learner(atom_length=32, dict_init=first).fit(PLANTED.X), PLANTED.X)


def test_the_fit_does_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(sampling, "_STRIP_LENGTHS", 70)  # a strip for each signal
    one, two = (learner(n_jobs=n_jobs).fit(PLANTED.X) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.components_, two.components_)


def test_a_long_signal_is_sampled(monkeypatch):
    planted, sizes, start = small(n_signals=1, n_samples=90_000), [], updates.Updates.start

    def spy(self, fit_filter):
        sizes.append(sum(strip.observed.sum() for strip in self.strips))
        return start(self, fit_filter)

    monkeypatch.setattr(updates.Updates, "start", spy)
    monkeypatch.setattr(sampling, "_MOST_VALUES", 1)
    model = learner(tol=1e-3).fit(planted.X)
    assert_recovered(planted, model, planted.X)
    assert sizes[0] < 30_000 and model.n_iter_ < 20
