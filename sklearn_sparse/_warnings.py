"""The one warning that a call of `fit` or `partial_fit` may end with."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._inference.map_codes import Encoder
from ._learning.state import Plan, State
from ._model import Array


def zero_codes(state: State, plan: Plan, rows: Array) -> Warning | None:
    centred = rows - state.mean(plan)
    if not np.nan_to_num(centred).any() or Encoder(state.model(plan))(centred)[0].any():
        return None
    advice = " sigma='scale' follows outliers, so look for those too." * (plan.sigma == "scale")
    return UserWarning(
        f"Every code of a sample of the rows is zero at beta={state.beta:.4g} and "
        f"sigma={state.sigma:.4g}. Set a lower beta or sigma.{advice}"
    )


def unconverged(max_iter: int) -> Warning:
    return ConvergenceWarning(
        f"fit stopped at max_iter={max_iter} before it converged. Raise max_iter."
    )


def unseen_columns(columns: list[int | str]) -> Warning | None:
    if not columns:
        return None
    return UserWarning(
        f"The stream has nothing observed in column(s) {columns} so far, so the model knows "
        "nothing of them."
    )


def give(warning: Warning | None) -> None:
    if warning is not None:
        warnings.warn(warning, stacklevel=3)
