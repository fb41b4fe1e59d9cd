"""The estimator that removes noise and fills holes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import ConvergenceWarning

from .._base.frames import frame_library
from .._base.items import Items
from .._checks import check_count, check_flag, check_option, check_positive, draw_seed
from .._learner import fit_warnings
from .._learner.estimator import SparseCodingLearner
from .._parallel import worker_threads
from .._tasks import run_tasks
from .._types import Array, Seed, Shape
from . import axes, contrast, grid, holdout, impulses, survey, symptoms
from .base import PatchEstimator
from .damage import Damage, read_clip_levels
from .impulses import Impulses
from .restoration import Restorer, Tile
from .stabiliser import Stabiliser

_SIDES = {1: 48, 2: 8, 3: 4}  # of the default patch, by its number of axes
_MOST_ENTRIES = 80  # in the default patch, channels included
_PENALTY = 4  # of the lasso that learns the atoms, in deviations of the noise
# OMP that runs down to the noise level fits the noise of every second patch, so it stops earlier.
_PURSUIT_MARGIN = 1.05
# Codes for less noise than both of these are dense and slow. They are shares of the patches'
# contrast, and of their typical spread.
_LEAST_SIGMA, _LEAST_TYPICAL_SIGMA = 0.25, 0.5
_STEPS = 60  # of the default learner. Atoms only make a draft, which more steps do not improve.
_FEW_PATCHES = 1500  # enough to tell whether an item has the usual noise
_EXCERPT_ENTRIES = 2**18  # in which `fit` looks for impulses


class PatchRestorer(OneToOneFeatureMixin, PatchEstimator):
    """Remove noise from signals, pictures or volumes, and fill their holes.

    With neither `patch_shape` nor `input_shape` given, a 2D array is a set of signals, one a row.
    Axis 0 always counts items, so one picture is ``picture[None]``.

    `fit` measures the noise and learns atoms from the damaged items themselves. `transform`
    rebuilds each patch from its sparse code, and then restores groups of similar patches together.
    NaN marks a hole. The noise may differ between channels and grow with the signal, but should be
    independent from entry to entry. An item with another level than `fit` found gets its own.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        It is cloned, and fitted to a sample of up to 20,000 patches. None is 256 MAP
        atoms with ``transform_method="omp", center=False, batch_size=256, max_iter=60``, which are
        steps enough without converging. A number for its `sigma` is the noise level of every item
        and channel, which is otherwise measured; the noise then counts as white unless
        ``noise="photon"``. If it learns MAP atoms under the Laplace prior, ``beta="learn"`` becomes
        ``4 / sigma``, which keeps noise out of the atoms.
    patch_shape : tuple of int, default=None
        A side for each of an item's 1 to 3 spatial axes. One further axis, the last, holds
        channels. None is (48,), (8, 8) or (4, 4, 4), or less for small items or several channels,
        and takes a last axis of up to 4 entries as channels.
    input_shape : tuple of int, default=None
        The shape of one item, if ``X`` holds them as flat rows.
    stride : int, default=1
        The step between the patches that `transform` codes, up to the patch's side. Where there
        is no noise to remove, it is at least half the side.
    noise : {"auto", "white", "photon"}, default="auto"
        White noise has one variance in each channel. That of photon noise grows in a straight
        line with the signal, as for Poisson counts under any gain, offset and read noise. "auto"
        takes photon noise where it fits clearly better, and "photon" wherever the variance grows
        at all.
    remove_impulses : bool, default=False
        Whether to replace entries that have nothing to do with their neighbours, such as salt and
        pepper or hot and dead pixels. `fit` learns which values they favour, so those that take
        any value of the signal at random are only partly found. By default they are signal, as a
        star or a spike is, and `fit` warns if there are many.
    clip_levels : (float or None, float or None), default=None
        The lowest and highest value that could be recorded. Entries at or past a level count as
        cut off, and are restored to a value beyond it. Leave them at the level: NaN says less.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the sample and the learner. Only fitting is random.
    verbose : int, default=0
        From 1 up, `fit` and `transform` show progress bars.

    Attributes
    ----------
    learner_ : SparseCodingLearner
        The fitted learner. An atom is a flattened patch, with channels last, in units where the
        noise is `noise_level_` throughout, and clean channels have about the others'
        contrast. Its `sigma_` may be larger, so that codes stay sparse.
    noise_level_ : float
        The deviation of the noise that most of the items have, as an RMS over channels and entries.
    channel_noise_levels_ : ndarray of shape (`n_channels_`,)
        The same for each channel. At 0, its observed entries come back unchanged. Measured noise
        counts as 0 below 2% of the channel's contrast, or 15% if over a fifth of it is missing.
    photon_gains_, photon_offsets_ : ndarray of shape (`n_channels_`,)
        The noise's variance at a signal ``x`` is ``gain * (x - offset)``. Both are 0 if white.
    smooth_share_ : float
        The weight, in a filled entry, of a smooth surface through the observed ones. It is 0 unless
        those are scattered and free of noise, and `fit` finds that it predicts them better.
    contrast_ : float
        The RMS of the patches, each less its mean, with extreme ones scaled down.
    channel_means_ : ndarray of shape (`n_channels_`,)
        What fills an item with nothing observed.
    patch_shape_ : tuple of int
        The patch's sides.
    n_channels_ : int
        The items' channels, or 1 if they have no such axis.
    n_features_in_ : int
        The number of columns seen in `fit`, if ``X`` was a 2D array.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if ``X`` had names.

    See Also
    --------
    PatchFeatures : Features of such items, for a classifier.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparse import PatchRestorer
    >>> clean = np.sin(np.arange(2000) / 5)
    >>> damaged = clean + 0.3 * np.random.default_rng(0).normal(size=2000)
    >>> damaged[700:710] = np.nan
    >>> restored = PatchRestorer(random_state=0).fit_transform(damaged[None])[0]
    >>> bool(np.std(restored - clean) < 0.1)
    True
    """

    noise_level_: float
    channel_noise_levels_: Array
    photon_gains_: Array
    photon_offsets_: Array
    smooth_share_: float
    contrast_: float
    channel_means_: Array
    _impulses: list[Impulses]  # for each channel, if `fit` was asked to remove them
    _clean_scales: Array | float
    _measures_items: bool  # whether `transform` allows for items with another level of noise

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        patch_shape: Shape | None = None,
        input_shape: Shape | None = None,
        stride: int = 1,
        noise: str = "auto",
        remove_impulses: bool = False,
        clip_levels: tuple[float | None, float | None] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.patch_shape = patch_shape
        self.input_shape = input_shape
        self.stride = stride
        self.noise = noise
        self.remove_impulses = remove_impulses
        self.clip_levels = clip_levels
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> PatchRestorer:
        """Measure the noise, and learn atoms, from a sample of the patches.

        Parameters
        ----------
        X : array-like of shape (n_items, ...) or list of arrays
            The damaged items. Those in a list may differ in size.
        y : None
            Ignored.

        Returns
        -------
        self : PatchRestorer
            The fitted estimator.
        """
        with self._restored_on_error():
            learner = self._new_learner()
            check_positive("learner__sigma", learner.sigma, "scale", "learn")
            check_option("learner__gains", learner.gains, "equal")  # a gain would scale the noise
            stacks, seed = self._record_geometry(X), draw_seed(learner.random_state)
            self._impulses = []
            if self.remove_impulses:
                excerpts = grid.excerpts(stacks, _EXCERPT_ENTRIES, self.patch_shape_, seed)
                channels = zip(*(np.moveaxis(each, -1, 0) for each in excerpts), strict=True)
                self._impulses = list(map(impulses.learn, channels))
            damage = self._damage(stacks)
            symptoms.check_some_unclipped(stacks, damage, seed)
            intact = self._intact_entries(stacks, damage, seed)
            patches = self._sample(intact, seed)
            self.channel_means_ = contrast.channel_means(patches)
            given: Any = learner.sigma
            level = None if isinstance(given, str) else float(given)
            stabiliser = survey.measure_noise(intact, self.noise, level, seed)
            self.noise_level_, self.channel_noise_levels_ = stabiliser.level, stabiliser.deviations
            self.photon_gains_, self.photon_offsets_ = stabiliser.gains, stabiliser.offsets
            self._clean_scales, self._measures_items = stabiliser.clean_scales, level is None

            rows, self.contrast_, sigma = _coding_scales(patches, stabiliser)
            self.smooth_share_ = 0.0  # until it is measured, since a callback may call `transform`
            with self._fit_task(X, y) as task:
                found = self._fit_learner(
                    learner.set_params(sigma=sigma), rows, _PENALTY / sigma, task
                )
            if (learner.fit_method, learner.max_iter) == ("map", _STEPS):  # a budget, not a limit
                found = [each for each in found if not isinstance(each, ConvergenceWarning)]
            self.smooth_share_ = holdout.smooth_share(self._usual_restorer(Damage()), intact, seed)
            found += symptoms.warnings_of_damage(stacks, damage, seed)
        fit_warnings.give(found)
        return self

    def transform(self, X: Any) -> Any:
        """Remove the noise, fill the holes, and mend the damage asked for.

        Parameters
        ----------
        X : array-like of shape (n_items, ...) or list of arrays
            The damaged items.

        Returns
        -------
        restored : ndarray or list of ndarray
            In the shape and units of `X`, and not clipped to any range. float32 if `X` is, and
            otherwise float64.
        """
        items, stacks = self._read(X)
        if not items.is_table and (library := frame_library(self)):
            raise ValueError(
                f"transform is set to give a {library} DataFrame, which only a 2D X can become. "
                "Pass flat rows with input_shape, or call set_output(transform='default')."
            )
        result, room = items.empty_like()
        given, outputs = (each.one_by_one(len(self.patch_shape_)) for each in (items, room))

        def restore(tile: Tile) -> None:
            tile.restorer.restore(given, tile, outputs)

        with worker_threads():
            tiles = list(self._tiles(given, stacks))
            run_tasks(restore, lambda *_: None, tiles, self.n_jobs, self.verbose)
        return result

    def _tiles(self, items: Sequence[Array], stacks: list[Array]) -> Iterator[Tile]:
        """Items with the usual noise are restored together, and each of the others by itself."""
        damage, is_usual = self._damage(stacks), np.ones(len(items), bool)
        if self._measures_items:
            masks = [survey.items_to_measure(stack, self._stabiliser) for stack in stacks]
            for number in np.flatnonzero(np.concatenate(masks)).tolist():
                if own := self._own_restorer(items[number], damage):
                    is_usual[number] = False
                    yield from own.tiles(items, [number])
        yield from self._usual_restorer(damage).tiles(items, np.flatnonzero(is_usual).tolist())

    def _own_restorer(self, item: Array, damage: Damage) -> Restorer | None:
        """None if the item has the noise that `fit` found."""
        intact = self._intact_entries([item[None]], damage, seed=0)
        rough = survey.measure_noise(intact, self.noise, None, 0, _FEW_PATCHES).deviations
        if not survey.levels_differ(rough, self.channel_noise_levels_, item[..., 0].size).any():
            return None
        own = survey.measure_noise(intact, self.noise, None, 0)
        _, own_contrast, sigma = _coding_scales(self._draw(intact, seed=0), own)
        return self._restorer(damage, own, own_contrast, sigma)

    def _usual_restorer(self, damage: Damage) -> Restorer:
        return self._restorer(damage, self._stabiliser, self.contrast_, self.learner_.sigma_)

    def _restorer(
        self, damage: Damage, stabiliser: Stabiliser, contrast: float, sigma: float
    ) -> Restorer:
        learner = self._serial_learner()
        unit = (
            sigma / learner.sigma_ * (_PURSUIT_MARGIN if learner.transform_method == "omp" else 1)
        )
        return Restorer(
            rebuild=lambda rows: unit * learner.inverse_transform(learner.transform(rows / unit)),
            n_codes=learner._n_features_out,
            coding_noise=sigma,
            stabiliser=stabiliser,
            damage=damage,
            contrast=contrast,
            channel_means=self.channel_means_,
            patch_shape=self.patch_shape_,
            stride=self.stride,
            smooth_share=0.0 if stabiliser.level else self.smooth_share_,
        )

    @property
    def _stabiliser(self) -> Stabiliser:
        noise = self.channel_noise_levels_, self.photon_gains_, self.photon_offsets_
        return Stabiliser(self.noise_level_, *noise, self._clean_scales)

    def _damage(self, stacks: list[Array]) -> Damage:
        if self.remove_impulses and not self._impulses:
            raise ValueError("remove_impulses was False during fit, which learns them. Fit again.")
        levels = read_clip_levels(self.clip_levels, stacks)
        return Damage(self._impulses if self.remove_impulses else (), *levels)

    def _intact_entries(self, stacks: list[Array], damage: Damage, seed: int) -> list[Array]:
        """Enough of the items, with NaN for damage that is to go."""
        if not (self.remove_impulses or self.clip_levels is not None):
            return stacks
        excerpts = grid.excerpts(stacks, _EXCERPT_ENTRIES, self.patch_shape_, seed)
        intact = [np.where(damage.sides(e), np.nan, damage.without_impulses(e)) for e in excerpts]
        # A square wave is clipped but for a few samples, which are too few to learn from.
        n_intact = sum(np.sum(~np.isnan(each)) for each in intact)
        return intact if n_intact > math.prod(self.patch_shape_) else excerpts

    def _learner_rows(self, X: Any) -> Array:
        return contrast.centred_rows(self._stabiliser.forward(self._draw(self._read(X)[1], seed=0)))

    def _check_axes(self, items: Items, stacks: list[Array]) -> None:
        if not items.is_list:
            axes.check_first_axis(stacks[0])
        if problem := axes.channels_read_as_space(stacks):
            raise ValueError(problem)
        super()._check_axes(items, stacks)

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_count("stride", self.stride)
        check_option("noise", self.noise, "auto", "white", "photon")
        check_flag("remove_impulses", self.remove_impulses)
        read_clip_levels(self.clip_levels, [])

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_impulses" not in attributes:
            return {}
        return {
            "impulses": [each._asdict() for each in attributes.pop("_impulses")],
            "clean_scales": attributes.pop("_clean_scales"),
            "measures_items": attributes.pop("_measures_items"),
        }

    def _load_private(self, saved: dict[str, Any]) -> None:
        if "impulses" in saved:
            self._impulses = [Impulses(**each) for each in saved["impulses"]]
            self._clean_scales = saved["clean_scales"]
            self._measures_items = saved["measures_items"]

    def _default_learner(self) -> SparseCodingLearner:
        learner = SparseCodingLearner(256, fit_method="map", transform_method="omp", center=False)
        return learner.set_params(batch_size=256, max_iter=_STEPS)

    def _default_patch_shape(self, shape: Shape, n_channels: int) -> Shape:
        sides = tuple(min(_SIDES[len(shape)], length // 2 + 1) for length in shape)
        return grid.shrunk(sides, max(_MOST_ENTRIES // n_channels, 2 ** len(shape)))


def _coding_scales(patches: Array, stabiliser: Stabiliser) -> tuple[Array, float, float]:
    """The patches as rows to code, their contrast, and the sigma to code them with."""
    rows = contrast.centred_rows(stabiliser.forward(patches))
    rows = contrast.shrink_extremes(rows[~np.isnan(rows).all(axis=1)])
    size = (contrast.rms(rows) if len(rows) else 0) or 1.0
    least = _LEAST_SIGMA * size
    if stabiliser.level:
        least = min(least, _LEAST_TYPICAL_SIGMA * contrast.typical_spread(rows))
    return rows, size, max(stabiliser.level, least)
