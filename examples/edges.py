"""
The atoms of photographs
========================

Sparse coding finds that small patches of photographs are made of edges.
"""

import numpy as np
from matplotlib import pyplot
from scipy.ndimage import gaussian_filter
from skimage import color, data

from sklearn_sparse import PatchFeatures, SparseCodingLearner
from sklearn_sparse.plot import plot_atoms

photographs = [
    data.camera() / 255,
    *map(color.rgb2gray, (data.astronaut(), data.coffee(), data.chelsea())),
]
# Slow shading would otherwise outweigh the edges. The finest detail is mostly noise.
details = [gaussian_filter(each, 0.7) - gaussian_filter(each, 2) for each in photographs]
details = [each / np.std(each) for each in details]

learner = SparseCodingLearner(120, fit_method="map")
features = PatchFeatures(learner, patch_shape=(12, 12), random_state=0).fit(details)

figure, ax = pyplot.subplots(figsize=(8, 2.5), layout="constrained")
plot_atoms(features, n_columns=20, ax=ax)
pyplot.show()
