"""The width of each atom's prior.

Wholly free widths switch most atoms off when sigma is large, because weak atoms then count as
noise. That gains little likelihood and makes poor features, so each width has a floor:

- It is a share of the atom's width in the warm-up. An atom that is forced to be much wider than
  its use would drift to wherever there is variance to spare.
- It falls where codes lie far above the noise, so that sources can differ by any factor.
"""

from dataclasses import replace

import numpy as np

from ..._engines.interface import Gradient
from ..._types import Array
from ...priors._density import Density
from ..plan import Plan
from ..state import Slope, State
from . import scales

# Widths are compared at the size that one code in ten exceeds, which every prior has.
TAIL = 0.1
_FLOOR = 0.7  # as a share of the atom's first width
_FLOOR_IN_SIGMAS = 1.2  # no floor asks for codes of a larger RMS than this
_FULL_BATCH = 256
_EVEN = 1.3  # sources count as even if no width exceeds their RMS by this factor


def laplace_equivalent_rms(density: Density) -> float:
    """The RMS of Laplace codes that are as wide. A heavy-tailed prior has no RMS of its own."""
    size = density.width * -np.log(TAIL) if density.is_laplace else density.exceeded_with(TAIL)
    return float(size / -np.log(TAIL) * np.sqrt(2))


def from_usage(state: State, sizes: Array) -> State:
    """Start the widths from the RMS of each atom's codes."""
    if not sizes.any():
        return state
    sizes = np.maximum(sizes, 0.1 * np.median(sizes[sizes > 0]))
    widths = sizes / np.sqrt(np.mean(sizes**2))
    return replace(state, widths=widths, first_widths=widths)


def are_even(state: State) -> bool:
    return bool(state.widths.max() < _EVEN)


def _floors(state: State, plan: Plan) -> Array:
    highest = _FLOOR_IN_SIGMAS * state.sigma / laplace_equivalent_rms(state.density(plan))
    return np.minimum(_FLOOR * np.minimum(state.first_widths, 1), highest)


def _floored(state: State, plan: Plan, widths: Array) -> State:
    """Take up these widths, raised to their floors."""
    least = _floors(state, plan)
    # Raising a width raises the RMS, and with it every floor. Try the k lowest on their floors,
    # for each k: the largest resulting RMS is the consistent one.
    order = np.argsort(widths / least)
    free = np.cumsum(widths[order][::-1] ** 2)[::-1]
    bound = np.cumsum(least[order] ** 2) - least[order] ** 2
    rms = np.sqrt(np.max(free / (len(widths) - bound)))
    return state.with_widths(np.maximum(widths, least * rms), plan)


def update(state: State, plan: Plan, batch: Gradient, rate: float) -> State:
    """Move the widths apart. Their common factor has a step of its own, in `hyperparameters`."""
    observed, expected = batch.width_observed, batch.width_expected
    if not (observed.sum() > 0 and expected.sum() > 0):
        return state
    expected = expected * (observed.sum() / expected.sum())
    rate *= min(batch.n_rows / _FULL_BATCH, 1)  # one atom's ratio is noisy in a small batch
    return _floored(state, plan, state.widths * scales.factor(observed, expected, rate))


def slope(state: State, batch: Gradient) -> Slope:
    """In the logarithms of the widths."""
    return Slope(np.log(state.widths), (batch.width_observed - batch.width_expected) / batch.n_rows)
