"""Signs of damage that are plain enough to warn of."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._types import Array
from . import grid
from .damage import Damage

_EXCERPT_ENTRIES = 2**15
_NEIGHBOURHOODS = {1: (9,), 2: (3, 3), 3: (3, 3, 3)}  # by the number of axes
_FAR = 7  # median deviations of the neighbours, which is nearly 5 standard deviations
_FEWEST_IMPULSES, _MANY_IMPULSES = 20, 0.01  # a count, and a share of the entries
_PILE_SHARE, _PILE_RATIO = 0.01, 5  # of all samples, and to the count of any value next to it
_FEWEST_RUNS = 4


def _excerpts(stacks: list[Array], seed: int) -> list[Array]:
    return grid.excerpts(stacks, _EXCERPT_ENTRIES, (1,) * (stacks[0].ndim - 2), seed)


def check_some_unclipped(stacks: list[Array], damage: Damage, seed: int) -> None:
    """Levels in the wrong units, such as (0, 1) for a picture of bytes, leave nothing to go on."""
    seen = np.concatenate([each[~np.isnan(each)] for each in _excerpts(stacks, seed)])
    if damage.sides(seen).all() and len(np.unique(seen)) > 2:  # a square wave has two
        raise ValueError(
            f"X runs from {seen.min():g} to {seen.max():g}, with no entry between its clip_levels. "
            "Give those in the units of X."
        )


def warnings_of_damage(stacks: list[Array], damage: Damage, seed: int) -> Iterator[Warning]:
    """Damage that shows in the items, and that the restorer was not asked to remove."""
    excerpts = _excerpts(stacks, seed)
    if not damage.impulses:
        share = _share_of_impulses(excerpts)
        if share > _MANY_IMPULSES:
            yield UserWarning(
                f"At least {share:.0%} of the entries look like impulses, such as salt and pepper "
                "or hot pixels. They are treated as signal. If they are damage, set "
                "remove_impulses=True."
            )
    if (damage.low, damage.high) == (-np.inf, np.inf):
        if stacks[0].ndim == 3 and any(levels := _clipped_at(excerpts)):
            yield UserWarning(
                "Many samples lie at the signal's very limit, as if it was clipped. To rebuild "
                f"its peaks, set clip_levels={levels}."
            )
    elif any(np.isnan(each).any() for each in excerpts) and not any(
        damage.sides(stack).any() for stack in stacks
    ):
        yield UserWarning(
            "No entry reaches clip_levels, and NaN only means missing. If the NaNs stand for "
            "clipped entries, set those to their level."
        )


def _share_of_impulses(stacks: Sequence[Array]) -> float:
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


def _clipped_at(stacks: Sequence[Array]) -> tuple[float | None, float | None]:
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
