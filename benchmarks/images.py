"""The pictures that restoration is measured on, with values from 0 to 255."""

import numpy as np
from skimage import color, data, io

from ._quick import few, size

# None of these is in Set12, and none had a part in choosing the defaults.
OTHERS = ("chelsea", "rocket", "immunohistochemistry", "cell", "clock", "retina")


def middle(image, side):
    side = size(side, 32)
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side].astype(float)


def set12(folder, side=192):
    return [middle(io.imread(path), side) for path in sorted((folder / "set12").glob("*.png"))]


def others(grey=True, side=128):
    """The middle of each of `OTHERS`. In colour, only those that have it."""
    images = [middle(getattr(data, name)(), side) for name in few(OTHERS)]
    if grey:
        return [color.rgb2gray(image) if image.ndim == 3 else image for image in images]
    return [image for image in images if image.ndim == 3]


def psnr(image, clean):
    return 10 * np.log10(255**2 / np.mean((np.clip(image, 0, 255) - clean) ** 2))
