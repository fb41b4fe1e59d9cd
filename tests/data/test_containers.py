"""The forms in which data comes."""

import tracemalloc
from copy import deepcopy
from functools import cache

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from skimage import data
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner.parameters import PRIORS
from tests.helpers import planted, with_holes

X = np.round(3 * planted(300, 6, 8, 0.1, density=0.25)[0])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "integer": lambda X: X.astype(np.int8),
    "big_endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "read_only": read_only,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": lambda X: sparse.coo_array(X.astype(int)),
    "dask_coo": lambda X: da.from_array(X, (300, 4)).map_blocks(sparse.coo_matrix, dtype=float),
}


def learner(**params):
    return SparseCodingLearner(8, random_state=0, **params)


def brief_fit(rows):
    """Fits that should be equal need not converge to show it."""
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        return learner(max_iter=12).fit(rows)


@cache
def plain_fit(share_missing=0):
    return brief_fit(with_holes(X, share_missing))


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_result(form):
    other = FORMS[form](X)
    model, plain = brief_fit(other), plain_fit()
    np.testing.assert_array_equal(model.transform(other), plain.transform(X))
    assert model.score(other) == plain.score(X)


def hiding_a_sentinel(X):
    return np.ma.masked_equal(np.nan_to_num(X, nan=-9999), -9999)


def with_pandas_na(X):
    return np.where(np.isnan(X), pd.NA, X.astype(object))


MARKS = {
    "masked": hiding_a_sentinel,
    "masked_integers": lambda X: hiding_a_sentinel(X).astype(int),
    "masked_rows": lambda X: list(hiding_a_sentinel(X)),
    "masked_dask": lambda X: da.from_array(hiding_a_sentinel(X), (300, 4)),
    "nullable_frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "object_frame": lambda X: pd.DataFrame(with_pandas_na(X)),
    "object_array": with_pandas_na,
    "nested_lists": lambda X: with_pandas_na(X).tolist(),
    "dask_frame": lambda X: dd.from_pandas(pd.DataFrame(X).astype("Int64"), npartitions=1),
}


@pytest.mark.parametrize("mark", MARKS)
def test_other_marks_of_a_missing_entry_act_as_nan(mark):
    form, holed = MARKS[mark], with_holes(X, 0.05)
    np.testing.assert_array_equal(
        brief_fit(form(holed)).impute(form(holed)), plain_fit(0.05).impute(holed)
    )


@pytest.mark.parametrize("form", [np.asarray, np.ma.masked_array])
def test_complex_numbers_are_refused(form):
    with pytest.raises(ValueError, match="Complex data not supported"):
        learner().fit(form(X + 1j))


def test_a_dask_frame_keeps_its_column_names():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = brief_fit(dd.from_pandas(frame, npartitions=3))
    assert list(model.feature_names_in_) == list("abcdef")
    codes = model.transform(dd.from_pandas(frame, npartitions=3))
    np.testing.assert_allclose(codes.compute(), model.transform(frame), atol=1e-9)
    with pytest.raises(ValueError, match="feature names"):
        model.transform(dd.from_pandas(frame[list("fedcba")], npartitions=3))


@pytest.mark.parametrize("method", ["fit", "partial_fit", "score"])
def test_a_dask_array_filtered_to_nothing_is_refused(method):
    rows = da.from_array(X, (100, 6))
    with pytest.raises(ValueError, match="at least 1 row"):
        getattr(deepcopy(plain_fit()), method)(rows[rows[:, 0] > 1e9])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_dataframe_output_of_a_dask_array_is_computed_with_a_warning(library):
    model = deepcopy(plain_fit())
    expected = model.transform(X)
    with pytest.warns(UserWarning, match=f"{library} DataFrame.*set_output"):
        codes = model.set_output(transform=library).transform(da.from_array(X, (100, 6)))
    assert type(codes).__module__.startswith(library)
    np.testing.assert_allclose(codes.to_numpy(), expected, atol=1e-9)


def test_partial_fit_loads_each_lazy_chunk_once():
    loads, rows = [], np.tile(X, (8, 1))

    def load(chunk):
        loads.append(len(chunk))
        return chunk

    lazy = da.from_array(rows, (600, 6)).map_blocks(load, meta=np.zeros((0, 0)))
    model = learner().partial_fit(lazy)
    assert loads == [600] * 4
    np.testing.assert_array_equal(model.components_, learner().partial_fit(rows).components_)


def test_float32_stays_float32():
    single = X.astype(np.float32)
    model = brief_fit(single)
    codes = model.transform(single)
    results = [model.components_, model.mean_, codes, model.inverse_transform(codes)]
    results += [model.impute(single), *model.posterior(single), *model.sample(2)]
    assert {result.dtype for result in results} == {np.dtype(np.float32)}
    np.testing.assert_allclose(codes, plain_fit().transform(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("kind", ["sparse", "memmap"])
def test_large_data_is_never_copied_whole(kind, tmp_path):
    shape = (200_000, 64)
    if kind == "sparse":
        large = sparse.random_array(shape, density=0.01, format="csr", rng=0)
    else:
        np.save(tmp_path / "rows.npy", np.random.default_rng(0).random(shape, np.float32))
        large = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = SparseCodingLearner(2, max_iter=6, random_state=0)
    model.fit(large[:300]).score(large[:300])  # compiling is not what is measured
    tracemalloc.start()
    model.fit(large).transform(large)
    model.score(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(shape) * 4 / 4


DEGENERATE = {
    "one_row": X[:1],
    "one_feature": X[:, :1],
    "one_number": X[:1, :1] + 2,
    "more_atoms_than_rows": X[:3],
    "duplicate_rows": np.tile(X[:2], (20, 1)),
    "constant": np.full((20, 3), 0.1),
    "zeros": np.zeros((20, 3)),
}


@pytest.mark.filterwarnings("ignore:Every code", "ignore:The likelihood", "ignore:sigma stopped")
@pytest.mark.parametrize(
    "params",
    [{"prior": name} for name in PRIORS]
    + [{"sigma": "learn"}, {"positive_code": True, "positive_dict": True}],
    ids=str,
)
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_data_gives_a_sound_model(name, params):
    rows = DEGENERATE[name]
    model = learner(**params).fit(rows)
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert np.isfinite([model.score(rows), model.beta_, *model.loss_curve_]).all()
    error = model.inverse_transform(model.transform(rows)) - rows
    assert np.linalg.norm(error) <= np.linalg.norm(rows - model.mean_) + 1e-12


@pytest.mark.filterwarnings("ignore:sigma stopped at its floor")
def test_impute_beats_scikit_learns_imputers_on_patches():
    patches = extract_patches_2d(data.camera() / 255, (6, 6), max_patches=1500, random_state=0)
    patches = patches.reshape(1500, -1)
    holed = with_holes(patches, 0.3)
    model = SparseCodingLearner(48, sigma="learn", tol=1, random_state=0).fit(holed)
    ours = np.linalg.norm(model.impute(holed[:1000]) - patches[:1000])
    for peer in (SimpleImputer(), KNNImputer()):
        assert ours < np.linalg.norm(peer.fit(holed).transform(holed[:1000]) - patches[:1000])


def test_digit_codes_are_sparse_faithful_and_better_features_than_pixels():
    pixels, labels = load_digits(return_X_y=True)
    model = SparseCodingLearner(128, split_sign=True, random_state=0)
    pipeline = make_pipeline(model, LogisticRegression(max_iter=5000)).fit(
        pixels[:900], labels[:900]
    )
    codes = model.transform(pixels)
    assert np.mean(codes != 0) < 0.1
    assert 1 - np.var(pixels - model.inverse_transform(codes)) / pixels.var(axis=0).mean() >= 0.85
    raw = LogisticRegression(max_iter=5000).fit(pixels[:900], labels[:900])
    assert pipeline.score(pixels[900:], labels[900:]) > raw.score(pixels[900:], labels[900:])
