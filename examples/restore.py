"""Denoise a picture, and fill its holes, learning from the damaged picture alone."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

from sklearn_sparse import SparseCodingLearner


def main(size=128, side=8):
    rng = np.random.default_rng(0)
    clean = data.camera()[80 : 80 + size, 180 : 180 + size] / 255

    def cut(image):
        return extract_patches_2d(image, (side, side)).reshape(-1, side**2)

    def join(rows):
        return reconstruct_from_patches_2d(rows.reshape(-1, side, side), clean.shape)

    noisy = clean + 0.1 * rng.normal(size=clean.shape)
    means = cut(noisy).mean(axis=1, keepdims=True)
    model = SparseCodingLearner(prior="cauchy", sigma=0.1, n_jobs=-1, random_state=0)
    denoised = join(model.inverse_transform(model.fit_transform(cut(noisy) - means)) + means)

    # Patches are cut by position, since extract_patches_2d refuses NaN.
    holed = np.where(rng.random(clean.shape) < 0.5, np.nan, clean)
    rows = holed.ravel()[cut(np.arange(clean.size).reshape(clean.shape))]
    filled = join(
        SparseCodingLearner(sigma="learn", n_jobs=-1, random_state=0).fit(rows).impute(rows)
    )

    figure, axes = pyplot.subplots(1, 4, figsize=(11, 3.3), layout="constrained")
    images = {
        "noisy": noisy,
        "denoised": denoised,
        "half missing": np.nan_to_num(holed),
        "filled": filled,
    }
    for ax, (name, image) in zip(axes, images.items(), strict=True):
        title = f"{name}: {peak_signal_noise_ratio(clean, image, data_range=1):.1f} dB"
        print(title)
        ax.imshow(image, cmap="gray", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
    Path("output").mkdir(exist_ok=True)
    figure.savefig("output/restore.png")
    print("The pictures are in output/restore.png")


if __name__ == "__main__":
    main()
