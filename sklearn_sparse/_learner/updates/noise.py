"""The noise level, for all features or for each."""

from dataclasses import replace

import numpy as np

from ..._model.model import geometric_mean
from ..._types import Array
from ..._vectors import normalised
from ..moments import Moments
from ..plan import Learned, NoiseSetting
from ..state import GradientAt, State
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


def initial(
    setting: NoiseSetting, moments: Moments, center: bool, scale_share: float
) -> tuple[float, Array]:
    """Sigma and the column scales that the user has set, or from which learning sets out."""
    ones = np.ones(len(moments.means))
    share = FIRST_SHARE if setting.rule == "learn" else scale_share
    if not setting.per_feature:
        return setting.given or share * moments.spread, ones
    if setting.rule == "given":
        return _split(setting.given, ones == 0)
    sizes = _column_sizes(moments, center)
    return _split(share * sizes, sizes == 0)


def restarted(state: State, columns: Array) -> tuple[float, Array]:
    """Sigma and the column scales, with these columns back where learning sets out."""
    sizes = _column_sizes(state.moments, state.center)
    sigmas = np.where(columns, FIRST_SHARE * sizes, state.sigma * state.column_scales)
    return _split(sigmas, sizes == 0)


def floor(state: State) -> Array | float:
    """The least that learning gives."""
    if state.noise_per_feature:
        return FLOOR * _column_sizes(state.moments, state.center)
    return FLOOR * state.moments.spread


def with_noise(state: State, learns: Learned, sigma: float, column_scales: Array) -> State:
    """Change the noise, and as little else about the model as learning allows."""
    if np.array_equal(column_scales, state.column_scales):
        return replace(state, sigma=sigma)
    atoms = state.atoms * (state.column_scales / column_scales)
    state = replace(state, atoms=atoms, sigma=sigma, column_scales=column_scales)
    if not learns.atoms:
        return state
    atoms, norms = normalised(atoms)
    return replace(state, atoms=atoms).with_widths(state.widths * norms, learns)


def update(state: State, learns: Learned, observed: Array, expected: Array, rate: float) -> State:
    """From the two terms of the gradient in each feature's log sigma."""
    least = np.asarray(floor(state))
    if not state.noise_per_feature:
        sigma = state.sigma * scales.factor(observed.sum(), expected.sum(), rate)
        return replace(state, sigma=float(np.maximum(sigma, least)))
    change = scales.factor(observed, expected, rate / 2)  # one column's ratio is noisier
    sigmas = np.maximum(state.sigma * state.column_scales * change, least)
    return with_noise(state, learns, *_split(sigmas, least == 0))


def gradient_at(state: State, gradient: Array) -> GradientAt:
    """From the gradient in the logarithm of each feature's sigma."""
    if state.noise_per_feature:
        gradient = np.where(idle_columns(state.moments, state.center), 0, gradient)
    return GradientAt(np.log(state.sigma * state.column_scales), gradient)
