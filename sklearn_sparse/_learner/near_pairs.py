"""Finding atoms that are nearly parallel, without ever holding all their cosines."""

from typing import NamedTuple

import numpy as np

from .._types import Array

_BLOCK_ENTRIES = 2**20


class Pairs(NamedTuple):
    """Each pair once, with ``first < second``."""

    first: Array
    second: Array
    cosines: Array  # with their signs

    def where(self, chosen: Array) -> "Pairs":
        return Pairs(*(part[chosen] for part in self))

    def weaker(self, strengths: Array, is_fixed: Array) -> Array:
        """The atoms that lose in a pair. A tie goes to the first, and a fixed atom never loses."""
        strengths = np.where(is_fixed, np.inf, strengths)
        losers = np.where(strengths[self.first] < strengths[self.second], self.first, self.second)
        return np.unique(losers[~is_fixed[losers]])


def near_pairs(atoms: Array, cosine: float) -> Pairs:
    """The pairs of unit atoms whose cosine exceeds this in size."""
    size, found = max(_BLOCK_ENTRIES // len(atoms), 1), []
    for start in range(0, len(atoms), size):
        cosines = atoms[start : start + size] @ atoms[start:].T
        first, second = np.divmod(np.flatnonzero(np.abs(cosines) > cosine), cosines.shape[1])
        found.append(Pairs(first + start, second + start, cosines[first, second]))
    pairs = Pairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs.where(pairs.first < pairs.second)
