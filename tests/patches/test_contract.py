"""What `PatchFeatures` and `PatchRestorer` both promise."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_sparse import PatchFeatures, PatchRestorer, SparseCodingLearner
from sklearn_sparse._learner.jobs import Encode
from sklearn_sparse._patches import grid, restoration
from tests.patches.saved_arrays import nearest_saved_cosine

both = pytest.mark.parametrize("cls", [PatchFeatures, PatchRestorer])
RNG = np.random.default_rng(0)
CLEAN = data.camera()[100:164, 200:272].reshape(4, 16, 72)[:, :, :20]
PICTURES = (CLEAN + RNG.normal(0, 15, CLEAN.shape)).clip(0, 255).astype(np.uint8)


def small(cls, **params):
    return cls(random_state=0).set_params(learner__n_components=12, **params)


@pytest.mark.filterwarnings("ignore:Every code", "ignore:.* atoms are unused", "ignore:fit stopped")
@parametrize_with_checks(
    [small(cls, learner__max_iter=3) for cls in (PatchFeatures, PatchRestorer)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.filterwarnings("error:X was read as", "ignore:.* atoms are unused")
def test_a_recording_with_a_column_for_each_channel_is_pointed_out(cls):
    recording = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)))
    with pytest.warns(UserWarning, match=r"400 signals of 3 sample.*\[None\]\.$") as caught:
        small(cls).fit_transform(recording.iloc[:, :3])
    assert {each.filename for each in caught} == {__file__}
    with pytest.warns(UserWarning, match=r"\[None\] and set patch_shape=\(16,\)"):
        small(cls).fit(recording)
    assert small(cls, patch_shape=(16,)).fit(np.asarray(recording)[None]).n_channels_ == 6
    small(cls, patch_shape=(2,)).fit(recording)


@both
def test_every_container_of_the_same_pictures_gives_the_same_result(cls):
    expected = small(cls).fit_transform(PICTURES).reshape(4, -1)
    rows = PICTURES.reshape(4, -1)
    for X, input_shape in (
        (PICTURES.astype(float), None),
        (PICTURES[..., None], None),
        (list(PICTURES), None),
        (PICTURES.tolist(), None),
        (PICTURES, (16, 20)),
        (rows, (16, 20)),
        (pd.DataFrame(rows), (16, 20)),
    ):
        result = small(cls, input_shape=input_shape).fit_transform(X)
        np.testing.assert_allclose(np.reshape(result, (4, -1)), expected, atol=1e-6)


@both
def test_an_item_in_a_list_of_many_sizes_is_treated_as_if_alone(cls):
    items = [PICTURES[0], PICTURES[1, :9], PICTURES[2, :, :11]]
    model = small(cls).fit(items)
    for item, result in zip(items, model.transform(items), strict=True):
        np.testing.assert_allclose(result, model.transform(item[None])[0], atol=1e-6)


@both
@pytest.mark.parametrize(
    "shape, patch_shape, n_axes, n_channels",
    [
        ((60,), None, 1, 1),
        ((60, 2), None, 1, 2),
        ((30, 6), (5,), 1, 6),
        ((12, 14, 3), None, 2, 3),
        ((9, 8, 7), None, 3, 1),
        ((9, 8, 7), (3, 2), 2, 7),
        ((6, 6, 6, 2), None, 3, 2),
    ],
)
def test_the_last_axis_holds_channels_if_the_patch_leaves_it(
    cls, shape, patch_shape, n_axes, n_channels
):
    X = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    X.flat[::13] = np.nan
    model = small(cls, patch_shape=patch_shape).fit(X)
    assert (len(model.patch_shape_), model.n_channels_) == (n_axes, n_channels)
    assert model.learner_.n_features_in_ == np.prod(model.patch_shape_) * n_channels
    result = model.transform(X)
    assert result.shape == (X.shape if cls is PatchRestorer else (2, 12 * 3**n_axes))
    assert result.dtype == np.float32 and np.isfinite(result).all()


@both
@pytest.mark.parametrize("factor", [2.0**-8, 2.0**40])
def test_units_do_not_matter(cls, factor):
    expected = small(cls).fit_transform(PICTURES)
    result = small(cls).fit_transform(PICTURES * factor) / (factor if cls is PatchRestorer else 1)
    np.testing.assert_allclose(result, expected, atol=1e-3 * expected.max())


@both
def test_a_masked_entry_is_missing(cls):
    masked = np.ma.masked_greater(PICTURES, np.quantile(PICTURES, 0.9))
    holed = masked.astype(float).filled(np.nan)
    np.testing.assert_array_equal(small(cls).fit_transform(masked), small(cls).fit_transform(holed))


@both
def test_threads_share_one_item_and_change_nothing(cls, monkeypatch, capsys):
    monkeypatch.setattr(grid, "_BLOCK_ENTRIES", 2**12)
    monkeypatch.setattr(restoration, "_TILE_ENTRIES", 2**13)
    model = small(cls).fit(PICTURES)
    expected = model.transform(PICTURES[:1])
    assert not capsys.readouterr().err
    result = model.set_params(n_jobs=2, verbose=1).transform(PICTURES[:1])
    np.testing.assert_array_equal(result, expected)
    assert "4/4" in capsys.readouterr().err


@both
def test_memory_does_not_grow_with_the_picture(cls, monkeypatch):
    monkeypatch.setattr(grid, "_BLOCK_ENTRIES", 2**15)
    monkeypatch.setattr(restoration, "_TILE_ENTRIES", 2**17)
    model, peaks = small(cls, patch_shape=(4, 4)).fit(PICTURES), []
    for count in (6, 15):
        picture = np.tile(PICTURES[:1], (1, count, count))
        tracemalloc.start()
        n_bytes = model.transform(picture).nbytes
        peaks.append(tracemalloc.get_traced_memory()[1] - n_bytes)
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]  # for six times the pixels


@both
def test_a_saved_model_names_nothing_private_and_gives_the_same_result(cls):
    model = small(cls).fit(PICTURES)
    saved = pickle.dumps(model)
    assert b"sklearn_sparse._" not in saved
    np.testing.assert_array_equal(
        pickle.loads(saved).transform(PICTURES), model.transform(PICTURES)
    )


@both
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_nested_parameters_reach_the_default_learner(cls):
    model = clone(cls().set_params(learner__beta=0.2, learner__sigma=20.0)).fit(PICTURES)
    assert (model.learner_.beta_, model.learner_.sigma_) == (0.2, 20)
    assert not hasattr(model.learner, "components_")


@both
def test_a_learner_of_the_users_own_is_used(cls):
    learner = SparseCodingLearner(8, fit_method="map", split_sign=True, sparse_output=True)
    model = cls(learner, patch_shape=(3, 3), random_state=0).fit(PICTURES)
    assert model.learner_.components_.shape == (8, 9)
    assert model.transform(PICTURES).shape == (PICTURES.shape if cls is PatchRestorer else (4, 144))


@both
def test_pandas_output_names_every_column(cls):
    frame = pd.DataFrame(PICTURES[0], index=np.arange(16) + 5).add_prefix("t")
    with sklearn.config_context(transform_output="pandas"):
        result = small(cls).fit_transform(frame)
    names = frame.columns if cls is PatchRestorer else [f"patchfeatures{j}" for j in range(36)]
    assert list(result) == list(names) and result.index.equals(frame.index)


@both
@pytest.mark.parametrize(
    "params, X, message",
    [
        (
            {"patch_shape": (17, 4)},
            PICTURES,
            r"\(17, 4\) is larger than an item of shape \(16, 20\)",
        ),
        ({"patch_shape": (4, 4)}, PICTURES[0], r"picture\[None\]"),
        ({"patch_shape": (4, 4)}, np.ones((9, 9, 3)), r"picture\[None\]"),
        ({"patch_shape": (4,)}, np.ones((2, 9, 9, 3)), "one more for channels"),
        ({"patch_shape": 4}, PICTURES, "patch_shape must be"),
        ({"patch_shape": (4, 0)}, PICTURES, "patch_shape must be"),
        ({"input_shape": (4, 4)}, PICTURES[0], "flat rows of 16 entries"),
        ({"input_shape": (20, 16)}, PICTURES, r"has items of shape \(16, 20\)"),
        ({"stride": 0}, PICTURES, "stride must be"),
        ({"learner": "omp"}, PICTURES, "learner must be"),
        ({}, np.ones(30), r"signal\[None\]"),
        ({}, np.ones((2, 0, 9)), "empty item"),
        ({}, [np.ones((9, 9, 3)), np.ones((9, 9, 2))], "equally many channels"),
        ({}, np.full((2, 30), np.nan), "too little observed"),
        ({}, np.full((2, 30), np.inf), "infinity"),
    ],
)
def test_bad_input_is_refused(cls, params, X, message):
    model = cls(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert not [name for name in vars(model) if name.endswith("_")]


@both
def test_transform_refuses_items_unlike_those_of_fit(cls):
    model = small(cls).fit(PICTURES)
    for X, message in (
        (PICTURES[0], r"picture\[None\]"),
        (np.ones((1, 9, 9, 3)), "fit saw 1"),
        (PICTURES[:, :3], "larger than an item"),
        (np.where(PICTURES.max() == PICTURES, np.inf, 1), "infinity"),
    ):
        with pytest.raises(ValueError, match=message):
            model.transform(X)
    with pytest.raises(ValueError, match=r"list\(X\)"):
        small(cls).fit(PICTURES[0]).transform(np.ones((1, 50)))


@both
@pytest.mark.filterwarnings("error")
def test_constant_items_need_no_special_care(cls):
    result = cls().fit_transform(np.full((2, 12, 12), 7))
    np.testing.assert_allclose(result, 7 if cls is PatchRestorer else 0)


@both
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_unverified_codes_of_the_default_learner_are_reported(cls, n_jobs, monkeypatch):
    def unverified(*arguments, run=Encode.run):
        codes, trusted = run(*arguments)
        return codes, np.zeros_like(trusted)

    holed = np.where(PICTURES.max() == PICTURES, np.nan, PICTURES)
    model = cls(n_jobs=n_jobs, random_state=0).fit(holed[:1])
    monkeypatch.setattr(Encode, "run", unverified)
    with pytest.warns(ConvergenceWarning, match="could not be verified"):
        model.transform(holed)


@both
@pytest.mark.parametrize("side", [12, 30, 110])
def test_a_saved_model_holds_no_training_patch(cls, side):
    """In noise no two patches are alike, so anything near one of them is a record of it."""
    picture = np.random.default_rng(0).normal(size=(1, side, side))
    model = cls(random_state=0).fit(picture)
    assert nearest_saved_cosine(model, model._learner_rows(picture)) < 0.95


@both
def test_a_fit_that_is_cut_short_says_so(cls):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert not small(cls, learner__max_iter=3).fit(PICTURES).learner_.converged_


def test_the_default_features_converge():
    assert PatchFeatures(random_state=0).fit(PICTURES).learner_.converged_


def test_one_extreme_pixel_does_not_set_the_features_penalty_or_scale():
    spoiled = PICTURES.astype(float)
    spoiled[0, 0, 0] = -9999
    clean, other = (small(PatchFeatures).fit(each) for each in (PICTURES, spoiled))
    assert other.learner_.sigma_ == pytest.approx(clean.learner_.sigma_, rel=0.25)
    assert other.scale_ == pytest.approx(clean.scale_, rel=0.25)
