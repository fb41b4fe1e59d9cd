"""The one rule for atoms that the model would be as good without.

An atom is worth what would be lost by dropping it, or by merging it with its nearest stronger
neighbour, whichever is less. One that is worth less than its price is wasted. While the learning
rate is at its highest it starts again from a badly fitted row, which finds the rare sources.
After that, ``prune`` removes it.
"""

import numpy as np
from scipy.special import entr

from ..._types import Array
from ..atoms import nearest_stronger, unit_atoms
from .batch_sums import BatchSums
from .record import Record

_RELATED = 0.5  # two atoms with a larger cosine may stand in for each other, so only one goes
_MAX_REDRAWN = 0.1  # at a time, as a share of the atoms


def information_price(n_features: int, n_rows: int) -> float:
    """What an atom must earn by the Bayesian information criterion, in nats per row."""
    return float(n_features * np.log(max(n_rows, 2)) / (2 * max(n_rows, 2)))


def find(
    atoms: Array,
    record: Record,
    is_fixed: Array,
    signed: bool,
    sigma: float,
    price: float = 0.0,
    share_of_median: float = 0.0,
    enough: float = np.inf,
) -> Array:
    """The wasted atoms, least useful first. Fixed atoms stay, and always the strongest.

    Spike and slab has a `price` in nats per row. A lasso's objective always gains from one more
    atom, so there the price is a share of the median worth, and at most `enough`.
    """
    uses, energies = record.per_row(record.uses), record.per_row(record.energies) / sigma**2
    ranks = np.where(is_fixed, np.inf, energies)
    other, cosines = nearest_stronger(atoms, ranks, signed)
    shares = energies[other] / np.maximum(energies + energies[other], 1e-300)
    worths = energies * shares * (1 - cosines**2) / 2
    if price:  # a merger saves the nats that it took to say which of the two a row uses
        worths -= entr(uses) + entr(uses[other]) - entr(uses + uses[other])
        worths = np.minimum(worths, record.worths / record.n_unjudged)
    is_wasted = (worths <= price + min(share_of_median * np.median(worths), enough)) & ~is_fixed
    is_wasted[np.argmax(ranks)] = False
    wasted = np.flatnonzero(is_wasted & ~(is_wasted[other] & (cosines > _RELATED)))
    return wasted[np.argsort(worths[wasted])]


def redraw(
    atoms: Array, wasted: Array, batch: BatchSums, positive: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Replace the first of the wasted by the largest residuals. Also returns which those are."""
    if not len(wasted):
        return atoms, wasted
    spares = batch.worst_residuals(min(len(wasted), int(np.ceil(_MAX_REDRAWN * len(atoms)))))
    atoms, wasted = atoms.copy(), wasted[: len(spares)]
    atoms[wasted] = unit_atoms(spares, positive, rng)
    return atoms, wasted
