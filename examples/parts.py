"""
The parts of spectra
====================

A reaction passes through three substances, and each row is the spectrum of a mixture. One
substance's spectrum is known. The fit finds the other two, and how much there is of each.
"""

import numpy as np
from matplotlib import pyplot

from sklearn_sparse import SparseCodingLearner

rng, channels = np.random.default_rng(0), np.linspace(0, 1, 100)
peaks = np.array([[0.2, 0.55], [0.3, 0.8], [0.45, 0.7]])
spectra = np.sum(1 / (1 + ((channels - peaks[..., None]) / 0.05) ** 2), axis=1)
time = np.linspace(0, 1, 400)
amounts = np.maximum(1 - ((time[:, None] - [0.1, 0.5, 0.9]) / 0.32) ** 2, 0) ** 2
X = amounts @ spectra + rng.normal(0, 0.01, (400, len(channels)))

# %%
# The known spectrum is held fixed, and rows of zeros stand for the unknown ones.

model = SparseCodingLearner(
    positive_code=True,
    positive_dict=True,
    sigma="learn",
    transform_method="refit",
    dict_init=np.vstack([spectra[0], np.zeros((2, len(channels)))]),
    fit_dict=[False, True, True],
    random_state=0,
)
found = model.fit_transform(X)
error = np.linalg.norm(found[:, 0] - amounts[:, 0]) / np.linalg.norm(amounts[:, 0])
print(f"Noise level: {model.sigma_:.2f}")
print(f"The amounts of the known spectrum are {error:.0%} off.")

heights = model.components_.max(axis=1)  # a learned spectrum has no scale of its own
figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3), layout="constrained")
left.plot(channels, model.components_.T / heights, label=["known", "learned", "learned"])
left.plot(channels, spectra.T / spectra.max(axis=1), "k:", label=["true", None, None])
left.set(title="Spectra", xlabel="channel")
right.plot(time, found * heights)
right.plot(time, amounts * spectra.max(axis=1), "k:")
right.set(title="Amounts", xlabel="time")
figure.legend(loc="outside right")
pyplot.show()
