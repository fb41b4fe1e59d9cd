"""A first guess at the prior, from the size of the data."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ...priors._density import Density, with_scale
from ...priors._spike_slab import SpikeSlabDensity
from ..plan import Plan
from ..updates.hyperparameters import TAIL

_LEAST_LOG_ODDS = 3.0  # against an atom being active
_FIRST_SHARE = 1 / 16  # active atoms for each feature


def first_density(plan: Plan, code_size: float) -> Density:
    """Set whatever is to be learned so that the prior is as wide as Laplace codes of this RMS."""
    if plan.has_spike:
        odds = np.log(plan.n_atoms / (_FIRST_SHARE * plan.n_features))
        beta = max(float(odds), _LEAST_LOG_ODDS) if plan.learns.beta else float(plan.beta)
        rate = max(expit(-beta), 1e-3)
        prior = with_scale(plan.prior, code_size / rate**0.5) if plan.learns.scale else plan.prior
        return SpikeSlabDensity(prior, beta)
    goal = -np.log(TAIL) * code_size / np.sqrt(2)
    prior = with_scale(plan.prior, code_size) if plan.learns.scale else plan.prior
    beta = 1 + 2 * prior.min_beta if plan.learns.beta else float(plan.beta)
    density = Density(prior, beta, plan.positive_code)
    if plan.learns.shape and not plan.learns.scale:
        density = replace(density, beta=_beta_for_width(density, goal))
    density.check()
    if plan.learns.stretch:
        factor = goal / float(density.exceeded_with(TAIL))
        if plan.learns.scale:  # the heaviest tails would match only with a peak of no width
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
