"""The estimator that turns rows into features for a linear model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, FitTask, fit_task
from .._base.frames import as_output
from .._base.warning import warn
from .._checks import check_option
from .._data.containers import read_rows, read_weights
from .._data.rows import Rows, block_size
from .._engines.interface import Engine
from .._learner import jobs, parameters
from .._learner.estimator import SparseCodingLearner
from .._learner.wrapper import LearnerWrapper
from .._model.standard import StandardForm
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed
from .._vectors import normalised
from . import inputs, sampling
from .coder import Coder, lift, with_own_axes, with_zeros
from .judge import rms_length
from .projection import Projection, Standardiser, fit_standardiser
from .search import Data, search
from .settings import UNLABELLED, USUAL_ATOMS, Result, Settings, row_length
from .table import Table

_LEAST_WEIGHT = 1e-12  # training is in single precision
_BLOCK_WORK = 2**32  # rows × atoms³ in one call of the solver, which Ctrl-C cannot stop
_MEASURED_ROWS = 2048  # on which the features' scale and `components_` are measured
# Without labels, atoms are learned for a few steps under a penalty that makes each a typical row.
_UNLABELLED_STEPS, _UNLABELLED_PENALTY, _UNLABELLED_LENGTH = 150, 0.3, 8.0


class SparseCodingFeatures(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, LearnerWrapper
):
    """Sparse codes as features for a linear model, with atoms that are trained for its task.

    It needs no settings, and no scaler before or after it. Columns may have any units, and NaN
    means that an entry was not observed. Rows are standardised, reduced to at most 128
    coordinates, and coded by an elastic net. With ``y``, the atoms and the coordinates are trained
    to make a linear model accurate. Held-out rows choose the penalty, when to stop, and the scale
    that suits the default penalty of ``LogisticRegression`` or ``Ridge``.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        Holds the settings. None is 256 MAP atoms with `positive_code`, and batches of 128 rows;
        ``set_params(learner__n_components=64)`` changes one of these and keeps the rest.
        `n_components` is the number of features, up to 4,096. The lasso's penalty is
        ``beta * sigma**2``, on rows that are scaled to entries of about 1. By default sigma is 0.5,
        and held-out rows choose between two preset penalties; without ``y`` there is one.
        `max_iter` limits the steps of training. `positive_code`, `split_sign`, `sparse_output` and
        `batch_size` act as usual, and `fit_method` and `tol` only without ``y``. Any other setting
        is refused.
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
        What each atom responds to: the mean of the standardised training rows, weighted by its
        code, at unit length. It is for looking at, and does not rebuild rows.
    learner_ : SparseCodingLearner
        The learner that finds and checks the codes, in the reduced coordinates.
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

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        target_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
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

        Returns
        -------
        self : SparseCodingFeatures
            The fitted estimator.
        """
        with self._restored_on_error(), worker_threads():
            learner = self._new_learner()
            settings = inputs.read_settings(learner)
            check_option(
                "target_type", self.target_type, "auto", "continuous", "binary", "multiclass"
            )
            data = read_rows(self, X, reset=True, needs_sizes=True)
            weights = read_weights(1 if sample_weight is None else sample_weight, data.n_rows)
            assert weights is not None
            values, kind = np.zeros(data.n_rows), None
            if y is not None:
                values, kind = inputs.read_targets(y, self.target_type, data.n_rows)
            labels = np.unique(values, axis=0, return_inverse=True)[1]
            rows, weights = sampling.draw_rows(data, labels, weights, settings.seed)
            sample = sampling.take(data, rows)
            distinct, weights = sampling.merge_repeats(sample, labels[rows], weights)
            sample, values = sample[distinct], values[rows[distinct]]
            weights = np.maximum(weights / weights.mean(), _LEAST_WEIGHT)
            standardiser, table = fit_standardiser(sample, weights, settings.seed)
            is_open = self.target_type == "auto" and values.dtype.kind in "iuf"
            if is_open and kind == "multiclass":
                is_quantity = inputs.behave_as_quantities(values, table.times(standardiser.axes))
                kind = "continuous" if is_quantity else kind
            self.target_type_ = kind
            targets = inputs.make_targets(values, kind, weights) if kind else None

            def publish(result: Result) -> None:
                self._publish(learner, settings, standardiser, table, result)

            with fit_task(
                self, X, y, data.n_rows, max_parts=1, sample_weight=sample_weight
            ) as task:
                if targets is None:
                    _learn_unlabelled(learner, table, standardiser.axes, settings, task, publish)
                else:
                    task = task.begin_part("training")
                    with progress_bar(learner.verbose) as bar:
                        labelled = Data(table, standardiser.axes, targets)
                        publish(search(labelled, settings, bar.update))
                    task.end()
        if not self.components_.any() and standardiser.factors.any():
            warn(
                f"Every feature of a sample of the rows is zero at beta={self.learner_.beta_:.4g} "
                f"and sigma={settings.sigma:.4g}. Set a lower beta or sigma."
            )
        return self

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
        job = _EncodeFeatures(self.learner_, data.dtype, self._projection, self.scale_)
        if sparse.issparse(data.X):  # projected now, since the job would get dense blocks
            rows = self._projection(sampling.take(data, np.arange(data.n_rows)))
            data, job.project = Rows(rows), None
        n_jobs = self.learner_.n_jobs if self.n_jobs is None else self.n_jobs
        return as_output(self, data.map(job, n_jobs)[0])

    @property
    def _n_features_out(self) -> int:
        return self.learner_._n_features_out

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
        table: Table,
        result: Result,
    ) -> None:
        coder, length = result.coder, row_length(standardiser.axes.shape[1])
        self._projection = Projection(standardiser, result.axes @ coder.metric, length)
        order = np.random.default_rng(settings.seed).permutation(len(table.weights))
        part = table.part(order[:_MEASURED_ROWS])
        coordinates = part.times(result.axes)
        codes = length * coder.codes(coordinates, settings.n_jobs)
        self.learner_ = clone(learner).set_params(
            n_components=settings.n_atoms,
            dict_init=with_own_axes(coder.atoms, coder.ridge),
            fit_dict=False,
            fit_method="map",
            center=False,
            beta=coder.penalty * length / settings.sigma**2,
            sigma=settings.sigma,
            verbose=0,
        )
        self.learner_._fit(with_zeros(length * lift(coordinates @ coder.metric), settings.n_atoms))
        self.scale_ = result.length / rms_length(codes, part.weights)
        self.components_ = normalised(part.transposed_times(codes, part.weights).T)[0]
        self.n_iter_, self.loss_curve_ = result.n_steps, result.losses

    def _learner_rows(self, X: Any) -> Array:
        """`X` as `learner_` sees it, for plots."""
        data = read_rows(self, X, needs_sizes=True)
        rows = self._projection(sampling.take(data, np.arange(data.n_rows)))
        return with_zeros(rows, self.learner_.n_components_)

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_projection" not in attributes:
            return {}
        standardiser, axes, length = attributes.pop("_projection")
        return {"standardiser": standardiser._asdict(), "axes": axes, "length": length}

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            standardiser = Standardiser(**saved["standardiser"])
            self._projection = Projection(standardiser, saved["axes"], saved["length"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _learn_unlabelled(
    learner: SparseCodingLearner,
    table: Table,
    axes: Array,
    settings: Settings,
    task: FitTask,
    publish: Callable[[Result], None],
) -> None:
    coordinates = table.times(axes)
    length = rms_length(coordinates, table.weights)
    learner = clone(learner).set_params(
        n_components=settings.n_atoms,
        center=False,
        beta=_UNLABELLED_PENALTY / settings.sigma**2,
        sigma=settings.sigma,
        max_iter=min(settings.max_steps, _UNLABELLED_STEPS),
    )
    with task.handed_to(learner):
        learner._fit(lift(coordinates / length), sample_weight=table.weights)
        penalty, metric = settings.penalty(UNLABELLED, axes.shape[1]), np.eye(axes.shape[1])
        ridge = settings.ridge(UNLABELLED)
        coder = Coder(metric, learner.components_, penalty, ridge, settings.positive)
        steps, losses = learner.n_iter_, learner.loss_curve_
        publish(Result(axes / length, coder, _UNLABELLED_LENGTH, steps, losses))


class _EncodeFeatures(jobs.Encode):
    def __init__(
        self, learner: SparseCodingLearner, dtype: Any, project: Projection, scale: float
    ) -> None:
        request, flags = (
            parameters.code_request(learner),
            (learner.split_sign, learner.sparse_output),
        )
        super().__init__(learner._model(), dtype, request, *map(bool, flags))
        self.project: Projection | None = project
        self.scale = scale

    def block_rows(self, engine: Engine) -> int:
        width = len(self.project.axes) if self.project else 1
        most = max(_BLOCK_WORK // len(self.model.atoms) ** 3, 1)
        return min(super().block_rows(engine), block_size(width), most)

    def run(self, form: StandardForm, engine: Engine, rows: Array) -> tuple[Array, ...]:
        rows = with_zeros(self.project(rows) if self.project else rows, len(self.model.atoms))
        codes, trusted = super().run(form, engine, rows)
        return codes * self.scale, trusted
