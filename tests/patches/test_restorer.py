"""`PatchRestorer` removes noise and fills holes, and otherwise leaves an item alone."""

import pickle
import warnings

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.restoration import denoise_nl_means, inpaint_biharmonic
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from sklearn_sparse import PatchRestorer
from sklearn_sparse._patches import restoration, restorer

GREY = data.camera()[90:186, 190:286].astype(float)
COLOUR = data.astronaut()[80:144, 180:244].astype(float)
WAVE = 100 * np.sin(np.arange(1500) / 6) * np.sin(np.arange(1500) / 70)
BALL = 100.0 * (np.linalg.norm(np.indices((18, 18, 18)) - 8, axis=0) < 7)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def noisy(clean, level=25):
    return clean + level * np.random.default_rng(0).normal(size=clean.shape)


def restore(item, **params):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return PatchRestorer(random_state=0).set_params(**params).fit_transform(item[None])[0]


@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_denoising_beats_non_local_means_that_is_told_the_level(clean):
    channel_axis = -1 if clean.ndim == 3 else None
    peer = denoise_nl_means(noisy(clean), 5, 11, h=15, sigma=25, channel_axis=channel_axis)
    assert rms(restore(noisy(clean)) - clean) < 0.96 * rms(peer - clean)


@pytest.mark.parametrize("clean", [WAVE, BALL], ids=["signal", "volume"])
def test_noise_and_holes_go_together(clean):
    holes = np.random.default_rng(1).random(clean.shape) < 0.3
    assert rms(restore(np.where(holes, np.nan, noisy(clean))) - clean) < 25 * 0.6


def against_biharmonic(clean, share_missing):
    holes = np.random.default_rng(0).random(clean.shape) < share_missing
    filled = restore(np.where(holes, np.nan, clean))
    np.testing.assert_array_equal(filled[~holes], clean[~holes])
    return rms(filled - clean) / rms(inpaint_biharmonic(clean * ~holes, holes) - clean)


def test_filling_beats_biharmonic_inpainting_and_most_where_patches_repeat():
    assert against_biharmonic(GREY, 0.5) < 0.95
    assert against_biharmonic(data.brick()[:96, :96].astype(float), 0.5) < 0.75


@pytest.mark.parametrize("share_missing", [0.5, 0.92])
def test_a_smooth_field_is_filled_as_well_as_by_biharmonic_inpainting(share_missing):
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(48, 48)), 5)
    assert against_biharmonic(field, share_missing) < 1.25


@pytest.mark.parametrize("container", [np.array, list])
def test_small_items_are_restored_together_and_each_as_if_alone(container, monkeypatch):
    items = noisy(GREY).reshape(6, 16, 6, 16).swapaxes(1, 2).reshape(36, 16, 16)
    items[::5, 3:6, 4:9] = np.nan
    model = PatchRestorer(random_state=0).set_params(learner__n_components=16).fit(items)
    alone = [model.transform(item[None])[0] for item in items[:6]]
    sizes, run_tasks = [], restorer.run_tasks

    def counted(work, collect, tasks, *rest):
        sizes.append(len(tasks))
        run_tasks(work, collect, tasks, *rest)

    monkeypatch.setattr(restorer, "run_tasks", counted)
    np.testing.assert_allclose(model.transform(container(items))[:6], alone, atol=1e-6)
    assert sizes == [1]


@pytest.mark.parametrize("clean", [GREY, COLOUR, WAVE], ids=["grey", "colour", "signal"])
def test_a_clean_item_comes_back_nearly_unchanged(clean):
    assert rms(restore(clean) - clean) < 1.5


@pytest.mark.parametrize("stride", [3, 8, 100])
def test_borders_are_denoised_at_any_stride(stride):
    clean = np.add.outer(np.arange(45.0), np.arange(51.0))
    errors = restore(noisy(clean), stride=stride) - clean
    assert max(map(rms, (errors[0], errors[-1], errors[:, 0], errors[:, -1]))) < 25 / 2


@pytest.mark.parametrize("tile_entries", [2**16, 2**22], ids=["many tiles", "one tile"])
def test_a_hole_far_larger_than_a_patch_is_filled_smoothly(tile_entries, monkeypatch):
    monkeypatch.setattr(restoration, "_TILE_ENTRIES", tile_entries)
    ramp = np.add.outer(np.arange(128.0), np.arange(128.0))
    holed = ramp.copy()
    holed[14:114, 14:114] = np.nan
    filled = restore(holed)
    assert rms(filled - ramp) < rms(ramp[14:114, 14:114] - ramp.mean()) / 3
    assert max(np.abs(np.diff(filled, axis=axis)).max() for axis in (0, 1)) < 10


def test_tiles_cost_no_quality(monkeypatch):
    model = PatchRestorer(random_state=0).fit(noisy(GREY)[None])
    whole = model.transform(noisy(GREY)[None])
    monkeypatch.setattr(restoration, "_TILE_ENTRIES", 2**18)
    assert rms(model.transform(noisy(GREY)[None]) - GREY) < 1.01 * rms(whole - GREY)


def test_an_item_with_nothing_observed_gets_the_mean_colour():
    model = PatchRestorer(random_state=0).fit(COLOUR[None, :20, :20])
    filled = model.transform(np.full((1, 9, 9, 3), np.nan))
    np.testing.assert_allclose(filled, np.broadcast_to(model.channel_means_, filled.shape), atol=1)


@pytest.mark.filterwarnings("ignore:Every code", "ignore:.* atoms are unused")
def test_a_search_over_sigma_finds_the_noise_level():
    clean = WAVE.reshape(2, -1)
    search = GridSearchCV(
        PatchRestorer(random_state=0),
        {"learner__sigma": [5.0, 25.0, 125.0]},
        scoring=lambda model, X, y: -rms(model.transform(X) - y),
        cv=2,
    )
    assert search.fit(noisy(clean), clean).best_estimator_.noise_level_ == 25


def test_what_the_restorer_cannot_do_is_refused():
    with pytest.raises(ValueError, match="learner__sigma must be"):
        restore(GREY, learner__sigma="learn_per_feature")
    with pytest.raises(ValueError, match="only a 2D X"):
        PatchRestorer().set_output(transform="pandas").fit_transform(GREY[None, :20, :20])


PAGE = 255.0 * (data.page()[:96, :128] > 110)


@pytest.mark.parametrize(
    "clean",
    [
        PAGE,
        GREY // 64,
        np.kron(np.random.default_rng(0).integers(2, size=(30, 30)), np.ones((2, 2))),
        np.repeat(np.random.default_rng(0).integers(2, size=400), 5),
    ],
    ids=["page", "four levels", "bar code", "bits"],
)
def test_sharp_detail_is_not_taken_for_noise(clean):
    np.testing.assert_array_equal(restore(clean), clean)


def test_a_page_with_a_little_noise_gets_cleaner():
    assert rms(restore(noisy(PAGE, 5)) - PAGE) < 5


@pytest.mark.parametrize("levels", [(2, 30, 30), (30, 0, 0)])
def test_an_item_with_another_level_of_noise_is_restored_as_if_alone(levels):
    clean = [GREY[:64, :64], GREY[32:, 32:], GREY[:64, 32:]]
    items = list(map(noisy, clean, levels))
    model = pickle.loads(pickle.dumps(PatchRestorer(random_state=0).fit(items)))
    together = model.transform(np.array(items))
    assert rms(together[0] - clean[0]) < 1.05 * rms(restore(items[0]) - clean[0])
    np.testing.assert_array_equal(model.transform(items[:1])[0], together[0])
    if not levels[1]:
        assert rms(together[1] - clean[1]) < 1.5


def test_small_items_get_their_own_level_too_unless_one_is_stated():
    clean = WAVE.reshape(5, -1)
    items = noisy(clean, np.array([[25], [2], [25], [25], [25]]))
    model = PatchRestorer(random_state=0).set_params(learner__n_components=32)
    assert rms(model.fit_transform(items)[1] - clean[1]) < 2
    assert rms(model.set_params(learner__sigma=25).fit_transform(items)[1] - clean[1]) > 2


RECORDING = noisy(np.array([np.roll(WAVE, 3 * shift) for shift in range(6)]).T)


@pytest.mark.parametrize(
    "X, message",
    [
        (RECORDING, r"Axis 0 .* 1500 signals .* np.asarray\(X\)\[None\]"),
        (RECORDING[None], r"6 columns along axis 2 .* patch_shape=\(16,\)"),
        (RECORDING.T[None], r"6 rows along axis 1 .* np.moveaxis\(X, 1, -1\)"),
        (noisy(np.zeros((1, 400, 20))), "20 columns along axis 2"),
        (noisy(GREY), "Axis 0 .* one picture"),
        (noisy(COLOUR, 50), "Axis 0 .* one picture"),
        (np.moveaxis(COLOUR, -1, 0)[None], r"axis 1 .* np.moveaxis\(X, 1, -1\)"),
    ],
)
def test_axes_that_would_be_misread_are_refused_unless_a_shape_is_given(X, message):
    model = PatchRestorer().set_params(learner__n_components=2, learner__max_iter=60)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    model.set_params(patch_shape=(2,) * (X.ndim - 1)).fit(X)


def test_three_pictures_are_refused_only_if_they_look_like_the_colours_of_one():
    cat = np.moveaxis(data.chelsea()[80:150, 120:200], -1, 0)
    model = PatchRestorer(random_state=0).set_params(learner__n_components=2)
    with pytest.raises(ValueError, match=r"3 grey pictures.*np.moveaxis\(X, 0, -1\)\[None\]"):
        model.fit(noisy(cat, 20))
    assert model.fit(noisy(np.array([cat[0], cat[1, ::-1], cat[2, :, ::-1]]))).n_channels_ == 1


def test_only_the_lasso_takes_the_default_steps_without_a_word():
    model = PatchRestorer(random_state=0).set_params(learner__n_components=2, learner__tol=0)
    model.set_params(learner__fit_method="marginal")
    with pytest.warns(ConvergenceWarning, match="max_iter=60"):
        model.fit(noisy(WAVE)[None])


@pytest.mark.parametrize("length", [20, 25, 30, 37])
def test_pieces_of_one_signal_are_not_taken_for_a_picture(length):
    pieces = noisy(WAVE, 5)[: 1500 // length * length].reshape(-1, length)
    assert PatchRestorer().set_params(learner__n_components=2).fit(pieces).patch_shape_ != (8, 8)
