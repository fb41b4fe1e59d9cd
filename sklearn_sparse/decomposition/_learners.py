"""scikit-learn's two dictionary learners: their parameters, their epochs and when they stop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._checks import (
    check_callback,
    check_count,
    check_flag,
    check_non_negative,
    check_option,
    check_verbose,
    draw_seed,
)
from .._learner.updates.record import Record
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed
from ._coder import Coding
from ._encode import FLOATS, check_features, check_positive_coding, sparse_encode
from ._objective import Objective

_UNWATCHED_STEPS = 100  # or one epoch, before a minibatch fit may stop


class _Learner(Coding):
    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_components", self.n_components, None)
        check_non_negative("alpha", self.alpha)
        check_count("max_iter", self.max_iter, least=0)
        check_non_negative("tol", self.tol)
        check_option("fit_algorithm", self.fit_algorithm, "lars", "cd")
        check_positive_coding(self.fit_algorithm, self.positive_code)
        check_flag("positive_dict", self.positive_dict)
        check_verbose(self.verbose)
        check_callback(self.callback)

    def _objective(self, seed: int) -> Objective:
        positivity = bool(self.positive_code), bool(self.positive_dict)
        return Objective(float(self.alpha), *positivity, self.n_jobs, seed)

    def _begin(self, X: Any, given: Any, is_whole: bool = True) -> tuple[Array, Objective, Array]:
        """The checked rows, the objective, and the first atoms."""
        self._check_parameters()
        rows = validate_data(self, X, dtype=FLOATS)
        atoms = None if given is None else check_array(given, dtype=FLOATS, input_name="dict_init")
        check_features(rows, rows if atoms is None else atoms)
        objective = self._objective(draw_seed(self.random_state))
        n_atoms = self.n_components or rows.shape[1]
        return rows, objective, objective.first_atoms(rows, n_atoms, atoms, is_whole)


class DictionaryLearning(_Learner):
    """Learn atoms that minimise ``|X − S B|² / 2 + alpha |S|₁``, from all rows at each step.

    Parameters
    ----------
    n_components : int, default=None
        The number of atoms. None is the number of features.
    alpha : float, default=1
        The penalty on the codes.
    max_iter : int, default=1000
        The most passes over the rows.
    tol : float, default=1e-8
        The fit stops when a pass lowers the objective by less than this share.
    fit_algorithm : {"lars", "cd"}, default="lars"
        Both are the same exact solver here. As in scikit-learn, `positive_code` needs "cd".
    code_init, dict_init : array-like, default=None
        If both are given, the fit starts from `dict_init`.
    callback : callable, default=None
        Called after every fifth pass with a dict of ``X``, ``code``, ``dictionary``, ``ii``,
        ``errors`` and ``current_cost``.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Seeds the first atoms.
    positive_code, positive_dict : bool, default=False
        Whether the codes, and the atoms, must be non-negative.
    transform_algorithm, transform_n_nonzero_coefs, transform_alpha, transform_max_iter : optional
        As in `SparseCoder`. A `transform_alpha` of None is `alpha`.
    split_sign, n_jobs : optional
        As in `SparseCoder`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    error_ : list of float
        The objective after each pass. It never rises.
    n_iter_ : int
        The number of passes.

    Examples
    --------
    >>> from sklearn_sparse.decomposition import DictionaryLearning
    >>> DictionaryLearning(1, random_state=0).fit([[3, 4], [6, 8]]).components_.round(2)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        tol: float = 1e-8,
        fit_algorithm: str = "lars",
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        n_jobs: int | None = None,
        code_init: ArrayLike | None = None,
        dict_init: ArrayLike | None = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        verbose: int = False,
        split_sign: bool = False,
        random_state: Seed = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
    ) -> None:
        self._keep(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> DictionaryLearning:
        """Learn the atoms from the rows of `X`."""
        self._fit(X)
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Array:
        """Learn the atoms, and return the lasso codes of the objective, as scikit-learn does."""
        return self._lasso(self._fit(X), self.components_)

    def _lasso(self, X: Array, atoms: Array) -> Array:
        options = {"alpha": self.alpha, "positive": self.positive_code, "n_jobs": self.n_jobs}
        return sparse_encode(X, atoms, **options)

    def _fit(self, X: Any) -> Array:
        """Returns the checked rows."""
        with self._restored_on_error(), worker_threads(), progress_bar(self.verbose) as bar:
            X, objective, first = self._begin(X, None if self.code_init is None else self.dict_init)
            atoms, record, errors = objective.feasible(first), Record.blank(len(first)), []
            (batch, cost), gain = objective.measure(atoms, X), 0.0
            for step in range(self.max_iter):
                # A move that went too far is tried again, held back by the inertia that it left.
                moved, record = objective.move(atoms, batch, record, float(gain >= 0), step)
                new_batch, new_cost = objective.measure(moved, X)
                if (gain := cost - new_cost) >= 0:
                    atoms, batch, cost = moved, new_batch, new_cost
                errors.append(cost)
                bar.update()
                if step and abs(gain) <= self.tol * cost:
                    break
                if self.callback is not None and step % 5 == 0:
                    model = {"X": X, "code": self._lasso(X, atoms), "dictionary": atoms}
                    self.callback(model | {"ii": step, "errors": errors, "current_cost": cost})
        self.components_ = (atoms if errors else first).astype(X.dtype)
        self.error_, self.n_iter_ = errors, len(errors)
        return X


class MiniBatchDictionaryLearning(_Learner):
    """Learn atoms that minimise ``|X − S B|² / 2 + alpha |S|₁``, from a few rows at each step.

    Parameters
    ----------
    max_iter : int, default=1000
        The most passes over the rows.
    batch_size : int, default=256
        The rows of one step of `fit`.
    shuffle : bool, default=True
        Whether `fit` puts the rows in a random order first.
    dict_init : array-like of shape (n_components, n_features), default=None
        The first atoms. Any that are missing are drawn from the rows.
    callback : callable, default=None
        Called after each step of `fit` with a dict of ``self``, ``X``, ``X_batch``,
        ``dictionary``, ``i``, ``n_steps`` and ``batch_cost``.
    tol : float, default=1e-3
        `fit` stops when a step's change of the atoms, over their number, has at most this norm.
    max_no_improvement : int or None, default=10
        `fit` stops after this many steps without a new low of the smoothed objective.
    n_components, alpha, fit_algorithm, verbose, random_state : optional
        As in `DictionaryLearning`.
    positive_code, positive_dict, split_sign, n_jobs : optional
        Likewise.
    transform_algorithm, transform_n_nonzero_coefs, transform_alpha, transform_max_iter : optional
        Likewise.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    n_iter_, n_steps_ : int
        The number of passes that `fit` began, and of steps so far.

    Examples
    --------
    >>> from sklearn_sparse.decomposition import MiniBatchDictionaryLearning
    >>> MiniBatchDictionaryLearning(3, random_state=0).partial_fit([[3, 4], [8, 6]]).n_steps_
    1
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        dict_init: ArrayLike | None = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: int = False,
        split_sign: bool = False,
        random_state: Seed = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("batch_size", self.batch_size)
        check_flag("shuffle", self.shuffle)
        check_count("max_no_improvement", self.max_no_improvement, None, least=0)

    def fit(self, X: Any, y: Any = None) -> MiniBatchDictionaryLearning:
        """Learn the atoms from the rows of `X`."""
        with self._restored_on_error(), worker_threads(), progress_bar(self.verbose) as bar:
            X, objective, first = self._begin(X, self.dict_init)
            atoms, record = objective.feasible(first), Record.blank(len(first))
            order, size = np.arange(len(X)), min(self.batch_size, len(X))
            if self.shuffle:
                np.random.default_rng(objective.seed).shuffle(order)
            batches, done = np.split(order, range(size, len(X), size)), 0
            n_steps, costs = self.max_iter * len(batches), _SmoothedCost()
            for step in range(n_steps):
                rows, before, done = X[batches[step % len(batches)]], atoms, step + 1
                atoms, record, cost = _learn(objective, rows, atoms, record, step)
                bar.update()
                if done > min(_UNWATCHED_STEPS, len(X) / len(rows)):
                    costs.add(cost, len(rows) / (len(X) + 1))
                    is_still = self.tol and np.linalg.norm(atoms - before) <= self.tol * len(atoms)
                    if is_still or costs.is_stale(self.max_no_improvement):
                        break
                if self.callback is not None:
                    model = {"self": self, "X": X, "X_batch": rows, "dictionary": atoms}
                    self.callback(model | {"i": step, "n_steps": n_steps, "batch_cost": cost})
        self._publish((atoms if done else first).astype(X.dtype), record, objective.seed, done)
        self.n_iter_ = -(-done // len(batches))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> MiniBatchDictionaryLearning:
        """Take one step, with all the rows of `X` as its batch."""
        with self._restored_on_error(), worker_threads():
            if hasattr(self, "_record"):
                self._check_parameters()
                X, atoms = validate_data(self, X, dtype=FLOATS, reset=False), self.components_
                objective, record = self._objective(self._seed), Record(*self._record)
                step, dtype = self.n_steps_, atoms.dtype
            else:
                X, objective, atoms = self._begin(X, self.dict_init, is_whole=False)
                record, step, dtype = Record.blank(len(atoms)), 0, X.dtype
            atoms, record, _ = _learn(objective, X, objective.feasible(atoms), record, step)
        self._publish(atoms.astype(dtype), record, objective.seed, step + 1)
        return self

    def _publish(self, atoms: Array, record: Record, seed: int, n_steps: int) -> None:
        self.components_, self.n_steps_ = atoms, n_steps
        self._record, self._seed = np.array(record), seed


def _learn(
    objective: Objective, rows: Array, atoms: Array, record: Record, step: int
) -> tuple[Array, Record, float]:
    """A step in which each batch counts in proportion to its number. Also gives a row's cost."""
    batch, cost = objective.measure(atoms, rows)
    return *objective.move(atoms, batch, record, 1 / (step + 1), step), cost / len(rows)


class _SmoothedCost:
    """A moving average of the batches' costs, and the steps since it was at its lowest."""

    average, lowest, n_stale = np.nan, np.inf, 0

    def add(self, cost: float, weight: float) -> None:
        is_first = self.lowest == np.inf
        self.average = cost if is_first else self.average + weight * (cost - self.average)
        self.n_stale = 0 if self.average < self.lowest else self.n_stale + 1
        self.lowest = min(self.lowest, self.average)

    def is_stale(self, patience: int | None) -> bool:
        return patience is not None and self.n_stale >= patience
