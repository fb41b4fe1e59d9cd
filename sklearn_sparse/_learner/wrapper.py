"""What the estimators that wrap a `SparseCodingLearner` share."""

from __future__ import annotations

from typing import Any, TypeVar

from sklearn.base import clone

from .._base.estimator import Estimator
from .._checks import check_n_jobs, check_verbose, draw_seed
from .._types import Seed
from .estimator import SparseCodingLearner

Wrapper = TypeVar("Wrapper", bound="LearnerWrapper")


class LearnerWrapper(Estimator):
    """A subclass has these four parameters, defines `_default_learner`, and fits `learner_`."""

    learner: SparseCodingLearner | None
    n_jobs: int | None
    random_state: Seed
    verbose: int
    learner_: SparseCodingLearner

    def _default_learner(self) -> SparseCodingLearner:
        """A new, unfitted learner: what ``learner=None`` stands for."""
        raise NotImplementedError

    def set_params(self: Wrapper, **params: Any) -> Wrapper:
        """Set parameters. A nested one, such as ``learner__beta``, also works on ``learner=None``.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self : estimator
            The estimator.
        """
        is_nested = any(name.startswith("learner__") for name in params)
        if is_nested and params.get("learner", self.learner) is None:
            params["learner"] = self._default_learner()
        return super().set_params(**params)

    def _check_shared_parameters(self) -> None:
        if not (self.learner is None or isinstance(self.learner, SparseCodingLearner)):
            raise ValueError(
                f"learner must be a SparseCodingLearner or None, got {self.learner!r}."
            )
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)

    def _new_learner(self) -> SparseCodingLearner:
        """An unfitted copy of the learner. Where the wrapper sets a shared parameter, it wins."""
        self._check_shared_parameters()
        learner = self._default_learner() if self.learner is None else clone(self.learner)
        if self.random_state is not None:
            learner.set_params(random_state=draw_seed(self.random_state))
        if self.n_jobs is not None:
            learner.set_params(n_jobs=self.n_jobs)
        if self.verbose:
            learner.set_params(verbose=self.verbose)
        # The wrapper needs arrays, whatever scikit-learn's global `transform_output` says.
        return learner.set_output(transform="default")
