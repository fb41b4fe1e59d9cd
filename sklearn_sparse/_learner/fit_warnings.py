"""The warnings that a call of `fit` or `partial_fit` may end with. Each names its remedy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.warning import warn
from .._types import Array
from .plan import NoiseSetting
from .state import State
from .updates import noise
from .usage import Usage

_MIN_ROWS = 30  # fewer say too little about a column's spread
_DEAD_COLUMNS = 0.01  # the share that may be next to zero, as some of a neural network's are
_MANY_ATOMS = 8
_UNUSED_ENERGY = 1e-4  # the mean square of an atom's contribution, in units of the noise


def column_names(estimator: Any, chosen: Array) -> list[int | str]:
    """The first few chosen columns, by name if they have names."""
    return getattr(estimator, "feature_names_in_", np.arange(len(chosen)))[chosen][:10].tolist()


def zero_codes(state: State, usage: Usage) -> Warning | None:
    if not usage.power or usage.energies.any():
        return None
    return UserWarning(
        f"Every code of a sample of the rows is zero at beta={state.beta:.4g} and "
        f"sigma={state.sigma:.4g}. Set a lower beta or sigma."
    )


def unused_atoms(state: State, usage: Usage) -> Warning | None:
    is_unused = (usage.energies < _UNUSED_ENERGY * usage.weight) & ~state.is_fixed
    n_atoms, n_unused = len(is_unused), is_unused.sum()
    are_many = n_unused >= _MANY_ATOMS and 2 * n_unused > n_atoms
    if not (usage.power and are_many) or usage.n_rows < 4 * n_atoms:
        return None
    return UserWarning(
        f"{n_unused} of {n_atoms} atoms are unused: their codes are zero, or nearly so, on a "
        "sample of the rows. Set a lower n_components, or a lower sigma if weak structure matters."
    )


def unconverged(max_iter: int) -> Warning:
    return ConvergenceWarning(
        f"fit stopped at max_iter={max_iter} before it converged. Raise max_iter."
    )


def unseen_columns(estimator: Any, state: State) -> Warning | None:
    if not (columns := column_names(estimator, state.moments.counts == 0)):
        return None
    return UserWarning(
        f"The stream has nothing observed in column(s) {columns} so far, so the model knows "
        "nothing of them."
    )


def wild_rows(count: int) -> Warning | None:
    if not count:
        return None
    return UserWarning(
        f"{count} wild row(s) hold a placeholder such as -9999, and were left out of the fit. To "
        "use the rest of each row, replace it with NaN. If the value is real, set "
        "wild_rows='keep' in the learner."
    )


def mixed_units(estimator: Any, state: State, setting: NoiseSetting) -> Warning | None:
    """Under one sigma, columns of a far smaller spread than the rest count only as noise."""
    spreads = state.moments.column_spreads
    varying = spreads[spreads > 0]
    if setting.per_feature or state.moments.n_rows < _MIN_ROWS or len(varying) < 2:
        return None
    # sigma="scale" follows the largest columns, so it suffers from smaller differences.
    ratio, rms = 8 if setting.rule == "scale" else 50, np.sqrt(np.mean(varying**2))
    if np.mean(varying < rms / ratio) < 0.4 and np.mean(varying < 1e-5 * rms) <= _DEAD_COLUMNS:
        return None
    remedy = "learn_per_feature" if setting.rule == "learn" else "scale_per_feature"
    return UserWarning(
        f"The columns seem to be in very different units: their standard deviations run from "
        f"{varying.min():.3g} to {varying.max():.3g}, the largest in column "
        f"{column_names(estimator, spreads == spreads.max())[0]!r}. One sigma treats the small "
        f"ones as noise. Set sigma={remedy!r}."
    )


def noise_at_floor(estimator: Any, state: State, setting: NoiseSetting) -> Warning | None:
    if setting.rule != "learn":
        return None
    at_floor = state.sigma * state.column_scales < 1.05 * noise.floor(state)
    if not at_floor.any():
        return None
    where = f" in column(s) {column_names(estimator, at_floor)}" * setting.per_feature
    remedy = (
        "Drop duplicate columns, use fewer atoms, or set sigma='scale_per_feature'."
        if setting.per_feature
        else "Use fewer atoms, or set sigma='scale' or a number; if the columns have their own "
        "units, set sigma='learn_per_feature'."
    )
    return UserWarning(
        f"sigma stopped at its floor{where}, a thousandth of the data's spread: the atoms leave "
        f"no noise to measure. {remedy}"
    )


def give(found: Iterable[Warning | None]) -> None:
    for warning in filter(None, found):
        warn(warning)
