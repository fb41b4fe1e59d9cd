"""What every estimator saves.

format_version   this module's `FORMAT_VERSION`
attributes       parameters and fitted attributes under their public names, and whatever
                 scikit-learn, a subclass or the user has set on the instance
private          the estimator's own private fields, each under a name that it states
"""

from typing import Any

from . import format_1, format_2, format_3

FORMAT_VERSION = 4
_PACKAGE = "sklearn_sparse."

# scikit-learn sets these on an estimator for as long as a fit is running.
_TRANSIENT = ("_parent_callback_ctx", "_callback_fit_ctx", "_skl_callbacks_to_teardown")


def _lasting(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _TRANSIENT}


def pack(attributes: dict[str, Any], private: dict[str, Any]) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "attributes": _lasting(attributes),
        "private": private,
    }


def unpack(saved: dict[str, Any], cls: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `pack` for an estimator of this class, brought up to the current format."""
    version = saved["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this release of sklearn-sparse reads "
            f"formats up to {FORMAT_VERSION}. Upgrade sklearn-sparse to load it."
        )
    if version == 1:
        saved = format_1.to_format_2(saved)
    attributes, private = _lasting(saved["attributes"]), dict(saved["private"])
    # A user's subclass is migrated as the class of ours that it extends.
    name = next(each.__name__ for each in cls.__mro__ if each.__module__.startswith(_PACKAGE))
    if version <= 2:
        format_2.to_format_3(name, attributes, private)
    if version <= 3:
        format_3.to_format_4(name, attributes, private)
    return attributes, private
