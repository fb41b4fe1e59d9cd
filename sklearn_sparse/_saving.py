"""The saved form of the estimator: parameters, plain arrays and numbers, and a format version.

A saved model names no class but the estimator and the priors, by their public paths. To change
what is saved, raise `FORMAT_VERSION`, convert the older dictionaries in `unpack`, and add a
fixture beside the old ones in ``tests/saved``.
"""

from typing import Any

from ._learning.moments import Moments
from ._learning.state import State

FORMAT_VERSION = 1


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    saved = {**attributes, "format_version": FORMAT_VERSION}
    if "_state" in saved:
        state = saved["_state"]
        saved["_state"] = {**vars(state), "moments": state.moments._asdict()}
    return saved


def unpack(saved: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(saved)
    version = attributes.pop("format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of sklearn-sparse reads "
            f"formats up to {FORMAT_VERSION}. Upgrade sklearn-sparse to load it."
        )
    if "_state" in attributes:
        state = attributes["_state"]
        attributes["_state"] = State(**{**state, "moments": Moments(**state["moments"])})
    return attributes
