"""The estimator that turns signals, pictures and volumes into features."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from .._checks import check_count
from .._learning.plan import NOISE_SHARE
from .._patches import pooling
from .._patches.grid import Shape
from .._types import Array, Seed
from .learner import SparseCodingLearner
from .patch_base import PatchEstimator

_SIDES = {1: 16, 2: 6, 3: 4}  # of the default patch, by its number of axes
_PENALTY = 0.15  # of the lasso under sigma="scale", as a share of a typical patch's length
_SQUARED_LENGTH = 400  # of a typical row of features. It suits a linear model's default penalty.
_SCALE_PATCHES = 4096


class PatchFeatures(ClassNamePrefixFeaturesOutMixin, PatchEstimator):
    """Features of signals, pictures or volumes: the pooled sparse codes of their patches.

    With neither `patch_shape` nor `input_shape` given, a 2D array is a set of signals, one a row.
    Axis 0 always counts items, so one picture is ``picture[None]``.

    Each patch, less its mean, is coded. The codes' sizes are averaged over a grid of overlapping
    cells, and the features are the square roots, at a scale that suits a linear classifier. NaN
    means that an entry was not observed.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        It is cloned, and fitted to a sample of the patches in their own units. None is 256 MAP
        atoms with `positive_code`. If it learns MAP atoms under the Laplace prior, ``beta="learn"``
        becomes a number that suits the patches' contrast.
    patch_shape : tuple of int, default=None
        A side for each of an item's 1 to 3 spatial axes. One further axis, the last, holds
        channels. None is (16,), (6, 6) or (4, 4, 4), or less for small items, and takes a last
        axis of up to 4 entries as channels.
    input_shape : tuple of int, default=None
        The shape of one item, if ``X`` holds them as flat rows.
    stride : int, default=1
        The step between the patches that `transform` codes, up to the patch's side.
    pool : int, default=3
        The cells along each spatial axis. 1 ignores where in the item a patch lies.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the sample and the learner. Only fitting is random.
    verbose : int, default=0
        From 1 up, `fit` and `transform` show progress bars.

    Attributes
    ----------
    learner_ : SparseCodingLearner
        The fitted learner. An atom is a flattened patch, with channels last.
    patch_shape_ : tuple of int
        The patch's sides.
    n_channels_ : int
        The items' channels, or 1 if they have no such axis.
    scale_ : float
        The factor on every feature.
    n_features_in_ : int
        The number of columns seen in `fit`, if ``X`` was a 2D array.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had names.

    See Also
    --------
    PatchRestorer : Removes noise from such items, and fills their holes.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_sparse import PatchFeatures
    >>> pictures = load_digits().images[:100]
    >>> features = PatchFeatures(pool=2, random_state=0).fit(pictures)
    >>> features.transform(pictures).shape  # 2 × 2 cells of 256 atoms
    (100, 1024)
    """

    scale_: float

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        patch_shape: Shape | None = None,
        input_shape: Shape | None = None,
        stride: int = 1,
        pool: int = 3,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.patch_shape = patch_shape
        self.input_shape = input_shape
        self.stride = stride
        self.pool = pool
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> PatchFeatures:
        """Learn atoms from a sample of the patches.

        Parameters
        ----------
        X : array-like of shape (n_items, ...) or list of arrays
            The items. Those in a list may differ in size.
        y : None
            Ignored.

        Returns
        -------
        self : PatchFeatures
            The fitted estimator.
        """
        with self._restored_on_error():
            learner = self._new_learner()
            rows = self._centred_rows(self._sample(X, learner))
            rms = float(np.sqrt(np.nanmean(rows**2))) or 1.0
            penalty = _PENALTY * rms * np.sqrt(rows.shape[1])
            with self._fit_task(X, y) as task:
                self._fit_learner(learner, rows, penalty / (NOISE_SHARE * rms) ** 2, task)
                codes = self._serial_learner().transform(rows[:: -(-len(rows) // _SCALE_PATCHES)])
                squared_length = self._n_cells * np.abs(codes).sum(axis=1).mean()
                self.scale_ = float(np.sqrt(_SQUARED_LENGTH / (squared_length or 1)))
        return self

    def transform(self, X: Any) -> Array:
        """Code the patches, and pool the codes.

        Parameters
        ----------
        X : array-like of shape (n_items, ...) or list of arrays
            The items.

        Returns
        -------
        features : ndarray of shape (n_items, pool ** len(patch_shape_) * n_codes)
            All the codes of the first cell, then of the next. float32 if `X` is.
        """
        items, stacks = self._read(X)
        learner = self._serial_learner()
        pooler = pooling.Pooler(
            learner.transform, learner._n_features_out, self.patch_shape_, self.stride, self.pool
        )
        features: Array = np.zeros((sum(map(len, stacks)), self._n_features_out), items.dtype)
        pooler.pool(stacks, features, self.n_jobs, self.verbose)
        np.sqrt(features, out=features)
        features *= self.scale_
        return features

    @property
    def _n_cells(self) -> int:
        return int(self.pool) ** len(self.patch_shape_)

    @property
    def _n_features_out(self) -> int:
        return self._n_cells * self.learner_._n_features_out

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("pool", self.pool)

    def _centred_rows(self, patches: Array) -> Array:
        return pooling.centred_rows(patches)

    def _default_learner(self) -> SparseCodingLearner:
        return SparseCodingLearner(256, fit_method="map", positive_code=True, max_iter=150)

    def _default_patch_shape(self, shape: Shape, n_channels: int) -> Shape:
        return tuple(min(_SIDES[len(shape)], max(length // 2, 2), length) for length in shape)
