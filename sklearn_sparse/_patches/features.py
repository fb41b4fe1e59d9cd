"""The estimator that turns signals, pictures and volumes into features."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from .._base.items import MAX_AXES, Items, read_shape
from .._base.warning import warn
from .._checks import check_count, check_flag, draw_seed
from .._learner import fit_warnings
from .._learner.estimator import SparseCodingLearner
from .._types import Array, Seed, Shape
from . import axes, channels, contrast, pooling
from .base import PatchEstimator

_SIDES = {1: 16, 2: 6, 3: 4}  # of the default patch, by its number of axes
_PENALTY = 0.15  # of the lasso, as a share of a typical patch's length
_SIGMA = 0.5  # what sigma="scale" stands for, as a share of the patches' RMS
_SQUARED_LENGTH = 400  # of a typical row of features. It suits a linear model's default penalty.
_SCALE_PATCHES = 4096


class PatchFeatures(ClassNamePrefixFeaturesOutMixin, PatchEstimator):
    """Features of signals, pictures or volumes: the pooled sparse codes of their patches.

    With neither `patch_shape` nor `input_shape` given, a 2D array is a set of signals, one a row.
    Axis 0 always counts items, so one picture is ``picture[None]``.

    Each patch, less its mean, is coded. The codes' sizes are averaged over a grid of overlapping
    cells, and the features are the square roots, at a scale that suits a linear classifier. NaN
    means that an entry was not observed. Related channels, such as a picture's colours, are coded
    together. Unrelated ones get atoms of their own, and count equally whatever their units.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        It is cloned, and fitted to a sample of the patches in their own units. None is 256 MAP
        atoms with `positive_code`. ``sigma="scale"`` becomes half the patches' RMS. If it learns
        MAP atoms under the Laplace prior, ``beta="learn"`` becomes a number that suits that.
    patch_shape : tuple of int, default=None
        A side for each of an item's 1 to 3 spatial axes. One further axis, the last, holds
        channels. None is (16,), (6, 6) or (4, 4, 4), or less for small items, and takes a last
        axis of up to 4 entries as channels.
    input_shape : tuple of int, default=None
        The shape of one item, if ``X`` holds them as flat rows.
    stride : int or tuple of int, default=1
        The step between the patches that `transform` codes, up to the patch's side. A tuple has
        one for each spatial axis.
    pool : int or tuple of int, default=3
        The cells along each spatial axis. 1 ignores where in the item a patch lies.
    normalize : bool, default=False
        Whether to scale each item to unit standard deviation first. Set it if loudness or exposure
        differs between items, and says nothing of their class. Unrelated channels each keep their
        own mean in this, and count equally.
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
    channel_groups_ : ndarray of shape (`n_channels_`,)
        A number for each channel. Those with the same number are coded together.
    channel_scales_ : ndarray of shape (`n_channels_`,)
        The factor on each channel before it is coded. All are 1 if there is one group.
    scale_ : float
        The factor on every feature.
    n_features_in_ : int
        The number of columns seen in `fit`, if ``X`` was a 2D array.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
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

    channel_groups_: Array
    channel_scales_: Array
    scale_: float

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        patch_shape: Shape | None = None,
        input_shape: Shape | None = None,
        stride: int | Shape = 1,
        pool: int | Shape = 3,
        normalize: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.patch_shape = patch_shape
        self.input_shape = input_shape
        self.stride = stride
        self.pool = pool
        self.normalize = normalize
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
            stacks, seed = self._record_geometry(X), draw_seed(learner.random_state)
            n_cells = math.prod(self._for_each_axis("pool"))
            self._for_each_axis("stride")
            patches = self._sample(stacks, seed)
            self.channel_groups_, self.channel_scales_ = channels.group(patches)
            if self.normalize:
                patches = self._sample(stacks, seed, self._units(stacks))
            rows = contrast.shrink_extremes(self._channels.training_rows(patches))
            rms = contrast.rms(rows) or 1.0
            penalty, sigma = _PENALTY * rms * np.sqrt(rows.shape[1]), _SIGMA * rms
            if np.array_equal(learner.sigma, "scale"):
                learner.set_params(sigma=sigma)
            with self._fit_task(X, y) as task:
                found = self._fit_learner(learner, rows, penalty / sigma**2, task)
                few = self._channels.rows(patches[:: -(-len(rows) // _SCALE_PATCHES)])
                sizes = np.abs(self._serial_learner().transform(contrast.shrink_extremes(few))).sum(
                    axis=1
                )
                self.scale_ = float(np.sqrt(_SQUARED_LENGTH / (n_cells * sizes.mean() or 1)))
        fit_warnings.give(found)
        return self

    def transform(self, X: Any) -> Array:
        """Code the patches, and pool the codes.

        Parameters
        ----------
        X : array-like of shape (n_items, ...) or list of arrays
            The items.

        Returns
        -------
        features : ndarray of shape (n_items, n_cells * n_codes)
            All the codes of the first cell, then of the next. float32 if `X` is.
        """
        items, stacks = self._read(X)
        learner = self._serial_learner()
        pooler = pooling.Pooler(
            encode=lambda patches: learner.transform(self._channels.rows(patches)),
            n_codes=learner._n_features_out,
            patch_shape=self.patch_shape_,
            strides=self._for_each_axis("stride"),
            n_cells=self._for_each_axis("pool"),
            units=self._channels.deviations if self.normalize else None,
        )
        features: Array = np.zeros((sum(map(len, stacks)), self._n_features_out), items.dtype)
        pooler.pool(stacks, features, self.n_jobs, self.verbose)
        np.sqrt(features, out=features)
        features *= self.scale_
        return features

    @property
    def _channels(self) -> channels.Channels:
        return channels.Channels(self.channel_groups_, self.channel_scales_)

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._for_each_axis("pool")) * self.learner_._n_features_out

    def _check_axes(self, items: Items, stacks: list[Array]) -> None:
        if problem := axes.channels_read_as_space(stacks):  # as a spectrogram's few bands may be
            warn(problem)
        super()._check_axes(items, stacks)

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_flag("normalize", self.normalize)
        for name, value in (("stride", self.stride), ("pool", self.pool)):
            if isinstance(value, tuple | list | np.ndarray):
                read_shape(name, value, MAX_AXES, otherwise="a positive integer")
            else:
                check_count(name, value)

    def _for_each_axis(self, name: str) -> Shape:
        value, n_axes = getattr(self, name), len(self.patch_shape_)
        if np.shape(value) not in ((), (n_axes,)):
            raise ValueError(
                f"{name} must be one integer, or one for each of the {n_axes} spatial axes of a "
                f"patch of shape {self.patch_shape_}, got {value!r}."
            )
        return tuple(np.broadcast_to(value, n_axes).tolist())

    def _units(self, stacks: list[Array]) -> list[Array] | None:
        return list(map(self._channels.deviations, stacks)) if self.normalize else None

    def _learner_rows(self, X: Any) -> Array:
        stacks = self._read(X)[1]
        return self._channels.rows(self._draw(stacks, 0, self._units(stacks)))

    def _default_learner(self) -> SparseCodingLearner:
        return SparseCodingLearner(256, fit_method="map", positive_code=True)

    def _default_patch_shape(self, shape: Shape, n_channels: int) -> Shape:
        return tuple(min(_SIDES[len(shape)], max(length // 2, 2), length) for length in shape)
