"""The migration from format 3. Each function changes, in place, what one estimator saved."""

from collections.abc import Callable
from typing import Any

import numpy as np

Saved = dict[str, Any]


def to_format_4(name: str, attributes: Saved, private: Saved) -> None:
    """`name` is that of the estimator's class."""
    if name in _STEPS:
        _STEPS[name](attributes, private)


def _learner(attributes: Saved, private: Saved) -> None:
    if not private:
        return
    if private["state"]["stage"]["kind"] in ("lasso", "support warm-up", "support"):
        # A large dictionary's steps took at least this many rows.
        attributes["batch_size"] = max(attributes["batch_size"], 4096)
    private.setdefault("weight_unit", 1.0)
    private["state"] = _learning_state(private["state"])
    private["gains"] = private["state"]["gains"]
    # A dictionary that was given whole used to code rows about their mean.
    is_positive = attributes["positive_code"] or attributes["positive_dict"]
    if attributes["center"] == "auto" and not (is_positive or np.any(attributes["fit_dict"])):
        attributes["center"] = True


def _learning_state(old: Saved) -> Saved:
    """The model, and the stage that it was in. The optimiser's memory is dropped."""
    kind = old["stage"]["kind"]
    stage = {"support warm-up": "warm-up", "support": "em", "lasso": "map"}.get(kind, kind)
    moments, gains = (
        part and {name: value for name, value in part.items() if name != "kind"}
        for part in (old["moments"], old["gains"])
    )
    return old | {
        "moments": moments,
        "gains": gains,
        "noise_share": 0.5,  # what sigma="scale" meant
        "stage": stage,
        "level": old["progress"]["level"],
        "memory": {},
    }


def _features(attributes: Saved, private: Saved) -> None:
    if private:
        # The atoms ended in an identity, which stood for the ridge term. No input was warped.
        n_inputs = private["axes"].shape[1]
        root = attributes["learner_"].components_[0, n_inputs + 1]
        private |= {"warp": None, "metric": np.eye(n_inputs), "ridge": float(root) ** 2}
    attributes["n_components"] = None


def _restorer(attributes: Saved, private: Saved) -> None:
    if private:
        private["measures_items"] = False  # every item got the level that `fit` found
        private["clean_scales"] = 1.0  # and channels without noise kept their units


def _imputer(attributes: Saved, private: Saved) -> None:
    if private:  # `transform` took no value for a placeholder
        private["placeholders"] = _no_placeholders(len(private["kept"]))


def _waveforms(attributes: Saved, private: Saved) -> None:
    """The noise was white, events lay on the samples, and every value but NaN was data."""
    attributes["noise"] = "white"
    if "components_" not in attributes:
        return
    n_atoms, n_channels = len(attributes["components_"]), len(attributes["level_"])
    attributes["noise_filter_"] = np.eye(n_channels)[None]
    private["jitter"], private["variation"] = np.zeros((2, n_atoms))
    attributes["least_log_odds_"] = -np.inf
    private["longest_run"] = np.full(n_channels, np.inf)
    private["placeholders"] = _no_placeholders(n_channels)


def _no_placeholders(n_columns: int) -> Saved:
    high = np.full(n_columns, np.inf)
    return {"low": -high, "high": high, "centre": np.zeros(n_columns), "values": np.zeros(0)}


_STEPS: dict[str, Callable[[Saved, Saved], None]] = {
    "SparseCodingLearner": _learner,
    "SparseCodingFeatures": _features,
    "PatchRestorer": _restorer,
    "SparseCodingImputer": _imputer,
    "ConvolutionalLearner": _waveforms,
}
