"""The migration of the learning state from format 2."""

from typing import Any

import numpy as np


def state_to_format_3(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"origins": np.arange(len(old["atoms"])), "gains": None, "mean_weights": None}
