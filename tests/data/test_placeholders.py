"""A placeholder is never data, whatever its share, and all else is."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.preprocessing import scale

from sklearn_sparse._data.containers import read_container
from sklearn_sparse._data.placeholders import Placeholders
from tests.helpers import planted, with_holes

X, ATOMS = planted(2000, 16, 8, 0.1, density=0.25)


def masks(rows):
    """As found at once, by a pass over blocks, and in a stream."""
    found = Placeholders.find(rows)
    yield found.mask(rows)
    yield Placeholders.in_table(read_container(rows), rows[::7]).mask(rows)
    found, parts = Placeholders.find(rows[:0]), []
    for batch in np.array_split(rows, -(-len(rows) // 256)):
        found = found.updated(batch)
        parts.append(found.mask(batch))
    yield np.vstack(parts)


def spoiled(rows, value, share, columns):
    rows, expected = rows.copy(), np.zeros(rows.shape, bool)
    expected[np.random.default_rng(0).permutation(len(rows))[: int(share * len(rows))], columns] = 1
    rows[expected] = value
    return rows, expected


@pytest.mark.parametrize("columns", [3, slice(None)])
@pytest.mark.parametrize("share", [0.0005, 0.23, 0.9])
@pytest.mark.parametrize("value", [-9999, np.float32(-999.9), -99, 65535, 500, 9.96921e36])
def test_a_chosen_value_is_found_at_any_share(value, share, columns):
    rows, expected = spoiled(with_holes(X, 0.1), value, share, columns)
    for mask in masks(rows):
        np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize("columns", [3, slice(None)])
@pytest.mark.parametrize("share", [0.05, 0.23, 0.9])
def test_a_recurring_value_is_found_after_a_scaler(share, columns):
    rows, expected = spoiled(X, -9999, share, columns)
    for mask in masks(scale(rows)):
        np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(2000) % 20 == 1,  # a rare flag
        np.zeros(2000),
        np.exp(12 + X[:, 0]),  # prices, which are far larger than the code
        np.round(10 * X[:, 0]),
        np.r_[X[1:, 0], 1234567.8],  # beside a wild reading
    ],
)
def test_codes_are_found_in_any_kind_of_column(column):
    rows, expected = spoiled(np.c_[column, X], np.resize([-9999, -999], 40), 0.02, 0)
    for mask in masks(rows):
        np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize("column", [np.arange(2000) % 2, np.arange(2000) % 5 + 1, X[:, 0]])
def test_99_is_found_where_it_recurs(column):
    rows, expected = spoiled(np.c_[column, X], 99, 0.05, 0)
    for mask in masks(rows):
        np.testing.assert_array_equal(mask, expected)


def test_a_stream_that_starts_with_nothing_but_placeholders():
    rows = np.vstack([np.full((600, 16), -9999.0), X])
    for mask in masks(rows):
        np.testing.assert_array_equal(mask, rows == -9999)


def test_a_code_that_could_be_a_reading_does_not_hide_a_later_placeholder():
    rows = np.random.default_rng(0).uniform(10, 48, (768, 2))
    rows[300:303, 0], rows[600:609, 0] = 99, 888
    for mask in masks(rows):
        np.testing.assert_array_equal(mask, rows == 888)


def test_a_pass_finds_what_the_sample_lacks():
    rows = np.tile(X, (20, 1))
    rows[30_001, 2], rows[777, 5], rows[20_000:20_070, 7] = -9999, 5000, 1234.5
    for table in (rows, da.from_array(rows, (9000, 16))):
        found = Placeholders.in_table(read_container(table), X)
        assert found.values.tolist() == [1234.5, 5000]
        np.testing.assert_array_equal(found.mask(rows), np.abs(rows) > 1000)


def real_tables():
    rng = np.random.default_rng(0)
    few = (np.arange(2000) % 100 == 50)[:, None]
    yield "rare source", X + few * 150 * rng.normal(size=(2000, 1)) * ATOMS[0]
    yield "rounded source", np.round(X + few * 150 * rng.normal(size=(2000, 1)) * ATOMS[0], 1)
    yield "far cluster", X + 300 * few
    yield "rounded cluster", np.round(10 * X + 2000 * (rng.random((2000, 1)) < 0.03))
    yield "repeated rows", np.repeat(np.r_[X[:299], 1000 * X[:1]], 3, axis=0)
    yield "flags", few * np.resize([1, 10, 20, 49.9, 1000], (2000, 7))
    yield "scaled flags", scale(few * rng.choice([100.0, 101], (2000, 4)))
    yield "zero-inflated", (1000 + X) * (rng.random(X.shape) < 0.5)
    yield "saturated", np.where(rng.random(X.shape) < 0.02, 255, rng.poisson(6, X.shape))
    yield "sparse counts", rng.zipf(2, (2000, 200)) * (rng.random((2000, 200)) < 0.02)
    yield "readings near a code", np.round(999 + 10 * X)
    yield (
        "a tail that ends at a code",
        np.r_[np.round(np.abs(9000 + 2500 * rng.normal(size=999))), -999][:, None],
    )
    yield "99 as a level", np.c_[np.full(2000, 99), 99 * few, np.r_[99, np.arange(1999) % 5]]
    for degrees in (1, 2):
        yield f"tails {degrees}", rng.standard_t(degrees, (5000, 30))
        # Even numbers: a lone -99, far below the rest, cannot be told from the code.
        yield f"rounded tails {degrees}", 2 * np.round(rng.standard_t(degrees, (5000, 30)))
    for load in (load_wine, load_digits, load_breast_cancer):
        yield load.__name__, load().data
        yield f"scaled {load.__name__}", scale(load().data)


REAL = dict(real_tables())


@pytest.mark.parametrize("name", REAL)
def test_all_else_is_real(name):
    assert [mask.sum() for mask in masks(REAL[name].astype(float))] == [0, 0, 0]


def test_it_is_saved_as_plain_arrays_and_masks_each_row_alone():
    rows, expected = spoiled(X, 777.7, 0.1, 3)
    saved = pickle.dumps(Placeholders.find(rows)._asdict())
    assert b"sklearn" not in saved and len(saved) < 1000
    found = Placeholders(**pickle.loads(saved))
    np.testing.assert_array_equal([found.mask(row[None])[0] for row in rows], expected)
    np.testing.assert_array_equal(np.isnan(found.as_nan(rows)), expected)
    assert not Placeholders.none(16).updated(rows).mask(rows * 0 - 9999).any()


@pytest.mark.parametrize("levels", [[0, 65535], [0, 32767], [99, 199, 999]], ids=str)
def test_the_levels_of_a_mask_or_a_price_list_are_real(levels):
    rows = np.random.default_rng(0).choice(levels, (600, 4)).astype(float)
    assert not Placeholders.find(rows).mask(rows).any()
