"""The one step that every scale takes: the prior's width, each atom's width, and the noise.

The gradient in a log scale is what the data shows less what the model expects. Scaling by the root
of their ratio would make them agree, and needs no step size.

Reference: Wipf and Nagarajan (2007), "A new view of automatic relevance determination", which
discusses MacKay's fixed-point update. The step here is a damped form of it.
"""

import numpy as np

from ..._types import Array


def rate_at(level: int) -> float:
    """The factor on the step of every update, once the schedule has cut it `level` times."""
    return 3.0**-level


def factor(observed: Array, expected: Array, rate: float) -> Array:
    """A batch's ratio is noisy, so the step in the variance is linear in it, and stays unbiased."""
    excess = (observed - expected) / np.where(expected > 0, expected, np.inf)
    return np.sqrt(1 + np.minimum(np.maximum(rate * excess, -1 / 2), 1))
