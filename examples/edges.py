"""Edge-like atoms from photographs."""

from pathlib import Path

import numpy as np
from skimage import color, data
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse.plot import plot_atoms


def main(n_patches=10_000, side=12, n_atoms=120):
    photographs = [
        data.camera() / 255,
        *map(color.rgb2gray, (data.astronaut(), data.coffee(), data.chelsea())),
    ]
    patches = [
        extract_patches_2d(p, (side, side), max_patches=n_patches, random_state=0)
        for p in photographs
    ]
    X = np.concatenate(patches).reshape(-1, side**2)
    X -= X.mean(axis=1, keepdims=True)

    # Whitening puts all spatial frequencies on an equal footing. The highest are mostly noise.
    whitener = PCA(side**2 * 2 // 3, whiten=True, random_state=0)
    model = SparseCodingLearner(n_atoms, n_jobs=-1, random_state=0).fit(whitener.fit_transform(X))
    atoms = whitener.inverse_transform(model.components_) - whitener.mean_

    Path("output").mkdir(exist_ok=True)
    plot_atoms(atoms, (side, side), n_columns=20).figure.savefig(
        "output/edges.png", bbox_inches="tight", dpi=130
    )
    print("The atoms are in output/edges.png")


if __name__ == "__main__":
    main()
