"""Filling the holes of a table, as a step of a Pipeline."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, fit_task
from .._base.frames import as_output
from .._base.warning import warn
from .._checks import check_flag, check_option, draw_seed
from .._data.containers import read_container, read_rows
from .._data.placeholders import Placeholders
from .._data.rows import Rows, block_size
from .._learner import fit_warnings
from .._learner.estimator import SparseCodingLearner
from .._learner.wrapper import LearnerWrapper
from .._model.model import geometric_mean
from .._model.standard import SMALLEST_UNIT
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed
from . import filling
from .fit import TableModel, fit_table

_FEW_ENTRIES = 10  # in a column. With fewer, its intervals are too narrow.
# The learner's parameters that say nothing of which model to fit, or how.
_NOT_OF_THE_FIT = {"verbose", "n_jobs", "random_state", "wild_rows", "sparse_output", "split_sign"}
_NOT_OF_THE_FIT |= {"transform_method", "transform_n_nonzero_coefs"}


class SparseCodingImputer(
    CallbackSupportMixin, OneToOneFeatureMixin, TransformerMixin, LearnerWrapper
):
    """Fill each missing entry of a table from the other entries of its row.

    It takes the place of scikit-learn's imputers, on columns in any units. Observed entries come
    back unchanged. ``learner_.impute(X, return_std=True)`` tells how sure each filled one is.
    Nothing is learned or filled from a placeholder such as -9999, and `fit` warns of those.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        The model of the rows, which is cloned. None fits a Gaussian model, with no sparse codes
        and a sigma for each column, and chooses its size and shrinkage by hiding observed entries.
        It stands for ``SparseCodingLearner(prior="gaussian", sigma="learn_per_feature")``. A
        learner with another model or optimiser, as after setting ``learner__beta``, fits itself.
    add_indicator : bool, default=False
        Append a column of zeros and ones for each column that had missing values in `fit`.
    sample_posterior : bool, default=False
        Fill with a draw from the predictive distribution, and not with its mean. For multiple
        imputation, transform once for each of several values of `random_state`.
    min_value : float or array-like of shape (n_features,), default=-np.inf
        The least value to fill in, for all columns or for each. A pandas Series with the columns'
        names is matched by name. A mean is clipped to the bound, and a draw is repeated until it
        fits. Observed entries are never changed.
    max_value : float or array-like of shape (n_features,), default=np.inf
        The greatest value to fill in, likewise.
    keep_empty_features : bool, default=False
        Keep the columns that `fit` never observed, and fill them with 0, or with the bound nearest
        to 0 if it is out of bounds. False drops them.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the fit and the draws. Rows get independent draws, even if they are equal.
    verbose : int, default=0
        From 1 up, `fit` shows a progress bar.

    Attributes
    ----------
    learner_ : SparseCodingLearner
        The fitted model, in the table's own units, without the columns that were never observed.
    indicator_ : sklearn.impute.MissingIndicator or None
        What `add_indicator` appends, or None without it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if ``X`` had names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_sparse import SparseCodingImputer
    >>> imputer = SparseCodingImputer(random_state=0).fit(load_iris().data)
    >>> imputer.transform([[5.1, 3.5, float("nan"), 0.2]]).round(1)
    array([[5.1, 3.5, 1.5, 0.2]])
    """

    _kept: Array  # for each column, whether `fit` observed any of it
    _had_holes: Array
    _placeholders: Placeholders
    n_features_in_: int

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        add_indicator: bool = False,
        sample_posterior: bool = False,
        min_value: ArrayLike | None = -np.inf,
        max_value: ArrayLike | None = np.inf,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.add_indicator = add_indicator
        self.sample_posterior = sample_posterior
        self.min_value = min_value
        self.max_value = max_value
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> SparseCodingImputer:
        """Learn how the columns depend on each other. An error leaves an earlier fit as it was.

        Parameters
        ----------
        X : array-like or Dask array of shape (n_samples, n_features)
            The table. NaN, None, ``pd.NA`` and masked entries are missing.
        y : None
            Ignored.

        Returns
        -------
        self : SparseCodingImputer
            The fitted estimator.
        """
        with self._restored_on_error(), worker_threads():
            table, learner = self._read(X, reset=True), self._new_learner()
            self._bounds()
            self._placeholders = _find_placeholders(table, learner)
            count = partial(_count_entries, self._placeholders)
            n_holes, n_placeholders = table.fold(count, operator.add, None)
            n_observed = table.n_rows - n_holes - n_placeholders
            self._kept, self._had_holes = n_observed > 0, n_holes > 0
            if not self._kept.any():
                raise ValueError(
                    "X must have at least one observed entry, but all are missing or placeholders."
                )
            data = self._kept_columns(table, needs_sizes=True)
            with fit_task(self, X, y, table.n_rows, max_parts=1) as task:
                with task.handed_to(learner):
                    rare = self._fit_learner(learner, data, n_observed[self._kept])
                if hasattr(self, "feature_names_in_"):
                    learner.feature_names_in_ = self.feature_names_in_[self._kept]
                self.learner_ = learner
        fit_warnings.give([self._placeholders_seen(n_placeholders), rare])
        return self

    def transform(self, X: Any) -> Any:
        """Fill the missing entries.

        Columns that `fit` never observed are dropped with a warning, unless `keep_empty_features`.

        Parameters
        ----------
        X : array-like or Dask array of shape (n_samples, n_features)
            The table. Any entry may be missing, also in a column that was complete in `fit`.

        Returns
        -------
        filled : ndarray or lazy Dask array of shape (n_samples, n_features_out)
            The columns, and then the indicators under `add_indicator`. float32 if `X` is.
        """
        check_is_fitted(self)
        table, model, columns = self._read(X, reset=False), self.learner_._model(), self._columns()
        if dropped := fit_warnings.column_names(self, ~columns.is_kept):
            warn(f"Skipping features without any observed values in fit: {dropped}.")
        job = filling.FillMeans(model, table.dtype, columns)
        if self.sample_posterior:
            job = filling.FillDraws(model, table.dtype, columns, draw_seed(self.random_state))
            table = filling.numbered(table)
        return as_output(self, table.map(job, self.n_jobs or self.learner_.n_jobs)[0])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of ``X``. None takes those seen in `fit`, or ``x0`` and so on.

        Returns
        -------
        names : ndarray of str
            The columns that are kept, and then ``missingindicator_<name>`` for each indicator.
        """
        check_is_fitted(self)
        names, columns = super().get_feature_names_out(input_features), self._columns()
        indicators = [f"missingindicator_{name}" for name in names[columns.has_indicator]]
        return np.array([*names[columns.is_kept], *indicators], object)

    @property
    def indicator_(self) -> MissingIndicator | None:
        # It is built on demand, so that a saved model holds none of scikit-learn's objects.
        check_is_fitted(self)
        if not self.add_indicator:
            return None
        return MissingIndicator(error_on_new=False).fit([np.where(self._had_holes, np.nan, 0)])

    def _default_learner(self) -> SparseCodingLearner:
        return SparseCodingLearner(prior="gaussian", sigma="learn_per_feature")

    def _read(self, X: Any, reset: bool) -> Rows:
        for name in ("add_indicator", "sample_posterior", "keep_empty_features"):
            check_flag(name, getattr(self, name))
        self._check_shared_parameters()
        if sparse.issparse(X):
            raise TypeError("X must be dense, but it is a sparse matrix. Pass X.toarray().")
        return read_rows(self, X, reset=reset, needs_sizes=reset or self.sample_posterior)

    def _bounds(self) -> tuple[Array, Array]:
        names = getattr(self, "feature_names_in_", None)
        low = _read_bound("min_value", self.min_value, -np.inf, self.n_features_in_, names)
        high = _read_bound("max_value", self.max_value, np.inf, self.n_features_in_, names)
        if wrong := fit_warnings.column_names(self, ~(low < high)):
            raise ValueError(f"min_value must be below max_value, but is not in column(s) {wrong}.")
        return low, high

    def _columns(self) -> filling.Columns:
        is_kept = self._kept | bool(self.keep_empty_features)
        has_indicator = self._had_holes & bool(self.add_indicator)
        return filling.Columns(
            self._kept, is_kept, has_indicator, *self._bounds(), self._placeholders
        )

    def _kept_columns(self, table: Rows, needs_sizes: bool = False) -> Rows:
        return table if self._kept.all() else read_container(table.X[:, self._kept], needs_sizes)

    def _learner_rows(self, X: Any) -> Any:
        """`X` as `learner_` sees it, for plots."""
        return self._kept_columns(self._read(X, reset=False)).X

    def _fit_learner(
        self, learner: SparseCodingLearner, data: Rows, n_observed: Array
    ) -> Warning | None:
        """Returns the warning that the user has yet to be given."""
        if not self._is_default(learner):
            learner.fit(data.X)
            return self._rare_columns(n_observed, data.n_rows)
        placeholders = self._placeholders.of_columns(self._kept)
        with progress_bar(learner.verbose) as bar:
            found = fit_table(data, placeholders, draw_seed(learner.random_state), bar.update)
        learner.set_params(**_fixed_model(found), verbose=0)._fit(found.rows)
        if np.any(found.units != 1):
            _change_units(learner, found)
        return self._rare_columns(found.n_observed, len(found.rows))

    def _is_default(self, learner: SparseCodingLearner) -> bool:
        given, default = learner.get_params(), self._default_learner().get_params()
        return all(np.array_equal(given[n], default[n]) for n in default.keys() - _NOT_OF_THE_FIT)

    def _placeholders_seen(self, counts: Array) -> Warning | None:
        if not (names := fit_warnings.column_names(self, counts > 0)):
            return None
        return UserWarning(
            f"{counts.sum()} placeholder(s) such as -9999, in column(s) {names}, were not taken as "
            "data. They come back unchanged: replace them with NaN to have them filled. If they "
            "are real, call set_params(learner__wild_rows='keep')."
        )

    def _rare_columns(self, n_observed: Array, n_rows: int) -> Warning | None:
        """The counts are of the modelled columns, in the rows that the model was fitted to."""
        is_rare = self._kept.copy()
        is_rare[self._kept] = n_observed < min(_FEW_ENTRIES, n_rows / 2)
        if not (names := fit_warnings.column_names(self, is_rare)):
            return None
        return UserWarning(
            f"fit saw fewer than {_FEW_ENTRIES} values in column(s) {names}. What is filled in "
            "there is a rough guess, and its intervals and draws are too narrow. Drop those "
            "columns, or collect more of them."
        )

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_kept" not in attributes:
            return {}
        return {
            "kept": attributes.pop("_kept"),
            "had_holes": attributes.pop("_had_holes"),
            "placeholders": attributes.pop("_placeholders")._asdict(),
        }

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            self._kept, self._had_holes = saved["kept"], saved["had_holes"]
            self._placeholders = Placeholders(**saved["placeholders"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _find_placeholders(table: Rows, learner: SparseCodingLearner) -> Placeholders:
    check_option("learner__wild_rows", learner.wild_rows, "drop", "keep")
    if learner.wild_rows == "keep":
        return Placeholders.none(table.n_features)
    index = table.draw_anywhere(block_size(table.n_features), np.random.default_rng(0))
    return Placeholders.in_table(table, table.take(index))


def _count_entries(placeholders: Placeholders, rows: Array, weights: Array | None) -> Array:
    """Each column's holes, and its placeholders."""
    return np.sum([np.isnan(rows), placeholders.mask(rows)], axis=1)


def _fixed_model(found: TableModel) -> dict[str, Any]:
    """The parameters that leave a learner nothing to learn."""
    lengths = np.linalg.norm(found.atoms, axis=1)
    typical = np.sqrt(np.mean(lengths**2))
    return {
        "n_components": len(lengths),
        "dict_init": found.atoms / lengths[:, None],
        "fit_dict": False,
        "center": True,
        "wild_rows": "keep",  # the rows have no placeholders left
        "widths": lengths / typical,
        "beta": float(typical**-2),
        "sigma": found.sigma,
    }


def _change_units(learner: SparseCodingLearner, found: TableModel) -> None:
    """Restate a learner that was fitted in `found.units` in the table's own units."""
    atoms = found.atoms * found.units
    lengths = np.hypot.reduce(atoms, axis=1)  # their squares may underflow
    learner.mean_, learner.components_ = found.mean * found.units, atoms / lengths[:, None]
    learner.sigma_ = np.maximum(found.sigma * found.units, np.finfo(float).tiny)
    width = max(geometric_mean(learner.sigma_), SMALLEST_UNIT)
    learner.widths_, learner.beta_ = lengths / width, width**-2


def _read_bound(name: str, value: Any, default: float, n_features: int, names: Any) -> Array:
    if names is not None and hasattr(value, "iloc") and set(value.index) == set(names):
        value = value.loc[names]
    try:
        bound = np.array(default if value is None else value, dtype=float)
    except (TypeError, ValueError):
        bound = np.array(np.nan)
    if bound.shape not in ((), (n_features,)) or np.isnan(bound).any():
        raise ValueError(
            f"{name} must be a number, or {n_features} numbers, one for each column, got {value!r}."
        )
    return np.full(n_features, bound)
