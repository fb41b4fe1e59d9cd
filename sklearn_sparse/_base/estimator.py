"""What all the estimators share: saving, and leaving an earlier fit intact on an error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator

from .._pickling import PickledByPublicName
from .._saving.estimator import pack, unpack

# scikit-learn keeps its own objects under these names.
_CALLBACKS, _REQUESTS = "_skl_callbacks", "_metadata_request"


class Estimator(PickledByPublicName, BaseEstimator):
    """A subclass with private fitted fields states their saved form in the first two methods."""

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Take this class's private fields out of `attributes`, and return their saved form."""
        return {}

    def _load_private(self, saved: dict[str, Any]) -> None:
        """Set the private fields from what `_save_private` returned."""

    def _has_progress(self, before: dict[str, Any]) -> bool:
        """Whether an interrupted fit has got anywhere, and should be kept."""
        return False

    @contextmanager
    def _restored_on_error(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, KeyboardInterrupt) and self._has_progress(before)):
                self.__dict__ = before
            raise

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        private = self._save_private(attributes)
        if _REQUESTS in attributes:
            attributes[_REQUESTS] = _plain_requests(self, attributes[_REQUESTS])
        # Callbacks are no part of a model, and tie it to one release of scikit-learn. They stay
        # only on an unfitted estimator, since that is how a search sends them to its workers.
        callbacks = attributes.pop(_CALLBACKS, None)
        if any(name.endswith("_") for name in attributes):
            attributes = {name: _without_callbacks(value) for name, value in attributes.items()}
        elif callbacks:
            attributes[_CALLBACKS] = list(callbacks)
        return pack(attributes, private)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        attributes, private = unpack(saved, type(self))
        callbacks = attributes.pop(_CALLBACKS, ())
        requests = attributes.pop(_REQUESTS) if type(attributes.get(_REQUESTS)) is dict else {}
        self.__dict__ |= attributes
        self._load_private(private)
        if callbacks and hasattr(self, "set_callbacks"):
            self.set_callbacks(*callbacks)
        for method, aliases in requests.items():
            with config_context(enable_metadata_routing=True):
                getattr(self, f"set_{method}_request")(**aliases)


def _without_callbacks(value: Any) -> Any:
    """A wrapper's `learner` may have callbacks of its own."""
    if not (isinstance(value, Estimator) and hasattr(value, _CALLBACKS)):
        return value
    return copy(value).set_callbacks()


def _plain_requests(estimator: Estimator, requests: Any) -> dict[str, dict[str, Any]]:
    """What ``set_fit_request`` and the like were told, for each method."""
    methods = re.findall(r"\bset_(\w+)_request\b", " ".join(dir(estimator)))
    return {method: dict(getattr(requests, method).requests) for method in methods}
