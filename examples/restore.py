"""Restore a picture from four kinds of damage, learning from the damaged picture alone."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from sklearn_sparse import PatchRestorer


def main(size=160):
    rng = np.random.default_rng(0)
    clean = data.astronaut()[30 : 30 + size, 145 : 145 + size] / 255
    salt_and_pepper = rng.integers(2, size=clean.shape)
    damaged = {
        "white noise": rng.normal(clean, 0.15),
        "photon noise": rng.poisson(20 * clean) / 20,
        "impulses": np.where(rng.random(clean.shape) < 0.2, salt_and_pepper, clean),
        "half missing": np.where(rng.random((size, size, 1)) < 0.5, np.nan, clean),
    }

    figure, axes = pyplot.subplots(2, 4, figsize=(9, 5), layout="constrained")
    for column, (name, picture) in zip(axes.T, damaged.items(), strict=True):
        # The restorer finds noise and holes by itself. Impulses might be signal, so we must ask.
        restorer = PatchRestorer(remove_impulses=name == "impulses", n_jobs=-1, random_state=0)
        restored = restorer.fit_transform(picture[None])[0]
        images = {name: np.nan_to_num(picture), "restored": restored}
        for ax, (label, image) in zip(column, images.items(), strict=True):
            title = f"{label}: {peak_signal_noise_ratio(clean, image, data_range=1):.1f} dB"
            print(title)
            ax.imshow(image.clip(0, 1))
            ax.set(title=title, xticks=[], yticks=[])
    Path("output").mkdir(exist_ok=True)
    figure.savefig("output/restore.png")
    print("The pictures are in output/restore.png")


if __name__ == "__main__":
    main()
