"""What `PatchFeatures` computes, and that it helps a classifier."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_sparse import PatchFeatures
from sklearn_sparse._patches import channels, grid

pytestmark = pytest.mark.filterwarnings("error")
X, Y = load_digits(return_X_y=True)


@pytest.mark.parametrize("block_entries", [2**7, 2**20])
def test_features_are_roots_of_codes_averaged_over_triangular_cells(block_entries, monkeypatch):
    monkeypatch.setattr(grid, "_BLOCK_ENTRIES", block_entries)
    pictures = np.random.default_rng(0).normal(size=(3, 9, 12, 2)) @ [[1, 1], [0, 0.5]]
    model = PatchFeatures(patch_shape=(4, 3), pool=2, random_state=0)
    features = model.set_params(learner__n_components=5).fit_transform(pictures)

    padded = np.pad(pictures[2], ((1, 1), (0, 0), (0, 0)), mode="edge")
    rows = np.array([padded[i : i + 4, j : j + 3].ravel() for i, j in np.ndindex(8, 10)])
    codes = model.learner_.transform(rows - rows.mean(axis=1, keepdims=True))
    places = (np.array(list(np.ndindex(8, 10))) + 0.5) / (8, 10)
    means = [
        np.average(codes, 0, np.prod((1 - 2 * np.abs(places - middle)).clip(0), axis=1))
        for middle in ((0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75))
    ]
    np.testing.assert_allclose(features[2], model.scale_ * np.sqrt(np.ravel(means)), atol=1e-6)


@pytest.mark.parametrize("stride", [1, 3, 50])
def test_every_entry_counts_at_any_stride(stride):
    model = PatchFeatures(patch_shape=(3,), stride=stride, pool=9, random_state=0)
    model.set_params(learner__n_components=8).fit(X[:20])
    assert model.transform(list(100 * np.eye(14))).any(axis=1).all()


def test_the_defaults_halve_the_errors_of_pixels():
    features = PatchFeatures(input_shape=(8, 8), random_state=0)
    ours, pixels = (
        1 - model.fit(X[::2], Y[::2]).score(X[1::2], Y[1::2])
        for model in (
            make_pipeline(features, LogisticRegression()),
            LogisticRegression(max_iter=999),
        )
    )
    assert ours < pixels / 2


def test_a_search_over_beta_finds_that_zero_codes_are_useless():
    features = PatchFeatures(input_shape=(8, 8), random_state=0)
    choices = {
        "patchfeatures__learner__beta": [1e3, 1],
        "patchfeatures__learner__n_components": [16],
    }
    search = GridSearchCV(make_pipeline(features, LogisticRegression(max_iter=999)), choices, cv=2)
    with pytest.warns(UserWarning, match="Every code"):
        search.fit(X[:200], Y[:200])
    assert search.best_params_["patchfeatures__learner__beta"] == 1 and search.best_score_ > 0.8


def accuracy(features, items, labels):
    """On the second half of the items, after training on the first."""
    model, half = make_pipeline(features, LogisticRegression()), len(labels) // 2
    return model.fit(items[:half], labels[:half]).score(items[half:], labels[half:])


def tones(n_items=120, length=64):
    """Noisy sines, whose frequency tells their class."""
    rng, labels = np.random.default_rng(0), np.arange(n_items) % 2
    phases = np.outer(0.4 + 0.2 * labels, np.arange(length)) + rng.uniform(0, 7, (n_items, 1))
    return np.sin(phases) + 0.3 * rng.normal(size=phases.shape), labels


def test_one_telling_channel_is_not_drowned_by_six_of_noise():
    signals, labels = tones()
    series = 3 * np.random.default_rng(1).normal(size=(*signals.shape, 7))
    series[..., 2] = signals
    features = PatchFeatures(patch_shape=(16,), random_state=0)
    assert accuracy(features, series, labels) > 0.95
    atoms = features.learner_.components_.reshape(256, 16, 7)
    assert np.median(np.linalg.norm(atoms, axis=1).max(axis=1)) > 0.99  # in a single channel
    with pytest.warns(UserWarning, match=r"7 columns .* patch_shape=\(16,\)"):
        PatchFeatures(random_state=0).set_params(learner__n_components=8).fit(series[:10])


def test_related_channels_stay_together_even_if_the_sign_of_their_relation_changes():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500, 16))
    signs = np.where(np.arange(500) % 3, 1, -1)[:, None]
    patches = np.stack([a, 100 * b, signs * a + 0.5 * c, np.full_like(a, 0.1)], axis=-1)
    found = channels.group(patches)
    np.testing.assert_array_equal(found.groups, [0, 1, 0, 0])
    assert found.scales[0] / found.scales[1] > 50


def test_normalize_is_the_same_as_scaling_each_item_by_hand():
    signals, labels = tones()
    signals *= 10.0 ** np.random.default_rng(1).uniform(-3, 1, (120, 1))
    signals[60:] /= 100
    signals[::7, 5] = np.nan
    features = PatchFeatures(random_state=0).set_params(learner__n_components=16)
    by_hand = features.fit_transform(signals / np.nanstd(signals, axis=1, keepdims=True))
    assert accuracy(features, signals, labels) < 0.7
    assert accuracy(features.set_params(normalize=True), signals, labels) > 0.95
    np.testing.assert_allclose(features.fit_transform(signals), by_hand, atol=1e-3)
    assert features.transform([np.full(64, 0.1), np.full(30, np.nan)]).max() < 1e-3


def test_normalize_ignores_the_levels_and_units_of_unrelated_channels():
    series = np.random.default_rng(0).normal(size=(6, 80, 2))
    series[0, 5, 1] = np.nan
    features = PatchFeatures(normalize=True, random_state=0).set_params(learner__n_components=8)
    expected = features.fit_transform(series)
    features.fit(series * [1, 30] + [0, 1000])
    np.testing.assert_allclose(features.transform(series * [5, 150] + [0, 1000]), expected, 1e-3)


def test_pool_and_stride_take_a_number_for_each_axis():
    picture = np.random.default_rng(0).normal(size=(9, 12))
    model = PatchFeatures(patch_shape=(3, 3), pool=(1, 10), stride=(2, 1), random_state=0)
    features = model.set_params(learner__n_components=5).fit_transform(picture[None])
    patches = np.array([picture[i : i + 3, j : j + 3] for i in (0, 2, 4, 6) for j in range(10)])
    rows = patches.reshape(40, 9) - patches.mean(axis=(1, 2))[:, None]
    codes = model.learner_.transform(rows).reshape(4, 50)
    # The one cell along the first axis is a triangle.
    means = np.average(codes, axis=0, weights=[5, 7, 7, 5])
    np.testing.assert_allclose(features[0], model.scale_ * np.sqrt(means), atol=1e-6)
    assert len(model.get_feature_names_out()) == 50


@pytest.mark.parametrize(
    "params",
    [{"pool": (3, 3, 3)}, {"stride": (2,)}, {"pool": (3, 0)}, {"stride": 1.5}, {"normalize": "l2"}],
)
def test_bad_options_are_refused_by_name(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        PatchFeatures(**params).fit(np.ones((2, 9, 9)))
