"""From the estimator's parameters to checked values."""

import reprlib
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from .. import priors
from .._base.frames import frame_library
from .._base.warning import warn
from .._checks import (
    check_callback,
    check_count,
    check_finite,
    check_flag,
    check_n_jobs,
    check_non_negative,
    check_option,
    check_positive,
    check_verbose,
)
from .._data.arrays import read_array
from .._data.rows import Rows
from .._engines.interface import Request, Task
from .._engines.large.size import CROWDED, MAX_GRAM_ATOMS, is_crowded
from .._model.model import Model
from .._types import Array
from ..priors._density import Density
from .moments import Moments
from .plan import NoiseSetting, Plan

PRIORS = {
    "laplace": priors.Laplace,
    "cauchy": priors.Cauchy,
    "pareto": priors.Pareto,
    "logcosh": priors.LogCosh,
    "generalized_gaussian": priors.GeneralizedGaussian,
    "gaussian": priors.Gaussian,
    "spike_and_slab": priors.SpikeAndSlab,
}
MAX_ATOMS = 2**18
MAX_ENTRIES = 2**28  # atoms × features
_MAX_DEFAULT_ATOMS = 4096  # one for each feature then takes 134 MB, and a fit ten times that
_SMALLEST_SIZE = 1e-150
_SIGMA_RANGE = 1e30  # how far sigma may lie from the data's spread and from the prior's width


def check_outputs(estimator: Any) -> None:
    """The parameters that act after `fit`, and so can be changed after it."""
    check_option("transform_method", estimator.transform_method, "map", "refit", "mean", "omp")
    check_count("transform_n_nonzero_coefs", estimator.transform_n_nonzero_coefs, None)
    check_flag("sparse_output", estimator.sparse_output)
    check_flag("split_sign", estimator.split_sign)
    check_n_jobs(estimator.n_jobs)


def read_prior(value: Any) -> priors.Prior:
    """A new prior object from a name or an object. Its own arguments are not checked yet."""
    if isinstance(value, priors.Prior):
        return clone(value)
    if isinstance(value, str) and value in PRIORS:
        return PRIORS[value]()
    raise ValueError(
        f"prior must be one of {list(PRIORS)} or an object from sklearn_sparse.priors, "
        f"got {value!r}."
    )


def _given_atoms(estimator: Any, data: Rows) -> Array | None:
    if estimator.dict_init is None:
        return None
    expected = (estimator.n_components or "n_components", data.n_features)
    accepted = f"dict_init must be a finite array of shape ({expected[0]}, {expected[1]})"
    try:
        atoms = check_array(read_array(estimator.dict_init), dtype=np.float64, order="C", copy=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{accepted}: {error}") from error
    if atoms.shape != (estimator.n_components or len(atoms), data.n_features):
        raise ValueError(f"{accepted}, got {atoms.shape}.")
    if estimator.positive_dict and atoms.min() < 0:
        raise ValueError("dict_init must have no negative entry when positive_dict=True.")
    return atoms


def _read_fixed(fit_dict: Any, atoms: Array | None, n_atoms: int) -> Array:
    """For each atom, whether it is to stay as given."""
    if _is_sequence(fit_dict):
        flags = np.array(fit_dict, dtype=object)
        # Integers are refused, since they could as well be meant as the numbers of atoms.
        if flags.shape != (n_atoms,) or not all(isinstance(f, bool | np.bool_) for f in flags):
            raise ValueError(
                f"fit_dict must be True, False, or {n_atoms} such flags, one for each atom, got "
                f"{reprlib.repr(flags.tolist())}."
            )
        is_fixed = ~flags.astype(bool)
    else:
        check_flag("fit_dict", fit_dict)
        is_fixed = np.full(n_atoms, not fit_dict)
    if atoms is None:
        if is_fixed.any():
            raise ValueError("fit_dict=False needs atoms to keep: pass them as dict_init.")
    elif not is_fixed.all() and (empty := np.flatnonzero(is_fixed & ~atoms.any(axis=1))).size:
        raise ValueError(
            f"fit_dict is False for row(s) {empty[:10].tolist()} of dict_init, which are zero. "
            "False holds an atom fixed, and True learns it."
        )
    return is_fixed


def check_fixed_atoms_remain(plan: Plan, origins: Array) -> None:
    """A continued fit has only the atoms `origins`, if it was pruned."""
    if not plan.is_fixed.any():
        return
    if origins.max() >= plan.n_atoms or plan.is_fixed[origins].sum() < plan.is_fixed.sum():
        raise ValueError(
            "fit_dict must have a flag for each atom that the pruned fit began with, and can fix "
            f"only those that are left: {reprlib.repr(origins.tolist())}. To start again, call "
            "fit with warm_start=False."
        )


def _check_dictionary_size(n_atoms: int, n_features: int) -> None:
    if n_atoms > MAX_ATOMS:
        raise ValueError(f"n_components must be at most {MAX_ATOMS:,}, got {n_atoms}.")
    n_entries = max(n_atoms, 16) * n_features  # kernels pad the atoms to whole registers
    if n_entries > MAX_ENTRIES:
        raise ValueError(
            f"n_components × features must be at most {MAX_ENTRIES:,}. {n_atoms} atoms of "
            f"{n_features} features would need about {8 * 16 * n_entries / 1e9:,.0f} GB of memory "
            "or more. Use fewer atoms, or reduce the features first."
        )


def _check_many_atoms(plan: Plan) -> None:
    """Refuse what would need a Gram matrix that is too large."""
    if plan.n_atoms <= MAX_GRAM_ATOMS:
        return
    is_served = plan.has_spike or plan.prior.degree == 1
    if not (is_served and is_crowded(plan.n_atoms, plan.n_features)):
        raise ValueError(
            f"n_components above {MAX_GRAM_ATOMS:,} needs prior='laplace' or 'spike_and_slab', and "
            f"at least {CROWDED} atoms for each feature. Got prior={plan.prior!r} and "
            f"{plan.n_atoms} atoms of {plan.n_features} features."
        )
    if plan.has_spike and plan.positive_code:
        raise ValueError(
            f"positive_code=True under prior='spike_and_slab' needs n_components of at most "
            f"{MAX_GRAM_ATOMS:,}. Use prior='laplace'."
        )
    if plan.has_spike and plan.code_request.task is Task.POSTERIOR:
        raise ValueError(
            f"transform_method='mean' under prior='spike_and_slab' needs n_components of at most "
            f"{MAX_GRAM_ATOMS:,}. Set transform_method='map'."
        )


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _positive_numbers(name: str, value: Any, count: int, each: str) -> Array:
    accepted = f"{name} must hold {count} positive numbers, one for each {each}"
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{accepted}: {error}") from error
    if numbers.shape != (count,):
        raise ValueError(f"{accepted}, got an array of shape {numbers.shape}.")
    if not 0 < numbers.min() <= numbers.max() < np.inf:
        raise ValueError(f"{accepted}, got values from {numbers.min():g} to {numbers.max():g}.")
    return numbers


def _read_sigma(value: Any, n_features: int) -> NoiseSetting:
    if _is_sequence(value):
        return NoiseSetting("given", True, _positive_numbers("sigma", value, n_features, "feature"))
    check_positive("sigma", value, "learn", "scale", "learn_per_feature", "scale_per_feature")
    if isinstance(value, str):
        return NoiseSetting(value.removesuffix("_per_feature"), value.endswith("_per_feature"))
    return NoiseSetting("given", False, float(value))


def _read_widths(estimator: Any, prior: priors.Prior, is_fixed: Array) -> str | Array:
    if _is_sequence(estimator.widths):
        return _positive_numbers("widths", estimator.widths, len(is_fixed), "atom")
    check_option("widths", estimator.widths, "auto", "learn", "equal")
    if estimator.widths != "auto":
        return str(estimator.widths)
    learns_by_likelihood = not is_fixed.all() and estimator.fit_method == "marginal"
    is_free = learns_by_likelihood and estimator.beta == "learn" and prior.degree != 2
    return "learn" if is_free else "equal"


def code_request(estimator: Any) -> Request:
    """What `transform` asks of an engine."""
    if estimator.transform_method == "omp":
        return Request(Task.PURSUIT, n_nonzero=estimator.transform_n_nonzero_coefs)
    tasks = {"map": Task.CODES, "refit": Task.REFIT, "mean": Task.POSTERIOR}
    return Request(tasks[estimator.transform_method])


def check_refit(request: Request, density: Density) -> None:
    if request.task is Task.REFIT and not density.has_exact_zeros:
        raise ValueError(
            f"transform_method='refit' needs codes that are exactly zero, and "
            f"prior={density.prior!r} gives none. Use 'laplace', or set positive_code=True."
        )


def _check_container(estimator: Any) -> None:
    if estimator.sparse_output and (library := frame_library(estimator)):
        raise ValueError(
            f"sparse_output=True cannot give a {library} DataFrame. Set sparse_output=False, or "
            "call set_output(transform='default')."
        )


def check_transform(estimator: Any) -> None:
    """The parameters that only `transform` reads."""
    _check_container(estimator)
    if estimator.transform_n_nonzero_coefs and estimator.transform_method != "omp":
        warn("transform_n_nonzero_coefs has no effect unless transform_method='omp'.")


def _check_combinations(plan: Plan) -> None:
    if plan.has_spike and not plan.marginal and plan.learns.atoms:
        raise ValueError(
            "prior='spike_and_slab' learns atoms only by likelihood. Set fit_method='marginal'."
        )
    if plan.prune and not plan.has_spike:
        raise ValueError(
            "prune=True needs prior='spike_and_slab'. Under other priors every atom is a little "
            "active, so the likelihood cannot tell which are surplus. Search n_components instead."
        )
    if plan.prune and not (plan.learns.atoms and isinstance(plan.widths, str)):
        raise ValueError("prune=True removes atoms, so it needs fit_dict=True and no given widths.")
    if plan.noise.per_feature and plan.learns.atoms and not isinstance(plan.widths, str):
        raise ValueError(
            "widths cannot be numbers while atoms are learned under a sigma for each feature, "
            "which changes their lengths. Set widths='learn' or 'equal', or fit_dict=False."
        )


def make_plan(estimator: Any, data: Rows, streaming: bool) -> Plan:
    """Check every parameter."""
    check_outputs(estimator)
    _check_container(estimator)
    check_count("n_components", estimator.n_components, None)
    noise = _read_sigma(estimator.sigma, data.n_features)
    check_option("fit_method", estimator.fit_method, "marginal", "map")
    check_option("gains", estimator.gains, "equal", "learn")
    check_option("wild_rows", estimator.wild_rows, "drop", "keep")
    check_flag("center", estimator.center, "auto")
    for name in ("positive_code", "positive_dict", "prune", "warm_start"):
        check_flag(name, getattr(estimator, name))
    check_count("max_iter", estimator.max_iter)
    check_count("batch_size", estimator.batch_size, "auto")
    check_non_negative("tol", estimator.tol)
    check_verbose(estimator.verbose)
    check_callback(estimator.callback)

    prior = read_prior(estimator.prior)
    prior._check()
    check_beta = check_finite if isinstance(prior, priors.SpikeAndSlab) else check_positive
    check_beta("beta", estimator.beta, "learn")
    atoms = _given_atoms(estimator, data)
    n_atoms = (estimator.n_components or data.n_features) if atoms is None else len(atoms)
    _check_dictionary_size(int(n_atoms), data.n_features)
    if atoms is None and estimator.n_components is None and n_atoms > _MAX_DEFAULT_ATOMS:
        raise ValueError(
            f"n_components=None means an atom for each feature, which is refused above "
            f"{_MAX_DEFAULT_ATOMS:,} features: {n_atoms} would need about "
            f"{80 * n_atoms**2 / 1e9:,.0f} GB of memory. Set n_components to a number."
        )
    is_fixed = _read_fixed(estimator.fit_dict, atoms, int(n_atoms))
    keeps_origin = estimator.positive_code or estimator.positive_dict or is_fixed.all()
    plan = Plan(
        n_atoms=int(n_atoms),
        n_features=data.n_features,
        prior=prior,
        beta=estimator.beta if isinstance(estimator.beta, str) else float(estimator.beta),
        noise=noise,
        widths=_read_widths(estimator, prior, is_fixed),
        gains=estimator.gains,
        drops_wild_rows=estimator.wild_rows == "drop",
        marginal=estimator.fit_method == "marginal",
        center=not keeps_origin if estimator.center == "auto" else bool(estimator.center),
        positive_code=bool(estimator.positive_code),
        positive_dict=bool(estimator.positive_dict),
        is_fixed=is_fixed,
        prune=bool(estimator.prune),
        batch_size=None if estimator.batch_size == "auto" else int(estimator.batch_size),
        tol=float(estimator.tol),
        n_jobs=estimator.n_jobs,
        given_atoms=atoms,
        code_request=code_request(estimator),
        streaming=streaming,
    )
    _check_combinations(plan)
    _check_many_atoms(plan)
    return plan


def check_magnitude(moments: Moments, per_feature: bool) -> None:
    """Refuse data so small that its squares underflow, which would pass for a constant."""
    sizes = np.maximum(np.abs(moments.means), moments.column_spreads)
    is_tiny = (sizes > 0) & (sizes < _SMALLEST_SIZE)
    if is_tiny.any() and (per_feature or sizes.max() < _SMALLEST_SIZE):
        raise ValueError(
            f"X is too small to square: the values in column {np.argmax(is_tiny)} lie below "
            f"{_SMALLEST_SIZE:g}. Multiply them by a constant first."
        )


def check_model(model: Model, spread: float, needs_posterior: bool) -> None:
    """Refuse now what inference could not handle later."""
    density = model.density
    density.check()
    for name, size in (("the data's spread", spread), ("the prior's width", density.width)):
        if not 1 / _SIGMA_RANGE < model.typical_sigma / size < _SIGMA_RANGE:
            raise ValueError(
                f"beta={density.beta:g} and sigma={model.typical_sigma:g} must put sigma within "
                f"a factor of {_SIGMA_RANGE:g} of {name}, which is {size:g}."
            )
    if needs_posterior:
        density.check_posterior()
