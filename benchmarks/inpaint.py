"""Set12 with half of the pixels missing, learning from the damaged picture alone.

The settings were chosen on scikit-image's astronaut, which is not in Set12.
"""

import numpy as np
from skimage.restoration import inpaint_biharmonic

from sklearn_sparse import SparseCodingLearner

from .images import cut, join, psnr, set12
from .report import header, row, spread, timed

STRIDE = 4


def ours(damaged, seed):
    model = SparseCodingLearner(64, sigma="learn", random_state=seed).fit(cut(damaged))
    return join(model.impute(cut(damaged, STRIDE)), damaged.shape, STRIDE)


def main(folder):
    header("PSNR in dB", "Picture", "Biharmonic", "Ours")
    results, seconds = [], []
    for seed, (name, clean) in enumerate(set12(folder)):
        holes = np.random.default_rng(seed).random(clean.shape) < 0.5
        runs = (
            timed(inpaint_biharmonic, clean * ~holes, holes),
            timed(ours, np.where(holes, np.nan, clean), seed),
        )
        results.append([psnr(image, clean) for _, image in runs])
        seconds.append([time for time, _ in runs])
        row(name, *(f"{value:.2f}" for value in results[-1]))
    row("mean", *(f"{value:.2f}" for value in np.mean(results, axis=0)))
    row("less biharmonic", "", spread(np.diff(results)))
    row("seconds a picture", *(f"{value:.1f}" for value in np.mean(seconds, axis=0)))
