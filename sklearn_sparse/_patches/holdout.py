"""Whether patches fill holes better than a smooth surface does, tried on entries that are known.

They do wherever there are edges or texture. A smooth field has neither, and patches only add to
the error of the surface.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from . import grid, smooth
from .restoration import Restorer

_EXCERPT_ENTRIES = 2**13
_FOLDS = 5
_SCATTERED = 0.25  # the share of the observed entries that have a hole as their next neighbour


def smooth_share(restorer: Restorer, stacks: Sequence[Array], seed: int) -> float:
    """The weight on the surface that best predicts observed entries, when they are hidden."""
    if restorer.noise:
        return 0.0
    excerpts = grid.excerpts(stacks, _EXCERPT_ENTRIES, restorer.patch_shape, seed)
    # A hidden entry stands for the holes only if those are scattered too, and not long gaps.
    if not _are_scattered(excerpts):
        return 0.0
    n_folds = np.clip(_EXCERPT_ENTRIES // sum(each.size for each in excerpts), 1, _FOLDS)
    rng, product, square = np.random.default_rng(seed), 0.0, 0.0
    for stack in excerpts:
        folds = rng.integers(_FOLDS, size=(*stack.shape[:-1], 1))
        truth = np.concatenate([stack] * n_folds)
        hidden = np.concatenate([folds == fold for fold in range(n_folds)]) & ~np.isnan(truth)
        given: Any = np.where(hidden, np.nan, truth)
        by_patches = np.empty_like(given)
        for tile in restorer.tiles(given, range(len(given))):
            restorer.restore(given, tile, by_patches)
        guess = smooth.fill_smoothly(given, restorer.channel_means)
        surface = smooth.least_curvature(guess, np.isnan(given))
        scales = restorer.stabiliser.clean_scales
        steps = (scales * (surface - by_patches))[hidden]
        product += steps @ (scales * (truth - by_patches))[hidden]
        square += steps @ steps
    return float(np.clip(product / square, 0, 1)) if square else 0.0


def _are_scattered(stacks: Sequence[Array]) -> bool:
    holes = [np.isnan(stack) for stack in stacks]
    n_lone = sum(np.count_nonzero(each[:, 1:] & ~each[:, :-1]) for each in holes)
    return bool(n_lone > _SCATTERED * sum(np.count_nonzero(~each) for each in holes))
