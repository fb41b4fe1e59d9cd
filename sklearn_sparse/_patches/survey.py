"""The noise of each channel, and which items have another."""

import math
from collections.abc import Sequence

import numpy as np

from .._types import Array
from . import contrast, grid, noise
from .stabiliser import Stabiliser

_MOST_DRAWS = 20
_NOISE_ENTRIES = 2**22  # in the patches of all channels
_UNLIKE = 2  # a ratio of contrasts. Channels within it, such as colours, keep their common unit.
_SMALL_ITEM, _TINY_ITEM = 2048, 64  # entries of a channel
# How far the logarithm of an item's level may stray: at any size, and over the root of its entries.
_TOLERANCE, _SAMPLING_ERROR = 0.15, 6.0
# As shares of a channel's contrast:
_LEAST_NOISE = 0.02  # less is not worth removing
_LEAST_NOISE_AMONG_HOLES = 0.15  # among many holes, less cannot be told from fine texture


def measure_noise(
    stacks: Sequence[Array], kind: str, level: float | None, seed: int, n_patches: int = 10_000
) -> Stabiliser:
    """Each channel's noise. A known `level` replaces the measured one, in every channel."""
    n_channels = stacks[0].shape[-1]
    if level and kind != "photon":
        return Stabiliser(level, np.full(n_channels, level), *np.zeros((2, n_channels)))
    patches = _varying_patches(stacks, n_patches, np.random.default_rng(seed))
    n_entries = sum(stack.size for stack in stacks) // n_channels
    found = [_measure_channel(each, n_entries, kind) for each in np.moveaxis(patches, -1, 0)]
    variances, gains, offsets = np.array(found).T
    if level:
        gains *= level**2 / np.where(gains, variances, 1)
        variances[:] = level**2
    stabiliser = Stabiliser(float(np.sqrt(variances.mean())), np.sqrt(variances), gains, offsets)
    if n_channels == 1 or variances.all():
        return stabiliser
    # A clean channel gets the others' contrast, so that none drowns the rest when holes are filled.
    sizes = np.array(list(map(_contrast, np.moveaxis(stabiliser.forward(patches), -1, 0))))
    usual = np.median(sizes[variances > 0] if variances.any() else sizes) or sizes.max()
    is_unlike = (sizes > 0) & ((sizes > _UNLIKE * usual) | (usual > _UNLIKE * sizes))
    scales = np.divide(usual, sizes, out=np.ones(n_channels), where=is_unlike)
    return stabiliser._replace(clean_scales=scales)


def _contrast(patches: Array) -> float:
    """Of one channel."""
    if np.isnan(patches).all():
        return 0.0
    return contrast.rms(contrast.shrink_extremes(contrast.centred_rows(patches[..., None])))


def _varying_patches(stacks: Sequence[Array], most: int, rng: np.random.Generator) -> Array:
    """A sample of patches. Where most are constant or missing, further draws make up for them."""
    shape, axes = noise.window(stacks), grid.spatial_axes(stacks[0])
    count = min(max(_NOISE_ENTRIES // (stacks[0].shape[-1] * math.prod(shape)), 256), most)
    parts = []
    for _ in range(_MOST_DRAWS):
        drawn = grid.sample_patches(stacks, shape, count, rng)
        parts.append(drawn[(np.fmax.reduce(drawn, axes) > np.fmin.reduce(drawn, axes)).any(axis=1)])
        if len(drawn) < count or 2 * sum(map(len, parts)) >= count:
            break
    return np.concatenate(parts)


def _measure_channel(patches: Array, n_entries: int, kind: str) -> noise.Noise:
    found = noise.measure(patches, n_entries, kind)
    if not found.variance:
        return found
    least = _LEAST_NOISE_AMONG_HOLES if np.isnan(patches).mean() > 0.2 else _LEAST_NOISE
    return found if found.variance > (least * _contrast(patches)) ** 2 else noise.Noise()


def items_to_measure(stack: Array, usual: Stabiliser) -> Array:
    """A mask of all large items, and those small ones whose noise looks unusual at a glance."""
    n_entries, is_noisy = stack[0, ..., 0].size, usual.deviations > 0
    if not (_TINY_ITEM <= n_entries <= _SMALL_ITEM and usual.level):
        return np.full(len(stack), n_entries > _SMALL_ITEM)
    is_unusual, count = np.zeros(len(stack), bool), grid.patches_per_block(4 * stack[0].size)
    for first in range(0, len(stack), count):
        even = usual.forward(grid.as_float(stack[first : first + count]))
        for channel in np.flatnonzero(is_noisy):
            levels = noise.median_differences(even[..., channel], order=2)[0]
            is_unusual[first : first + count] |= levels_differ(levels, usual.level, n_entries)
    return is_unusual


def levels_differ(levels: Array, usual: Array | float, n_entries: int) -> Array:
    ratio = math.exp(_TOLERANCE + _SAMPLING_ERROR / math.sqrt(n_entries))
    return (levels > ratio * usual) | (usual > ratio * levels)
