"""Steps on the marginal likelihood for everything but the atoms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engines.interface import Gradient, Neighbours
from ..._types import Array
from ...priors._density import Density
from ..plan import Learned
from ..state import GradientAt, State
from . import noise, scales, widths
from .gradient_ascent import DECAY

# Widths are compared at the size that one code in ten exceeds, which every prior has.
TAIL = 0.1
_SHAPE_STEP = 0.1  # in log (beta − min_beta): the largest move, and the neighbours' distance
_SHAPE_RANGE = (0.02, 200.0)  # of beta − min_beta. Past it a free scale makes the shapes alike.
_WIDTH_RANGE = (1e-6, 1e12)  # of the prior's width, as a share of the data's spread


class Memory(NamedTuple):
    """What this update carries from step to step."""

    shape_square: float | None = None  # a moving average of the squared gradient along the shape
    anchor: widths.Anchor | None = None


def _size(density: Density) -> float:
    """The measure of width that a change of shape leaves alone."""
    return density.width if density.prior.degree else float(density.exceeded_with(TAIL))


def _reshaped(density: Density, learns_scale: bool, change: float) -> Density:
    """Move beta. A free scale moves along, so that the prior stays as wide as it was."""
    least = density.prior.min_beta
    log_excess = np.log(density.beta - least) + change
    if not learns_scale:
        return replace(density, beta=float(least + np.exp(log_excess)))
    # Beta keeps to a fine ladder, so that the tables of each rung are computed only once.
    result = replace(density, beta=float(least + np.exp(np.round(log_excess, 2))))
    return result.stretched(_size(density) / _size(result))


def neighbours(density: Density, learns: Learned) -> Neighbours:
    if not learns.shape:
        return None
    try:
        pair = (
            _reshaped(density, learns.scale, -_SHAPE_STEP),
            _reshaped(density, learns.scale, _SHAPE_STEP),
        )
        pair[0].exceeded_with(TAIL)
    except ValueError:  # a shape that states no min_beta, and is about to lose its normaliser
        return density, _reshaped(density, learns.scale, 2 * _SHAPE_STEP)
    return pair


def gradients(
    state: State, learns: Learned, anchoring: float, batch: Gradient, memory: Memory
) -> list[GradientAt]:
    """In everything that `update` moves."""
    expected = batch.width_expected.sum()
    width = batch.width_observed.sum() - expected
    if 0 < expected < batch.n_rows and width > 0:
        # A prior far too narrow has next to no gradient, and must not pass for converged.
        width *= batch.n_rows / expected
    position = np.log([_size(state.density), state.beta - state.prior.min_beta])
    gradient = np.array([width * learns.stretch, batch.shape / (2 * _SHAPE_STEP)])
    found = [GradientAt(position, gradient / batch.n_rows)]
    if learns.sigma:
        found.append(
            noise.gradient_at(state, (batch.noise_observed - batch.noise_expected) / batch.n_rows)
        )
    if learns.widths:
        excess = (batch.width_observed - batch.width_expected) / batch.n_rows
        if memory.anchor and batch.width_expected.any():
            excess += memory.anchor.gradient(_anchored_widths(state, memory.anchor), anchoring)
        found.append(GradientAt(np.log(state.widths), excess))
    return found


def _anchored_widths(state: State, anchor: widths.Anchor) -> Array:
    """In the anchor's own columns, so that a change of the column scales is no drift."""
    squares = (state.column_scales / anchor.column_scales) ** 2
    lengths = np.sqrt(np.einsum("ij,ij,j->i", state.atoms, state.atoms, squares))
    return state.widths * np.where(lengths > 0, lengths, 1)


def _shape_change(
    density: Density, learns_scale: bool, pair: tuple[Density, Density], step: float
) -> float:
    """`step`, held back where beta would leave its range."""
    least = 0.0 if pair[0] is density else -_SHAPE_STEP
    change = np.clip(_SHAPE_STEP * step, least, _SHAPE_STEP)
    if learns_scale:
        low, high = np.log(np.array(_SHAPE_RANGE) / (density.beta - density.prior.min_beta))
        change = np.clip(change, low, high)
    return float(change)


def _leaves_range(density: Density, before: Density, spread: float) -> bool:
    """Whether a move takes the prior's width further out of range, as constant data would."""
    measures = (_size,) if density.prior.degree else (_size, lambda each: each.width)
    pairs = [(measure(density) / spread, measure(before) / spread) for measure in measures]
    return any(
        not min(_WIDTH_RANGE[0], old) <= new <= max(_WIDTH_RANGE[1], old) for new, old in pairs
    )


def update(
    state: State,
    learns: Learned,
    anchoring: float,
    memory: Memory,
    batch: Gradient,
    pair: Neighbours,
    level: int,
) -> tuple[State, Memory]:
    """Move whichever are learned of the prior, the noise and the atoms' widths."""
    rate, (square, anchor) = scales.rate_at(level), memory
    spread = state.scaled_moments.spread
    before = density = state.density
    if pair:
        rise = batch.shape / batch.n_rows
        square = rise**2 if square is None else DECAY * square + (1 - DECAY) * rise**2
        step = rate * rise / (square**0.5 + 1e-12)
        density = _reshaped(density, learns.scale, _shape_change(density, learns.scale, pair, step))
    if learns.stretch:
        factor = scales.factor(batch.width_observed.sum(), batch.width_expected.sum(), rate)
        density = density.stretched(float(factor))
    if _leaves_range(density, before, spread):
        density = before
    state = replace(state, prior=density.prior, beta=density.beta)
    if learns.sigma:
        state = noise.update(state, learns, batch.noise_observed, batch.noise_expected, rate)
    if learns.widths:
        if anchor is None:
            anchor = widths.Anchor(state.widths, state.column_scales)
            anchor = anchor._replace(widths=_anchored_widths(state, anchor))
        anchor = anchor.at(level)
        factors = widths.step_factors(batch, rate)
        factors *= anchor.step_factors(
            _anchored_widths(state, anchor) * factors, anchoring, batch, rate
        )
        state = state.with_widths(state.widths * factors, learns)
    return state, Memory(square, anchor)
