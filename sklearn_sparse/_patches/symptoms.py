"""Signs of damage that are plain enough to warn of."""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from . import grid

_NEIGHBOURHOODS = {1: (9,), 2: (3, 3), 3: (3, 3, 3)}  # by the number of axes
_FAR = 7  # median deviations of the neighbours, which is nearly 5 standard deviations
_FEWEST_IMPULSES = 20
_PILE_SHARE, _PILE_RATIO = 0.01, 5  # of all samples, and to the count of any value next to it
_FEWEST_RUNS = 4


def share_of_impulses(stacks: Sequence[Array]) -> float:
    """The share of entries that lie far from every one of their neighbours.

    A star, a thin line or a heartbeat does not count, since some neighbour rises with it.
    """
    shape = _NEIGHBOURHOODS[stacks[0].ndim - 2]
    views = [grid.windows(s, shape) for s in stacks if np.less_equal(shape, s.shape[1:-1]).all()]
    if not views:
        return 0.0
    size, n_channels = np.prod(shape), stacks[0].shape[-1]
    patches = np.concatenate([view.reshape(-1, size, n_channels) for view in views])
    n_found = n_seen = 0
    for rows in np.moveaxis(patches, -1, 0):
        rows = rows[~np.isnan(rows).any(axis=1)]
        centres, around = rows[:, size // 2, None], np.delete(rows, size // 2, axis=1)
        if len(steps := np.diff(np.unique(centres))):
            spreads = np.median(np.abs(around - np.median(around, axis=1, keepdims=True)), axis=1)
            # Neighbours may agree by chance, above all where the values are small counts.
            spreads = np.maximum(spreads, max(np.median(spreads), np.median(steps)))
            n_found += int(np.sum(np.abs(around - centres).min(axis=1) > _FAR * spreads))
        n_seen += len(rows)
    return n_found / n_seen if n_found >= _FEWEST_IMPULSES else 0.0


def clipped_at(stacks: Sequence[Array]) -> tuple[float | None, float | None]:
    """The lowest and highest value of signals, each if it is far more common than those next to it.

    Zero is left out, since many sound signals rest there.
    """
    seen = np.concatenate([stack[~np.isnan(stack)] for stack in stacks])
    values, counts = np.unique(seen, return_counts=True)

    def level(value: float, count: int, next_counts: Array) -> float | None:
        n_runs = sum(np.sum((s[:, 1:] == value) & (s[:, :-1] != value)) for s in stacks)
        is_pile = count > max(_PILE_SHARE * counts.sum(), _PILE_RATIO * next_counts.max())
        # Impulses pile up too, but come one at a time.
        return float(value) if value and is_pile and _FEWEST_RUNS <= n_runs < count / 1.5 else None

    if len(values) < 16:
        return None, None
    return level(values[0], counts[0], counts[1:4]), level(values[-1], counts[-1], counts[-4:-1])
