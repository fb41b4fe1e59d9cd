"""How lazy results meet scikit-learn's ``set_output``, which wraps them in a DataFrame."""

from typing import Any

from sklearn import get_config

from .._data.containers import is_dask
from .warning import warn


def frame_library(estimator: Any) -> str | None:
    """ "pandas" or "polars" if `transform` is to give a DataFrame, and otherwise None."""
    chosen = getattr(estimator, "_sklearn_output_config", {})
    name = chosen.get("transform", get_config()["transform_output"])
    return None if name == "default" else name


def as_output(estimator: Any, codes: Any) -> Any:
    """Compute lazy codes that are about to become a DataFrame, and say so."""
    if not (is_dask(codes) and (library := frame_library(estimator))):
        return codes
    warn(
        f"transform is set to give a {library} DataFrame, so it computes all the codes of this "
        "Dask input and holds them in memory. For lazy codes, call "
        "set_output(transform='default')."
    )
    return codes.compute()
