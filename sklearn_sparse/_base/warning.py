"""Warnings that point at the user's own line, however deep in a fit or a Pipeline they arise."""

import inspect
import warnings

_LIBRARIES = ("sklearn_sparse", "sklearn", "joblib")


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
