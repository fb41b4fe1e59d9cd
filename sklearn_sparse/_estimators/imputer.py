"""Filling the holes of a table, as a step of a Pipeline."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from .._checks import check_flag, draw_seed
from .._data.containers import is_dask, read_container, read_rows
from .._data.rows import Rows
from .._data.text import refuse_text
from .._engines.gaussian import MAX_FEATURES
from .._parallel import worker_threads
from .._tables.fit import TableModel, fit_table
from .._types import Array, Seed
from . import fit_warnings, jobs
from .callbacks import CallbackSupportMixin, fit_task
from .frames import as_output
from .learner import SparseCodingLearner
from .wrapper import LearnerWrapper

_WIDE_TABLE_ATOMS = 32  # for a table that is too wide for its covariance to be formed


class SparseCodingImputer(
    CallbackSupportMixin, OneToOneFeatureMixin, TransformerMixin, LearnerWrapper
):
    """Fill each missing entry of a table from the other entries of its row.

    It takes the place of scikit-learn's imputers, on columns in any units. Observed entries come
    back unchanged. ``learner_.impute(X, return_std=True)`` tells how sure each filled one is.

    Parameters
    ----------
    learner : SparseCodingLearner, default=None
        The model of the rows, which is cloned. None fits one with the Gaussian prior and a sigma
        for each column, and chooses its size and its shrinkage by hiding observed entries.
        Setting ``learner__beta`` or the like on None starts from
        ``SparseCodingLearner(prior="gaussian", sigma="learn_per_feature")``.
    add_indicator : bool, default=False
        Append a column of zeros and ones for each column that had holes in `fit`.
    sample_posterior : bool, default=False
        Fill with a draw from the predictive distribution, and not with its mean. For multiple
        imputation, transform once for each of several values of `random_state`.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the fit and the draws. Within one call, equal rows get equal draws.
    verbose : int, default=0
        From 1 up, `fit` shows a progress bar.

    Attributes
    ----------
    learner_ : SparseCodingLearner
        The fitted model, in the table's own units, without the columns that were dropped.
    indicator_ : sklearn.impute.MissingIndicator or None
        What `add_indicator` appends, or None without it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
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

    def __init__(
        self,
        learner: SparseCodingLearner | None = None,
        *,
        add_indicator: bool = False,
        sample_posterior: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.learner = learner
        self.add_indicator = add_indicator
        self.sample_posterior = sample_posterior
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
            n_observed = table.fold(_count_observed, operator.add, None)
            self._kept, self._had_holes = n_observed > 0, n_observed < table.n_rows
            if not self._kept.any():
                raise ValueError("X must have at least one observed entry, but all are missing.")
            data = self._kept_columns(table, needs_sizes=True)
            with fit_task(self, X, y, table.n_rows, max_parts=1) as task:
                with task.handed_to(learner):
                    n_wild = self._fit_learner(learner, data)
                if hasattr(self, "feature_names_in_"):
                    learner.feature_names_in_ = self.feature_names_in_[self._kept]
                self.learner_ = learner
        fit_warnings.give([fit_warnings.wild_rows(n_wild)])
        return self

    def transform(self, X: Any) -> Any:
        """Fill the holes. Columns that `fit` never observed are dropped, with a warning.

        Parameters
        ----------
        X : array-like or Dask array of shape (n_samples, n_features)
            The table. Any entry may be missing, also in a column that had no holes in `fit`.

        Returns
        -------
        filled : ndarray or lazy Dask array of shape (n_samples, n_features_out)
            The columns, and then the indicators under `add_indicator`. float32 if `X` is.
        """
        check_is_fitted(self)
        table, model = self._read(X, reset=False), self.learner_._model()
        if dropped := fit_warnings.column_names(self, ~self._kept):
            warnings.warn(
                f"Skipping features without any observed values in fit: {dropped}.", stacklevel=3
            )
        job = (
            jobs.DrawHoles(model, table.dtype, draw_seed(self.random_state))
            if self.sample_posterior
            else jobs.Impute(model, table.dtype)
        )
        filled = self._kept_columns(table).map(job, self.n_jobs or self.learner_.n_jobs)[0]
        if self.add_indicator and self._had_holes.any():
            indicators = np.isnan(table.X[:, self._had_holes]).astype(table.dtype)
            filled = np.concatenate([filled, indicators], axis=1)
        return as_output(self, filled)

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
        names = super().get_feature_names_out(input_features)
        marked = names[self._had_holes & bool(self.add_indicator)]
        return np.array([*names[self._kept], *(f"missingindicator_{n}" for n in marked)], object)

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
        check_flag("add_indicator", self.add_indicator)
        check_flag("sample_posterior", self.sample_posterior)
        self._check_shared_parameters()
        if sparse.issparse(X):
            raise TypeError("X must be dense, but it is a sparse matrix. Pass X.toarray().")
        try:
            return read_rows(self, X, reset=reset, needs_sizes=reset)
        except (TypeError, ValueError):
            if not is_dask(X):
                refuse_text(X)
            raise

    def _kept_columns(self, table: Rows, needs_sizes: bool = False) -> Rows:
        return table if self._kept.all() else read_container(table.X[:, self._kept], needs_sizes)

    def _learner_rows(self, X: Any) -> Any:
        """`X` as `learner_` sees it, for plots."""
        return self._kept_columns(self._read(X, reset=False)).X

    def _fit_learner(self, learner: SparseCodingLearner, data: Rows) -> int:
        """Returns how many wild rows the user has yet to be told of."""
        if self.learner is not None:
            learner.fit(data.X)
            return 0
        if data.n_features > MAX_FEATURES:
            learner.set_params(n_components=min(_WIDE_TABLE_ATOMS, data.n_rows // 4 + 1))
            self._fit_wrapped(learner, data.X)
            return learner._state.n_wild
        with tqdm(desc="fit", unit=" steps", disable=not self.verbose) as bar:
            found = fit_table(data, draw_seed(learner.random_state), bar.update)
        self._fit_wrapped(learner.set_params(**_fixed_model(found), verbose=0), found.rows)
        learner.mean_ = found.mean  # it allows for outliers, which the rows' own mean does not
        return found.n_wild

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_kept" not in attributes:
            return {}
        return {"kept": attributes.pop("_kept"), "had_holes": attributes.pop("_had_holes")}

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            self._kept, self._had_holes = saved["kept"], saved["had_holes"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _count_observed(rows: Array, weights: Array | None) -> Array:
    return np.sum(~np.isnan(rows), axis=0)


def _fixed_model(found: TableModel) -> dict[str, Any]:
    """The parameters that leave a learner nothing to learn."""
    lengths = np.linalg.norm(found.atoms, axis=1)
    typical = np.sqrt(np.mean(lengths**2))
    return {
        "n_components": len(lengths),
        "dict_init": found.atoms / lengths[:, None],
        "fit_dict": False,
        "widths": lengths / typical,
        "beta": float(typical**-2),
        "sigma": found.sigma,
    }
