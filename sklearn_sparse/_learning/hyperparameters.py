"""Steps on the marginal likelihood for sigma, the prior's width and the prior's shape."""

from dataclasses import replace

import numpy as np

from .._inference.gradient import Gradient, Neighbours
from .._model import Array
from ..priors._density import Density
from .start import TAIL
from .state import NOISE_FLOOR, Plan, State

_RATES = (1.0, 0.3, 0.1)  # by level
_SHAPE_STEP = 0.1  # in log (beta − min_beta): the largest move, and the neighbours' distance
_SHAPE_RANGE = (0.02, 200.0)  # of beta − min_beta. Past it a free scale makes the shapes alike.
_WIDTH_RANGE = (1e-6, 1e12)  # of the prior's width, as a share of the data's spread


def _size(density: Density) -> float:
    """The measure of width that a change of shape leaves alone."""
    return density.width if density.prior.degree else float(density.exceeded_with(TAIL))


def _reshaped(density: Density, plan: Plan, change: float) -> Density:
    """Move beta. A free scale moves along, so that the prior stays as wide as it was."""
    least = density.prior.min_beta
    result = replace(density, beta=float(least + (density.beta - least) * np.exp(change)))
    if plan.learns_scale:
        return result.stretched(_size(density) / _size(result))
    return result


def neighbours(density: Density, plan: Plan) -> Neighbours:
    if not plan.learns_shape:
        return None
    try:
        pair = _reshaped(density, plan, -_SHAPE_STEP), _reshaped(density, plan, _SHAPE_STEP)
        pair[0].exceeded_with(TAIL)
    except ValueError:  # a shape that states no min_beta, and is about to lose its normaliser
        return density, _reshaped(density, plan, 2 * _SHAPE_STEP)
    return pair


def position(state: State, plan: Plan) -> Array:
    """Log sigma, log width and log shape: the coordinates of `slopes`."""
    width = _size(state.model(plan).density)
    return np.log([state.sigma, width, state.beta - state.prior.min_beta])


def slopes(plan: Plan, batch: Gradient) -> Array:
    """The log-likelihood's derivatives per row, and zero for what is not being learned."""
    noise, width = batch.noise_pull - batch.noise_push, batch.prior_pull - batch.prior_push
    if 0 < batch.prior_push < batch.n_rows and width > 0:
        # A prior far too narrow has next to no slope, and must not pass for converged.
        width *= batch.n_rows / batch.prior_push
    shape = batch.shape / (2 * _SHAPE_STEP)
    return (
        np.array([noise * (plan.sigma == "learn"), width * plan.learns_width, shape]) / batch.n_rows
    )


def _factor(pull: float, push: float, rate: float) -> float:
    """The change of scale that would balance pull and push, damped and bounded."""
    return float(np.clip(pull / push, 0.5, 2) ** (rate / 2)) if push > 0 else 1.0


def _shape_change(
    density: Density, plan: Plan, pair: tuple[Density, Density], step: float
) -> float:
    """`step`, held back where beta would leave its range."""
    least = 0.0 if pair[0] is density else -_SHAPE_STEP
    change = np.clip(_SHAPE_STEP * step, least, _SHAPE_STEP)
    if plan.learns_scale:
        low, high = np.log(np.array(_SHAPE_RANGE) / (density.beta - density.prior.min_beta))
        change = np.clip(change, low, high)
    return float(change)


def _strays(density: Density, before: Density, spread: float) -> bool:
    """Whether a move takes the prior's width further out of range, as constant data would."""
    measures = (_size,) if density.prior.degree else (_size, lambda each: each.width)
    pairs = [(measure(density) / spread, measure(before) / spread) for measure in measures]
    return any(
        not min(_WIDTH_RANGE[0], old) <= new <= max(_WIDTH_RANGE[1], old) for new, old in pairs
    )


def update(state: State, plan: Plan, batch: Gradient, level: int, pair: Neighbours) -> State:
    rate, spread = _RATES[min(level, 2)], state.moments.spread * state.bulk
    before = density = state.model(plan).density
    sigma, averages = state.sigma, dict(state.averages)
    if plan.sigma == "learn":
        sigma = max(sigma * _factor(batch.noise_pull, batch.noise_push, rate), NOISE_FLOOR * spread)
    if pair:
        slope = batch.shape / batch.n_rows
        averages["shape"] = np.asarray(0.8 * averages.get("shape", slope**2) + 0.2 * slope**2)
        step = rate * slope / (float(averages["shape"]) ** 0.5 + 1e-12)
        density = _reshaped(density, plan, _shape_change(density, plan, pair, step))
    if plan.learns_width:
        density = density.stretched(_factor(batch.prior_pull, batch.prior_push, rate))
    if _strays(density, before, spread):
        density = before
    return replace(state, prior=density.prior, beta=density.beta, sigma=sigma, averages=averages)
