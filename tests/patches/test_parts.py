"""Geometry, smooth filling and groups, each against a plain reference."""

import numpy as np
import pytest
from scipy import ndimage

from sklearn_sparse._patches import declip, grid, groups, smooth


@pytest.mark.parametrize("stride", [1, 2, 3, 5, 100])
@pytest.mark.parametrize(
    "shape, patch_shape", [((17,), (4,)), ((9, 4), (3, 4)), ((5, 6, 7), (2, 3, 4))]
)
def test_patches_cover_every_entry(shape, patch_shape, stride):
    starts = grid.patch_starts(shape, patch_shape, [stride] * len(shape))
    corners, offsets = grid.corners_and_offsets((1, *shape, 2), patch_shape, starts)
    assert len(set(corners)) == len(corners)
    assert set((corners[:, None] + offsets).ravel()) == set(range(2 * np.prod(shape)))


@pytest.mark.parametrize("most", [1, 10, 77, 10_000])
def test_boxes_hold_each_entry_once(most):
    visits = np.zeros((13, 1, 40), int)
    for box in grid.split(visits.shape, most):
        assert visits[box].size <= most
        visits[box] += 1
    assert (visits == 1).all()


def test_a_full_sample_holds_every_patch_of_every_stack():
    stacks = [np.arange(10).reshape(2, 5, 1), np.arange(10, 14).reshape(1, 4, 1)]
    patches = grid.sample_patches(stacks, (3,), 100, np.random.default_rng(0))
    firsts = np.array([0, 1, 2, 5, 6, 7, 10, 11])
    np.testing.assert_array_equal(patches[:, :, 0], firsts[:, None] + np.arange(3))


def test_a_smooth_fill_keeps_what_is_observed_and_follows_a_slope():
    ramp = np.add.outer(np.arange(61.0), np.arange(50.0))[None, :, :, None]
    holed = ramp.copy()
    holed[:, 20:40, 15:35] = np.nan
    filled = smooth.fill_smoothly(holed, np.zeros(1))
    np.testing.assert_array_equal(filled[:, :20], ramp[:, :20])
    assert np.abs(filled - ramp).max() < 8  # the ramp rises by 38 across the hole


def test_bending_gives_the_surface_of_least_curvature():
    rng = np.random.default_rng(0)
    values, free = rng.normal(size=(9, 8)), rng.random((9, 8)) < 0.6
    laplacian = np.array([ndimage.laplace(each).ravel() for each in np.eye(72).reshape(72, 9, 8)])
    best = np.linalg.lstsq(
        laplacian[free.ravel()].T, -values[~free] @ laplacian[~free.ravel()], rcond=None
    )[0]
    bent = smooth.least_curvature(values[None, :, :, None], free[None, :, :, None])[0, :, :, 0]
    np.testing.assert_allclose(bent[free], best, atol=0.01)
    np.testing.assert_array_equal(bent[~free], values[~free])


def test_the_bands_of_a_filter_are_those_of_its_normal_matrix():
    taps, unknown = np.array([0.5, -2.0, 0.3, 1.0]), np.array([0, 1, 3, 8, 9, 10, 14, 15])
    errors = np.array([np.correlate(each, taps) for each in np.eye(16)[unknown]])
    for lag, band in enumerate(declip._bands(taps, unknown, 16)):
        np.testing.assert_allclose(band[: 8 - lag], np.diagonal(errors @ errors.T, lag), atol=1e-12)


@pytest.mark.parametrize(
    "shape, patch_shape", [((40, 1), (7,)), ((9, 10, 3), (3, 2)), ((6, 5, 7, 1), (2, 2, 3))]
)
def test_a_pass_gives_the_posterior_means_of_the_nearest_patches(shape, patch_shape):
    rng = np.random.default_rng(0)
    draft = rng.normal(size=shape)
    observed = np.where(rng.random(shape) < 0.4, np.nan, draft + rng.normal(size=shape))
    settings = groups.Pass(patch_shape, step=2, radius=5, group_size=6, n_restored=4, noise=0.5)

    positions = np.arange(draft.size).reshape(1, *shape)
    index = grid.windows(positions, patch_shape)[0]
    starts = np.array(list(np.ndindex(index.shape[: len(patch_shape)])))
    index = index.reshape(len(starts), -1)
    is_seed = ((starts % 2 == 0) | (starts == starts.max(axis=0))).all(axis=1)
    drafts, (sums, counts) = draft.take(index), np.zeros((2, draft.size))
    for seed in np.flatnonzero(is_seed):
        near = np.flatnonzero(np.abs(starts - starts[seed]).max(axis=1) <= 5)
        group = near[np.argsort(np.sum((drafts[near] - drafts[seed]) ** 2, axis=1))[:6]]
        mean, covariance = drafts[group].mean(axis=0), np.cov(drafts[group].T, ddof=0)
        for member in index[group[:4]]:
            seen = ~np.isnan(patch := observed.take(member))
            noisy = covariance[np.ix_(seen, seen)] + 0.25 * np.eye(seen.sum())
            sums[member] += mean + covariance[:, seen] @ np.linalg.solve(
                noisy, (patch - mean)[seen]
            )
            counts[member] += 1
    refined = groups.refine(observed[None], draft[None], settings)
    np.testing.assert_allclose(refined.ravel(), sums / counts, atol=1e-10)
