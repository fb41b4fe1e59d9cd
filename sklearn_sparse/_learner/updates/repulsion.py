"""A small penalty on pairs of nearly equal atoms.

Copies of an atom add up to a code with lighter tails than the prior's. The likelihood gains a
little from that on some data, but the atoms are of no use as parts or as features. Atoms that
merely share a strong direction differ once it is whitened, and are left alone.
"""

import numpy as np

from ..._kernels.compile import kernel
from ..._types import Array
from ..near_pairs import near_pairs
from .covariance import Covariance

_DISTINCT = 0.8  # the cosine up to which two atoms do not repel each other
_DISTINCT_WHITENED = 0.5  # and likewise once they are whitened
_COPY_PENALTY = 0.02  # nats per row for two equal atoms


def gradient(atoms: Array, covariance: Covariance) -> Array | float:
    """Of minus the penalty, in nats per row."""
    pairs = near_pairs(atoms, _DISTINCT)
    if not len(pairs.first):
        return 0.0
    whitened = covariance.whitened_cosines(pairs.first, pairs.second)
    first, second, cosines = pairs.where(np.abs(whitened) > _DISTINCT_WHITENED)
    pushes = (cosines - _DISTINCT * np.sign(cosines)) * (-2 * _COPY_PENALTY / (1 - _DISTINCT) ** 2)
    total = np.zeros_like(atoms)
    _push(atoms, first, second, pushes, total)
    return total


@kernel
def _push(atoms: Array, first: Array, second: Array, pushes: Array, total: Array) -> None:
    for pair in range(len(pushes)):
        i, j = first[pair], second[pair]
        for f in range(atoms.shape[1]):
            total[i, f] += pushes[pair] * atoms[j, f]
            total[j, f] += pushes[pair] * atoms[i, f]
