"""The noise level, for all features or for each."""

from dataclasses import replace

import numpy as np

from ..._model.model import geometric_mean
from ..._types import Array
from ..._vectors import normalised
from ..moments import Moments
from ..plan import Plan
from ..state import Slope, State
from . import scales

# As shares of the data's spread.
FIRST_SHARE = 0.5  # from which sigma="learn" sets out
FLOOR = 1e-3  # the least that it gives
_SHARE_OF_LENGTH = 0.035


def scale_share(n_features: int) -> float:
    """What sigma="scale" is, as a share of the data's spread.

    The prior zeroes a code that is small beside sigma. A row's codes grow with its length, so
    sigma is a fixed share of that. It never passes half the spread, or the noise would be most of a
    wide row.
    """
    return min(_SHARE_OF_LENGTH * n_features**0.5, FIRST_SHARE)


def _column_sizes(moments: Moments, center: bool) -> Array:
    """Standard deviations. A constant column that the atoms must supply has its own size."""
    spreads = moments.column_spreads
    return np.where(spreads > 0, spreads, np.abs(moments.means) * (not center))


def idle_columns(moments: Moments, center: bool) -> Array:
    """Under noise per feature, the columns that hold nothing to explain. Atoms are zero there."""
    idle = _column_sizes(moments, center) == 0
    return idle & ~idle.all()


def _split(sigmas: Array, idle: Array) -> tuple[float, Array]:
    """The geometric mean, and each column's ratio to it. An idle column takes the mean."""
    typical = geometric_mean(sigmas[~idle]) if not idle.all() else 1.0
    return typical, np.where(idle, 1.0, sigmas / typical)


def initial(moments: Moments, plan: Plan, scale_share: float) -> tuple[float, Array]:
    """Sigma and the column scales that the plan sets, or from which learning sets out."""
    ones, share = np.ones(len(moments.means)), FIRST_SHARE if plan.learns_noise else scale_share
    if not plan.noise_per_feature:
        return plan.sigma if isinstance(plan.sigma, float) else share * moments.spread, ones
    if plan.noise_rule == "given":
        return _split(np.asarray(plan.sigma), ones == 0)
    sizes = _column_sizes(moments, plan.center)
    return _split(share * sizes, sizes == 0)


def restarted(state: State, plan: Plan, columns: Array) -> tuple[float, Array]:
    """Sigma and the column scales, with these columns back where learning sets out."""
    sizes = _column_sizes(state.moments, plan.center)
    sigmas = np.where(columns, FIRST_SHARE * sizes, state.sigma * state.column_scales)
    return _split(sigmas, sizes == 0)


def floor(state: State, plan: Plan) -> Array | float:
    """The least that learning gives."""
    size = (
        _column_sizes(state.moments, plan.center)
        if plan.noise_per_feature
        else state.moments.spread
    )
    return FLOOR * size


def with_noise(state: State, plan: Plan, sigma: float, column_scales: Array) -> State:
    """Change the noise, and as little else about the model as the plan allows."""
    if np.array_equal(column_scales, state.column_scales):
        return replace(state, sigma=sigma)
    atoms = state.atoms * (state.column_scales / column_scales)
    state = replace(state, atoms=atoms, sigma=sigma, column_scales=column_scales)
    if not plan.fit_dict:
        return state
    atoms, norms = normalised(atoms)
    return replace(state, atoms=atoms).with_widths(state.widths * norms, plan)


def update(state: State, plan: Plan, observed: Array, expected: Array, rate: float) -> State:
    """From the two terms of the gradient in each feature's log sigma."""
    least = np.asarray(floor(state, plan))
    if not plan.noise_per_feature:
        sigma = state.sigma * scales.factor(observed.sum(), expected.sum(), rate)
        return replace(state, sigma=float(np.maximum(sigma, least)))
    change = scales.factor(observed, expected, rate / 2)  # one column's ratio is noisier
    sigmas = np.maximum(state.sigma * state.column_scales * change, least)
    return with_noise(state, plan, *_split(sigmas, least == 0))


def slope(state: State, plan: Plan, gradient: Array) -> Slope:
    """From the gradient in the logarithm of each feature's sigma."""
    if plan.noise_per_feature:
        gradient = np.where(idle_columns(state.moments, plan.center), 0, gradient)
    return Slope(np.log(state.sigma * state.column_scales), gradient)
