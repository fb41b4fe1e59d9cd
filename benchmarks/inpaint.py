"""Set12 with half of the pixels missing, learning from the damaged picture alone."""

import numpy as np
from skimage.restoration import inpaint_biharmonic

from sklearn_sparse import PatchRestorer

from .images import psnr, set12
from .report import cpu_timed
from .restoring import compare, from_draft, load_kernels, without_groups


def main(folder):
    load_kernels()
    results = []
    for seed, clean in enumerate(set12(folder), 100):
        holes = np.random.default_rng(seed).random(clean.shape) < 0.5
        damaged, model = np.where(holes, np.nan, clean), PatchRestorer(random_state=seed)
        ours = cpu_timed(model.fit_transform, damaged[None])
        theirs = cpu_timed(inpaint_biharmonic, clean * ~holes, holes)
        runs = {
            "our sparse codes alone": (np.nan, without_groups(model, damaged)),
            "biharmonic": theirs,
            "biharmonic, then our groups": (np.nan, from_draft(model, damaged, theirs[1])),
            "PatchRestorer": ours,
        }
        results.append({name: (time, psnr(image, clean)) for name, (time, image) in runs.items()})
    compare("Set12 with half of the pixels missing", results)
