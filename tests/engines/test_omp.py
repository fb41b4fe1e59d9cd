import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp_gram

from tests.helpers import fixed, planted, with_holes

X, ATOMS = planted(60, 20, 45, 0.1, density=0.15)


def omp(atoms, count=None, **params):
    return fixed(atoms, transform_method="omp", transform_n_nonzero_coefs=count, **params)


@pytest.mark.parametrize("count", [1, 4, 17])
def test_a_fixed_count_gives_scikit_learns_codes(count):
    expected = orthogonal_mp_gram(ATOMS @ ATOMS.T, ATOMS @ X.T, n_nonzero_coefs=count).T
    np.testing.assert_allclose(omp(ATOMS, count).transform(X), expected, atol=1e-8)


def test_without_a_count_it_stops_at_the_noise_level():
    powers = np.sum(X**2, axis=1)
    expected = orthogonal_mp_gram(ATOMS @ ATOMS.T, ATOMS @ X.T, tol=0.8, norms_squared=powers).T
    expected[powers <= 0.8] = 0  # scikit-learn always takes one atom
    np.testing.assert_allclose(omp(ATOMS, sigma=0.2).transform(X), expected, atol=1e-8)


@pytest.mark.parametrize("count", [3, None])
def test_a_row_with_holes_is_coded_on_the_rest(count):
    holed = with_holes(X[:10], 0.3)
    for row, code in zip(holed, omp(ATOMS, count, sigma=0.2).transform(holed), strict=True):
        seen = ~np.isnan(row)
        norms = np.linalg.norm(ATOMS[:, seen], axis=1)
        alone = omp(ATOMS[:, seen] / norms[:, None], count, sigma=0.2).transform([row[seen]])
        np.testing.assert_allclose(code, alone[0] / norms, atol=1e-8)


def test_widths_do_not_change_the_codes():
    widths = np.geomspace(0.01, 100, len(ATOMS))
    np.testing.assert_allclose(
        omp(ATOMS, 5, widths=widths).transform(X), omp(ATOMS, 5).transform(X), atol=1e-8
    )


def test_duplicate_atoms_and_empty_rows_do_no_harm():
    atoms = np.vstack([ATOMS[:5], -ATOMS[:5], np.zeros(20)])
    rows = np.vstack([X[:5], np.zeros(20), np.full(20, np.nan), 3 * ATOMS[0]])
    codes = omp(atoms, 100).transform(rows)
    assert list(np.count_nonzero(codes, axis=1)) == [5] * 5 + [0, 0, 1]
    np.testing.assert_allclose(np.nan_to_num(rows - codes @ atoms) @ atoms.T, 0, atol=1e-10)


def test_options_that_omp_cannot_serve_are_named():
    with pytest.warns(UserWarning, match="no effect unless"):
        fixed(ATOMS, transform_n_nonzero_coefs=3).transform(X)
