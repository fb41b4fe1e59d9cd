"""What the estimator's methods compute for each block of rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ._inference import ep
from ._inference.map_codes import Encoder
from ._model import Array, Model
from ._rows import Output, block_size

Run = Callable[[Array], tuple[Array, ...]]


class _Job:
    """Jobs hold only the model, so they are cheap to send to a worker."""

    outputs: list[Output]

    def __init__(self, model: Model, mean: Array) -> None:
        self.model, self.mean = model, mean
        self.block_size = block_size(max(model.atoms.shape))

    def _warn(self, problem: str) -> None:
        warnings.warn(
            f"{problem} at beta={self.model.density.beta:.4g} and sigma={self.model.sigma:.4g}. "
            "A larger sigma makes the problem easier.",
            ConvergenceWarning,
            stacklevel=5,
        )


def _split_sign(codes: Array) -> Array:
    return np.hstack([np.maximum(codes, 0), np.maximum(-codes, 0)])


class MapCodes(_Job):
    def __init__(self, model: Model, mean: Array, dtype: Any, split_sign: bool) -> None:
        super().__init__(model, mean)
        self.split_sign = split_sign
        self.outputs = [((len(model.atoms) * (1 + split_sign),), dtype)]

    def prepare(self) -> Run:
        encoder = Encoder(self.model)

        def run(rows: Array) -> tuple[Array, ...]:
            codes, verified = encoder(rows - self.mean)
            return _split_sign(codes) if self.split_sign else codes, verified

        return run

    def warn(self, failures: int, n_rows: int) -> None:
        self._warn(f"The codes of {failures} of {n_rows} rows could not be verified as optimal")


class Summaries(_Job):
    """Any of "score", "mean", "split_mean", "std" and "imputed", from one run of EP."""

    def __init__(self, model: Model, mean: Array, dtype: Any, *names: str) -> None:
        super().__init__(model, mean)
        self.names = names
        # Rows are slow here, so smaller blocks share the work out better.
        self.block_size = max(min(self.block_size, 2**28 // ep.sweep_cost(*model.atoms.shape)), 4)
        n_atoms, n_features = model.atoms.shape
        widths = {"mean": n_atoms, "split_mean": 2 * n_atoms, "std": n_atoms, "imputed": n_features}
        self.outputs = [
            ((), float) if name == "score" else ((widths[name],), dtype) for name in names
        ]

    def prepare(self) -> Run:
        propagator = ep.Propagator(
            self.model, ep.SCORE if self.names == ("score",) else ep.POSTERIOR
        )

        def run(rows: Array) -> tuple[Array, ...]:
            posterior = propagator.posterior(rows - self.mean)
            return *(
                self._summary(name, rows, posterior) for name in self.names
            ), posterior.converged

        return run

    def _summary(self, name: str, rows: Array, posterior: ep.Posterior) -> Array:
        if name == "imputed":
            return np.where(np.isnan(rows), posterior.mean @ self.model.atoms + self.mean, rows)
        if name == "split_mean":
            return _split_sign(posterior.mean)
        return {"score": posterior.log_likelihood, "mean": posterior.mean, "std": posterior.std}[
            name
        ]

    def warn(self, failures: int, n_rows: int) -> None:
        self._warn(
            f"The likelihood and posterior of {failures} of {n_rows} rows are rough: "
            "inference did not converge"
        )
