"""Columns that are not numbers are refused by name, and unusual kinds of numbers are read."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_sparse import (
    ConvolutionalLearner,
    PatchFeatures,
    PatchRestorer,
    SparseCodingFeatures,
    SparseCodingImputer,
    SparseCodingLearner,
)
from tests.helpers import ESTIMATOR_CLASSES, fixed, planted, with_holes

X, ATOMS = planted(60, 6, 4, 0.1)
X = np.round(8 * X) / 8  # which half precision holds exactly
DATES = pd.to_datetime(["2020-01-01", None, "2020-03-01", "2020-04-01"])
COLUMNS = {
    "dates": DATES,
    "zoned_dates": DATES.tz_localize("UTC"),
    "durations": DATES - DATES[0],
    "periods": DATES.to_period("M"),
    "intervals": pd.interval_range(0, 4),
    "categories": pd.Categorical([10, 20, None, 70]),
    "text": ["1", None, "Oslo", "2"],
}
LIBRARIES = {
    "pandas": lambda frame: frame,
    "alone": lambda frame: frame[["odd"]],
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
    "pyarrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
}
# polars has no such types.
CASES = [
    (column, library)
    for column in COLUMNS
    for library in LIBRARIES
    if library != "polars" or column not in ("periods", "intervals", "categories")
]


@pytest.mark.parametrize(("column", "library"), CASES)
def test_every_estimator_names_a_column_that_is_not_numbers(column, library):
    table = LIBRARIES[library](pd.DataFrame({"a": [1.0, 2, 3, 5], "odd": COLUMNS[column]}))
    for estimator in ESTIMATOR_CLASSES:
        with pytest.raises(ValueError, match="must hold numbers, but column 'odd'"):
            estimator().fit(table)


@pytest.mark.parametrize("dtype", ["datetime64[s]", "timedelta64[s]"])
@pytest.mark.parametrize("method", ["transform", "inverse_transform", "score", "partial_fit"])
def test_an_array_of_times_is_refused(method, dtype):
    with pytest.raises(ValueError, match="must hold numbers"):
        getattr(fixed(np.eye(2)), method)(np.array([[1, 2], [3, "NaT"]], object).astype(dtype))


@pytest.mark.parametrize("name", ["column_names", "iter_columns"])
def test_a_column_may_be_named_like_an_attribute_of_another_library(name):
    frame, model = pd.DataFrame(X, columns=[name, *"abcde"]), SparseCodingImputer(random_state=0)
    np.testing.assert_array_equal(model.fit_transform(frame), X)


def test_a_sparse_frame_keeps_its_fill_value():
    holed, model = with_holes(X, 0.2), fixed(ATOMS)
    frame = pd.DataFrame(holed).astype(pd.SparseDtype(float, np.nan))
    np.testing.assert_array_equal(model.transform(frame), model.transform(holed))


def low_precision(kind, values):
    if kind == "half_array":
        return values.astype(np.float16)
    torch = pytest.importorskip("torch")
    return torch.tensor(values, dtype=getattr(torch, kind), requires_grad=True)


@pytest.mark.parametrize("kind", ["half_array", "float16", "bfloat16", "float32"])
def test_half_precision_and_tensors_give_the_results_of_their_values(kind):
    holed, learner = with_holes(X, 0.1), SparseCodingLearner(4, fit_method="map", random_state=0)
    patches = PatchFeatures(learner, patch_shape=(3,), random_state=0)
    for model in patches, SparseCodingImputer(random_state=0), learner:
        expected, found = (model.fit_transform(x) for x in (holed, low_precision(kind, holed)))
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, expected, atol=1e-4)
    restorer = PatchRestorer(learner, patch_shape=(3,), random_state=0).fit(X)
    waveforms = ConvolutionalLearner(1, dict_init=[[1, -1]], fit_dict=False, beta=1, sigma=0.2)
    for method in restorer.transform, waveforms.fit(low_precision(kind, X)).baseline:
        np.testing.assert_allclose(method(low_precision(kind, holed)), method(holed), atol=1e-4)
    codes = low_precision(kind, X[:, :4])
    np.testing.assert_allclose(
        learner.inverse_transform(codes), learner.inverse_transform(X[:, :4]), atol=1e-5
    )


def test_no_optional_library_is_imported():
    code = "import sys, sklearn_sparse; print(*{'torch', 'dask', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("scale", [1e307, 1e-300])
def test_only_the_ratios_of_weights_matter(scale):
    weights, results = np.linspace(0.2, 1, 60), []
    for given in weights, weights * scale:
        model = SparseCodingLearner(3, max_iter=5, batch_size=20, random_state=0)
        model.fit(1e6 * X, sample_weight=given)
        model = pickle.loads(pickle.dumps(model)).partial_fit(1e6 * X, sample_weight=given / 4)
        results.append([model.score(1e6 * X, sample_weight=given), *model.components_.ravel()])
    np.testing.assert_allclose(*results, rtol=1e-5)
    for later in 1 / scale, None:
        with pytest.raises(ValueError, match="earlier weights"):
            model.partial_fit(X, sample_weight=later)


@pytest.mark.filterwarnings("ignore:fit stopped")
def test_the_learner_scales_down_until_squares_underflow_and_then_says_so():
    model = SparseCodingLearner(3, max_iter=5, random_state=0)
    tiny, plain = model.fit_transform(X * 1e-140) * 1e140, model.fit_transform(X)
    np.testing.assert_allclose(tiny, plain, atol=1e-6)
    with pytest.raises(ValueError, match="too small to square"):
        model.fit(X * 1e-200)


@pytest.mark.parametrize(
    "convert", [pa.Table.from_pandas, pl.from_pandas, pd.DataFrame.convert_dtypes]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_table_keeps_its_precision(dtype, convert):
    rows = with_holes(X + 0.01, 0.1).astype(dtype)
    table = convert(pd.DataFrame(rows, columns=list("abcdef")))
    model = SparseCodingLearner(dict_init=ATOMS, fit_dict=False, beta=1, sigma=0.2)
    expected, found = model.fit_transform(rows), model.fit_transform(table)
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, expected)


def in_container(kind, values):
    if kind == "tensor":
        return pytest.importorskip("torch").tensor(values, requires_grad=True)
    if kind == "dask":
        return dd.from_pandas((pd.Series if values.ndim == 1 else pd.DataFrame)(values), 2)
    return np.ma.array(values, mask=False)


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("kind", ["tensor", "dask", "masked"])
def test_labels_weights_and_atoms_are_read_as_rows_are(kind):
    def results(read):
        weights, y = read(np.linspace(0.2, 1, 60)), read(X[:, 0] + 0.01)
        model = SparseCodingLearner(dict_init=read(ATOMS), max_iter=2, random_state=0)
        features = SparseCodingFeatures(SparseCodingLearner(4, max_iter=2), random_state=0)
        atoms = read(np.array([[1.0, -1.0]]))
        waveforms = ConvolutionalLearner(1, dict_init=atoms, fit_dict=False, beta=1, sigma=0.2)
        return [
            model.fit(X, sample_weight=weights).score(X, sample_weight=weights),
            *features.fit(X, y, sample_weight=weights).transform(X[:2]).ravel(),
            *waveforms.fit(X).components_.ravel(),
        ]

    assert results(lambda values: in_container(kind, values)) == results(np.asarray)


@pytest.mark.parametrize("labels", [X[:, 0], np.arange(60) % 2, np.resize(["a", "b"], 60)])
def test_a_masked_label_is_missing(labels):
    with pytest.raises(ValueError, match="contains NaN"):
        SparseCodingFeatures().fit(X, np.ma.array(labels, mask=np.arange(60) == 3))


def test_a_masked_weight_or_atom_is_refused():
    with pytest.raises(ValueError, match="sample_weight must be 60 finite"):
        SparseCodingLearner().fit(X, sample_weight=np.ma.masked_equal(np.arange(60), 3))
    with pytest.raises(ValueError, match="dict_init must be a finite"):
        SparseCodingLearner(dict_init=np.ma.masked_less(ATOMS, 0)).fit(X)
