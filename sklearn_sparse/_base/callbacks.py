"""scikit-learn's callbacks, which it has from 1.9 on. With older versions, nothing happens here."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._data.arrays import read_array

try:
    from sklearn.callback import CallbackSupportMixin as _Support
    from sklearn.callback import with_callbacks
except ImportError:

    class _Support:  # type: ignore[no-redef]
        """Without it, an estimator has no ``set_callbacks``."""


_BEGIN, _END = "on_fit_task_begin", "on_fit_task_end"


class CallbackSupportMixin(_Support):
    """From scikit-learn 1.10 on, a callback may ask for metadata, such as ``X_val``.

    An estimator offers to pass it on only if its `fit` takes ``**params``.
    """

    def get_metadata_routing(self) -> Any:
        """Tell which metadata this estimator's methods and its callbacks ask for.

        Returns
        -------
        routing : MetadataRequest or MetadataRouter
            See scikit-learn's guide to metadata routing.
        """
        if not _routes_to_callbacks(self):
            return BaseEstimator.get_metadata_routing(self)
        hooks = MethodMapping().add(caller="fit", callee=_BEGIN).add(caller="fit", callee=_END)
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(callback=self._skl_callbacks, method_mapping=hooks)


def _routes_to_callbacks(estimator: Any) -> bool:
    can_ask = hasattr(getattr(estimator, "_skl_callbacks", None), "get_metadata_routing")
    return can_ask and "params" in inspect.signature(estimator.fit).parameters


def callback_metadata(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The extra arguments of `fit`, for each hook. One that no callback asks for is refused."""
    if not params:
        return {}
    if not (get_config()["enable_metadata_routing"] and _routes_to_callbacks(estimator)):
        raise TypeError(
            f"fit got the unexpected argument(s) {sorted(params)}. Extra ones go only to callbacks "
            "that ask for them, with scikit-learn 1.10 or later and enable_metadata_routing=True."
        )
    return process_routing(estimator, "fit", **params).callback


class FitTask:
    """Tells the callbacks when a fit, or one part of it, begins and ends."""

    def __init__(
        self, estimator: Any, context: Any, data: dict[str, Any], metadata: dict[str, Any]
    ) -> None:
        self.estimator, self.context, self.data, self.metadata = estimator, context, data, metadata

    def begin_part(self, name: str) -> FitTask:
        context = self.context and self.context.subcontext(task_name=name)
        return FitTask(self.estimator, context, self.data, self.metadata).begin()

    def begin(self) -> FitTask:
        if self.context:
            self.context.call_on_fit_task_begin(**self._arguments(_BEGIN))
        return self

    def end(self) -> bool:
        """Returns whether a callback asks to stop. The estimator must be usable by now."""
        return bool(self.context) and self.context.call_on_fit_task_end(
            reconstruction_attributes={}, **self._arguments(_END)
        )

    def _arguments(self, hook: str) -> dict[str, Any]:
        return {"estimator": self.estimator, "metadata": self.metadata.get(hook), **self.data}

    @contextmanager
    def handed_to(self, learner: Any) -> Iterator[None]:
        """Make the fit of a wrapped learner the next part of this task."""
        if not self.context:
            yield
            return
        part = self.context.subcontext(task_name="learner")
        with part.propagate_callback_context(learner):
            part.call_on_fit_task_begin(**self._arguments(_BEGIN))
            yield
            part.call_on_fit_task_end(**self._arguments(_END))


@contextmanager
def fit_task(
    estimator: Any,
    X: Any,
    y: Any,
    n_rows: int,
    max_parts: int,
    metadata: Any = None,
    sample_weight: Any = None,
) -> Iterator[FitTask]:
    """The task of a whole fit. Callbacks are torn down when it ends, also after an error."""
    if not hasattr(estimator, "set_callbacks"):
        yield FitTask(estimator, None, {}, {})
        return
    # ScoringMonitor scores nothing without a y, so one is made if a callback asks for it.
    data = {"X": X, "y": (lambda: np.full(n_rows, np.nan)) if y is None else y}
    callbacks = getattr(estimator, "_skl_callbacks", ())
    # Where callbacks can ask for metadata, they get only what they ask for.
    can_ask = hasattr(callbacks, "get_metadata_routing")
    if sample_weight is not None and not can_ask and all(map(_accepts_weights, callbacks)):
        metadata = dict.fromkeys((_BEGIN, _END), {"sample_weight": read_array(sample_weight)})
    try:
        context = estimator._init_callback_context(max_subtasks=max_parts)
        task = FitTask(estimator, context, data, metadata or {}).begin()
        yield task
        task.end()
    finally:
        _tear_down(estimator)


def _accepts_weights(callback: Any) -> bool:
    """ScoringMonitor fails on them if its function takes none, or if it has a dict of functions."""
    scoring = getattr(callback, "_scoring", None)
    if callable(scoring):
        return "sample_weight" in inspect.signature(scoring).parameters
    scorers = scoring.values() if isinstance(scoring, dict) else ()
    return all(isinstance(each, str) or hasattr(each, "get_metadata_routing") for each in scorers)


def _tear_down(estimator: Any) -> None:
    """scikit-learn's public way to do it is a decorator, which acts when its function returns."""
    with_callbacks(lambda _: None)(estimator)
