import numpy as np
import pytest
from numba import njit
from scipy import integrate

from sklearn_sparse._kernels import linalg, special
from sklearn_sparse._kernels.simd import padded, padded_copy


@njit
def _whiten(by_feature, by_atom, size, covariance, inverse, whitened, solved, first, second):
    linalg.multiply(covariance, by_feature, by_atom, linalg.ONLY_UPPER_NEEDED)
    log_det = linalg.inverse_cholesky(inverse, covariance, size, first, second)
    linalg.multiply(whitened, inverse, by_feature, linalg.LEFT_IS_LOWER)
    linalg.multiply(solved, inverse.T, whitened, linalg.LEFT_IS_UPPER)
    return log_det


@njit
def _half_line(z):
    return special.half_line(z)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
@pytest.mark.parametrize("size", [1, 7, 16, 33, 70])
def test_the_factorisation_matches_lapack_at_awkward_sizes(size, dtype, tolerance):
    width = 2 * size + 3
    matrix = np.random.default_rng(size).normal(size=(size, width))
    shapes = [(size, size), (size, size), (size, width), (size, width), (size,), (size,)]
    work = [padded(*shape, dtype=dtype) for shape in shapes]
    log_det = _whiten(padded_copy(matrix, dtype), padded_copy(matrix.T, dtype), size, *work)
    assert log_det == pytest.approx(np.linalg.slogdet(matrix @ matrix.T)[1], abs=10 * tolerance)
    expected = np.linalg.solve(matrix @ matrix.T, matrix)
    np.testing.assert_allclose(work[3][:size, :width], expected, atol=tolerance)


@pytest.mark.parametrize("z", [-9, -2.5, -0.1, 0, 0.7, 2, 6, 50, 1e6])
def test_half_line_moments_match_quadrature(z):
    reach = 20 - z if z < 1 else 60 / z
    mass, first, second = (
        integrate.quad(
            lambda t, p=p: t**p * np.exp(-z * t - t * t / 2 - min(z, 0) ** 2 / 2),
            0,
            reach,
            epsabs=0,
            epsrel=1e-12,
        )[0]
        for p in range(3)
    )
    expected = (
        mass,
        np.exp(-(min(z, 0) ** 2) / 2),
        first / mass,
        second / mass - (first / mass) ** 2,
    )
    np.testing.assert_allclose(_half_line(float(z)), expected, rtol=1e-9)
