"""Which channels share their atoms.

Red, green and blue show the same edges, so one atom describes all three. Sensors that have nothing
in common need atoms of their own: a joint atom would have to match all of them at once, and the
loudest would drown the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._types import Array
from . import contrast, grid

_RELATED = 0.1  # in squared cosines of patches, which is a correlation of about 0.3
_MOST_PRODUCTS = 2**22
_ROUNDING = 1e-12  # the deviation of a constant item, as a share of its mean


class Channels(NamedTuple):
    """Groups of related channels. Each array has an entry for each channel."""

    groups: Array  # numbered from 0
    scales: Array  # factors that give all groups the same contrast

    def rows(self, patches: Array) -> Array:
        """Patches as rows, each group less its mean. Channels share that, so colour remains."""
        if not self.groups.any():
            rows = patches.reshape(len(patches), -1)
            return rows - grid.observed_mean(rows, axis=1)
        rows = patches.reshape(len(patches), -1, len(self.groups)) * self.scales
        for members in self.groups == np.unique(self.groups)[:, None]:
            rows[..., members] -= grid.observed_mean(rows[..., members], axis=(1, 2))
        return rows.reshape(len(patches), -1)

    def training_rows(self, patches: Array) -> Array:
        """Rows that hold the groups in turn, with zeros for the others.

        Each atom then lies in one group, and the code of a whole row is that of each group alone.
        """
        rows = self.rows(patches).reshape(len(patches), -1, len(self.groups))
        turns = np.arange(len(rows)) % (self.groups.max() + 1)
        return np.where(self.groups == turns[:, None, None], rows, 0).reshape(len(rows), -1)

    def deviations(self, stack: Array) -> Array:
        """The standard deviation of each item's observed entries, or 1 if it has none.

        As in `rows`, each group is scaled and has its own mean. Otherwise the distance between two
        sensors' levels would pass for loudness.
        """
        counts, sums, squares = np.zeros((3, len(stack), len(self.groups)))
        boxes = grid.split(stack.shape[:-1], grid.patches_per_block(len(self.groups)))
        axes, together = grid.spatial_axes(stack), self.groups == self.groups[:, None]
        for box in boxes:
            part = grid.as_float(stack[box]) * self.scales
            counts[box[0]] += np.sum(~np.isnan(part), axes)
            sums[box[0]] += np.nansum(part, axes)
        means = sums @ together / np.maximum(counts @ together, 1)
        for box in boxes:
            part = grid.as_float(stack[box]) * self.scales - np.expand_dims(means[box[0]], axes)
            squares[box[0]] += np.nansum(part**2, axes)
        spreads = np.sqrt(squares.sum(axis=1) / np.maximum(counts.sum(axis=1), 1))
        return np.where(spreads > _ROUNDING * np.abs(means).max(axis=1), spreads, 1)


def group(patches: Array) -> Channels:
    """From a sample of shape (patch, *patch_shape, channel)."""
    n_channels = patches.shape[-1]
    groups = connected_components(related(patches), directed=False)[1].astype(np.intp)
    if not groups.any():
        return Channels(groups, np.ones(n_channels))
    squares = Channels(groups, np.ones(n_channels)).rows(patches).reshape(-1, n_channels) ** 2
    powers = np.bincount(groups, np.nanmean(squares, axis=0)) / np.bincount(groups)
    return Channels(groups, np.sqrt(powers.mean() / np.where(powers, powers, np.inf))[groups])


def related(patches: Array) -> Array:
    """For each pair of channels: whether the shapes in one say anything of those in the other.

    Squared cosines within a patch are compared with those between different patches. So it also
    finds a relation whose sign changes. A constant channel goes with the first that varies.
    """
    n_channels = patches.shape[-1]
    few = patches[:: -(-len(patches) * max(n_channels**2, 2**10) // _MOST_PRODUCTS)]
    rows = np.nan_to_num(contrast.centred_rows(few)).reshape(len(few), -1, n_channels)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    varies = lengths > 1e-12 * np.nan_to_num(np.abs(few)).reshape(rows.shape).max(1, keepdims=True)
    rows /= np.where(varies, lengths, np.inf)

    def likeness(shift: int) -> Array:
        squares = np.sum((rows.swapaxes(1, 2) @ np.roll(rows, shift, axis=0)) ** 2, axis=0)
        counts = varies[:, 0].T.astype(float) @ np.roll(varies[:, 0], shift, axis=0)
        return squares / np.maximum(counts, 1)

    pairs = np.abs(likeness(0) - likeness(len(rows) // 2)) > _RELATED
    is_live = varies.any(axis=(0, 1))
    pairs[~is_live, is_live.argmax()] = True
    return pairs | pairs.T
