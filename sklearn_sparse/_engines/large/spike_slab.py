"""Spike and slab without a Gram matrix: each row's most probable support, and those next to it.

An atom among thousands is rarely active, so it needs strong evidence, and few supports matter.
In each round a row's support and a shortlist for its residual make a small tableau

    [ B Bᵀ + I / v    B x ]
    [ xᵀ Bᵀ           xᵀx ]

where ``v`` is the slab's variance. Sweeping it on an atom adds that atom to the support or removes
it, and leaves what each further such move would gain on the diagonal and in the last row. The best
move is made until none gains, and rounds go on until one makes no move.

The search starts from a lasso's support, and can end in a wrong one: enough atoms fit any row. So
a support is compared with chance, which is the row's density if the atoms' sum were Gaussian. If it
is not far ahead, the search starts again from expectation propagation, which finds supports that
the lasso cannot. A likelihood that still falls short of chance is reported as rough.

References: Goodnight (1979), "A tutorial on the SWEEP operator". Soussen, Idier, Brie and Duan
(2011), "From Bernoulli-Gaussian deconvolution to sparse signal restoration", for the search.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._kernels.compile import kernel, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import inner, subtract
from ..._model.standard import Problem
from ..._parallel import stop_if_interrupted
from ..._types import Array
from ..._vectors import by_pattern
from ...priors import Laplace
from ...priors._density import Density
from ...priors._spike_slab import SpikeSlabDensity
from ..interface import Likelihood, Request, SparseCodes, Task
from ..supports import Supports, set_residual
from ..tilted import SitePrior
from .lasso import ShortlistLasso
from .screen import ShortlistEngine, Shortlists
from .size import MAX_GRAM_ATOMS, is_crowded
from .spectrum import SharedSpectrum

_LISTED = 24  # atoms in a round, and one more for every two in the support
_START_SIGMAS = 2.5  # the first support's penalty is the row's RMS, and at least this
_MAX_ROUNDS, _ROUGH_ROUNDS = 100, 6
_LEAST_IMPROVEMENT = 1e-6  # nats, so that rounding cannot make a move and its reverse both gain
_TOLERANCE = 1e-7  # on a code's optimality, as a share of the largest possible correlation
_SURE_LEAD, _LEAST_LEAD = 30.0, -3.0  # over chance, in nats: to end the search, and to be trusted
_PENDING, _VERIFIED, _IN_DOUBT = range(3)


class Uncertainty(NamedTuple):
    """What the supports' posteriors hold besides the codes, summed over rows."""

    code_variances: Array  # for each atom
    worths: Array  # the nats that would be lost without each atom
    fit_variances: Array  # of ``s B``, for each observed feature


class _Prior(NamedTuple):
    atoms: Array
    logits: Array
    variance: float


class _Round(NamedTuple):
    pending: Array
    lists: Shortlists
    is_first: bool  # its shortlists are for the lasso's residuals
    is_last: bool
    max_size: float
    status: Array
    log_odds: Array  # of each row's support against the empty one


class _Work(NamedTuple):
    # By candidate. The row itself comes after the last one.
    tableau: Array
    candidates: Array
    column: Array
    # By feature.
    masked: Array


class ShortlistSupports(ShortlistEngine):
    """A `rough` request stops after a few rounds, which is near enough for learning."""

    tasks = frozenset({Task.CODES, Task.LIKELIHOOD})

    def __init__(self, problem: Problem, request: Request) -> None:
        super().__init__(problem, request)
        atoms, density = np.ascontiguousarray(problem.atoms), problem.density
        assert isinstance(density, SpikeSlabDensity)
        self.squared_norms = problem.squared_norms
        units = atoms / np.sqrt(np.where(self.squared_norms > 0, self.squared_norms, 1))[:, None]
        lasso = Problem(units, Density(Laplace(), 1.0))
        self.lasso = ShortlistLasso(lasso, Request(Task.CODES, rough=True))
        variance = density.usable_variance(self.squared_norms.max())
        self.prior = _Prior(atoms, density.logits(len(atoms)), variance)
        self.is_exact = variance == density.width**2

    @classmethod
    def handles(cls, problem: Problem, request: Request) -> bool:
        """A prior that expects dense codes spreads over many supports, and is better sampled."""
        (n_atoms, n_features), density = problem.atoms.shape, problem.density
        if not isinstance(density, SpikeSlabDensity) or density.positive:
            return False
        is_sparse = density.rates(n_atoms).sum() < n_features / 2
        return is_crowded(n_atoms, n_features) and bool(is_sparse or n_atoms > MAX_GRAM_ATOMS)

    def sparse_codes(self, rows: Array) -> SparseCodes:
        return self.search(rows)[0] if self.request.rough else self._search_twice(rows)[0]

    def search(self, rows: Array, max_size: float = np.inf) -> tuple[SparseCodes, Uncertainty]:
        """From one start. Supports of more than `max_size` atoms are left out of the worths."""
        found = self._lasso_start(rows)
        verified, _, uncertainty = self._climb(found, max_size)
        return found.as_codes(len(self.prior.atoms), verified), uncertainty

    def _search_twice(self, rows: Array) -> tuple[SparseCodes, Array]:
        """The codes, and each row's log density by chance."""
        found, by_chance = self._lasso_start(rows), self._by_chance(rows)
        verified, log_odds, _ = self._climb(found)
        empty = -np.nansum(rows**2 + np.log(2 * np.pi), axis=1) / 2
        leads = log_odds + empty - np.logaddexp(0, self.prior.logits).sum() - by_chance
        if (unsure := np.flatnonzero((leads < _SURE_LEAD) & (found.sizes > 1))).size:
            other = self._ep_start(rows[unsure])
            other_verified, other_odds, _ = self._climb(other)
            is_better = other_odds > log_odds[unsure] + _LEAST_IMPROVEMENT
            for ours, theirs in zip((*found, verified), (*other, other_verified), strict=True):
                ours[unsure[is_better]] = theirs[is_better]
        return found.as_codes(len(self.prior.atoms), verified), by_chance

    def _climb(self, found: Supports, max_size: float = np.inf) -> tuple[Array, Array, Uncertainty]:
        """Improve the supports in place. Returns which are verified, and their log odds."""
        (n_atoms, n_features), n_rows = self.problem.atoms.shape, len(found.rows)
        uncertainty = Uncertainty(np.zeros(n_atoms), np.zeros(n_atoms), np.zeros(n_features))
        status, log_odds = np.full(n_rows, _PENDING), np.zeros(n_rows)
        n_rounds = _ROUGH_ROUNDS if self.request.rough else _MAX_ROUNDS
        for turn in range(n_rounds):
            if not len(pending := np.flatnonzero(status == _PENDING)):
                break
            observed = None if found.observed[pending].all() else found.observed[pending]
            lengths = _LISTED + found.sizes[pending] // 2
            lists = self.lasso.screen.shortlists(found.residuals[pending], lengths, True, observed)
            width = int(np.max(found.sizes[pending] + lists.counts)) + 1
            work = _Work(
                np.empty((width, width)),
                np.empty(width, np.intp),
                np.empty(width),
                np.empty(n_features),
            )
            is_last = turn == n_rounds - 1
            this = _Round(pending, lists, turn == 0, is_last, max_size, status, log_odds)
            _search_rows(self.prior, found, this, work, uncertainty)
        return (status == _VERIFIED) & self.is_exact, log_odds, uncertainty

    def _lasso_start(self, rows: Array) -> Supports:
        """Greedy moves from an empty support lose their way in rows of many atoms."""
        found = Supports.empty(rows, min(self.problem.atoms.shape))
        lengths = np.linalg.norm(found.rows, axis=1, keepdims=True)
        penalties = np.maximum(lengths / rows.shape[1] ** 0.5, _START_SIGMAS)
        codes, residuals, _ = self.lasso.sparse_codes(rows / penalties)
        found.sizes[:] = np.minimum(np.diff(codes.indptr), found.members.shape[1])
        for i, first in enumerate(codes.indptr[:-1]):
            found.members[i, : found.sizes[i]] = codes.indices[first : first + found.sizes[i]]
        found.residuals[:] = residuals * penalties
        return found

    def _ep_start(self, rows: Array) -> Supports:
        """The atoms whose posterior means stand out from the noise."""
        found = Supports.empty(rows, min(self.problem.atoms.shape))
        for index, means in self._ep.means(rows):
            for i, sizes in zip(index, np.abs(means) * self.squared_norms**0.5, strict=True):
                size = min(np.sum(sizes > _START_SIGMAS), int(found.observed[i].sum()) // 2)
                found.sizes[i], found.members[i, :size] = size, np.argsort(-sizes)[:size]
            found.residuals[index] -= found.observed[index] * (means @ self.prior.atoms)
        return found

    @cached_property
    def _ep(self) -> SharedSpectrum:
        """For it, the prior is a mixture of two Gaussians, at the atoms' mean rate."""
        rate = special.expit(self.prior.logits).mean().clip(max=0.5)
        weights = np.array([1 - rate, rate])
        prior = SitePrior(0.0, np.array([0, self.prior.variance]), np.log(weights), False)
        return SharedSpectrum(self.problem, Request(Task.LIKELIHOOD, rough=True), prior)

    @cached_property
    def _covariance(self) -> tuple[Array, tuple[Array, Array]]:
        """Of ``s B``, with its eigenvalues and axes."""
        atoms, logits, variance = self.prior
        loadings = atoms * np.sqrt(variance * special.expit(logits))[:, None]
        return (covariance := loadings.T @ loadings), np.linalg.eigh(covariance)

    def _by_chance(self, rows: Array) -> Array:
        """The log density if ``s B`` were Gaussian, given its Poisson number of active atoms."""
        (covariance, whole), expected = self._covariance, special.expit(self.prior.logits).sum()
        counts, log_densities = np.arange(int(4 * expected) + 20), np.empty(len(rows))
        log_weights = special.xlogy(counts, expected) - expected - special.gammaln(counts + 1)
        for index, seen in by_pattern(rows):
            stop_if_interrupted()
            values, axes = whole if seen.all() else np.linalg.eigh(covariance[np.ix_(seen, seen)])
            variances = 1 + np.outer(np.maximum(values, 0), counts / expected)
            misfits = (rows[np.ix_(index, seen)] @ axes) ** 2 @ (1 / variances)
            misfits += np.log(2 * np.pi * variances).sum(axis=0)
            log_densities[index] = special.logsumexp(log_weights - misfits / 2, axis=1)
        return log_densities

    def likelihood(self, rows: Array) -> Likelihood:
        (codes, _, verified), by_chance = (
            (self.search(rows)[0], -np.inf) if self.request.rough else self._search_twice(rows)
        )
        supports = np.split(codes.indices, codes.indptr[1:-1])
        values = np.array(list(map(self._log_density, rows, supports)))
        return Likelihood(values, verified & (values - by_chance > _LEAST_LEAD))

    def _log_density(self, row: Array, support: Array) -> float:
        """The support's own term, with every atom free to enter, leave or be swapped by itself."""
        stop_if_interrupted()
        atoms, logits, variance = self.prior
        seen, squared_norms = ~np.isnan(row), self.squared_norms
        if not seen.all():
            atoms, row = atoms[:, seen], row[seen]
            squared_norms = np.einsum("ij,ij->i", atoms, atoms)
        overlaps = atoms[support] @ atoms.T
        precision = overlaps[:, support] + np.eye(len(support)) / variance
        covariance = np.linalg.inv(precision)
        codes = np.linalg.solve(precision, atoms[support] @ row)
        residual = row - codes @ atoms[support]
        misfit = residual @ residual + codes @ codes / variance + len(row) * math.log(2 * math.pi)
        own = logits[support].sum() - (misfit + np.linalg.slogdet(variance * precision)[1]) / 2

        def log_odds(correlations: Array, pivots: Array, logits: Array) -> Array:
            return logits + (correlations**2 / pivots - np.log(variance * pivots)) / 2

        shares, spreads = covariance @ overlaps, covariance.diagonal()
        unexplained = np.maximum(squared_norms - np.einsum("aj,aj->j", overlaps, shares), 0)
        pivots = unexplained + 1 / variance
        correlations, outside = atoms @ residual, logits.copy()
        outside[support] = -np.inf
        entering = log_odds(correlations, pivots, outside)
        # For each member, the odds of the other atoms once it has left.
        instead = log_odds(
            correlations + shares * (codes / spreads)[:, None],
            pivots + shares**2 / spreads[:, None],
            outside,
        )
        losses = log_odds(codes / spreads, 1 / spreads, logits[support])[:, None]
        # A swap that the search missed can gain much. The cap only keeps its odds finite.
        swaps = np.exp(np.minimum(instead - losses, 600))
        swaps -= np.exp(np.minimum(entering - losses, 600))
        leaving = np.logaddexp(np.log1p(np.maximum(swaps, 0).sum(axis=1)), -losses[:, 0])
        neighbours = np.logaddexp(0, entering).sum() + leaving.sum()
        return float(own + neighbours - np.logaddexp(0, logits).sum())


@kernel
def _search_rows(
    prior: _Prior, found: Supports, this: _Round, work: _Work, uncertainty: Uncertainty
) -> None:
    for place, i in enumerate(this.pending):
        size = count = found.sizes[i]
        for a in range(size):
            work.candidates[a] = found.members[i, a]
        for j in this.lists.atoms[place][: this.lists.counts[place]]:
            is_new = True
            for a in range(size):
                is_new &= found.members[i, a] != j
            work.candidates[count] = j
            count += is_new
        _fill_tableau(prior, found.rows[i], found.observed[i], work, count)
        this.log_odds[i] = 0
        for a in range(size):
            this.log_odds[i] += _improvement(prior, work, a, count)
            _sweep(work, a, count)

        n_moves = 0
        while n_moves < 4 * count:
            best, most = -1, _LEAST_IMPROVEMENT
            for k in range(count):
                has_room = size < found.members.shape[1] or work.tableau[k, k] < 0
                nats = _improvement(prior, work, k, count)
                if has_room and nats > most:
                    best, most = k, nats
            if best < 0:
                break
            size += 1 if work.tableau[best, best] > 0 else -1
            _sweep(work, best, count)
            n_moves += 1
            this.log_odds[i] += most

        is_optimal = _put_away(prior, found, i, work, count)
        if (n_moves == 0 and not this.is_first) or this.is_last:
            is_optimal &= n_moves == 0 and size < found.members.shape[1]
            this.status[i] = _VERIFIED if is_optimal else _IN_DOUBT
            is_usual = size <= this.max_size
            _add_uncertainty(prior, found.observed[i], work, count, is_usual, uncertainty)


@step
def _fill_tableau(prior: _Prior, row: Array, observed: Array, work: _Work, count: int) -> None:
    for k in range(count):
        allow_interrupt()
        for f in range(len(row)):
            work.masked[f] = prior.atoms[work.candidates[k], f] * observed[f]
        for other in range(k + 1):
            overlap = inner(work.masked, prior.atoms[work.candidates[other]])
            work.tableau[k, other] = work.tableau[other, k] = overlap
        work.tableau[k, k] += 1 / prior.variance
        work.tableau[k, count] = work.tableau[count, k] = inner(work.masked, row)
    work.tableau[count, count] = inner(row, row)


@step
def _sweep(work: _Work, k: int, count: int) -> None:
    """Let a candidate enter or leave. The members' block holds minus their codes' covariance."""
    allow_interrupt()
    pivot = work.tableau[k, k]
    for a in range(count + 1):
        work.column[a] = work.tableau[k, a]
    for a in range(count + 1):
        subtract(work.tableau[a][: count + 1], work.column[a] / pivot, work.column)
    for a in range(count + 1):
        work.tableau[k, a] = work.tableau[a, k] = work.column[a] / abs(pivot)
    work.tableau[k, k] = -1 / pivot


@step
def _improvement(prior: _Prior, work: _Work, k: int, count: int) -> float:
    """The nats that a sweep on this candidate would add to the support's log probability."""
    pivot, odds = work.tableau[k, k], prior.logits[work.candidates[k]]
    fit = work.tableau[count, k] ** 2 / pivot
    if pivot > 0:
        return (fit - math.log(prior.variance * pivot)) / 2 + odds
    return (fit + math.log(prior.variance / -pivot)) / 2 - odds


@step
def _put_away(prior: _Prior, found: Supports, i: int, work: _Work, count: int) -> bool:
    """Note the support, and check its values against the atoms themselves."""
    row, residual, size = found.rows[i], found.residuals[i], 0
    for k in range(count):
        if work.tableau[k, k] < 0 and size < found.members.shape[1]:
            found.members[i, size] = work.candidates[k]
            found.values[i, size] = work.tableau[count, k]
            size += 1
    found.sizes[i], allowed, is_met = size, _TOLERANCE**2 * inner(row, row), True
    set_residual(prior.atoms, found, i)
    for a in range(size):
        atom = prior.atoms[found.members[i, a]]
        error = inner(residual, atom) - found.values[i, a] / prior.variance
        is_met &= error**2 <= allowed * inner(atom, atom)
    return is_met


@step
def _add_uncertainty(
    prior: _Prior,
    observed: Array,
    work: _Work,
    count: int,
    with_worths: bool,
    uncertainty: Uncertainty,
) -> None:
    for k in range(count):
        if not work.tableau[k, k] < 0:
            continue
        j = work.candidates[k]
        allow_interrupt()
        uncertainty.code_variances[j] -= work.tableau[k, k]
        uncertainty.worths[j] -= _improvement(prior, work, k, count) if with_worths else 0.0
        for f in range(len(observed)):
            work.masked[f] = 0
        for other in range(count):
            if work.tableau[other, other] < 0:
                subtract(work.masked, work.tableau[k, other], prior.atoms[work.candidates[other]])
        for f in range(len(observed)):
            uncertainty.fit_variances[f] += work.masked[f] * prior.atoms[j, f] * observed[f]
