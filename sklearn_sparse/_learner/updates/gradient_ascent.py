"""The atoms' step on the marginal likelihood: preconditioned stochastic gradient ascent.

Reference: Lewicki and Sejnowski (2000), "Learning overcomplete representations", for learning
atoms by likelihood.
"""

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..._vectors import row_dots
from ..atoms import moved
from .covariance import Covariance

DECAY = 0.9  # of the moving averages of squared gradients, which set the length of a step
_MOMENTUM = 0.7
_STEP = 0.1  # radians, at the highest rate


class Momentum(NamedTuple):
    """This update's memory."""

    velocity: Array
    squares: Array  # a moving average of each atom's squared gradient
    weight: float  # the total weight in that average, which starts from zero


def update(
    atoms: Array,
    gradient: Array,
    covariance: Covariance,
    memory: Momentum | None,
    rates: Array,
    positive: bool,
    has_free_widths: bool,
) -> tuple[Array, Array, Momentum]:
    """Turn each atom by about its rate, along its preconditioned gradient with momentum.

    The curvature in an atom is close to the inverse of the model's covariance. Multiplying by
    that covariance whitens the problem, so that strong and weak directions learn together.
    Returns unit atoms, their norms before they were made so, and the memory.
    """
    if positive:  # entries that are held at zero take no part
        is_held = (atoms == 0) & (gradient < 0)
        gradient = np.where(is_held, 0, gradient)
    direction = covariance.times(gradient)
    if positive:
        direction[is_held] = 0
    step_size = _STEP * rates[:, None]
    if has_free_widths:  # an atom keeps its whitened length, and its width makes up the norm
        shares = covariance.shares
        squared_lengths = shares / covariance.variances[:, None]
        direction -= atoms * (row_dots(gradient, atoms) / squared_lengths)
        # An atom that the data says little about has a gradient of mostly noise, and would wander.
        step_size *= np.sqrt(squared_lengths) * np.minimum(shares / np.median(shares), 1)
    else:  # it keeps its length
        normal = covariance.times(atoms)
        direction -= normal * (row_dots(direction, atoms) / row_dots(normal, atoms))

    old = memory or Momentum(np.zeros(()), np.zeros(()), 0.0)
    weight = DECAY * old.weight + (1 - DECAY)
    squares = DECAY * old.squares + (1 - DECAY) * np.abs(row_dots(direction, gradient))
    # The floor keeps rounding from passing for a gradient, as it would with one feature.
    floor = 1e-9 * (1 + np.linalg.norm(gradient, axis=1, keepdims=True))
    typical = np.sqrt(squares / weight) + floor
    velocity = _MOMENTUM * old.velocity + (1 - _MOMENTUM) * direction / typical

    return *moved(atoms, step_size * velocity, positive), Momentum(velocity, squares, weight)
