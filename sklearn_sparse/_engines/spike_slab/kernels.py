"""The loops over rows. Each row's chain starts from its own seed."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.compile import inline, kernel, step
from ..._kernels.linalg import dot
from ..._kernels.simd import lanes, load, splat, store
from ..._types import Array
from .moves import add_worths, climb, search, sweep
from .one_sided import cut_gaussian
from .support import (
    Chain,
    load_row,
    log_evidence,
    log_odds_of_keeping,
    rebuild,
    set_residual,
    uniform,
    weigh,
)

EMPTY: Any = np.int64(0)  # a support's size. numba would compile every step again for a literal 0.
_SWEEPS_PER_REBUILD = 20
_ONE_SIDED_HEAT = 30.0  # with drawn codes, the first step must be shorter to be as steady
_LEARNING_BURN_IN, LEARNING_DRAWS = 1, 2  # sweeps


class Block(NamedTuple):
    rows: Array
    seeds: Array
    squares: Array  # the transposed atoms, squared
    variance: float  # of the slab


class Sums(NamedTuple):
    """See `interface.Statistics`. All but the last two are sums over draws too."""

    code_products: Array
    gradient: Array
    activations: Array
    squared_errors: Array
    worths: Array
    residuals: Array  # of each row


@step
def start(chain: Chain, block: Block, i: int, old_size: int) -> int:
    """Take up row `i`, with an empty support."""
    chain.random[0] = block.seeds[i]
    load_row(chain, block.rows[i], block.squares)
    rebuild(chain, old_size, EMPTY, 1.0, block.variance)
    return EMPTY


@kernel
def find_codes(chain: Chain, block: Block, codes: Array, verified: Array) -> None:
    size = EMPTY
    for i in range(len(codes)):
        size, verified[i] = search(chain, start(chain, block, i, size), block.variance)
        for a in range(size):
            codes[i, chain.members[a]] = chain.means[a]


@inline
def next_draw(chain: Chain, size: int, turn: int, variance: float) -> int:
    """One sweep of a long chain."""
    if turn % _SWEEPS_PER_REBUILD == 0:
        rebuild(chain, size, size, 1.0, variance)
    return sweep(chain, size)


@kernel
def sample_posterior(
    chain: Chain, block: Block, n_sweeps: int, means: Array, variances: Array, chances: Array
) -> None:
    """Averages what is exact given each support, which is far less noisy than counting.

    A one-sided slab has only its draws to count.
    """
    size = EMPTY
    for i in range(len(means)):
        size = search(chain, start(chain, block, i, size), block.variance)[0]
        for turn in range(-n_sweeps // 10, n_sweeps):
            size = next_draw(chain, size, turn, block.variance)
            if turn < 0:  # burn-in
                continue
            weigh(chain, False)
            for j in range(0 if chain.positive else len(chain.places)):
                chances[i, j] += chain.odds[j] / (1 + chain.odds[j]) / n_sweeps
            for a in range(size):
                j, mean = chain.members[a], chain.values[a]
                against = 0.0 if chain.positive else math.exp(-log_odds_of_keeping(chain, a))
                chances[i, j] += 1 / (1 + against) / n_sweeps
                means[i, j] += mean / n_sweeps
                variances[i, j] += (mean * mean + chain.spreads[a, a]) / n_sweeps
        for j in range(len(chain.places)):
            variances[i, j] = max(variances[i, j] - means[i, j] ** 2, 0.0)


@kernel
def sample_entries(
    chain: Chain, block: Block, n_sweeps: int, means: Array, squares: Array, codes: Array
) -> None:
    """Sums over the draws for each entry of ``s B``, in padded rows; and each last code."""
    size = EMPTY
    for i in range(len(codes)):
        size = search(chain, start(chain, block, i, size), block.variance)[0]
        for turn in range(-n_sweeps // 10, n_sweeps):
            size = next_draw(chain, size, turn, block.variance)
            if turn >= 0:
                _add_entries(chain, size, means[i], squares[i])
        for a in range(size):
            codes[i, chain.members[a]] = chain.values[a]


@step
def _add_entries(chain: Chain, size: int, means: Array, squares: Array) -> None:
    """Add the mean and the mean square of ``s B`` given the support."""
    atoms, members = chain.dictionary.atoms, chain.members
    for at in range(0, len(chain.row), lanes(atoms)):
        mean = variance = splat(atoms, 0)
        for a in range(size):
            spread = splat(atoms, 0)  # row a of Σ B
            for b in range(size):
                spread += splat(atoms, chain.spreads[a, b]) * load(atoms, (members[b], at))
            mean += splat(atoms, chain.values[a]) * load(atoms, (members[a], at))
            variance += spread * load(atoms, (members[a], at))
        store(means, at, load(means, at) + mean)
        store(squares, at, load(squares, at) + mean * mean + variance)


@kernel
def anneal(chain: Chain, block: Block, n_steps: int, log_weights: Array) -> None:
    """Annealed importance sampling from the prior, while the noise's precision rises to 1."""
    size = EMPTY
    for i in range(len(log_weights)):
        size = start(chain, block, i, size)
        power = dot(chain.row, chain.row, len(chain.row))
        for j in range(len(chain.places)):
            rate = 1 / (1 + (1 + chain.positive) * math.exp(-chain.logits[j]))
            power += rate * block.variance * chain.squared_norms[j]
            if uniform(chain) < rate:
                if chain.positive:
                    chain.values[size] = block.variance**0.5 * cut_gaussian(chain, 0.0, math.inf)[1]
                chain.members[size], size = j, size + 1
        power *= _ONE_SIDED_HEAT if chain.positive else 1
        log_weight = previous = 0.0  # the second is the evidence after the last step's moves
        for turn in range(1, n_steps + 1):
            # Steps in log precision shorten towards the end, where the weak atoms come in.
            precision = (1 + power) ** -(((n_steps - turn) / n_steps) ** 1.5)
            rebuild(chain, size, size, precision, block.variance)
            log_weight += log_evidence(chain, size) - previous
            size = sweep(chain, size)
            previous = log_evidence(chain, size)
        log_weights[i] = log_weight


@kernel
def gather_statistics(chain: Chain, block: Block, sums: Sums) -> None:
    size = EMPTY
    for i in range(len(block.rows)):
        size = climb(chain, start(chain, block, i, size))[0]
        add_worths(chain, size, sums.worths)
        for a in range(size):  # they have changed places
            chain.values[a] = chain.means[a]
        set_residual(chain, size)
        for f in range(sums.residuals.shape[1]):
            sums.residuals[i, f] = chain.residual[f]
        for turn in range(_LEARNING_BURN_IN + LEARNING_DRAWS):
            size = sweep(chain, size)
            if turn >= _LEARNING_BURN_IN:
                _add_draw(chain, size, sums)


@step
def _add_draw(chain: Chain, size: int, sums: Sums) -> None:
    """The expectations over the codes, which are Gaussian given the support."""
    atoms, members = chain.dictionary.atoms, chain.members
    set_residual(chain, size)
    for a in range(size):
        sums.activations[members[a]] += 1
        for b in range(size):
            product = chain.values[a] * chain.values[b] + chain.spreads[a, b]
            sums.code_products[members[a], members[b]] += product
    for at in range(0, len(chain.row), lanes(atoms)):
        residual = load(chain.residual, at)
        errors = residual * residual
        for a in range(size):
            spread = splat(atoms, 0)  # row a of Σ B
            for b in range(size):
                spread += splat(atoms, chain.spreads[a, b]) * load(atoms, (members[b], at))
            spread = spread * load(chain.observed, at)
            errors += spread * load(atoms, (members[a], at))
            slope = splat(atoms, chain.values[a]) * residual - spread
            store(sums.gradient, (members[a], at), load(sums.gradient, (members[a], at)) + slope)
        store(sums.squared_errors, at, load(sums.squared_errors, at) + errors)
