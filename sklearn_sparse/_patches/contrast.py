"""How much patches vary, in ways that a few extreme entries do not upset."""

import numpy as np

from .._types import Array
from . import grid

_MOST_CONTRAST = 16  # of one patch, in typical spreads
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


def typical_spread(patches: Array) -> float:
    """The deviation within a middling patch, from medians alone. It is infinite if all are flat."""
    few = patches[:: -(-len(patches) // _MOST_ROWS)]
    few = np.moveaxis(few, -1, 1).reshape(len(few) * few.shape[-1], -1)
    few = few[~np.isnan(few).all(axis=1)]
    spreads = np.nanmedian(np.abs(few - np.nanmedian(few, axis=1, keepdims=True)), axis=1)
    return 1.4826 * float(np.median(spreads[spreads > 0])) if spreads.any() else np.inf


def tamed_rows(patches: Array) -> Array:
    """Centred rows, of which the extreme ones are scaled down."""
    rows = centred_rows(patches)
    sizes = np.sqrt(grid.observed_mean(rows**2, axis=1))
    return rows / np.fmax(sizes / (_MOST_CONTRAST * typical_spread(patches)), 1)
