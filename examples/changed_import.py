"""
Change one import
=================

``sklearn_sparse.decomposition`` has scikit-learn's dictionary learners under their own names.
Here both learn from the same patches of a photograph, with the same arguments.
"""

from time import process_time

import numpy as np
from matplotlib import pyplot
from skimage import data
from sklearn import decomposition as theirs
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_sparse import decomposition as ours
from sklearn_sparse.plot import plot_atoms

patches = extract_patches_2d(data.camera() / 255, (8, 8), max_patches=6000, random_state=0)
patches = patches.reshape(-1, 64) - patches.mean(axis=(1, 2))[:, None]
X, X_test = np.split(patches, [5000])
settings = {"n_components": 64, "alpha": 0.1, "max_iter": 2, "random_state": 0}
ours.MiniBatchDictionaryLearning(**settings).fit(X)  # the first call compiles, so it is not timed

# %%
# The two end at different atoms, with about the same objective on held-out patches.

figure, axes = pyplot.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
figure.get_layout_engine().set(wspace=0.1)
for ax, module in zip(axes, (theirs, ours), strict=True):
    start = process_time()
    atoms = module.MiniBatchDictionaryLearning(**settings).fit(X).components_
    seconds = process_time() - start

    codes = ours.sparse_encode(X_test, atoms, alpha=0.1)
    objective = np.sum((X_test - codes @ atoms) ** 2) / 2 + 0.1 * np.abs(codes).sum()
    plot_atoms(atoms, (8, 8), ax=ax)
    ax.set_title(f"{module.__name__}\n{seconds:.2f} s, objective {objective:.1f}")
pyplot.show()
