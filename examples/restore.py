"""
Restore a picture
=================

``PatchRestorer`` mends four kinds of damage, and learns from the damaged picture alone. The titles
give the peak signal-to-noise ratio.
"""

import numpy as np
from matplotlib import pyplot
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from sklearn_sparse import PatchRestorer

rng = np.random.default_rng(0)
clean = data.astronaut()[30:190, 145:305] / 255
salt_and_pepper = rng.integers(2, size=clean.shape)
damaged = {
    "white noise": rng.normal(clean, 0.15),
    "photon noise": rng.poisson(20 * clean) / 20,
    "impulses": np.where(rng.random(clean.shape) < 0.2, salt_and_pepper, clean),
    "half missing": np.where(rng.random((160, 160, 1)) < 0.5, np.nan, clean),
}

figure, axes = pyplot.subplots(2, 4, figsize=(9, 5), layout="constrained")
for column, (name, picture) in zip(axes.T, damaged.items(), strict=True):
    # The restorer finds noise and holes by itself. Impulses might be signal, so we must ask.
    restorer = PatchRestorer(remove_impulses=name == "impulses", random_state=0)
    restored = restorer.fit_transform(picture[None])[0]
    images = {name: np.nan_to_num(picture), "restored": restored}
    for ax, (label, image) in zip(column, images.items(), strict=True):
        title = f"{label}: {peak_signal_noise_ratio(clean, image, data_range=1):.1f} dB"
        ax.imshow(image.clip(0, 1))
        ax.set(title=title, xticks=[], yticks=[])
pyplot.show()
