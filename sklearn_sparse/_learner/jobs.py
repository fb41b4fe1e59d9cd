"""What the estimator's methods compute for each block of rows.

Every job takes the same route: rows to the standard form, through an engine, and back to the
data's units. A job holds only the model, so it is cheap to send to a worker.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.warning import warn
from .._data.outputs import as_features
from .._data.rows import Output, Run
from .._engines.gains.engine import WithGains
from .._engines.interface import Engine, Request, Task
from .._model.model import Model
from .._model.standard import StandardForm
from .._types import Array
from .engine_cache import form_and_engine


class _Job:
    request: Request
    outputs: list[Output]
    is_sparse = False
    failure = "The likelihood and posterior of {} rows are rough: inference did not converge"

    def __init__(self, model: Model) -> None:
        self.model = model

    def prepare(self) -> tuple[Run, int]:
        form, engine = form_and_engine(self.model, self.request)
        return partial(self.run, form, engine), engine.block_rows

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        """The outputs and, last, which rows are to be trusted."""
        raise NotImplementedError

    def warn(self, failures: int, n_rows: int) -> None:
        warn(
            f"{self.failure.format(f'{failures} of {n_rows}')} at "
            f"beta={self.model.density.beta:.4g} and sigma={self.model.typical_sigma:.4g}. "
            "A larger sigma makes the problem easier.",
            ConvergenceWarning,
        )


class Encode(_Job):
    """The codes of `transform`."""

    def __init__(
        self, model: Model, dtype: Any, request: Request, split_sign: bool, is_sparse: bool
    ) -> None:
        super().__init__(model)
        self.request = replace(request, with_residuals=False)
        self.split_sign, self.is_sparse = split_sign, is_sparse
        self.outputs = [((len(model.atoms) * (1 + split_sign),), dtype)]
        if request.task is not Task.POSTERIOR:
            self.failure = "The codes of {} rows could not be verified as optimal"

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Any, ...]:
        codes, _, trusted = engine.sparse_codes(form.standard_rows(rows))
        codes.data *= form.code_units[codes.indices]
        return as_features(codes, self.split_sign, self.outputs[0][1], self.is_sparse), trusted


class Score(_Job):
    request = Request(Task.LIKELIHOOD)
    outputs = [((), float)]

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        log_density, converged = engine.likelihood(form.standard_rows(rows))
        return log_density + form.log_jacobian(rows), converged


class RowGains(_Job):
    request = Request(Task.CODES)
    outputs = [((), float)]

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        trusted = np.ones(len(rows), bool)
        if isinstance(engine, WithGains):
            return engine.gains(form.standard_rows(rows)), trusted
        return np.ones(len(rows)), trusted


class Summarise(_Job):
    """The posterior mean and standard deviation of the codes."""

    request = Request(Task.POSTERIOR)

    def __init__(self, model: Model, dtype: Any) -> None:
        super().__init__(model)
        self.outputs = [((len(model.atoms),), dtype)] * 2

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        found = engine.posterior(form.standard_rows(rows))
        return found.mean * form.code_units, found.std * form.code_units, found.converged


class SupportChances(_Job):
    request = Request(Task.SUPPORT)

    def __init__(self, model: Model, dtype: Any) -> None:
        super().__init__(model)
        self.outputs = [((len(model.atoms),), dtype)]

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        return engine.support(form.standard_rows(rows))


class Impute(_Job):
    """The filled rows and, `with_std`, the predictive deviation of each entry."""

    def __init__(self, model: Model, dtype: Any, with_std: bool = False) -> None:
        super().__init__(model)
        self.request = Request(Task.PREDICTION, with_std=with_std)
        self.outputs = [((model.atoms.shape[1],), dtype)] * (1 + with_std)

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        found, holes = engine.prediction(form.standard_rows(rows)), np.isnan(rows)
        filled = np.where(holes, form.model_rows(found.mean), rows)
        if not self.request.with_std:
            return filled, found.converged
        return filled, np.where(holes, found.std * self.model.sigma, 0), found.converged


def rebuild(atoms: Array, mean: Array, codes: Any) -> Array:
    """Rows from their codes."""
    return codes @ atoms + mean
