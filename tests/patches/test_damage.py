"""`PatchRestorer` on damage other than white noise. A warning that is not expected is an error."""

import pickle

import numpy as np
import pytest
from scipy import ndimage
from scipy.interpolate import CubicSpline
from skimage import data

from sklearn_sparse import PatchRestorer

pytestmark = pytest.mark.filterwarnings("error")
GREY = data.camera()[100:172, 200:272].astype(float)
TIMES = np.arange(2500)
TONES = np.sin(0.07 * TIMES) + 0.7 * np.sin(0.183 * TIMES + 1) + 0.5 * np.sin(0.34 * TIMES + 2)


def decibels_ahead(result, rival, clean):
    return 10 * np.log10(np.mean((rival - clean) ** 2) / np.mean((result - clean) ** 2))


def noisy(clean, level=20):
    return clean + level * np.random.default_rng(0).normal(size=clean.shape)


def restore(item, **params):
    return PatchRestorer(random_state=0, **params).fit_transform(item[None])[0]


@pytest.fixture(scope="module")
def denoised():
    return restore(noisy(GREY))


@pytest.mark.parametrize("value", [-9999, 65535])
def test_one_extreme_pixel_stays_and_spoils_nothing(value, denoised):
    picture = noisy(GREY)
    picture[30, 40] = value
    restored, rest = restore(picture), picture != value
    assert restored[30, 40] == value
    assert decibels_ahead(restored[rest], denoised[rest], GREY[rest]) > -0.1


def test_stars_stay_and_the_sky_is_cleaned():
    rng, points = np.random.default_rng(1), np.zeros((80, 80))
    points.flat[rng.choice(points.size, 15)] = np.geomspace(3e3, 3e5, 15)
    clean = 100 + ndimage.gaussian_filter(points, 1.2)
    errors = restore(noisy(clean, 10)) - clean
    assert errors[clean < 110].std() < 10 / 3 and np.abs(errors[points > 0]).max() < 4 * 10


@pytest.mark.parametrize("white, gain, offset, read_noise", [(20, 1, 0, 0), (200, 3, 500, 2)])
def test_photon_noise_goes_as_behind_an_anscombe_transform(white, gain, offset, read_noise):
    clean = GREY / 255 * white
    counts = noisy(np.random.default_rng(1).poisson(clean), read_noise)
    roots = restore(2 * np.sqrt(np.maximum(counts + read_noise**2 + 3 / 8, 0)), noise="white")
    by_hand = roots**2 / 4 + 1.5**0.5 / 4 / roots - 11 / 8 / roots**2 + 0.765 / roots**3 - 1 / 8
    restored = (restore(gain * counts + offset) - offset) / gain
    assert decibels_ahead(restored, by_hand - read_noise**2, clean) > -0.2


def test_a_channel_in_other_units_is_denoised_as_well():
    clean, units = data.astronaut()[80:128, 180:228].astype(float), np.array([20, 1, 1])
    scaled = restore(noisy(clean) * units) / units
    assert abs(decibels_ahead(scaled, restore(noisy(clean)), clean)) < 0.1
    assert decibels_ahead(scaled[..., 0], noisy(clean)[..., 0], clean[..., 0]) > 6


def test_clean_channels_in_other_units_are_filled_as_well():
    clean, units = data.astronaut()[80:112, 180:212].astype(float), np.array([1000, 1, 1])
    holed = np.where(np.random.default_rng(0).random(clean.shape) < 0.3, np.nan, clean)
    assert abs(decibels_ahead(restore(holed * units) / units, restore(holed), clean)) < 0.3


def with_impulses(picture, share, bright):
    rng = np.random.default_rng(1)
    hit = rng.random(picture.shape) < share
    values = rng.uniform(*bright, picture.shape) * rng.integers(2, size=picture.shape)
    return np.where(hit, values, picture), hit


@pytest.mark.parametrize(
    "share, bright, level", [(0.1, (255, 255), 0), (0.3, (255, 255), 15), (0.1, (300, 1000), 0)]
)
def test_impulses_go_nearly_as_if_they_were_marked(share, bright, level):
    damaged, hit = with_impulses(noisy(GREY, level), share, bright)
    model = PatchRestorer(remove_impulses=True, random_state=0).fit(damaged[None])
    restored = pickle.loads(pickle.dumps(model)).transform(damaged[None])[0]
    assert decibels_ahead(restored, restore(np.where(hit, np.nan, damaged)), GREY) > -1.5


def test_removing_impulses_spares_a_picture_that_has_none(denoised):
    assert decibels_ahead(restore(noisy(GREY), remove_impulses=True), denoised, GREY) > -0.1


@pytest.mark.parametrize("share, dtype", [(0.05, np.float64), (0.2, np.float32)])
def test_clipped_peaks_are_rebuilt_beyond_their_level(share, dtype):
    clean = noisy(TONES, 0.01)
    level = float(np.quantile(np.abs(clean), 1 - share))
    cut = np.abs(clean) >= level
    restored = restore(clean.clip(-level, level).astype(dtype), clip_levels=(-level, level))[cut]
    assert (restored.astype(float) * np.sign(clean[cut]) > level).all()
    spline = CubicSpline(TIMES[~cut], clean[~cut])(TIMES[cut])
    assert decibels_ahead(restored, spline, clean[cut]) > 3


def test_all_kinds_of_damage_go_together():
    bump = 60 + 200 * np.exp(-np.sum((np.indices((56, 56)) - 28) ** 2, axis=0) / 200)
    damaged, _ = with_impulses(np.minimum(noisy(bump, 2), 220), 0.05, (0, 0))
    damaged[5:10, 5:12] = np.nan
    restored = restore(damaged, remove_impulses=True, clip_levels=(None, 220))
    assert (restored[damaged == 220] > 220).all()
    assert decibels_ahead(restored, np.minimum(bump, 220), bump) > 3


@pytest.mark.parametrize(
    "item, params, message",
    [
        (with_impulses(GREY, 0.1, (255, 255))[0], {}, "remove_impulses=True"),
        (np.minimum(TONES, 1.25), {}, r"clip_levels=\(None, 1.25\)"),
        (np.where(TONES > 1.25, np.nan, TONES), {"clip_levels": (None, 1.25)}, "NaN only means"),
    ],
)
def test_damage_that_is_left_in_gets_a_warning_that_names_the_remedy(item, params, message):
    with pytest.warns(UserWarning, match=message):
        PatchRestorer(random_state=0, **params).set_params(learner__n_components=8).fit(item[None])


@pytest.mark.parametrize(
    "name, value",
    [
        ("noise", "poisson"),
        ("remove_impulses", "yes"),
        *(("clip_levels", each) for each in (3, (1, 2, 3), (2, 1), (np.nan, 1), ("a", None))),
        ("clip_levels", ((0, 1), 255)),
        ("clip_levels", (0, 1)),  # in the wrong units
    ],
)
def test_bad_options_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        restore(GREY, **{name: value})


def test_impulses_cannot_be_asked_for_after_fit():
    model = PatchRestorer(random_state=0).fit(GREY[None, :12, :12])
    with pytest.raises(ValueError, match="Fit again"):
        model.set_params(remove_impulses=True).transform(GREY[None])


@pytest.mark.parametrize(
    "shape",
    [
        np.tanh(3 * np.sin(TIMES / 30)),
        np.tanh(8 * np.sin(TIMES / 30)) + noisy(0 * TIMES, 0.005),
        np.sign(np.sin(TIMES / 20 + 0.1)),
        TIMES % 125 / 62 - 1,
        1.0 * (TIMES % 200 < 30),
        np.tanh(3 * np.outer(np.sin(TIMES[:64] / 9), np.sin(TIMES[:64] / 7))),
        data.page()[:64, :64] > 110,
    ],
    ids=["plateaus", "noisy plateaus", "square wave", "sawtooth", "pulses", "picture", "page"],
)
def test_an_item_that_only_just_clips_gets_no_worse(shape):
    clean = 1.05 * shape
    restored = restore(clean.clip(-1, 1), clip_levels=(-1, 1))
    assert decibels_ahead(restored, clean.clip(-1, 1), clean) > -1e-6
    assert np.abs(restored).max() < 1.15


@pytest.mark.parametrize("steepness", [10, 30, 1e9])
def test_a_square_wave_with_samples_on_its_edges_gets_no_worse(steepness):
    clean = 1.2 * np.tanh(steepness * np.sin(np.arange(1000) / 17))
    restored = restore(clean.clip(-1, 1), clip_levels=(-1, 1))
    assert decibels_ahead(restored, clean.clip(-1, 1), clean) > -0.01
