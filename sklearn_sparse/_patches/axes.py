"""Noticing that the axes of an array are not what its shape was taken to mean."""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .._vectors import normalised
from . import channels, grid

_LONG = 4  # times as long as another axis
_FEW, _MOST_CHANNELS = 8, 64  # a picture is wider than one, and may be as narrow as the other
_SHORTEST, _FEWEST_ENTRIES = 32, 1024  # of an axis that is looked at, and of the array
_EXCERPT, _SQUARES = 256, 12  # along each axis: entries, and squares of them that are averaged


def channels_read_as_space(stacks: Sequence[Array]) -> str | None:
    """A message, if the items' first or last spatial axis seems to hold channels."""
    shape = grid.smallest_shape(stacks)
    if len(shape) == 1 or stacks[0].shape[-1] > 1:
        return None
    for axis, rest in ((0, shape[1:]), (len(shape) - 1, shape[:-1])):
        is_short = shape[axis] <= min(min(rest) // _LONG, _MOST_CHANNELS)
        if not is_short or len({stack.shape[1 + axis] for stack in stacks}) > 1:
            continue
        moved = [np.moveaxis(stack[..., 0], 1 + axis, -1) for stack in stacks]
        patch = grid.shrunk(rest, 16)
        patches = grid.sample_patches(moved, patch, 1000, np.random.default_rng(0))
        if shape[axis] < _FEW or np.diagonal(channels.related(patches), 1).mean() < 0.5:
            kind = "columns" if axis else "rows"
            remedy = "move them last, with np.moveaxis(X, 1, -1), and " * (axis == 0)
            return (
                f"X has items of shape {shape}, whose {shape[axis]} {kind} along axis {1 + axis} "
                f"of X look like channels. If they are, {remedy}set "
                f"patch_shape={patch}. If not, give patch_shape a side for each axis of an item."
            )
    return None


def check_first_axis(stack: Array) -> None:
    """Refuse signals that are the rows of one picture, and grey pictures that are its colours."""
    if stack.ndim == 3 and len(stack) >= _SHORTEST and stack.size >= _FEWEST_ENTRIES:
        part = _middle(stack)
        near, further, far = (_mean_step(part, lag) for lag in (1, 3, 8))
        is_smooth = near < further < far and near < (0.98 - 2 / np.sqrt(part.size)) * far
        if is_smooth and near < 2 * _mean_step(part.swapaxes(0, 1), 1):
            raise ValueError(
                f"Axis 0 of X counts the items, but its {len(stack)} signals run into each other "
                "like the rows of one picture, or the samples of one recording. Pass either as "
                "np.asarray(X)[None]. If they are separate signals, set patch_shape, such as to "
                f"{grid.shrunk(stack.shape[1:2], 16)}."
            )
    elif stack.ndim == 4 and (len(stack), stack.shape[-1]) == (3, 1) and _are_alike(stack[..., 0]):
        raise ValueError(
            "Axis 0 of X counts the items, but its 3 grey pictures are as alike as the colours of "
            "one. Pass those as np.moveaxis(X, 0, -1)[None]. If they are separate pictures, set "
            "patch_shape=(8, 8)."
        )


def _are_alike(pictures: Array) -> bool:
    """Whether their edges coincide. Means of squares of pixels are compared, to see past noise."""
    if (side := min(*pictures.shape[1:], _EXCERPT) // _SQUARES) < 1:
        return False
    squares = grid.windows(_middle(np.moveaxis(pictures, 0, -1))[None], (side, side))
    means = grid.observed_mean(squares[0, ::side, ::side], (2, 3))
    steps = np.vstack([np.diff(means, axis=axis).reshape(-1, len(pictures)) for axis in (0, 1)])
    edges = normalised(np.nan_to_num(steps.T))[0]
    return bool(np.min(edges @ edges.T) > 0.5)


def _middle(values: Array) -> Array:
    starts = [max(length - _EXCERPT, 0) // 2 for length in values.shape]
    return grid.as_float(values[tuple(slice(start, start + _EXCERPT) for start in starts)])


def _mean_step(values: Array, lag: int) -> float:
    """Between entries that lie `lag` apart along axis 0. It is NaN if there are none."""
    steps = np.abs(values[lag:] - values[:-lag]).ravel()
    return grid.observed_mean(steps, 0)[0] if len(steps) else np.nan
