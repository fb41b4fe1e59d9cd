"""The restorer's options for damage: reading them, and warning where one seems to be needed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._checks import check_finite
from .._types import Array
from . import grid, symptoms
from .damage import Damage

_EXCERPT_ENTRIES = 2**15
_MANY_IMPULSES = 0.01  # as a share of the entries


def read_clip_levels(value: Any, stacks: list[Array]) -> tuple[float, float]:
    """The low and the high level, infinite where there is none."""
    if value is None:
        return -math.inf, math.inf
    levels = value.tolist() if isinstance(value, np.ndarray) else value
    if not (isinstance(levels, tuple | list) and len(levels) == 2):
        raise ValueError(
            f"clip_levels must be None or (low, high), where either may be None, got {value!r}."
        )
    low, high = (
        -math.inf if value[0] is None else value[0],
        math.inf if value[1] is None else value[1],
    )
    for level in (low, high):
        if level not in (-math.inf, math.inf):
            check_finite("Each of clip_levels", level)
    if low >= high:
        raise ValueError(f"clip_levels must have its low level below its high one, got {value!r}.")
    # In float32, a sample that was clipped at 0.7 lies a little short of it.
    for dtype in {stack.dtype for stack in stacks if stack.dtype.kind == "f"}:
        with np.errstate(over="ignore"):
            low, high = max(low, float(dtype.type(low))), min(high, float(dtype.type(high)))
    return float(low), float(high)


def check_some_unclipped(stacks: list[Array], damage: Damage) -> None:
    """Levels in the wrong units, such as (0, 1) for a picture of bytes, leave nothing to go on."""
    seen = np.concatenate([stack[~np.isnan(stack)] for stack in stacks])
    if len(seen) and damage.sides(seen).all():
        raise ValueError(
            f"X runs from {seen.min():g} to {seen.max():g}, with no entry between its clip_levels. "
            "Give those in the units of X."
        )


def suspicions(stacks: list[Array], damage: Damage, seed: int) -> Iterator[Warning]:
    """Damage that shows in the items, and that the restorer was not asked to remove."""
    n_axes = stacks[0].ndim - 2
    excerpts = grid.excerpts(stacks, _EXCERPT_ENTRIES, (1,) * n_axes, seed)
    if not damage.impulses:
        share = symptoms.share_of_impulses(excerpts)
        if share > _MANY_IMPULSES:
            yield UserWarning(
                f"At least {share:.0%} of the entries look like impulses, such as salt and pepper "
                "or hot pixels. They are treated as signal. If they are damage, set "
                "remove_impulses=True."
            )
    if (damage.low, damage.high) == (-math.inf, math.inf):
        if n_axes == 1 and any(levels := symptoms.clipped_at(excerpts)):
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
