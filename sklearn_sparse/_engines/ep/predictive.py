"""How uncertain one row's missing entries are, from the sites that EP has fitted to it.

Codes that explain the same entries are strongly correlated, so their separate deviations are not
enough. With ``B`` the atoms at the observed features and ``v`` the sites' variances, the codes'
covariance is ``Σ = (diag(1 / v) + B Bᵀ)⁻¹``.

A heavy-tailed prior can leave a code more uncertain than any Gaussian site could make it. That
excess is added along the code's own column of ``Σ``, so that the other codes move with it.
"""

import numpy as np

from ..._parallel import stop_if_interrupted
from ..._types import Array


def factor(atoms: Array, holes: Array, std: Array, site_variances: Array) -> Array:
    """A matrix ``F`` such that ``Fᵀ F`` is the covariance of the missing entries, less the noise.

    A code with a site variance of zero counts as independent of the others.
    """
    stop_if_interrupted()
    has_site = site_variances > 0
    alone = atoms[np.ix_(~has_site, holes)]
    # A prior may have an infinite deviation, which must not reach entries that its atom leaves out.
    alone = np.where(alone != 0, std[~has_site, None], 0) * alone
    if not has_site.any():
        return alone

    # Σ = diag(√v) R² diag(√v), where R is the identity less a matrix of low rank.
    scales = np.sqrt(site_variances[has_site])[:, None]
    scaled = atoms[has_site] * scales
    axes, singular, _ = np.linalg.svd(scaled[:, ~holes], full_matrices=False)
    kept = 1 / np.sqrt(1 + singular**2)

    def times_root(matrix: Array) -> Array:
        return matrix - (axes * (1 - kept)) @ (axes.T @ matrix)

    gaussian = times_root(scaled[:, holes])
    shares = (1 - axes**2 @ (1 - kept**2))[:, None]  # Σ_jj / v_j
    # Where the data pins a code down, rounding decides its share, and there is no excess.
    excess = np.where(shares > 1e-9, (std[has_site, None] / scales) ** 2 - shares, 0)
    extra = np.sqrt(np.maximum(excess, 0)) / np.maximum(shares, 1e-9) * times_root(gaussian)
    return np.vstack([alone, gaussian, extra])
