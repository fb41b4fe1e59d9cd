"""Where learning starts, and how it takes up again under changed parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from .._model import Array, Model
from ..priors import Laplace, Prior
from ..priors._density import Density, with_scale
from .moments import Moments
from .state import NOISE_SHARE, Plan, State

# Widths are compared at the size that one code in ten exceeds, which every prior has.
TAIL = 0.1


def unit_atoms(candidates: Array, positive: bool, rng: np.random.Generator) -> Array:
    """Rows as unit atoms. A little noise parts equal rows and stands in for empty ones."""
    atoms = np.nan_to_num(candidates)
    if positive:
        atoms = np.maximum(atoms, 0)
    norms = np.linalg.norm(atoms, axis=1, keepdims=True)
    noise = rng.standard_normal(atoms.shape) * 0.01 / np.sqrt(atoms.shape[1])
    atoms = atoms / np.where(norms > 0, norms, 1) + (np.abs(noise) if positive else noise)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def _row_sizes(rows: Array) -> Array:
    """The RMS of each row's observed entries."""
    return np.sqrt(np.nansum(rows**2, axis=1) / np.maximum(np.sum(~np.isnan(rows), axis=1), 1))


def shortened(rows: Array, reach: float) -> Array:
    return rows / np.maximum(_row_sizes(rows) / reach, 1)[:, None]


def first_state(plan: Plan, moments: Moments, rows: Array, given: Array | None, seed: int) -> State:
    """Start from the `given` atoms, or else from a sample of `rows`."""
    rng, rows = np.random.default_rng(seed), rows - moments.means * plan.center
    sizes = _row_sizes(rows)
    reach = 2 * float(np.quantile(sizes, 0.9)) or np.inf
    bulk = np.sqrt(np.mean(np.minimum(sizes, reach) ** 2) / (moments.power(plan.center) or 1.0))
    bulk = float(bulk) if 0 < bulk < 0.7 else 1.0  # nearer to 1, it is the sample's noise
    if given is None:
        rows = rng.permutation(rows)[: plan.n_atoms]
        spare = np.zeros((plan.n_atoms - len(rows), rows.shape[1]))
        atoms = unit_atoms(np.vstack([rows, spare]), plan.positive_dict, rng)
    elif plan.fit_dict:
        norms = np.linalg.norm(given, axis=1, keepdims=True)
        drawn = unit_atoms(given, plan.positive_dict, rng)
        atoms = np.where(norms > 0, given / np.where(norms > 0, norms, 1), drawn)
    else:
        atoms = given
    sigma = NOISE_SHARE * moments.spread if isinstance(plan.sigma, str) else plan.sigma
    density = _first_density(plan, bulk * _code_size(plan, moments, atoms, sigma))
    sigma *= bulk if plan.sigma == "learn" else 1
    # A lasso with a given penalty is its own warm-up, and given atoms have had one.
    is_lasso = density.is_laplace and not plan.marginal and not plan.learns_hyperparameters
    stage = plan.final_stage if is_lasso or given is not None else "warm-up"
    return State(seed, moments, atoms, density.prior, density.beta, sigma, stage, reach, bulk)


def resume(state: State, plan: Plan, given: Array | None) -> State:
    """Keep what was learned, and take from `plan` whatever it fixes."""
    if given is not None and not plan.fit_dict:
        state = replace(state, atoms=given)
    sigma = NOISE_SHARE * state.moments.spread if isinstance(plan.sigma, str) else plan.sigma
    sigma = state.sigma if plan.sigma == "learn" else sigma
    prior = (
        with_scale(plan.prior, getattr(state.prior, "scale", 1.0))
        if plan.learns_scale
        else plan.prior
    )
    if _shape_of(prior) == _shape_of(state.prior):
        density = Density(prior, state.beta if plan.beta == "learn" else float(plan.beta))
    else:
        density = _first_density(plan, _code_size(plan, state.moments, state.atoms, sigma))
    state = replace(state, prior=density.prior, beta=density.beta, sigma=sigma)
    if plan.fit_dict and plan.positive_dict and state.atoms.min() < 0:
        state = replace(state, atoms=unit_atoms(np.abs(state.atoms), True, state.rng(0)))
    if state.stage == plan.final_stage or (state.stage == "warm-up" and plan.fit_dict):
        return state
    if plan.fit_dict:  # fit_method has changed, and with it what the loss means
        state = replace(state, losses=(np.nan,) * len(state.losses))
    return enter(state, plan.final_stage)


def _shape_of(prior: Prior) -> tuple[type, dict[str, Any]]:
    return type(prior), {**prior.get_params(), "scale": None}


def enter(state: State, stage: str) -> State:
    return replace(state, stage=stage, level=0, converged=False, averages={}, window_gains=())


def warm_up_model(state: State, plan: Plan) -> Model:
    """A lasso whose penalty suits the data, whatever prior, beta and sigma are being tried."""
    sigma = NOISE_SHARE * state.moments.spread
    beta = np.sqrt(2) / _code_size(plan, state.moments, state.atoms, sigma)
    return Model(
        state.atoms, Density(Laplace(), beta / state.bulk, plan.positive_code), sigma * state.bulk
    )


def _code_size(plan: Plan, moments: Moments, atoms: Array, sigma: float) -> float:
    """The RMS of independent codes that would give the data its power."""
    power = moments.power(plan.center) or moments.spread**2
    signal = max(power - sigma**2, 0.1 * power) * atoms.shape[1]
    return float(np.sqrt(signal / (np.vdot(atoms, atoms) or 1.0)))


def _first_density(plan: Plan, code_size: float) -> Density:
    """Set whatever is to be learned so that the prior is as wide as Laplace codes of this RMS."""
    goal = -np.log(TAIL) * code_size / np.sqrt(2)
    prior = with_scale(plan.prior, code_size) if plan.learns_scale else plan.prior
    beta = 1 + 2 * prior.min_beta if plan.beta == "learn" else float(plan.beta)
    density = Density(prior, beta, plan.positive_code)
    if plan.learns_shape and not plan.learns_scale:
        density = replace(density, beta=_beta_for_width(density, goal))
    density.check()
    if plan.learns_width:
        factor = goal / float(density.exceeded_with(TAIL))
        if plan.learns_scale:  # the heaviest tails would match only with a peak of no width
            factor = max(factor, 1e-2 * code_size / density.width)
        density = density.stretched(factor)
    return density


def _beta_for_width(density: Density, goal: float) -> float:
    def beta(log_excess: float) -> float:
        return float(density.prior.min_beta + np.exp(log_excess))

    def too_wide(log_excess: float) -> float:
        try:
            width = replace(density, beta=beta(log_excess)).exceeded_with(TAIL)
            return float(np.log(width / goal))
        except ValueError:  # too small a beta to have a normaliser
            return 1e3

    if too_wide(200) > 0 or too_wide(-200) < 0:
        return density.beta
    return beta(brentq(too_wide, -200, 200, xtol=1e-6))
