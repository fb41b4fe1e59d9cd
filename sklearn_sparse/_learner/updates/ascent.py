"""The atoms' step on the marginal likelihood: preconditioned stochastic gradient ascent.

Reference: Lewicki and Sejnowski (2000), "Learning overcomplete representations", for learning
atoms by likelihood.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..._vectors import normalised, row_dots
from ..plan import Plan
from ..schedule import DECAY
from ..state import State
from .covariance import Covariance

_RARE = 0.65  # an atom whose first width is below this moves slowly
_MOMENTUM = 0.7
_STEP = 0.15  # radians, at the highest rate


class Momentum(NamedTuple):
    """This update's memory."""

    velocity: Array
    squares: Array  # a moving average of each atom's squared gradient
    weight: float  # the total weight in that average, which starts from zero


def update(
    state: State,
    plan: Plan,
    covariance: Covariance,
    memory: Momentum | None,
    slope: Array,
    rate: float,
    free_widths: bool,
) -> tuple[State, Momentum]:
    """Turn each atom by about the rate, along its preconditioned gradient with momentum.

    The curvature in an atom is close to the inverse of the model's covariance. Multiplying by
    that covariance whitens the problem, so that strong and weak directions learn together.
    """
    atoms = state.atoms
    direction = covariance.times(slope)
    if plan.positive_dict:  # entries that are held at zero take no part
        direction[(atoms == 0) & (slope < 0)] = 0
    step_size = np.full((len(atoms), 1), _STEP * rate)
    is_free = free_widths and not plan.positive_dict
    if is_free:  # an atom keeps its whitened length, and its width takes up the change of norm
        shares = covariance.shares[:, None]
        squared_lengths = shares / covariance.variances[:, None]
        direction -= atoms * (row_dots(slope, atoms) / squared_lengths)
        step_size *= np.sqrt(squared_lengths) * _mobility(state, shares)
        # Under heavy tails the gradient is noisier, and the higher rate ends in worse optima.
        step_size *= 2 if state.density(plan).log_concave else 1
    else:  # it keeps its length
        normal = covariance.times(atoms)
        direction -= normal * (row_dots(direction, atoms) / row_dots(normal, atoms))

    old = memory or Momentum(np.zeros(()), np.zeros(()), 0.0)
    weight = DECAY * old.weight + (1 - DECAY)
    squares = DECAY * old.squares + (1 - DECAY) * np.abs(row_dots(direction, slope))
    # The floor keeps rounding from passing for a gradient, as it would with one feature.
    typical = np.sqrt(squares / weight) + 1e-9 * (1 + np.linalg.norm(slope, axis=1, keepdims=True))
    velocity = _MOMENTUM * old.velocity + (1 - _MOMENTUM) * direction / typical

    step_size[state.is_fixed(plan)] = 0
    moved = atoms + step_size * velocity
    moved, norms = normalised(np.maximum(moved, 0) if plan.positive_dict else moved)
    moved[norms == 0] = atoms[norms == 0]
    state = replace(state, atoms=moved)
    if is_free:
        state = state.with_widths(state.widths * norms, plan)
    return state, Momentum(velocity, squares, weight)


def _mobility(state: State, shares: Array) -> Array:
    """How fast each atom of free width may turn, as a multiple of the rate.

    An atom that the data says little about has a gradient of mostly noise, and would wander. A
    rare one fares even worse, since a prior without exact zeros hardly sees it. The warm-up's
    estimate of such an atom is the better one, and is kept, unless rows determine its code well.
    """
    rarity = np.minimum(state.first_widths / _RARE, 1)[:, None] ** 6
    return np.minimum(shares / np.median(shares), 1) * np.maximum(rarity, shares**4)
