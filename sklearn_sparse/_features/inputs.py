"""What `SparseCodingFeatures` is given: a learner's parameters, and targets."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import fdtri
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from .._checks import (
    check_count,
    check_flag,
    check_non_negative,
    check_option,
    check_positive,
    draw_seed,
)
from .._data.arrays import read_array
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
_FEWEST_VALUES, _MANY_CLASSES = 5, 20  # few values are classes, and many must show that they are
_SMOOTH, _VERY_SMOOTH = 4, 20  # of a ratio of variances that is about 1 for classes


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
    check_count("batch_size", learner.batch_size, "auto")
    if (n_atoms := int(learner.n_components or USUAL_ATOMS)) > _MOST_ATOMS:
        raise ValueError(f"n_components must be at most {_MOST_ATOMS:,} here, got {n_atoms:,}.")
    return Settings(
        n_atoms=n_atoms,
        beta=None if isinstance(learner.beta, str) else float(learner.beta),
        sigma=float(learner.sigma) if isinstance(learner.sigma, Real) else USUAL_SIGMA,
        positive=bool(learner.positive_code),
        max_steps=int(learner.max_iter),
        batch_size=256 if learner.batch_size == "auto" else int(learner.batch_size),
        n_jobs=learner.n_jobs,
        seed=draw_seed(learner.random_state),
    )


def read_targets(y: Any, target_type: str, n_rows: int) -> tuple[Array, str]:
    """`y` as an array, and its type: "continuous", "binary" or "multiclass".

    Under "auto", whole numbers count as classes until `behave_as_quantities` has seen the rows.
    """
    y = read_array(y)
    if hasattr(y, "isna") and np.any(y.isna()):  # scikit-learn's check fails on pandas.NA
        raise ValueError("Input y contains NaN. Leave out the rows without a label.")
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    y = np.array(y.tolist()) if y.dtype == object else y
    y = y.ravel() if y.shape[1:] == (1,) else y
    if len(y) != n_rows:
        raise ValueError(f"y must have an entry for each of the {n_rows} rows of X, got {len(y)}.")
    is_numeric = y.dtype.kind in "biuf"
    if target_type == "auto":
        target_type = "continuous" if y.ndim == 2 else type_of_target(y, "y", raise_unknown=True)
    if target_type == "continuous":
        if not is_numeric:
            raise ValueError(f"y must hold numbers if it is continuous or 2D, got {y.dtype}.")
        return y.astype(float), target_type
    if y.ndim == 2 or y.dtype == object:
        raise ValueError(f"y must be one column of labels of one type for {target_type=}.")
    if target_type == "binary" and (count := len(np.unique(y))) > 2:
        raise ValueError(f"target_type='binary' needs at most 2 classes in y, got {count}.")
    return y, target_type


def behave_as_quantities(numbers: Array, coordinates: Array) -> bool:
    """Whether whole numbers measure something, as prices and counts do, or only name classes.

    The mean row at each value of a quantity follows a smooth curve, and the means of classes
    scatter about any such curve. An analysis of variance tells them apart.
    """
    _, ranks, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    is_many = len(counts) > _MANY_CLASSES
    if not is_many and np.sum(counts >= _FEWEST_VALUES) < _FEWEST_VALUES:
        return False
    centred = coordinates - coordinates.mean(axis=0)
    means = np.column_stack([np.bincount(ranks, column) / counts for column in centred.T])[ranks]
    powers = np.vander(ranks / len(counts), 3)
    curve = powers @ np.linalg.lstsq(powers, centred)[0]
    degrees = len(counts) - 3, max(len(ranks) - len(counts), 1)
    along, about = np.sum(curve**2) / 2, np.sum((means - curve) ** 2) / degrees[0]
    within = np.sum((centred - means) ** 2) / degrees[1]
    could_be_noise = about <= within * fdtri(*degrees, 0.999) or 2 * len(counts) > len(ranks)
    if could_be_noise:
        return bool(is_many or along > _SMOOTH * about)
    return bool(along > _VERY_SMOOTH * about)


def make_targets(y: Array, target_type: str, weights: Array) -> targets.Targets | None:
    """None if `y` is the same in every row, and so has nothing to teach."""
    if (y == y[0]).all():
        return None
    return targets.quantities(y, weights) if target_type == "continuous" else targets.classes(y)
