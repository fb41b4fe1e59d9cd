"""One row's support ``A``, with the codes integrated out, and the updates that change it.

With ``G`` the Gram matrix, ``c = B x``, and ``r = 1 / v`` for a slab of variance ``v``:

    Σ = (G_AA + r I)⁻¹      μ = Σ c_A
    off A:  S_j = G_jj − G_jA Σ G_Aj      Q_j = c_j − G_jA μ
    log odds of adding j:   [Q_j² / (S_j + r) − log(1 + S_j / r)] / 2 + logit π_j
    log odds of keeping j:  [μ_j² / Σ_jj + log(r Σ_jj)] / 2 + logit π_j

Adding or dropping an atom changes all of these by rank one, in O(atoms × |A|). For annealing,
the noise's precision is ``t`` and not 1. Then ``r = 1 / (t v)``, and the squares are multiplied
by ``t``.

Reference: George and McCulloch (1997), "Approaches for Bayesian variable selection".
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels.compile import inline, step
from ..._kernels.interrupts import allow_interrupt
from ..._kernels.linalg import add_outer, add_scaled, combine, dot, move_last_to, vector_matrix
from ..._kernels.simd import lanes, load, padded, splat, store
from ..._kernels.special import exp_negative
from ..._types import Array
from ..gram import SKEW, Dictionary, fill_gram_row

# Places in `Chain.numbers`.
PRECISION, RIDGE, LOG_DET, HAS_HOLES = range(4)
_MAX_LOG_ODDS = 40.0  # past this an event is certain


class Chain(NamedTuple):
    """The problem, one row, and its support. Kernels pass the support's size beside it."""

    dictionary: Dictionary
    positive: bool
    numbers: Array
    random: Array  # the state of the generator
    # By feature.
    row: Array  # zero where it is not observed
    observed: Array
    residual: Array
    # By atom.
    logits: Array  # plus log 2 if `positive`, since a folded slab is twice as high
    places: Array  # in the support, or −1
    known: Array  # whether the row of a masked Gram matrix is filled in
    products: Array  # c
    squared_norms: Array
    lengths: Array  # S
    correlations: Array  # Q
    priors: Array  # the logits, but −1e300 for an atom that cannot be added
    odds: Array  # of adding, as `weigh` leaves them
    # By place in the support, and zero beyond its size.
    members: Array
    means: Array
    covariance: Array
    # These two are the same arrays as those above; but if `positive`, one draw and zeros.
    values: Array
    spreads: Array
    column: Array
    direction: Array


def make_chain(dictionary: Dictionary, logits: Array, n_features: int, positive: bool) -> Chain:
    n_atoms = len(logits)
    means, covariance = padded(n_atoms), padded(n_atoms, n_atoms + SKEW)
    by_atom = ("known", "products", "squared_norms", "lengths", "correlations", "priors", "odds")
    return Chain(
        dictionary=dictionary,
        positive=positive,
        numbers=np.zeros(4),
        random=np.zeros(1, np.uint64),
        logits=logits + positive * math.log(2),
        places=np.full(n_atoms, -1),
        members=np.zeros(n_atoms, np.intp),
        means=means,
        covariance=covariance,
        values=padded(n_atoms) if positive else means,
        spreads=np.zeros(covariance.shape) if positive else covariance,
        **{name: padded(n_features) for name in ("row", "observed", "residual")},
        **{name: padded(n_atoms) for name in (*by_atom, "column", "direction")},
    )


@inline
def uniform(chain: Chain) -> float:
    """The next number of a SplitMix64 sequence, in [0, 1)."""
    chain.random[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = chain.random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@step
def load_row(chain: Chain, row: Array, squares: Array) -> None:
    """Take up a row, with NaN for its holes. `squares` is the transposed atoms, squared."""
    for f in range(len(row)):
        is_seen = not math.isnan(row[f])
        chain.row[f], chain.observed[f] = row[f] if is_seen else 0.0, is_seen
    vector_matrix(chain.products, chain.row, chain.dictionary.by_feature)
    vector_matrix(chain.squared_norms, chain.observed, squares)
    for j in range(len(chain.known)):
        chain.known[j] = not chain.numbers[HAS_HOLES]


@step
def rebuild(chain: Chain, old_size: int, size: int, precision: float, variance: float) -> None:
    """Compute everything afresh for the first `size` members, which also clears rounding errors."""
    allow_interrupt()
    for at in range(0, old_size, lanes(chain.means)):
        store(chain.means, at, splat(chain.means, 0))
        for a in range(old_size):
            store(chain.covariance, (a, at), splat(chain.means, 0))
    chain.numbers[PRECISION], chain.numbers[RIDGE] = precision, 1 / (precision * variance)
    chain.numbers[LOG_DET] = 0
    for j in range(len(chain.places)):
        chain.places[j], chain.priors[j] = -1, chain.logits[j]
        chain.lengths[j], chain.correlations[j] = chain.squared_norms[j], chain.products[j]
    for a in range(size):
        add(chain, a, chain.members[a])


@inline
def _shift(chain: Chain, size: int, weights: Array, length: float, correlation: float) -> None:
    """With ``e = weights @ G[members]``, add ``length × e²`` to S and ``correlation × e`` to Q."""
    allow_interrupt()
    gram, width = chain.dictionary.gram, lanes(weights)
    length, correlation = splat(gram, length), splat(gram, correlation)
    for j in range(0, len(chain.correlations), 2 * width):
        low = high = splat(gram, 0)
        for a in range(size):
            weight, member = splat(gram, weights[a]), np.uintp(chain.members[a])
            low += weight * load(gram, (member, j))
            high += weight * load(gram, (member, j + width))
        for at, part in ((j, low), (j + width, high)):
            store(chain.lengths, at, load(chain.lengths, at) + length * part * part)
            store(chain.correlations, at, load(chain.correlations, at) + correlation * part)


@step
def set_direction(chain: Chain, size: int, j: int) -> None:
    """``Σ G_Aj``: how far the members' codes give way to each unit of atom `j`."""
    direction = chain.direction
    if not chain.known[j]:
        fill_gram_row(chain.dictionary, chain.observed, j, chain.residual)
        chain.known[j] = 1
    for a in range(size):
        chain.column[a] = chain.dictionary.gram[chain.members[a], j]
    store(direction, size - size % lanes(direction), splat(direction, 0))
    combine(direction, chain.column, chain.covariance, size, 0, size)


@step
def add(chain: Chain, size: int, j: int) -> int:
    direction, ridge = chain.direction, chain.numbers[RIDGE]
    set_direction(chain, size, j)
    direction[size], chain.members[size] = -1, j
    variance = 1 / (max(chain.lengths[j], 0.0) + ridge)
    mean = variance * chain.correlations[j]
    add_outer(chain.covariance, variance, direction, size + 1)
    add_scaled(chain.means, -mean, direction, size + 1)
    _shift(chain, size + 1, direction, -variance, mean)
    chain.numbers[LOG_DET] -= math.log(variance * ridge)
    chain.places[j], chain.priors[j] = size, -1e300
    return size + 1


@step
def drop(chain: Chain, size: int, place: int) -> int:
    covariance, column, last, j = chain.covariance, chain.column, size - 1, chain.members[place]
    for at in range(0, size, lanes(column)):
        store(column, at, load(covariance, (place, at)))
    # Σ_jj is at least what it would be for the atom alone, but rounding can take it lower.
    least = 1 / (chain.squared_norms[j] + chain.numbers[RIDGE])
    variance, mean = max(column[place], least), chain.means[place]
    _shift(chain, size, column, 1 / variance, mean / variance)
    add_outer(covariance, -1 / variance, column, size)
    add_scaled(chain.means, -mean / variance, column, size)
    move_last_to(covariance, place, size)
    chain.means[place], chain.members[place] = chain.means[last], chain.members[last]
    chain.means[last] = 0
    chain.places[chain.members[place]] = place
    chain.places[j], chain.priors[j] = -1, chain.logits[j]
    # The atom's own S and Q follow exactly from what it had, with no cancellation.
    chain.lengths[j], chain.correlations[j] = 1 / variance - chain.numbers[RIDGE], mean / variance
    chain.numbers[LOG_DET] += math.log(max(variance * chain.numbers[RIDGE], 1e-300))
    return last


@inline
def log_odds_of_adding(chain: Chain, j: int) -> float:
    total, ridge = max(chain.lengths[j], 0.0) + chain.numbers[RIDGE], chain.numbers[RIDGE]
    fit = chain.numbers[PRECISION] * chain.correlations[j] ** 2 / total
    return (fit + math.log(ridge / total)) / 2 + chain.priors[j]


@inline
def log_odds_of_keeping(chain: Chain, place: int) -> float:
    variance = max(chain.covariance[place, place], 1e-300)
    fit = chain.numbers[PRECISION] * chain.means[place] ** 2 / variance
    return (fit + math.log(variance * chain.numbers[RIDGE])) / 2 + chain.logits[
        chain.members[place]
    ]


@step
def weigh(chain: Chain, relative: bool) -> None:
    """Set every atom's `odds` of being added, or if `relative`, a common multiple of them."""
    odds, lengths, correlations, priors = (
        chain.odds,
        chain.lengths,
        chain.correlations,
        chain.priors,
    )
    ridge, half, count = chain.numbers[RIDGE], chain.numbers[PRECISION] / 2, len(chain.places)
    for j in range(count):
        odds[j] = (
            half * correlations[j] * correlations[j] / (max(lengths[j], 0.0) + ridge) + priors[j]
        )
    for j in range(count * chain.positive):
        odds[j] = odds[j] if correlations[j] > 0 else -1e300
    peak, factor = _MAX_LOG_ODDS, math.exp(_MAX_LOG_ODDS)
    if relative:
        peak, factor = odds[best_atom(chain)], 1.0
    for j in range(count):
        shrink = math.sqrt(ridge / (max(lengths[j], 0.0) + ridge))
        value = factor * shrink * exp_negative(min(odds[j] - peak, 0.0))
        odds[j] = value if priors[j] > -1e299 else 0.0


@inline
def best_atom(chain: Chain) -> int:
    best, most = 0, chain.odds[0]
    for j in range(1, len(chain.places)):
        if chain.odds[j] > most:
            best, most = j, chain.odds[j]
    return best


@step
def set_residual(chain: Chain, size: int) -> None:
    """``x − μ B``, and zero where x is not observed."""
    atoms = chain.dictionary.atoms
    for at in range(0, len(chain.row), lanes(atoms)):
        left = load(chain.row, at)
        for a in range(size):
            left -= splat(atoms, chain.values[a]) * load(atoms, (chain.members[a], at))
        store(chain.residual, at, left * load(chain.observed, at))


@step
def log_evidence(chain: Chain, size: int) -> float:
    """``log ∫ P(s | A) exp(−t |x − s B|² / 2) ds``. Rounding errors in μ can only lower it.

    If `positive`, it is the exponent at the drawn codes.
    """
    set_residual(chain, size)
    misfit = dot(chain.residual, chain.residual, len(chain.residual))
    if chain.positive:
        return -chain.numbers[PRECISION] * misfit / 2
    misfit += chain.numbers[RIDGE] * dot(chain.means, chain.means, size)
    return -(chain.numbers[PRECISION] * misfit + chain.numbers[LOG_DET]) / 2
