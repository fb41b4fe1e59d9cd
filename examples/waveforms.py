"""
Waveforms and when they occur
=============================

``ConvolutionalLearner`` finds two waveforms in a noisy trace with a wandering baseline and a gap,
and marks each occurrence.
"""

import numpy as np
from matplotlib import pyplot

from sklearn_sparse import ConvolutionalLearner
from sklearn_sparse.plot import plot_atoms, plot_events

n_samples = 30_000
rng, t = np.random.default_rng(0), np.arange(40)
spike = np.exp(-(((t - 12) / 2) ** 2)) - 0.4 * np.exp(-(((t - 20) / 6) ** 2))
ring = np.sin(t / 1.3) * np.exp(-t / 10)
trace = np.sin(np.arange(n_samples) / 200) + rng.normal(0, 0.08, n_samples)
starts = rng.choice(n_samples - 40, n_samples // 100, replace=False)
for number, start in enumerate(starts):
    trace[start : start + 40] += rng.uniform(0.7, 1.5) * (spike, ring)[number % 2]
trace[780:840] = np.nan

# %%
# The fit needs only the number of atoms and their length. The dashed line is its baseline.

X = trace[None]  # one signal
model = ConvolutionalLearner(2, atom_length=48, random_state=0).fit(X)
print(f"Noise level: {model.sigma_:.2f}")
print(f"Found {len(model.events(X))} events, of {len(starts)} that were planted.")

figure, (left, right) = pyplot.subplots(
    1, 2, figsize=(11, 3), width_ratios=(1, 4), layout="constrained"
)
plot_atoms(model, ax=left)
plot_events(model, X, 0, 1000, ax=right)
pyplot.show()
