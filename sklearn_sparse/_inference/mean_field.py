"""A lower bound on the likelihood, for rows on which expectation propagation fails.

Any distribution ``q`` of the codes gives ``log P(x) ≥ E log P(x | s) − KL(q, prior)``. Here the
codes are independent, and each has its conditional distribution given the others' MAP values.
The bound can be loose, but a grid search cannot be lured by it.
"""

import numpy as np

from .._model import Array, Model
from .map_codes import Encoder
from .tilted import SitePrior, tilt_cavities


def posterior(model: Model, prior: SitePrior, rows: Array) -> tuple[Array, Array, Array]:
    """The bound, and the means and deviations of ``q``."""
    atoms, sigma, observed = model.atoms, model.sigma, ~np.isnan(rows)
    data, codes = np.nan_to_num(rows) / sigma, Encoder(model)(rows)[0] / sigma
    squared_norms = observed @ atoms.T**2
    spreads = 1 / np.maximum(squared_norms, 1e-30)
    centres = codes + spreads * (((data - codes @ atoms) * observed) @ atoms.T)
    tilted = tilt_cavities(prior, centres, spreads)[0]
    means, variances = tilted.mean.reshape(codes.shape), tilted.variance.reshape(codes.shape)
    log_masses = (np.log(tilted.mass) + tilted.exponent).reshape(codes.shape)
    divergences = -((means - centres) ** 2 + variances) / spreads - np.log(2 * np.pi * spreads)
    divergences = np.maximum(divergences / 2 - log_masses, 0)
    misfit = np.sum(((data - means @ atoms) * observed) ** 2, axis=1)
    misfit += np.sum(squared_norms * variances, axis=1)
    constant = observed.sum(axis=1) * (np.log(2 * np.pi) + 2 * np.log(sigma))
    return -(misfit + constant) / 2 - divergences.sum(axis=1), sigma * means, sigma * variances**0.5
