"""What `PatchFeatures` and `PatchRestorer` share: reading items, and sampling their patches."""

import math
from collections.abc import Sized
from contextlib import AbstractContextManager
from copy import copy
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, FitTask, fit_task
from .._base.items import MAX_AXES, ONE_ITEM, Items, ItemTransformerMixin, read_items, read_shape
from .._checks import draw_seed
from .._learner.estimator import SparseCodingLearner
from .._learner.parameters import read_prior
from .._learner.wrapper import LearnerWrapper
from .._types import Array, Shape
from ..priors import Laplace
from . import grid
from .copies import blend_copied_atoms

_SAMPLE_PATCHES = 20_000
_SAMPLE_ENTRIES = 2**22


class PatchEstimator(CallbackSupportMixin, ItemTransformerMixin, LearnerWrapper):
    patch_shape: Shape | None
    input_shape: Shape | None
    patch_shape_: Shape
    n_channels_: int

    def _default_patch_shape(self, shape: Shape, n_channels: int) -> Shape:
        """A patch for items that are at least `shape` along each spatial axis."""
        raise NotImplementedError

    def _learner_rows(self, X: Any) -> Array:
        """A sample of the patches of `X` as `learner_` sees them, for plots."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        """Called by `transform` too, since some parameters can be changed after `fit`."""
        raise NotImplementedError

    def _check_axes(self, items: Items, stacks: list[Array]) -> None:
        """Called if neither `patch_shape` nor `input_shape` says what the axes mean."""
        items.warn_if_one_recording("patch_shape", guesses_axes=True)

    def _record_geometry(self, X: Any) -> list[Array]:
        """Set the patch and the channels from `X`, and return its stacks."""
        self._check_parameters()
        given = read_shape("patch_shape", self.patch_shape, MAX_AXES)
        items = read_items(self, X, self.input_shape)
        stacks = items.stacks(len(given) if given else items.guess_n_axes())
        if given is None and items.input_shape is None:
            self._check_axes(items, stacks)
        self._record_columns(X, items)
        self.n_channels_ = stacks[0].shape[-1]
        smallest = grid.smallest_shape(stacks)
        self.patch_shape_ = given or self._default_patch_shape(smallest, self.n_channels_)
        self._check_patch_fits(stacks)
        return stacks

    def _sample(self, stacks: list[Array], seed: int, units: list[Array] | None = None) -> Array:
        """Patches to learn from, each of shape (*patch_shape_, n_channels_)."""
        patches = self._draw(stacks, seed, units)
        missing = np.isnan(patches).reshape(len(patches), -1)
        if missing.all(axis=0).any():
            raise ValueError(
                "X has too little observed to learn from: some entry of the patch is NaN in "
                f"all {len(patches)} patches that were sampled."
            )
        return patches[~missing.all(axis=1)]

    def _draw(self, stacks: list[Array], seed: int, units: list[Array] | None = None) -> Array:
        size = math.prod(self.patch_shape_) * self.n_channels_
        count = min(_SAMPLE_PATCHES, max(_SAMPLE_ENTRIES // size, 256))
        rng = np.random.default_rng(seed)
        return grid.sample_patches(stacks, self.patch_shape_, count, rng, units)

    def _fit_task(self, X: Any, y: Any) -> AbstractContextManager[FitTask]:
        return fit_task(self, X, y, len(X if isinstance(X, Sized) else np.asarray(X)), max_parts=1)

    def _fit_learner(
        self, learner: SparseCodingLearner, rows: Array, lasso_beta: float, task: FitTask
    ) -> list[Warning]:
        """Returns the warnings to give. `lasso_beta` replaces a lasso's beta="learn"."""
        is_lasso = learner.fit_method == "map" and type(read_prior(learner.prior)) is Laplace
        if is_lasso and learner.beta == "learn":
            learner.set_params(beta=lasso_beta)
        with task.handed_to(learner):
            found = learner._fit(rows)
            blend_copied_atoms(learner, rows, draw_seed(learner.random_state))
            self.learner_ = learner
        # The others speak of settings, which the user of the default learner never chose.
        return [each for each in found if self.learner or isinstance(each, ConvergenceWarning)]

    def _read(self, X: Any) -> tuple[Items, list[Array]]:
        """The items to transform, and their stacks."""
        check_is_fitted(self)
        self._check_parameters()
        items = read_items(self, X, self.input_shape)
        stacks = items.stacks(len(self.patch_shape_))
        self._check_columns(X, items)
        if stacks[0].shape[-1] != self.n_channels_:
            raise ValueError(
                f"X has items of shape {items.shapes[0]}, with {stacks[0].shape[-1]} channel(s), "
                f"but fit saw {self.n_channels_}. {ONE_ITEM}"
            )
        self._check_patch_fits(stacks)
        return items, stacks

    def _check_patch_fits(self, stacks: list[Array]) -> None:
        for shape in {stack.shape[1:-1] for stack in stacks}:
            if np.less(shape, self.patch_shape_).any():
                raise ValueError(
                    f"A patch of shape {self.patch_shape_} is larger than an item of shape "
                    f"{shape}. Set a smaller patch_shape. {ONE_ITEM}"
                )

    def _serial_learner(self) -> SparseCodingLearner:
        """`learner_` for use inside one thread, since the threads go over tiles."""
        learner = copy(self.learner_)
        learner.n_jobs, learner.sparse_output = 1, False
        return learner
