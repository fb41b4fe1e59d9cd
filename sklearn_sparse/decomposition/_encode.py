"""scikit-learn's `sparse_encode`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import sparse_encode as their_sparse_encode
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from .._base.warning import warn
from .._checks import check_count, check_flag, check_n_jobs, check_non_negative, check_option
from .._engines.choose import choose_engine
from .._engines.interface import Engine, Request, Task
from .._engines.omp import MatchingPursuit
from .._model.standard import Problem
from .._parallel import map_blocks
from .._types import Array
from ..priors import Laplace
from ..priors._density import Density

ALGORITHMS = ("lasso_lars", "lasso_cd", "lars", "omp", "threshold")
FLOATS = [np.float64, np.float32]


def sparse_encode(
    X: ArrayLike,
    dictionary: ArrayLike,
    *,
    gram: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    algorithm: str = "lasso_lars",
    n_nonzero_coefs: int | None = None,
    alpha: float | None = None,
    copy_cov: bool = True,
    init: ArrayLike | None = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    check_input: bool = True,
    verbose: int = 0,
    positive: bool = False,
) -> Array:
    """Find sparse codes, so that ``X ≈ codes @ dictionary``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    dictionary : array-like of shape (n_components, n_features)
        The atoms, of any length.
    gram, cov : array-like, default=None
        ``dictionary @ dictionary.T`` and ``dictionary @ X.T``, which are never needed. If they
        are anything else, they state another problem, and scikit-learn solves it.
    algorithm : {"lasso_lars", "lasso_cd", "omp", "lars", "threshold"}, default="lasso_lars"
        The first two both minimise ``|x − s B|² / 2 + alpha |s|₁`` exactly. Orthogonal matching
        pursuit and least angle regression choose `n_nonzero_coefs` atoms. "threshold" moves each
        correlation towards zero by `alpha`.
    n_nonzero_coefs : int, default=None
        None is a tenth of the features.
    alpha : float, default=None
        The penalty. None is 1.
    copy_cov, init, max_iter, check_input, verbose : optional
        They have no effect on our solvers, which are exact and always check their input.
    n_jobs : int, default=None
        The number of threads.
    positive : bool, default=False
        Whether codes must be non-negative. "omp" and "lars" refuse it.

    Returns
    -------
    codes : ndarray of shape (n_samples, n_components)
        float32 if `X` and `dictionary` are.

    Examples
    --------
    >>> from sklearn_sparse.decomposition import sparse_encode
    >>> sparse_encode([[3.0, 0.5]], [[1.0, 0.0], [0.0, 1.0]], alpha=1)
    array([[2., 0.]])
    """
    check_option("algorithm", algorithm, *ALGORITHMS)
    check_count("n_nonzero_coefs", n_nonzero_coefs, None)
    check_non_negative("alpha", alpha := 1.0 if alpha is None else alpha)
    check_count("max_iter", max_iter, least=0)
    check_flag("positive", positive)
    check_n_jobs(n_jobs)
    check_positive_coding(algorithm, positive)
    rows, atoms = _read_matrix(X, "X"), _read_matrix(dictionary, "dictionary")
    check_features(rows, atoms)

    if algorithm == "lars" or not (
        _is_product(gram, atoms, atoms) and _is_product(cov, atoms, rows)
    ):
        return their_sparse_encode(
            rows,
            atoms,
            gram=gram,
            cov=cov,
            algorithm=algorithm,
            n_nonzero_coefs=n_nonzero_coefs,
            alpha=alpha,
            copy_cov=copy_cov,
            init=init,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
            positive=positive,
            check_input=algorithm == "lasso_cd",  # which needs its arrays in C order
        )
    if algorithm == "threshold":
        codes = rows @ atoms.T
        codes -= codes.clip(-np.inf if positive else -alpha, alpha)
        return codes
    problem = Problem(np.asarray(atoms, float), Density(Laplace(), float(alpha), bool(positive)))
    if algorithm == "omp":
        count = n_nonzero_coefs or max(rows.shape[1] // 10, 1)
        request = Request(Task.PURSUIT, n_nonzero=count, with_residuals=False)
        return _encode(MatchingPursuit(problem, request, by_angle=False), rows, rows.dtype, n_jobs)
    engine = choose_engine(problem, Request(Task.CODES, with_residuals=False))
    return _encode(engine, rows, atoms.dtype, n_jobs)


def check_positive_coding(algorithm: str, positive: bool) -> None:
    if positive and algorithm in ("omp", "lars"):
        raise ValueError(f"Positive constraint not supported for '{algorithm}' coding method.")


def check_features(rows: Array, atoms: Array) -> None:
    if rows.shape[1] != atoms.shape[1]:
        raise ValueError(
            "Dictionary and X have different numbers of features: "
            f"dictionary.shape is {atoms.shape}, and X.shape is {rows.shape}."
        )


def _read_matrix(values: Any, name: str) -> Array:
    """`check_array`, which takes longer than coding one row, unless it would have nothing to do."""
    is_ready = type(values) is np.ndarray and values.dtype in FLOATS and values.ndim == 2
    if is_ready and values.size and np.isfinite(values).all():
        return values
    return check_array(values, dtype=FLOATS, input_name=name)


def _is_product(given: Any, left: Array, right: Array) -> bool:
    """Whether `given` is None or ``left @ right.T``, as far as its image of one vector shows."""
    if given is None or np.shape(given) != (len(left), len(right)):
        return given is None
    given, probe = np.asarray(given), np.sin(np.arange(1, len(left) + 1, dtype=left.dtype) ** 2)
    image = right @ (probe @ left)
    is_rough = np.float32 in (given.dtype, left.dtype, right.dtype)
    return np.abs(probe @ given - image).max() <= (1e-5 if is_rough else 1e-12) * abs(image).max()


def _encode(engine: Engine, rows: Array, dtype: Any, n_jobs: int | None) -> Array:
    codes = np.empty((len(rows), len(engine.problem.atoms)), dtype)

    def fill(block: slice) -> int:
        found, _, verified = engine.sparse_codes(np.require(rows[block], float, ["C", "W"]))
        found.data = found.data.astype(dtype, copy=False)
        found.toarray(out=codes[block])
        return len(verified) - int(verified.sum())

    if failures := sum(map_blocks(fill, len(rows), engine.block_rows, n_jobs)):
        message = f"The codes of {failures} of {len(rows)} rows could not be verified as optimal."
        warn(message, ConvergenceWarning)
    return codes
