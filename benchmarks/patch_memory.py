"""The patch estimators on large pictures, and on as many pixels in small ones."""

import tracemalloc

import numpy as np
from skimage import data

from sklearn_sparse import PatchFeatures, PatchRestorer

from ._quick import size
from .report import cpu_timed, header, row


def main():
    side = size(1024, 64)
    clean = np.tile(data.camera(), (2, 2))[:side, :side]
    large = np.random.default_rng(0).normal(clean, 25).clip(0, 255).astype(np.uint8)[None]
    many = large.reshape(side // 16, 16, side // 16, 16).swapaxes(1, 2).reshape(-1, 16, 16)
    quarter = large[:, : side // 2, : side // 2]
    inputs = {"512 × 512": quarter, "1,024 × 1,024": large, "4,096 of 16 × 16": many}
    header("transform", "Estimator", "Input", "MB beyond input and output", "µs a pixel")
    # A stride saves time, and leaves the size of a block, and so the memory, as it is.
    for model in (PatchRestorer(random_state=0), PatchFeatures(stride=4, random_state=0)):
        model.fit(many).transform(many[:2])
        for name, X in inputs.items():
            tracemalloc.start()
            seconds, result = cpu_timed(model.transform, X)
            extra = tracemalloc.get_traced_memory()[1] - result.nbytes
            tracemalloc.stop()
            row(type(model).__name__, name, f"{extra / 1e6:.0f}", f"{1e6 * seconds / X.size:.1f}")
