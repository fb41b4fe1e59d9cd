"""The migration from format 1, which only `SparseCodingLearner` wrote.

Format 1 is the estimator's ``__dict__``, with the learning state as a flat dictionary under
"_state". The optimiser's memory is left behind.
"""

from typing import Any

import numpy as np


def to_format_2(saved: dict[str, Any]) -> dict[str, Any]:
    attributes, private = dict(saved), {}
    del attributes["format_version"]
    attributes["widths"] = "equal"  # what the model meant when it was saved
    attributes |= {"transform_n_nonzero_coefs": None, "sparse_output": False, "prune": False}
    if "_state" in attributes:
        attributes["widths_"] = np.ones(attributes["n_components_"])
        attributes["explained_variance_ratio_"] = np.full(attributes["n_components_"], np.nan)
        private = {
            "state": _state(attributes.pop("_state")),
            "positive_code": attributes.pop("_positive_code"),
        }
    return {"format_version": 2, "attributes": attributes, "private": private}


def _state(old: dict[str, Any]) -> dict[str, Any]:
    kept = ("seed", "atoms", "prior", "beta", "sigma", "step", "converged", "losses")
    n_atoms, n_features = old["atoms"].shape
    return {name: old[name] for name in kept} | {
        "kind": "state",
        "moments": {"kind": "moments", "weight": float(old["moments"]["n_rows"]), **old["moments"]},
        "widths": np.ones(n_atoms),
        "column_scales": np.ones(n_features),
        "explained_variance": None,
        "n_wild": 0,
        "activity": None,
        "stage": {"kind": old["stage"]},
        "progress": {"level": old["level"]},
    }
