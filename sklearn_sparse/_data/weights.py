"""Reading `sample_weight`. Only the weights' ratios matter, so extreme ones get another unit."""

from typing import Any

import numpy as np

from .._types import Array
from .arrays import read_array

_ORDINARY = 1e30  # weights up to this, and down to its inverse, are used as they are
_MAX_CHANGE = 1e60  # between the calls of a stream. Past it, weighted squares could overflow.


def weights_and_unit(
    sample_weight: Any, n_rows: int, unit: float | None = None
) -> tuple[Array | None, float]:
    """The weights as multiples of a unit, and that unit. A stream passes its unit back in."""
    if sample_weight is None:
        if unit in (None, 1):
            return None, 1.0
        sample_weight = 1.0
    accepted = f"sample_weight must be {n_rows} finite numbers >= 0, not all zero"
    try:
        weights = np.array(read_array(sample_weight), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{accepted}: {error}") from error
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"{accepted}, got an array of shape {weights.shape}.")
    largest = float(weights.max())
    if not (weights.min() >= 0 and 0 < largest < np.inf):
        raise ValueError(f"{accepted}, got weights from {weights.min():g} to {largest:g}.")
    unit = unit or (1.0 if 1 / _ORDINARY < largest < _ORDINARY else largest)
    if not 1 / _MAX_CHANGE < largest / unit < _MAX_CHANGE:
        raise ValueError(
            f"sample_weight must stay within a factor of {_MAX_CHANGE:g} of the earlier weights, "
            f"which were of order {unit:g}, but its largest is {largest:g}."
        )
    return weights / unit, unit
