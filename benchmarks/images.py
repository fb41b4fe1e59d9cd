"""Whole pictures, by way of their overlapping 8 × 8 patches."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import io


def set12(folder):
    for path in sorted((folder / "set12").glob("*.png")):
        yield path.stem[3:], io.imread(path).astype(float)


def cut(image, stride=1):
    return sliding_window_view(image, (8, 8))[::stride, ::stride].reshape(-1, 64)


def join(patches, shape, stride=1):
    """Average the patches where they overlap."""
    pixels = cut(np.arange(np.prod(shape)).reshape(shape), stride).ravel()
    return (np.bincount(pixels, patches.ravel()) / np.bincount(pixels)).reshape(shape)


def psnr(image, clean):
    return 10 * np.log10(255**2 / np.mean((np.clip(image, 0, 255) - clean) ** 2))
