"""The estimator that turns rows into features for a linear model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, fit_task
from .._base.frames import as_output
from .._base.warning import warn
from .._checks import check_option
from .._data.containers import read_rows, read_weights
from .._data.rows import Rows
from .._learner.estimator import SparseCodingLearner
from .._learner.wrapper import LearnerWrapper
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed
from .._vectors import normalised
from . import sampling
from .coder import Coder, lift
from .encoding import Encode
from .held_out import rms_length
from .neighbours import SEARCHED_ROWS, local_means, near_copies
from .projection import Projection, Standardiser, fit_standardiser
from .search import Data, search
from .settings import UNLABELLED, USUAL_ATOMS, Result, Settings, read_settings, row_length
from .targets import Targets, behave_as_quantities, classes, quantities, read_targets
from .warp import Warp

_LEAST_WEIGHT = 1e-12  # training is in single precision
_MEASURED_ROWS = 2048  # on which the features' scale and `components_` are measured
# Without labels, atoms are learned for a few steps under a penalty that makes each a typical row.
_UNLABELLED_STEPS, _UNLABELLED_PENALTY, _UNLABELLED_LENGTH = 150, 0.3, 8.0


class SparseCodingFeatures(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, LearnerWrapper
):
    """Sparse codes as features for a linear model, with atoms that are trained for its task.

    It needs no settings, and no scaler before or after it. Columns may have any units, and NaN
    means that an entry was not observed. Rows are mapped to at most 160 coordinates, and coded
    there by an elastic net. With ``y``, the map and the atoms are trained to make a linear model
    accurate. Held-out rows choose the penalty, when to stop, and the scale that suits the default
    penalty of ``LogisticRegression`` or ``Ridge``.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        Holds further settings. Those that it leaves at their defaults become 256 MAP atoms and
        batches of 128 rows, and codes are non-negative unless `split_sign` is set. The lasso's
        penalty is ``beta * sigma**2``, on rows that are scaled to entries of about 1. By default
        sigma is 0.5, and held-out rows choose between two preset penalties; without ``y`` there is
        one. `max_iter` limits the steps of training. `sparse_output` and `batch_size` act as usual,
        and `fit_method` and `tol` only without ``y``. Any other setting is refused.
    n_components : int, default=None
        The number of features, up to 4,096. None leaves it to `learner`.
    target_type : {"auto", "continuous", "binary", "multiclass"}, default="auto"
        What ``y`` holds. "auto" takes whole numbers as continuous if the rows change smoothly with
        them, as with prices and counts, and as classes otherwise. Several columns, such as those
        of multilabel data, are taken as continuous.
    n_jobs : int, default=None
        The number of threads that code rows, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the held-out rows, the first atoms and the batches. Only fitting is random.
    verbose : int, default=0
        From 1 up, `fit` shows a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        What each atom responds to: the standardised row that a linear map puts in its place, at
        unit length. It is for looking at, and does not rebuild rows.
    learner_ : SparseCodingLearner
        Holds the atoms and the lasso's penalty, in the mapped coordinates.
    scale_ : float
        The factor on every feature.
    target_type_ : str or None
        The type of ``y``, or None without it.
    n_iter_ : int
        The steps for which the atoms were trained. It is 1 if training did not help.
    loss_curve_ : list of float
        The loss before every tenth of those steps: the linear model's on a batch, or without ``y``
        the learner's.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if ``X`` had names.

    See Also
    --------
    PatchFeatures : Features of signals and pictures, in which a pattern may occur anywhere.
    SparseCodingLearner : Codes that rebuild the rows, and a likelihood.

    References
    ----------
    Mairal, Bach and Ponce (2012), "Task-driven dictionary learning".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_sparse import SparseCodingFeatures
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(SparseCodingFeatures(random_state=0), LogisticRegression())
    >>> bool(model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9)
    True
    """

    components_: Array
    scale_: float
    target_type_: str | None
    n_iter_: int
    loss_curve_: list[float]
    _projection: Projection
    _ridge: float

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        n_components: int | None = None,
        target_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.n_components = n_components
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> SparseCodingFeatures:
        """Train the features for `y`, or without it learn atoms that suit the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows. Beyond 100,000 rows or 67 million stored entries, a sample is used, which
            keeps rare classes whole. Repeats of a row count as its weight.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Class labels, or numbers to predict. If all are the same, they are ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows count in proportion to their weights. Zero removes a row.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as one patient, are held out together, so that the features
            suit new groups. By default, rows that are near copies are.

        Returns
        -------
        self : SparseCodingFeatures
            The fitted estimator.
        """
        with self._restored_on_error(), worker_threads():
            learner = self._new_learner()
            if self.n_components is not None:
                learner.set_params(n_components=self.n_components)
            settings = read_settings(learner, self._default_learner())
            check_option(
                "target_type", self.target_type, "auto", "continuous", "binary", "multiclass"
            )
            rows = read_rows(self, X, reset=True, needs_sizes=True)
            standardiser, data, targets = self._read(rows, y, sample_weight, groups, settings.seed)
            with fit_task(self, X, y, rows.n_rows, 1, sample_weight=sample_weight) as task:
                if targets is None:
                    unlabelled = clone(learner)
                    with task.handed_to(unlabelled):
                        result = _learn_unlabelled(unlabelled, data, settings)
                        self._publish(learner, settings, standardiser, data, result)
                else:
                    task = task.begin_part("training")
                    with progress_bar(learner.verbose) as bar:
                        result = search(data, targets, settings, bar.update)
                    self._publish(learner, settings, standardiser, data, result)
                    task.end()
        return self

    def _read(
        self, rows: Rows, y: Any, sample_weight: Any, groups: Any, seed: int
    ) -> tuple[Standardiser, Data, Targets | None]:
        """Also sets `target_type_`."""
        weights = read_weights(1 if sample_weight is None else sample_weight, rows.n_rows)
        assert weights is not None
        groups = None if groups is None else sampling.read_groups(groups, rows.n_rows)
        values, kind = np.zeros(rows.n_rows), None
        if y is not None:
            values, kind = read_targets(y, self.target_type, rows.n_rows)
        labels = np.unique(values, axis=0, return_inverse=True)[1]
        sample, kept, weights = sampling.training_rows(rows, labels, weights, seed)
        weights = np.maximum(weights / weights.mean(), _LEAST_WEIGHT)
        standardiser, table = fit_standardiser(sample, weights, seed)
        points, values = table.times(standardiser.axes), values[kept]
        if self.target_type == "auto" and kind == "multiclass":
            kind = "continuous" if behave_as_quantities(values, points) else kind
        self.target_type_ = kind
        targets: Targets | None = None
        if (values != values[0]).any():
            targets = quantities(values, weights) if kind == "continuous" else classes(values)
        order = np.random.default_rng(seed).permutation(len(kept))
        copies = near_copies(points, labels[kept], kind != "continuous", order[:SEARCHED_ROWS])
        groups = copies if groups is None else groups[kept]
        return standardiser, Data(table, standardiser.axes, order, copies, groups), targets

    def transform(self, X: Any) -> Any:
        """Compute the features. The codes are checked for optimality, row by row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        features : ndarray or lazy Dask array of shape (n_samples, n_components)
            float32 if `X` is. Twice as wide under the learner's `split_sign`, and CSR under its
            `sparse_output`.
        """
        check_is_fitted(self)
        self._check_shared_parameters()
        data = read_rows(self, X)
        job = Encode(self.learner_, self._ridge, self.scale_, self._projection, data.dtype)
        if sparse.issparse(data.X):  # projected now, since the job would get dense blocks
            rows = self._projection(sampling.take(data, np.arange(data.n_rows)))
            data, job.is_projected = Rows(rows), True
        n_jobs = self.learner_.n_jobs if self.n_jobs is None else self.n_jobs
        return as_output(self, data.map(job, n_jobs)[0])

    @property
    def _n_features_out(self) -> int:
        return len(self.learner_.get_feature_names_out())

    def _default_learner(self) -> SparseCodingLearner:
        return SparseCodingLearner(
            USUAL_ATOMS,
            fit_method="map",
            positive_code=True,
            max_iter=20_000,
            batch_size=128,
        )

    def _publish(
        self,
        learner: SparseCodingLearner,
        settings: Settings,
        standardiser: Standardiser,
        data: Data,
        result: Result,
    ) -> None:
        coder, length = result.coder, row_length(standardiser.axes.shape[1])
        self._projection = Projection(standardiser, result.axes, result.warp, coder.metric, length)
        self._ridge = coder.ridge
        self.learner_ = clone(learner).set_params(
            dict_init=coder.atoms,
            fit_dict=False,
            fit_method="map",
            center=False,
            beta=coder.penalty * length / settings.sigma**2,
            sigma=settings.sigma,
            verbose=0,
        )
        self.learner_._fit(length * coder.atoms[:2])  # it learns nothing, and so sees no rows
        part = data.table.part(data.order[:_MEASURED_ROWS])
        coordinates = self._projection.coordinates(part)
        codes = length * coder.codes(coordinates, settings.n_jobs)
        self.scale_ = result.length / rms_length(codes, part.weights)
        mixtures = coder.atoms @ np.linalg.pinv(lift(coordinates @ coder.metric), 1e-3)
        self.components_ = normalised(part.combined(mixtures))[0]
        self.n_iter_, self.loss_curve_ = result.n_steps, result.losses
        if not codes.any():
            warn(
                f"Every feature of a sample of the rows is zero at beta={self.learner_.beta_:.4g} "
                f"and sigma={settings.sigma:.4g}. Set a lower beta or sigma."
            )

    def _learner_rows(self, X: Any) -> Array:
        """`X` as `learner_` sees it, for plots. A loaded one may have columns to spare."""
        data = read_rows(self, X, needs_sizes=True)
        rows = self._projection(sampling.take(data, np.arange(data.n_rows)))
        return np.pad(rows, [(0, 0), (0, self.learner_.components_.shape[1] - rows.shape[1])])

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_projection" not in attributes:
            return {}
        saved = attributes.pop("_projection")._asdict() | {"ridge": attributes.pop("_ridge")}
        parts = {name: saved[name] and saved[name]._asdict() for name in ("standardiser", "warp")}
        return saved | parts

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            self._ridge, standardiser = saved["ridge"], Standardiser(**saved["standardiser"])
            warp, rest = saved["warp"] and Warp(**saved["warp"]), (saved["metric"], saved["length"])
            self._projection = Projection(standardiser, saved["axes"], warp, *rest)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _learn_unlabelled(learner: SparseCodingLearner, data: Data, settings: Settings) -> Result:
    """The learner sees local means. Given few rows, it would make an atom of each."""
    axes, rows = data.principal_axes, data.order[:SEARCHED_ROWS]
    points, weights = data.table.part(rows).times(axes), data.table.weights[rows]
    length = rms_length(points, weights)
    means = local_means(points, np.arange(len(rows)), data.copies[rows], settings.seed)
    learner.set_params(
        center=False,
        beta=_UNLABELLED_PENALTY / settings.sigma**2,
        sigma=settings.sigma,
        max_iter=min(settings.max_steps, _UNLABELLED_STEPS),
    )._fit(lift(means / length), sample_weight=weights)
    penalty, ridge = settings.penalty(UNLABELLED, axes.shape[1]), settings.ridge(UNLABELLED)
    coder = Coder(np.eye(axes.shape[1]), learner.components_, penalty, ridge, settings.positive)
    steps, losses = learner.n_iter_, learner.loss_curve_
    return Result(axes / length, None, coder, _UNLABELLED_LENGTH, steps, losses)
