"""The job of `transform`: elastic-net codes, which the engine checks for optimality."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from .._base.warning import warn
from .._data.outputs import as_features
from .._data.rows import Output, Run, block_size
from .._engines.choose import choose_engine
from .._engines.interface import Request, Task
from .._learner.estimator import SparseCodingLearner
from .._model.standard import Problem
from .._types import Array
from ..priors._density import Density
from .projection import Projection


@dataclass
class Encode:
    learner: SparseCodingLearner
    ridge: float
    scale: float
    projection: Projection
    dtype: Any
    is_projected: bool = False  # whether the rows have been through `projection` already

    def __post_init__(self) -> None:
        width = len(self.learner.get_feature_names_out())
        self.outputs: list[Output] = [((width,), self.dtype)]
        self.is_sparse = bool(self.learner.sparse_output)

    def prepare(self) -> tuple[Run, int]:
        learner, projection = self.learner, self.projection
        density = Density(learner.prior_, learner.beta_ * learner.sigma_**2, learner.positive_code)
        atoms = learner.components_[:, : len(projection.metric) + 1].copy()
        engine = choose_engine(Problem(atoms, density, self.ridge), Request(Task.CODES))

        def run(rows: Array) -> tuple[Any, ...]:
            rows = rows if self.is_projected else projection(rows)
            codes, _, verified = engine.sparse_codes(rows)
            codes.data *= self.scale
            return as_features(codes, learner.split_sign, self.dtype, self.is_sparse), verified

        width = 1 if self.is_projected else len(projection.axes)
        return run, min(engine.block_rows, block_size(width))

    def warn(self, failures: int, n_rows: int) -> None:
        message = f"The codes of {failures} of {n_rows} rows could not be verified as optimal."
        warn(message, ConvergenceWarning)
