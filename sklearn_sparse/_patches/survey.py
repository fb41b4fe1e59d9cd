"""What `fit` measures in each channel: its noise, and its impulses."""

import math
from collections.abc import Sequence

import numpy as np

from .._types import Array
from . import contrast, grid, impulses, noise
from .stabiliser import Stabiliser

_NOISE_PATCHES, _MOST_DRAWS = 10_000, 20
_NOISE_ENTRIES = 2**22  # in the patches of all channels
# As shares of a channel's contrast:
_LEAST_NOISE = 0.02  # less is not worth removing
_LEAST_NOISE_AMONG_HOLES = 0.15  # among many holes, less cannot be told from fine texture


def measure_noise(stacks: Sequence[Array], kind: str, level: float | None, seed: int) -> Stabiliser:
    """Each channel's noise. A known `level` replaces the measured one, in every channel."""
    n_channels = stacks[0].shape[-1]
    if level and kind != "photon":
        return Stabiliser(level, np.full(n_channels, level), *np.zeros((2, n_channels)))
    patches = _varying_patches(stacks, noise.window(stacks), np.random.default_rng(seed))
    n_entries = sum(stack.size for stack in stacks) // n_channels
    found = [_measure_channel(each, n_entries, kind) for each in np.moveaxis(patches, -1, 0)]
    variances, gains, offsets = np.array(found).T
    if level:
        gains *= level**2 / np.where(gains, variances, 1)
        variances[:] = level**2
    return Stabiliser(float(np.sqrt(variances.mean())), np.sqrt(variances), gains, offsets)


def _varying_patches(stacks: Sequence[Array], shape: grid.Shape, rng: np.random.Generator) -> Array:
    """A sample of patches. Where most are constant or missing, further draws make up for them."""
    size = stacks[0].shape[-1] * math.prod(shape)
    count, axes = (
        min(max(_NOISE_ENTRIES // size, 256), _NOISE_PATCHES),
        grid.spatial_axes(stacks[0]),
    )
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
    least *= contrast.rms(contrast.tamed_rows(patches[..., None]))
    return found if found.variance > least**2 else noise.Noise()


def learn_impulses(stacks: Sequence[Array]) -> list[impulses.Impulses]:
    """A model for each channel."""
    channels = range(stacks[0].shape[-1])
    return [impulses.learn([stack[..., channel] for stack in stacks]) for channel in channels]
