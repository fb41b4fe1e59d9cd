"""How much patches vary, in ways that a few extreme entries do not upset."""

import numpy as np

from .._types import Array
from .._vectors import row_sizes, shrunk_rows
from . import grid

_MOST_CONTRAST = 16  # of one patch, in typical ones
_MOST_ROWS = 2000


def centred_rows(patches: Array) -> Array:
    """Patches as rows, with each channel less its own mean."""
    patches = patches.reshape(len(patches), -1, patches.shape[-1])
    return (patches - grid.observed_mean(patches, axis=1)).reshape(len(patches), -1)


def rms(rows: Array) -> float:
    return float(np.sqrt(np.nanmean(rows**2)))


def channel_means(patches: Array) -> Array:
    """The mean of each channel, with the darkest and brightest patches drawn in."""
    means = grid.observed_mean(patches, grid.spatial_axes(patches)).reshape(len(patches), -1)
    return np.nanmean(means.clip(*np.nanquantile(means, [0.05, 0.95], axis=0)), axis=0)


def typical_spread(rows: Array) -> float:
    """The deviation within a middling centred row, but for its edges. Infinite if all are flat."""
    few = rows[:: len(rows) // _MOST_ROWS + 1]
    spreads = np.nanmedian(np.abs(few - np.nanmedian(few, axis=1, keepdims=True)), axis=1)
    return 1.4826 * float(np.median(spreads[spreads > 0])) if spreads.any() else np.inf


def shrink_extremes(rows: Array) -> Array:
    """The centred rows, with those of extreme size scaled down to a limit."""
    sizes = row_sizes(rows)
    varying = sizes[sizes > 1e-12 * sizes.max(initial=0)]  # a flat patch may keep some rounding
    return shrunk_rows(rows, _MOST_CONTRAST * np.median(varying) if len(varying) else np.inf)
