"""Stochastic gradient ascent on the marginal likelihood, for the atoms."""

from dataclasses import replace

import numpy as np

from .._inference import ep
from .._inference.gibbs import Sampler
from .._inference.gradient import Gradient, Neighbours
from .._model import Array, Model, add_up
from .._parallel import map_blocks
from .state import Plan, State

_BLOCK = 128
_MOMENTUM = 0.7
_MEMORY = 0.9  # of each atom's typical gradient size
_RATE = 0.15  # radians a step, and a third of that at each later level
_DEAR_SWEEP = 2e7  # multiplications from which EP's lower noise no longer pays for its cost


def _prefers_gibbs(model: Model, rows: Array) -> bool:
    """EP is the less noisy, but it factorises a matrix for each row and each pattern of holes."""
    if model.density.positive:  # the block move needs codes that are Gaussian given a variance
        return False
    sweeps = 1 if model.density.log_concave else 4
    has_holes = bool(np.isnan(rows).any(axis=1).mean() > 0.1)
    return has_holes or sweeps * ep.sweep_cost(*model.atoms.shape) > _DEAR_SWEEP


def gradient(
    model: Model, neighbours: Neighbours, seed: int, n_jobs: int | None, rows: Array
) -> Gradient:
    if _prefers_gibbs(model, rows):
        sampler = Sampler(model)

        def of_block(block: slice) -> Gradient:
            rng = np.random.default_rng([seed, block.start])
            return sampler.gradient(rows[block], neighbours, rng)

    else:
        propagator = ep.Propagator(model, ep.LEARNING)

        def of_block(block: slice) -> Gradient:
            return propagator.gradient(rows[block], neighbours)

    return add_up(map_blocks(of_block, len(rows), _BLOCK, n_jobs))


def loss(model: Model, rows: Array) -> float:
    """The cross-entropy, in nats per row."""
    return -float(ep.Propagator(model, ep.SCORE).posterior(rows).log_likelihood.mean())


def update(state: State, plan: Plan, batch: Gradient, level: int) -> State:
    """Turn each atom by about the rate, along its preconditioned gradient with momentum.

    The curvature in an atom is close to the inverse of the model's covariance. Multiplying by
    that covariance whitens the problem, so that strong and weak directions learn together.
    """
    atoms, slope = state.atoms, batch.atoms / batch.n_rows
    metric = _metric(state, plan)
    bent, normal = slope @ metric, atoms @ metric
    if plan.positive_dict:  # entries that are held at zero take no part
        bent[(atoms == 0) & (slope < 0)] = 0
    direction = bent - normal * (_row_dots(bent, atoms) / _row_dots(normal, atoms))

    old = state.averages
    weight = _MEMORY * old.get("weight", np.zeros(())) + (1 - _MEMORY)
    squares = _MEMORY * old.get("squares", 0) + (1 - _MEMORY) * np.abs(_row_dots(direction, slope))
    # The floor keeps rounding from passing for a gradient, as it would with one feature.
    typical = np.sqrt(squares / weight) + 1e-9 * (1 + np.linalg.norm(slope, axis=1, keepdims=True))
    velocity = _MOMENTUM * old.get("velocity", 0) + (1 - _MOMENTUM) * direction / typical

    moved = atoms + _RATE / 3**level * velocity
    if plan.positive_dict:
        moved = np.maximum(moved, 0)
    norms = np.linalg.norm(moved, axis=1, keepdims=True)
    moved = np.where(norms > 0, moved / np.maximum(norms, 1e-300), atoms)
    averages = {**old, "weight": np.asarray(weight), "squares": squares, "velocity": velocity}
    return replace(state, atoms=moved, averages=averages)


def _row_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None]


def _metric(state: State, plan: Plan) -> Array:
    """The model's covariance, scaled to a mean eigenvalue of 1."""
    n_atoms, n_features = state.atoms.shape
    if plan.positive_dict:  # clipping at zero is a projection only in the plain metric
        return np.eye(n_features)
    noise = min(state.sigma**2 / (state.moments.power(plan.center) or 1.0), 1.0)
    signal = state.atoms.T @ state.atoms * (n_features / n_atoms)
    return (1 - noise) * signal + max(noise, 1e-8) * np.eye(n_features)
