"""From the estimator's parameters and the user's data to checked values."""

import sys
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from . import priors
from ._checks import (
    check_count,
    check_flag,
    check_n_jobs,
    check_non_negative,
    check_option,
    check_positive,
)
from ._learning.moments import Moments
from ._learning.state import Plan
from ._model import Array, Model
from ._rows import Rows

PRIORS = {
    "laplace": priors.Laplace,
    "cauchy": priors.Cauchy,
    "pareto": priors.Pareto,
    "logcosh": priors.LogCosh,
    "generalized_gaussian": priors.GeneralizedGaussian,
    "gaussian": priors.Gaussian,
}
MAX_SIZE = 16_384  # atoms, and features
_SIGMA_RANGE = 1e30  # how far sigma may lie from the data's spread and from the prior's width


Seed = int | np.random.RandomState | np.random.Generator | None


def draw_seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be an integer from 0 to 2**32 - 1, a RandomState, a Generator "
            f"or None, got {random_state!r}."
        ) from error


def is_dask_array(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def read_rows(estimator: Any, X: Any, reset: bool = False, learning: bool = False) -> Rows:
    """Check the container and its shape. Values are checked as each block is read."""
    if is_dask_array(X):
        from ._dask_rows import DaskRows

        if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape or np.isnan(X.shape[1]):
            raise ValueError(f"X must be a non-empty 2D array of real numbers, got {X!r}.")
        return DaskRows(validate_data(estimator, X, reset=reset, skip_check_array=True), learning)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float32 if X.dtype == np.float32 else float), np.nan)
    if getattr(X, "shape", ())[:1] == (0,):
        raise ValueError(f"X must have at least 1 row, got 0 sample(s) (shape={X.shape}).")
    # Arrays of numbers keep their dtype, since converting would copy a memory map.
    is_numeric = getattr(getattr(X, "dtype", None), "kind", "O") in "biuf"
    dtype = None if is_numeric else [np.float64, np.float32]
    options = {"accept_sparse": "csr", "dtype": dtype, "ensure_all_finite": False}
    return Rows(validate_data(estimator, X, reset=reset, **options))


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n_rows,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(f"sample_weight must be {n_rows} finite numbers >= 0, not all zero.")
    return weights


def empty_columns(estimator: Any, moments: Moments) -> list[int | str]:
    """The first few columns in which nothing has been observed, by name if they have names."""
    labels = getattr(estimator, "feature_names_in_", np.arange(len(moments.counts)))
    return labels[moments.counts == 0][:10].tolist()


def check_outputs(estimator: Any) -> None:
    """The parameters that act after `fit`, and so can be changed after it."""
    check_option("transform_method", estimator.transform_method, "map", "mean")
    check_flag("split_sign", estimator.split_sign)
    check_n_jobs(estimator.n_jobs)


def read_prior(value: Any) -> priors.Prior:
    if isinstance(value, priors.Prior):
        value._check()
        return clone(value)
    if isinstance(value, str) and value in PRIORS:
        return PRIORS[value]()
    raise ValueError(
        f"prior must be one of {list(PRIORS)} or an object from sklearn_sparse.priors, "
        f"got {value!r}."
    )


def _given_atoms(estimator: Any, data: Rows) -> Array | None:
    if estimator.dict_init is None:
        if not estimator.fit_dict:
            raise ValueError("fit_dict=False needs atoms to keep: pass them as dict_init.")
        return None
    expected = (estimator.n_components or "n_components", data.n_features)
    accepted = f"dict_init must be a finite array of shape ({expected[0]}, {expected[1]})"
    try:
        atoms = check_array(estimator.dict_init, dtype=np.float64, order="C", copy=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{accepted}: {error}") from error
    if atoms.shape != (estimator.n_components or len(atoms), data.n_features):
        raise ValueError(f"{accepted}, got {atoms.shape}.")
    if estimator.positive_dict and atoms.min() < 0:
        raise ValueError("dict_init must have no negative entry when positive_dict=True.")
    return atoms


def _check_size(n_atoms: int, n_features: int) -> None:
    if max(n_atoms, n_features) > MAX_SIZE:
        needed = 8 * (5 * n_atoms**2 + 4 * n_features**2 + 12 * n_atoms * n_features)
        raise ValueError(
            f"n_components and the number of features must each be at most {MAX_SIZE}. "
            f"{n_atoms} atoms of {n_features} features would need about {needed / 1e9:,.0f} GB "
            "of memory. Use fewer atoms, or reduce the features first."
        )


def make_plan(estimator: Any, data: Rows) -> tuple[Plan, Array | None]:
    """Check every parameter. Also returns a copy of ``dict_init``, if there is one."""
    check_outputs(estimator)
    check_count("n_components", estimator.n_components, None)
    check_positive("beta", estimator.beta, "learn")
    check_positive("sigma", estimator.sigma, "learn", "scale")
    check_option("fit_method", estimator.fit_method, "marginal", "map")
    check_flag("center", estimator.center, "auto")
    for name in ("positive_code", "positive_dict", "fit_dict", "warm_start"):
        check_flag(name, getattr(estimator, name))
    for name in ("max_iter", "batch_size"):
        check_count(name, getattr(estimator, name))
    check_non_negative("tol", estimator.tol)
    if not isinstance(estimator.verbose, bool):
        check_count("verbose", estimator.verbose, least=0)
    if not (estimator.callback is None or callable(estimator.callback)):
        raise ValueError(f"callback must be a function or None, got {estimator.callback!r}.")

    atoms = _given_atoms(estimator, data)
    n_atoms = (estimator.n_components or data.n_features) if atoms is None else len(atoms)
    _check_size(int(n_atoms), data.n_features)
    is_positive = estimator.positive_code or estimator.positive_dict
    plan = Plan(
        n_atoms=int(n_atoms),
        prior=read_prior(estimator.prior),
        beta=estimator.beta if isinstance(estimator.beta, str) else float(estimator.beta),
        sigma=estimator.sigma if isinstance(estimator.sigma, str) else float(estimator.sigma),
        marginal=estimator.fit_method == "marginal",
        center=not is_positive if estimator.center == "auto" else bool(estimator.center),
        positive_code=bool(estimator.positive_code),
        positive_dict=bool(estimator.positive_dict),
        fit_dict=bool(estimator.fit_dict),
        batch_size=int(estimator.batch_size),
        tol=float(estimator.tol),
        n_jobs=estimator.n_jobs,
    )
    return plan, atoms


def check_model(model: Model, spread: float, needs_posterior: bool) -> None:
    """Refuse now what inference could not handle later."""
    density = model.density
    density.check()
    for name, size in (("the data's spread", spread), ("the prior's width", density.width)):
        if not 1 / _SIGMA_RANGE < model.sigma / size < _SIGMA_RANGE:
            raise ValueError(
                f"beta={density.beta:g} and sigma={model.sigma:g} must put sigma within a factor "
                f"of {_SIGMA_RANGE:g} of {name}, which is {size:g}."
            )
    if needs_posterior and not density.is_laplace:
        density.mixture  # noqa: B018  (raises if the shape has none)
