"""Expectation propagation on one row.

Each prior factor is replaced by a Gaussian site ``N(m_j, v_j)``. With ``B`` features by atoms:

    C = I + B diag(v) Bᵀ = L Lᵀ      W = L⁻¹ B      e = L⁻¹ x − W m
    g = Wᵀ e      q_j = |W_j|²
    cavity:  τ_j = 1 / q_j − v_j,  μ_j = m_j + g_j / q_j
    tilted:  Z_j, mean a_j and variance c_j of P(s) N(s | μ_j, τ_j)
    update:  1 / v_j = 1 / c_j − 1 / τ_j,  m_j = a_j + v_j (a_j − μ_j) / τ_j
    log P(x) ≈ log N(x | B m, C) + Σ_j [log Z_j − log N(μ_j | m_j, 1 / q_j)]

The factorisation is the cost of a sweep. So the first passes give all sites one variance, which
makes ``C`` diagonal. They come near enough that one sweep usually finishes a log-concave prior.
A row with holes has no such basis at hand. It works on its observed features as they are, and
its first passes share one factorisation.

Reference: Seeger (2008), "Bayesian inference and optimal design for the sparse linear model".
"""

import math
from typing import NamedTuple

from ..._kernels.compile import inline, kernel, step
from ..._kernels.linalg import (
    LEFT_IS_LOWER,
    LEFT_IS_UPPER,
    ONLY_UPPER_NEEDED,
    column_squares,
    inverse_cholesky,
    matrix_vector,
    multiply,
    scale_columns,
    vector_matrix,
)
from ..._kernels.simd import lanes, load, store
from ..._types import Array
from ..tilted import SitePrior, Tilted, log_normaliser, tilt

# A rough row stopped near a fixed point. A failed one did not, and has no results.
CONVERGED, ROUGH, FAILED = range(3)
# v_j is at most this many times the code's second moment. A high cap is the more accurate, and
# a low one the more stable, so a row that does not settle goes down the list.
_CAPS = (30.0, 4.0, 2.0, 1.0)
_SWEEPS_PER_CAP = 30


class Basis(NamedTuple):
    """Padded atoms in the working precision. The rows of `by_feature` are orthogonal.

    For rows with holes they are not, and each row fills them in from `all_features`.
    """

    by_feature: Array
    by_atom: Array
    squares: Array  # by_feature ** 2
    spectrum: Array  # the squared length of each row
    squared_norms: Array  # of each atom
    all_features: Array


class Settings(NamedTuple):
    start_mean: float
    start_variance: float
    variance_limit: float  # the largest v_j |b_j|² that the working precision can take
    damping: float
    shared_passes: int
    tolerance: float  # on the summed divergence of the marginals from the tilted moments
    rough_tolerance: float
    max_sweeps: int


class Work(NamedTuple):
    site_means: Array
    site_variances: Array
    best_means: Array  # the sites of the best sweep so far
    best_variances: Array
    mean_errors: Array  # of the last sweep's marginals
    variance_errors: Array
    # In the working precision: by atom, by feature, and matrices.
    correlations: Array
    precisions: Array
    by_atom: Array
    target: Array
    error: Array
    by_feature: Array
    whitened: Array
    scaled: Array
    covariance: Array
    inverse: Array


class Results(NamedTuple):
    """One row for each row of data. An array with no rows is not filled in."""

    status: Array
    log_likelihood: Array
    means: Array
    variances: Array
    site_variances: Array
    cavity_means: Array
    cavity_variances: Array
    alphas: Array  # C⁻¹ (x − B m)
    shrinkage: Array  # C⁻¹ B diag(v), summed over all the rows


@kernel
def run_rows(
    basis: Basis,
    rows: Array,
    features: Array,
    prior: SitePrior,
    settings: Settings,
    work: Work,
    tilted: Tilted,
    out: Results,
) -> None:
    """`features` names the feature of each entry of `rows`. It is empty if they have no holes."""
    for i in range(len(rows)):
        if len(features):
            _gather(features[i], basis, work)
        _start_shared(basis, rows[i], len(features) > 0, prior, settings, work, tilted)
        out.status[i], out.log_likelihood[i] = _run_row(
            basis, rows[i], prior, settings, work, tilted
        )
        if out.status[i] == FAILED:
            continue
        for j in range(len(tilted.mean)):
            out.means[i, j], out.variances[i, j] = tilted.mean[j], tilted.variance[j]
            out.site_variances[i, j] = work.site_variances[j]
        if len(out.alphas):
            _record_gradient(i, features, work, tilted, out)


@step
def _gather(features: Array, basis: Basis, work: Work) -> None:
    """Make these features the basis."""
    n_atoms = len(basis.squared_norms)
    for f in range(len(features)):
        source = basis.all_features[features[f]]
        for j in range(0, n_atoms, lanes(source)):
            store(basis.by_feature, (f, j), load(source, j))
    for j in range(n_atoms):
        for f in range(len(features)):
            basis.by_atom[j, f] = basis.by_feature[f, j]
    column_squares(work.precisions, basis.by_feature)
    for j in range(n_atoms):
        basis.squared_norms[j] = work.precisions[j]


@inline
def _run_row(
    basis: Basis, row: Array, prior: SitePrior, settings: Settings, work: Work, tilted: Tilted
) -> tuple[int, float]:
    _update_sites(1.0, _CAPS[0], work, tilted)
    damping, previous, best = settings.damping, math.inf, math.inf
    for sweep in range(settings.max_sweeps):
        log_det = _sweep(basis, row, prior, settings, work, tilted)
        cap = _CAPS[min(sweep // _SWEEPS_PER_CAP, len(_CAPS) - 1)]
        mismatch, agreement = _mismatch(cap, work, tilted)
        if math.isnan(log_det + mismatch):
            if settings.variance_limit < math.inf:  # a higher precision may yet succeed
                return FAILED, math.nan
            break
        if mismatch <= settings.tolerance:
            value = _log_likelihood(len(row), log_det, work, tilted)
            return FAILED if math.isnan(value) else CONVERGED, value
        if mismatch < best:
            best = mismatch
            _copy_sites(work.site_means, work.site_variances, work.best_means, work.best_variances)
        # Damp more when the errors oscillate or jump. Errors that grow slowly in one direction
        # mean that the sites are leaving a saddle point, which damping would only delay.
        if sweep and (agreement < 0 or mismatch > 4 * previous):
            damping = max(0.7 * damping, 0.02)
        else:
            damping = min(1.15 * damping, settings.damping)
        previous = mismatch
        _update_sites(damping, cap, work, tilted)

    if not best < settings.rough_tolerance:
        return FAILED, math.nan
    _copy_sites(work.best_means, work.best_variances, work.site_means, work.site_variances)
    log_det = _sweep(basis, row, prior, settings, work, tilted)
    value = _log_likelihood(len(row), log_det, work, tilted)
    return FAILED if math.isnan(value) else ROUGH, value


@step
def _copy_sites(means: Array, variances: Array, to_means: Array, to_variances: Array) -> None:
    for j in range(len(means)):
        to_means[j], to_variances[j] = means[j], variances[j]


@step
def _sweep(
    basis: Basis, row: Array, prior: SitePrior, settings: Settings, work: Work, tilted: Tilted
) -> float:
    """From the sites to the tilted moments. Returns ``log det C``."""
    log_det = _factorise(basis, row, settings.variance_limit, work)
    _correlate(work)
    _set_cavities(basis, work, tilted)
    tilt(prior, tilted)
    return log_det


@step
def _correlate(work: Work) -> None:
    """Set ``e`` and ``g`` from the factorisation."""
    _project(work.whitened, work)
    vector_matrix(work.correlations, work.error, work.whitened)


@step
def _correlate_diagonal(basis: Basis, row: Array, shared: float, work: Work) -> None:
    """Set ``g`` and ``q`` where all sites have the variance `shared`, so that ``C`` is diagonal."""
    for f in range(len(row)):
        work.target[f] = row[f]
    _project(basis.by_feature, work)
    for f in range(len(row)):
        work.by_feature[f] = 1 / (1 + shared * basis.spectrum[f])
        work.error[f] *= work.by_feature[f]
    vector_matrix(work.correlations, work.error, basis.by_feature)
    vector_matrix(work.precisions, work.by_feature, basis.squares)


@step
def _start_shared(
    basis: Basis,
    row: Array,
    has_holes: bool,
    prior: SitePrior,
    settings: Settings,
    work: Work,
    tilted: Tilted,
) -> None:
    """Passes in which every site has the same variance, at O(features × atoms) each."""
    shared = settings.start_variance
    for turn in range(settings.shared_passes):
        if turn and not has_holes:
            shared = min(_best_shared_variance(tilted), 100 * shared)
        for j in range(len(tilted.mean)):
            work.site_variances[j] = shared
        if turn:
            _update_means(settings.damping, work, tilted)
        else:
            for j in range(len(tilted.mean)):
                work.site_means[j] = settings.start_mean
        if has_holes:
            if not turn:
                _factorise(basis, row, math.inf, work)
            _correlate(work)
        else:
            _correlate_diagonal(basis, row, shared, work)
        _set_cavities(basis, work, tilted)
        tilt(prior, tilted)


@inline
def _best_shared_variance(tilted: Tilted) -> float:
    """The site variance that matches the tilted variances on average."""
    count, posterior, cavity = len(tilted.mean), 0.0, 0.0
    for j in range(count):
        posterior += tilted.variance[j] / tilted.cavity_variance[j]
        cavity += tilted.cavity_variance[j]
    ratio = min(posterior / count, 0.9)
    return cavity / count * ratio / (1 - ratio)


@step
def _project(matrix: Array, work: Work) -> None:
    """``error = target − matrix @ m``."""
    for j in range(len(work.site_means)):
        work.by_atom[j] = work.site_means[j]
    matrix_vector(work.error, matrix, work.by_atom)
    for f in range(len(work.error)):
        work.error[f] = work.target[f] - work.error[f]


@step
def _factorise(basis: Basis, row: Array, limit: float, work: Work) -> float:
    """Set ``L⁻¹``, ``W``, ``q`` and ``L⁻¹ x``. Return ``log det C``, or NaN on failure."""
    for j in range(len(work.site_variances)):
        if not work.site_variances[j] * basis.squared_norms[j] <= limit:
            return math.nan
        work.by_atom[j] = work.site_variances[j]
    scale_columns(work.scaled, basis.by_feature, work.by_atom)
    multiply(work.covariance, work.scaled, basis.by_atom, ONLY_UPPER_NEEDED)
    for f in range(len(row)):
        work.covariance[f, f] += 1
    log_det = inverse_cholesky(work.inverse, work.covariance, len(row), work.by_feature, work.error)
    multiply(work.whitened, work.inverse, basis.by_feature, LEFT_IS_LOWER)
    for f in range(len(row)):
        work.by_feature[f] = row[f]
    matrix_vector(work.target, work.inverse, work.by_feature)
    column_squares(work.precisions, work.whitened)
    return log_det


@step
def _set_cavities(basis: Basis, work: Work, tilted: Tilted) -> None:
    for j in range(len(tilted.mean)):
        total = 1 / max(float(work.precisions[j]), 1e-200)
        tilted.cavity_mean[j] = work.site_means[j] + work.correlations[j] * total
        # Knowing every other code would leave 1 / |b|², so no cavity is narrower than that.
        floor = max(1 / basis.squared_norms[j], 1e-13 * total)
        tilted.cavity_variance[j] = max(total - work.site_variances[j], floor)


@inline
def _site_precision(cap: float, tilted: Tilted, j: int) -> float:
    """``1 / c − 1 / τ``, held above zero so that ``C`` stays a covariance."""
    mean, variance = tilted.mean[j], tilted.variance[j]
    return max(1 / variance - 1 / tilted.cavity_variance[j], 1 / (cap * (mean * mean + variance)))


@inline
def _matching_mean(variance: float, tilted: Tilted, j: int) -> float:
    """The site mean that gives a site of this variance the tilted mean."""
    mean = tilted.mean[j]
    return mean + variance * (mean - tilted.cavity_mean[j]) / tilted.cavity_variance[j]


@step
def _update_means(damping: float, work: Work, tilted: Tilted) -> None:
    for j in range(len(tilted.mean)):
        goal = _matching_mean(work.site_variances[j], tilted, j)
        work.site_means[j] += damping * (goal - work.site_means[j])


@step
def _update_sites(damping: float, cap: float, work: Work, tilted: Tilted) -> None:
    """Move the sites' natural parameters a share `damping` of the way."""
    for j in range(len(tilted.mean)):
        precision = _site_precision(cap, tilted, j)
        new, old = damping * precision, (1 - damping) / work.site_variances[j]
        goal = _matching_mean(1 / precision, tilted, j)
        work.site_means[j] = (new * goal + old * work.site_means[j]) / (new + old)
        work.site_variances[j] = 1 / (new + old)


@step
def _mismatch(cap: float, work: Work, tilted: Tilted) -> tuple[float, float]:
    """To second order, the divergence of the marginals from those that an update aims at.

    Also returns the inner product of the errors with the last sweep's.
    """
    total = agreement = 0.0
    for j in range(len(tilted.mean)):
        cavity, site = 1 / tilted.cavity_variance[j], 1 / work.site_variances[j]
        goal = cavity + _site_precision(cap, tilted, j)
        mean = work.site_means[j] + work.site_variances[j] * work.correlations[j]
        mean_error = (mean - tilted.mean[j]) * math.sqrt(goal / 2)
        variance_error = (cavity + site - goal) / math.sqrt(4 * goal * (cavity + site))
        total += mean_error**2 + variance_error**2
        agreement += mean_error * work.mean_errors[j] + variance_error * work.variance_errors[j]
        work.mean_errors[j], work.variance_errors[j] = mean_error, variance_error
    return total, agreement


@step
def _log_likelihood(rank: int, log_det: float, work: Work, tilted: Tilted) -> float:
    """NaN if it is the difference of terms so large that rounding decides it."""
    count, misfit, sites = len(tilted.mean), 0.0, 0.0
    for f in range(rank):
        misfit += float(work.error[f]) ** 2
    for j in range(count):
        precision = max(float(work.precisions[j]), 1e-200)
        sites += float(work.correlations[j]) ** 2 / precision - math.log(precision)
    constant = (count - rank) * math.log(2 * math.pi)
    value = (constant - log_det - misfit + sites) / 2 + log_normaliser(tilted)
    return value if misfit + abs(sites) < 1e6 * (1e3 + abs(value)) < math.inf else math.nan


@step
def _record_gradient(i: int, features: Array, work: Work, tilted: Tilted, out: Results) -> None:
    """The parts of the gradient in ``B``, which is ``α aᵀ − C⁻¹ B diag(v)``."""
    for j in range(len(tilted.mean)):
        out.cavity_means[i, j] = tilted.cavity_mean[j]
        out.cavity_variances[i, j] = tilted.cavity_variance[j]
        out.means[i, j] = work.site_means[j] + work.site_variances[j] * work.correlations[j]
        work.by_atom[j] = work.site_variances[j]
    vector_matrix(work.by_feature, work.error, work.inverse)
    for f in range(out.alphas.shape[1]):
        out.alphas[i, f] = work.by_feature[f]
    multiply(work.scaled, work.inverse.T, work.whitened, LEFT_IS_UPPER)
    for f in range(out.alphas.shape[1]):
        total, part = out.shrinkage[features[i, f] if len(features) else f], work.scaled[f]
        for j in range(len(part)):
            total[j] += part[j] * work.by_atom[j]
