"""The noise that is measured is the noise that was added, whatever else the item holds."""

import numpy as np
import pytest
from scipy import stats
from skimage import data

from sklearn_sparse._patches import survey
from sklearn_sparse._patches.stabiliser import Stabiliser

pytestmark = pytest.mark.filterwarnings("error")
CAMERA = data.camera()[60:260, 160:360].astype(float)


def measured(item, kind="auto", level=None):
    stack = item[None] if item.ndim == 3 else item[None, ..., None]
    return survey.measure_noise([stack], kind, level, seed=0)


def noisy(clean, level=25):
    return clean + level * np.random.default_rng(0).normal(size=clean.shape)


@pytest.mark.parametrize("share_missing", [0, 0.05, 0.5])
@pytest.mark.parametrize("level", [15, 50])
def test_the_noise_level_is_found(level, share_missing):
    holes = np.random.default_rng(1).random(CAMERA.shape) < share_missing
    found = measured(np.where(holes, np.nan, noisy(CAMERA, level)))
    assert found.level == pytest.approx(level, rel=0.12)


@pytest.mark.parametrize("side, width", [(200, 60), (64, 32), (64, 200)])
def test_a_constant_frame_does_not_lower_the_noise_level(side, width):
    found = measured(np.pad(noisy(CAMERA)[:side, :side], width))
    assert found.level == pytest.approx(25, rel=0.08) and not found.gains.any()


def test_a_clean_part_does_not_lower_the_noise_level():
    with_bar = noisy(CAMERA)
    with_bar[:, -30:] = np.linspace(0, 255, 200)[:, None]
    assert measured(with_bar).level == pytest.approx(25, rel=0.08)
    sine = noisy(np.sin(np.arange(5000) / 8), 0.3)
    sine[1000:1400] = np.linspace(sine[1000], sine[1400], 400)
    assert measured(sine).level == pytest.approx(0.3, rel=0.05)


def test_each_channel_has_its_own_level():
    colour = noisy(data.astronaut()[60:188, 160:288], np.array([20, 10, 20])) * [20, 1, 1]
    np.testing.assert_allclose(measured(colour).deviations, [400, 10, 20], rtol=0.1)


@pytest.mark.parametrize("gain, offset, read_noise", [(1, 0, 0), (2.5, 100, 5)])
def test_photon_noise_is_found_and_evened_out(gain, offset, read_noise):
    counts = CAMERA / 4 + 2
    picture = noisy(gain * np.random.default_rng(1).poisson(counts) + offset, read_noise)
    found = measured(picture)
    assert found.gains[0] == pytest.approx(gain, rel=0.15)
    errors = found.forward(picture[..., None]) - found.forward(gain * counts[..., None] + offset)
    for part in (counts < 12, counts > 45):
        assert errors[part].std() == pytest.approx(found.level, rel=0.1)
    assert not measured(picture, "white").gains.any()
    assert not measured(picture, level=7.0).gains.any()
    told = measured(picture, "photon", level=found.level / 2)
    np.testing.assert_allclose(told.gains, found.gains / 4)


@pytest.mark.parametrize("mean", [0.1, 1, 5, 100])
def test_the_inverse_of_a_mean_transformed_count_is_the_mean_count(mean):
    stabiliser = Stabiliser(3.0, np.ones(1), np.array([2.0]), np.array([50.0]))
    counts = np.arange(300.0)
    denoised = stats.poisson.pmf(counts, mean) @ stabiliser.forward(2 * counts[:, None] + 50)
    assert (stabiliser.inverse(denoised)[0] - 50) / 2 == pytest.approx(mean, abs=0.02)


def test_a_large_part_with_hardly_any_counts_does_not_lower_the_gain():
    counts = np.random.default_rng(0).poisson(np.where(CAMERA < 60, 0.4, CAMERA / 25))
    assert measured(counts).gains[0] == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 60), (1, 150), (20, 48), (1, 16, 16)])
def test_the_noise_of_little_data_is_found(shape):
    stack = noisy(np.sin(np.indices(shape).sum(axis=0) / 5), 0.3)[..., None]
    assert survey.measure_noise([stack], "auto", None, 0).level == pytest.approx(0.3, rel=0.25)
