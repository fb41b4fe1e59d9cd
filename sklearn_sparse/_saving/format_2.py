"""The migration from format 2."""

from typing import Any

import numpy as np

# The parameters that format 3 added, each with the value that a model of format 2 meant.
_NEW_PARAMETERS: dict[str, dict[str, Any]] = {
    "SparseCodingLearner": {"gains": "equal", "wild_rows": "drop"},
    "SparseCodingImputer": {
        "min_value": -np.inf,
        "max_value": np.inf,
        "keep_empty_features": False,
    },
    "PatchFeatures": {"normalize": False},
    "PatchRestorer": {"noise": "auto", "remove_impulses": False, "clip_levels": None},
}


def to_format_3(name: str, attributes: dict[str, Any], private: dict[str, Any]) -> None:
    """Change, in place, what the estimator class of this `name` saved."""
    attributes |= _NEW_PARAMETERS[name] | attributes
    if name == "SparseCodingLearner" and private:
        origins = np.arange(len(private["state"]["atoms"]))
        private["state"] |= {"origins": origins, "gains": None, "mean_weights": None}
    if name == "PatchFeatures" and "n_channels_" in attributes:
        # All channels were coded together.
        attributes["channel_groups_"] = np.zeros(attributes["n_channels_"], np.intp)
        attributes["channel_scales_"] = np.ones(attributes["n_channels_"])
    if name == "PatchRestorer" and "noise_level_" in attributes:
        # The noise was white, with one level for all channels.
        ones = np.ones(attributes["n_channels_"])
        attributes["channel_noise_levels_"] = attributes["noise_level_"] * ones
        attributes["photon_gains_"], attributes["photon_offsets_"] = 0 * ones, 0 * ones
        attributes["smooth_share_"], private["impulses"] = 0.0, []
