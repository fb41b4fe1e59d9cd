"""What `SparseCodingFeatures` is given: a learner's parameters, rows, and targets."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from .._base.warning import warn
from .._checks import (
    check_count,
    check_flag,
    check_non_negative,
    check_option,
    check_positive,
    draw_seed,
)
from .._data.rows import Rows, as_float
from .._learner import parameters
from .._learner.estimator import SparseCodingLearner
from .._types import Array
from . import targets
from .settings import USUAL_ATOMS, USUAL_SIGMA, Settings

_SERVED = (
    *("n_components", "beta", "sigma", "positive_code", "split_sign", "sparse_output"),
    *("fit_method", "max_iter", "batch_size", "tol", "n_jobs", "random_state", "verbose"),
)
_MOST_ATOMS = 4096  # training multiplies matrices of atoms × atoms
_MOST_ROWS, _MOST_ENTRIES = 100_000, 2**26
_MANY_CLASSES = 20


def read_settings(learner: SparseCodingLearner) -> Settings:
    defaults = SparseCodingLearner().get_params()
    for name, value in learner.get_params(deep=False).items():
        if name not in _SERVED and not np.array_equal(value, defaults[name]):
            raise ValueError(
                f"SparseCodingFeatures cannot use a learner's {name}={value!r}. It uses only "
                f"{', '.join(_SERVED)}."
            )
    parameters.check_outputs(learner)
    check_count("n_components", learner.n_components, None)
    check_positive("beta", learner.beta, "learn")
    check_positive("sigma", learner.sigma, "scale")
    check_flag("positive_code", learner.positive_code)
    check_option("fit_method", learner.fit_method, "marginal", "map")
    check_non_negative("tol", learner.tol)
    check_count("max_iter", learner.max_iter)
    check_count("batch_size", learner.batch_size)
    if (n_atoms := int(learner.n_components or USUAL_ATOMS)) > _MOST_ATOMS:
        raise ValueError(f"n_components must be at most {_MOST_ATOMS:,} here, got {n_atoms:,}.")
    return Settings(
        n_atoms=n_atoms,
        beta=None if isinstance(learner.beta, str) else float(learner.beta),
        sigma=float(learner.sigma) if isinstance(learner.sigma, Real) else USUAL_SIGMA,
        positive=bool(learner.positive_code),
        max_steps=int(learner.max_iter),
        batch_size=int(learner.batch_size),
        n_jobs=learner.n_jobs,
        seed=draw_seed(learner.random_state),
    )


def training_rows(data: Rows, weights: Array, seed: int) -> Array:
    """The indices of the rows that have a weight, or of a sample if they are too many."""
    rows = np.flatnonzero(weights)
    entries_a_row = data.X.nnz / data.n_rows if sparse.issparse(data.X) else data.n_features
    count = min(_MOST_ROWS, int(_MOST_ENTRIES / max(entries_a_row, 1)) + 1)
    return np.sort(np.random.default_rng(seed).permutation(rows)[:count])


def take(data: Rows, rows: Array | slice) -> Any:
    """A checked float64 copy of these rows. Sparse ones stay sparse."""
    if not sparse.issparse(data.X):
        return data.take(rows)
    X = sparse.csr_array(data.X[rows], dtype=float, copy=True)
    X.sum_duplicates()
    as_float(abs(X).nanmax(axis=0).reshape(1, -1))  # refuses infinities, and names their column
    return X


def read_targets(y: Any, target_type: str, n_rows: int) -> tuple[Array, str]:
    """`y` as an array, and its type, which is "continuous", "binary" or "multiclass"."""
    if hasattr(y, "isna") and np.any(y.isna()):  # scikit-learn's check fails on pandas.NA
        raise ValueError("Input y contains NaN. Leave out the rows without a label.")
    y = check_array(y, accept_sparse=True, ensure_2d=False, dtype=None, input_name="y")
    y = y.toarray() if sparse.issparse(y) else y
    y = np.array(y.tolist()) if y.dtype == object else y
    y = y.ravel() if y.shape[1:] == (1,) else y
    if len(y) != n_rows:
        raise ValueError(f"y must have an entry for each of the {n_rows} rows of X, got {len(y)}.")
    is_numeric = y.dtype.kind in "biuf"
    if target_type == "auto":
        target_type = "continuous" if y.ndim == 2 else type_of_target(y, "y", raise_unknown=True)
        if is_numeric and target_type == "multiclass":
            _warn_of_quantities(y)
    if target_type == "continuous":
        if not is_numeric:
            raise ValueError(f"y must hold numbers if it is continuous or 2D, got {y.dtype}.")
        return y.astype(float), target_type
    if y.ndim == 2 or y.dtype == object:
        raise ValueError(f"y must be one column of labels of one type for {target_type=}.")
    if target_type == "binary" and (count := len(np.unique(y))) > 2:
        raise ValueError(f"target_type='binary' needs at most 2 classes in y, got {count}.")
    return y, target_type


def _warn_of_quantities(y: Array) -> None:
    counts = np.unique(y, return_counts=True)[1]
    if len(counts) > _MANY_CLASSES and np.sum(counts == 1) > len(counts) / 10:
        warn(
            f"y holds whole numbers, so they are taken as {len(counts)} classes, but many occur "
            "only once. For a regression, set target_type='continuous'."
        )


def make_targets(y: Array, target_type: str, weights: Array) -> targets.Targets | None:
    """None if `y` is the same in every row, and so has nothing to teach."""
    if (y == y[0]).all():
        return None
    return targets.quantities(y, weights) if target_type == "continuous" else targets.classes(y)
