"""What all the estimators share: saving, and leaving an earlier fit intact on an error."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator

from .._pickling import PickledByPublicName
from .._saving.estimator import pack, unpack


class Estimator(PickledByPublicName, BaseEstimator):
    """A subclass with private fitted fields states their saved form in the first two methods."""

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Take this class's private fields out of `attributes`, and return their saved form."""
        return {}

    def _load_private(self, saved: dict[str, Any]) -> None:
        """Set the private fields from what `_save_private` returned."""

    def _from_format_2(self, attributes: dict[str, Any], private: dict[str, Any]) -> None:
        """Bring what was saved in format 2 up to format 3, in place.

        A parameter that did not exist then gets its default, which is what the model meant.
        """
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                attributes.setdefault(name, parameter.default)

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
        return pack(attributes, private)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        attributes, private = unpack(saved, self._from_format_2)
        self.__dict__ |= attributes
        self._load_private(private)
