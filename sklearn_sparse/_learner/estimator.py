"""The sparse coding estimator."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, callback_metadata, fit_task
from .._base.estimator import Estimator
from .._base.frames import as_output
from .._checks import check_count, check_flag, draw_seed
from .._data.containers import is_dask, read_container, read_rows, read_weights
from .._data.rows import NO_ROWS, Rows
from .._data.weights import weights_and_unit
from .._model.gains import GainPrior
from .._model.model import Model
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed
from ..priors import Prior, SpikeAndSlab
from ..priors._spike_slab import SpikeSlabDensity, make_density
from . import engine_cache, fit_warnings, jobs, monitor, parameters, saved_state, trainer, usage
from .fixed_atoms import published_model
from .plan import Plan
from .starting.survey import survey
from .state import State
from .stream import has_begun, stream, without_backlog

_ALL_WILD = (
    "Every row of X holds a placeholder such as -9999. Replace those with NaN, or set "
    "wild_rows='keep' if they are real."
)


def _has_spike(estimator: Any) -> bool:
    prior = getattr(estimator, "prior_", estimator.prior)
    if isinstance(prior, SpikeAndSlab) or (isinstance(prior, str) and prior == "spike_and_slab"):
        return True
    raise AttributeError(f"support_proba needs prior='spike_and_slab', got {prior!r}.")


class SparseCodingLearner(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator
):
    """Sparse coding with a likelihood.

    The model is ``x = s @ components_ + mean_ + noise``, with Gaussian noise of deviation
    `sigma` and the prior ``exp(-beta * S(s))`` on each code. `fit` minimises the cross-entropy
    between the data and the model, with the codes integrated out, so `score` can compare
    models without labels. NaN in ``X`` means that an entry was not observed.

    Parameters
    ----------
    n_components : int, default=None
        The number of atoms. None takes the rows of `dict_init`, or else the number of features.
        With over 4,096 features it must be given. Over 16,384 atoms need the Laplace or the
        spike-and-slab prior, and at least four atoms for each feature.
    prior : str or Prior, default="laplace"
        The shape ``S``: "laplace", "cauchy", "pareto", "logcosh", "generalized_gaussian",
        "gaussian", "spike_and_slab", or an object from `sklearn_sparse.priors`.
    beta : float or "learn", default="learn"
        The prior's steepness. "learn" maximises the marginal likelihood. Under spike and slab it
        is the log odds against an atom being active, and "learn" gives each atom its own rate.
    sigma : float, array-like of shape (n_features,) or str, default="scale"
        The noise's standard deviation, in the data's units. "scale" is 3.5% of a typical
        row's distance from the mean, and at most half the RMS of the centred entries. "learn"
        maximises the marginal likelihood, down to a thousandth of that RMS. "scale_per_feature"
        and "learn_per_feature" do the same in each column's own units.
    widths : {"auto", "learn", "equal"} or array-like of shape (n_components,), default="auto"
        The width of each atom's prior, ``exp(-beta * S(s / width))``. "auto" learns them, unless
        `beta` is a number, `fit_method` is "map", no atom is learned or the prior is Gaussian.
        Under the Laplace prior, an atom's lasso penalty is ``beta_ * sigma_**2`` over its width.
    gains : {"equal", "learn"}, default="equal"
        "learn" multiplies each row's codes and noise by a gain of its own, which has a learned
        prior and is integrated out. It suits rows that are loud or quiet as a whole. `beta`,
        `sigma` and `widths` then describe a typical row, whose gain is 1.
    fit_method : {"marginal", "map"}, default="marginal"
        What the atoms minimise: the cross-entropy, or the classic objective at the MAP codes.
        "marginal" starts from a lasso's atoms. The more there are for each feature, the less the
        likelihood says of them, and the nearer they stay. With over four Laplace atoms for
        each feature it cannot tell them apart. A lasso then learns them, and the likelihood only
        beta, sigma and the widths.
    transform_method : {"map", "refit", "mean", "omp"}, default="map"
        Whether `transform` gives the posterior's mode, its mean, or the greedy codes of
        orthogonal matching pursuit, which ignore the prior. "refit" fits the atoms that the mode
        uses by least squares, so that their codes are not shrunk. It needs exact zeros: a prior
        with a kink, spike and slab, or `positive_code`.
    transform_n_nonzero_coefs : int, default=None
        The most atoms that "omp" gives a row. None adds atoms until the RMS of the residual is
        at most sigma.
    sparse_output : bool, default=False
        Make `transform` give a CSR matrix. The codes are never dense as a whole.
    center : bool or "auto", default="auto"
        Whether to subtract the feature means. "auto" does unless `positive_code` or
        `positive_dict` is set, or no atom is learned.
    positive_code : bool, default=False
        Use the one-sided prior, so that no code is negative.
    positive_dict : bool, default=False
        Keep the atoms' entries from being negative.
    split_sign : bool, default=False
        Make `transform` give ``[max(s, 0), max(-s, 0)]``, which suits linear classifiers.
    dict_init : array-like of shape (n_components, n_features), default=None
        The atoms to start from. None starts from rows of the data.
    fit_dict : bool or array-like of bool of shape (n_components,), default=True
        Whether to learn the atoms, or each atom. One with False stays as in `dict_init`, length
        included, in the precision of ``X``. So its code is an amount of that very row. A free
        atom whose row is zero starts from the data, and has unit length: unless widths are
        learned, the prior favours whichever atoms are longer.
    prune : bool, default=False
        Make `n_components` an upper bound: `fit` removes unused and duplicate atoms. It needs
        the spike-and-slab prior. `partial_fit` keeps the count that it finds. A fixed atom is
        never removed, and the atoms keep their order.
    wild_rows : {"drop", "keep"}, default="drop"
        "drop" leaves rows that hold a placeholder, such as -9999, out of the fit, with a warning.
        It keeps all others, but lets no few very long ones set the mean or the scale. "keep"
        takes every row as it is, once the first atoms are found.
    max_iter : int, default=3000
        The most minibatch steps that one call of `fit` takes, both stages together.
    batch_size : int or "auto", default="auto"
        The rows in one step. "auto" takes 256 to 4,096, by the model's size and the stage.
    tol : float, default=0.1
        Learning slows, and at last stops, when a run of steps improves by less than `tol` times
        the sampling error of the fit. Smaller is slower and more thorough.
    warm_start : bool, default=False
        Make `fit` continue from the previous fit.
    callback : callable, default=None
        Called with the estimator, which is then usable, after every step of `fit`. A true
        result stops the fit. From scikit-learn 1.9 on, ``set_callbacks`` works as well.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the first atoms and the batches. Only fitting is random.
    verbose : int, default=0
        From 1 up, `fit` shows a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms. Learned ones have unit norm.
    mean_ : ndarray of shape (n_features,)
        The feature means, or zeros when the data is not centred. A very long row counts as one of
        ordinary length. Under learned gains each row counts by its inverse squared gain.
    beta_ : float
        The steepness in use.
    sigma_ : float or ndarray of shape (n_features,)
        The noise's standard deviation in use. It is an array if the noise is per feature.
    widths_ : ndarray of shape (n_components,)
        The widths in use. Learned ones have an RMS of 1. Under noise per feature they also hold
        the factor that gives the atoms unit norm. Beside free atoms, a fixed one's is divided by
        its length.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each atom's share of the variance of the training rows, or of a sample of 4,096 of them.
        The shares add up to the variance explained. `partial_fit` keeps a moving average, and
        they are NaN until `fit` has ended. Rows are first divided by their gains.
    activity_ : ndarray of shape (n_components,)
        The probability that each atom is active. Only under spike and slab, where `beta_` is the
        log odds against its mean.
    prior_ : Prior
        The shape in use, with a number for its scale.
    n_components_ : int
        The number of atoms.
    n_iter_ : int
        The steps taken, counting those of the fits that this one continued.
    converged_ : bool
        Whether learning met `tol`.
    loss_curve_ : list of float
        The objective of `fit_method` in nats per row, on a fixed sample of at most 256 training
        rows: before every tenth step, and at the end of `fit`. `partial_fit` measures it on the
        batch that it is about to learn from.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if ``X`` had names.

    See Also
    --------
    ais_log_likelihood : A slow and exact audit of `score_samples`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_sparse import SparseCodingLearner
    >>> X = load_digits().data
    >>> model = SparseCodingLearner(32, random_state=0).fit(X)
    >>> codes = model.transform(X)
    >>> codes.shape
    (1797, 32)
    >>> bool((codes == 0).mean() > 0.1)
    True
    >>> model.inverse_transform(codes).shape
    (1797, 64)
    """

    components_: Array
    mean_: Array
    beta_: float
    sigma_: Any
    widths_: Array
    activity_: Array
    explained_variance_ratio_: Array
    prior_: Prior
    n_components_: int
    n_iter_: int
    converged_: bool
    loss_curve_: list[float]
    _gains: GainPrior | None  # as published: the state of a saved stream may be a step ahead
    _positive_code: bool
    _weight_unit: float

    # A program that routes weights to a later step of a Pipeline need not know that we take them.
    __metadata_request__fit = {"sample_weight": False}
    __metadata_request__partial_fit = {"sample_weight": False}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        prior: str | Prior = "laplace",
        beta: float | str = "learn",
        sigma: float | str | ArrayLike = "scale",
        widths: str | ArrayLike = "auto",
        gains: str = "equal",
        fit_method: str = "marginal",
        transform_method: str = "map",
        transform_n_nonzero_coefs: int | None = None,
        sparse_output: bool = False,
        center: bool | str = "auto",
        positive_code: bool = False,
        positive_dict: bool = False,
        split_sign: bool = False,
        dict_init: ArrayLike | None = None,
        fit_dict: bool | ArrayLike = True,
        prune: bool = False,
        wild_rows: str = "drop",
        max_iter: int = 3000,
        batch_size: int | str = "auto",
        tol: float = 0.1,
        warm_start: bool = False,
        callback: Callable[[SparseCodingLearner], Any] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.prior = prior
        self.beta = beta
        self.sigma = sigma
        self.widths = widths
        self.gains = gains
        self.fit_method = fit_method
        self.transform_method = transform_method
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.sparse_output = sparse_output
        self.center = center
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.split_sign = split_sign
        self.dict_init = dict_init
        self.fit_dict = fit_dict
        self.prune = prune
        self.wild_rows = wild_rows
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.tol = tol
        self.warm_start = warm_start
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, **params: Any
    ) -> SparseCodingLearner:
        """Learn the atoms, and whichever of beta, sigma and the prior's scale are "learn".

        An error leaves an earlier fit as it was. Ctrl-C keeps the steps taken so far and then
        raises KeyboardInterrupt as usual. Rows that hold a placeholder are left out with a
        warning: see `wild_rows`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows. They are read in batches, so a memory map is never copied.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows count in proportion to their weights. Zero removes a row.
        **params : dict
            Metadata that callbacks ask for, such as ``X_val`` for a ``ScoringMonitor``. It needs
            scikit-learn 1.10 or later, with metadata routing enabled.

        Returns
        -------
        self : SparseCodingLearner
            The fitted estimator.
        """
        fit_warnings.give(self._fit(X, y, sample_weight, callback_metadata(self, params)))
        return self

    def _fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, metadata: Any = None
    ) -> list[Warning]:
        """Fit, and return the warnings, so that a wrapper can choose which ones to give."""
        continues = self.warm_start is True or self.warm_start is np.True_
        previous = getattr(self, "_state", None) if continues else None
        with self._restored_on_error(), worker_threads(), ExitStack() as stack:
            source, plan = self._read(X, previous, streaming=False, needs_sizes=True)
            weights, self._weight_unit = weights_and_unit(sample_weight, source.n_rows)
            surveyed = survey(source, weights, plan)
            if not surveyed.moments.n_rows:
                raise ValueError(_ALL_WILD)
            if columns := fit_warnings.column_names(self, surveyed.moments.counts == 0):
                raise ValueError(f"X has nothing observed in column(s) {columns}. Drop them.")
            data = surveyed.rows
            state = trainer.begin(plan, surveyed, draw_seed(self.random_state), previous)
            self._check_model(state, plan)
            watched, stopped = monitor.draw_rows(state, data, plan.marginal), False
            task = stack.enter_context(
                fit_task(self, X, y, source.n_rows, self.max_iter, metadata, sample_weight)
            )
            steps = trainer.fit(state, plan, data, watched, self.max_iter)
            with progress_bar(self.verbose) as bar:
                for _ in range(self.max_iter):
                    if state.converged or stopped:
                        break
                    step, state = task.begin_part("step"), next(steps)
                    self._publish(state, plan, data.dtype)
                    bar.set_postfix(stage=state.stage.name, loss=state.losses[-1], refresh=False)
                    bar.update()
                    stopped = step.end() | bool(self.callback is not None and self.callback(self))
            used = usage.measure(state, data, plan.code_request, plan.n_jobs)
            self._publish(
                replace(state, explained_variance=used.explained_variance), plan, data.dtype
            )
            self.loss_curve_.append(monitor.loss(state, watched, plan.marginal))
        is_cut_short = not (state.converged or stopped)
        zero_codes = fit_warnings.zero_codes(state, used)
        found = [
            fit_warnings.wild_rows(state.n_wild),
            fit_warnings.mixed_units(self, state, plan.noise),
            fit_warnings.noise_at_floor(self, state, plan.noise),
            zero_codes or fit_warnings.unused_atoms(state, used),
            fit_warnings.unconverged(self.max_iter) if is_cut_short and not zero_codes else None,
        ]
        return list(filter(None, found))

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> SparseCodingLearner:
        """Learn from the next rows of a stream, with one step for each `batch_size` rows.

        Rows short of a full batch are kept until the next call, so the result does not depend
        on how the stream is cut. A saved copy learns from them at once, and holds none.
        The rows should come in no particular order.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            Any number of rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows count in proportion to their weights. Zero removes a row.

        Returns
        -------
        self : SparseCodingLearner
            The estimator, usable from the first call on.
        """
        previous = getattr(self, "_state", None)
        with self._restored_on_error(), worker_threads():
            data, plan = self._read(
                X, previous, streaming=True, needs_sizes=sample_weight is not None
            )
            unit = None if previous is None else self._weight_unit
            weights, self._weight_unit = weights_and_unit(sample_weight, data.n_rows, unit)
            dtype = data.dtype if previous is None else self.components_.dtype
            seed = draw_seed(self.random_state) if previous is None else previous.seed
            state, recent = None, np.zeros((0, data.n_features))
            for new, rows in stream(previous, plan, data, weights, seed):
                if state is None:
                    self._check_model(new, plan)
                state, recent = new, np.vstack([recent, rows])[-256:]
                self._publish(state, plan, dtype)
            if state is None:
                raise ValueError(_ALL_WILD if data.n_rows > 0 else NO_ROWS)
            if state.step == (previous.step if previous else 0):
                return self
            used = usage.measure(state, Rows(recent), plan.code_request, plan.n_jobs)
        n_wild_before = previous.n_wild if previous and has_begun(previous) else 0
        fit_warnings.give(
            [
                fit_warnings.unseen_columns(self, state),
                fit_warnings.wild_rows(state.n_wild - n_wild_before),
                fit_warnings.mixed_units(self, state, plan.noise),
                fit_warnings.noise_at_floor(self, state, plan.noise),
                fit_warnings.zero_codes(state, used) if len(recent) >= 64 else None,
            ]
        )
        return self

    def transform(self, X: Any) -> Any:
        """Infer the codes. MAP codes are checked for optimality, row by row.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        codes : ndarray or lazy Dask array of shape (n_samples, n_components)
            Twice as wide under `split_sign`. float32 if `X` is. CSR under `sparse_output`.
        """
        data = self._rows(X)
        parameters.check_transform(self)
        request, model = parameters.code_request(self), self._model()
        parameters.check_refit(request, model.density)
        job = jobs.Encode(
            model, data.dtype, request, bool(self.split_sign), bool(self.sparse_output)
        )
        return as_output(self, data.map(job, self.n_jobs)[0])

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild rows from their codes.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_components)
            Codes as `transform` gives them, so twice as wide under `split_sign`.

        Returns
        -------
        rows : ndarray or lazy Dask array of shape (n_samples, n_features)
            ``codes @ components_ + mean_``.
        """
        check_is_fitted(self)
        X = read_container(X).X
        if not is_dask(X):
            X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")
        if X.shape[1] != self._n_features_out:
            raise ValueError(
                f"X must have {self._n_features_out} columns of codes, got {X.shape[1]}."
            )
        atoms = (
            np.vstack([self.components_, -self.components_])
            if self.split_sign
            else self.components_
        )
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        rebuild = partial(jobs.rebuild, atoms.astype(dtype), self.mean_.astype(dtype))
        if is_dask(X):
            chunks = X.chunks[0], (atoms.shape[1],)
            return X.map_blocks(rebuild, chunks=chunks, meta=np.empty((0, 0), dtype))
        return rebuild(X)

    def score_samples(self, X: Any) -> Any:
        """Compute each row's log-likelihood, with its codes integrated out.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows. Missing entries are integrated out too.

        Returns
        -------
        log_likelihood : ndarray or lazy Dask array of shape (n_samples,)
            ``log P(x)`` in nats, by expectation propagation, or by annealing under spike and
            slab. A large dictionary uses quicker approximations. The same row always gets the
            same value.
        """
        return self._rows(X).map(jobs.Score(self._model()), self.n_jobs)[0]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the mean log-likelihood, which is minus the cross-entropy.

        Scores compare only between models that see identically preprocessed rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the mean.

        Returns
        -------
        score : float
            In nats per row. Higher is better.
        """
        scores = np.asarray(self.score_samples(X))
        if not len(scores):
            raise ValueError(NO_ROWS)
        return float(np.average(scores, weights=read_weights(sample_weight, len(scores))))

    def posterior(self, X: Any) -> tuple[Any, Any]:
        """Compute the posterior mean and standard deviation of every code.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows. One with nothing observed gets the prior.

        Returns
        -------
        mean : ndarray or lazy Dask array of shape (n_samples, n_components)
            The means. `split_sign` does not apply.
        std : ndarray or lazy Dask array of shape (n_samples, n_components)
            The standard deviations.
        """
        data = self._rows(X)
        mean, std = data.map(jobs.Summarise(self._model(), data.dtype), self.n_jobs)
        return mean, std

    def row_gains(self, X: Any) -> Any:
        """Estimate each row's gain. `transform` scales the row's noise and its prior by it.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        gains : ndarray or lazy Dask array of shape (n_samples,)
            Near the posterior's geometric mean, and scaled so that a typical training row has 1.
            None is below 1e-4. All are 1 under ``gains="equal"``.
        """
        return self._rows(X).map(jobs.RowGains(self._model()), self.n_jobs)[0]

    @available_if(_has_spike)
    def support_proba(self, X: Any) -> Any:
        """Compute the posterior probability that each atom is active. Spike and slab only.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray or lazy Dask array of shape (n_samples, n_components)
            `split_sign` does not apply.
        """
        data = self._rows(X)
        return data.map(jobs.SupportChances(self._model(), data.dtype), self.n_jobs)[0]

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """Replace each NaN by its posterior mean.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the uncertainty of each entry too.

        Returns
        -------
        rows : ndarray or lazy Dask array of shape (n_samples, n_features)
            A copy of `X` without holes. Observed entries are unchanged.
        std : ndarray or lazy Dask array of shape (n_samples, n_features)
            Only if `return_std`: the predictive standard deviation, noise included, in the units
            of `X`. It is 0 where an entry is observed.
        """
        check_flag("return_std", return_std)
        data = self._rows(X)
        found = data.map(jobs.Impute(self._model(), data.dtype, bool(return_std)), self.n_jobs)
        return tuple(found) if return_std else found[0]

    def sample(self, n_samples: int, random_state: Seed = None) -> tuple[Array, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int
            How many.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, noise included.
        S : ndarray of shape (n_samples, n_components)
            Their codes. `split_sign` does not apply.
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples)
        rows, codes = self._model().sample(
            n_samples, np.random.default_rng(draw_seed(random_state))
        )
        return rows.astype(self.mean_.dtype), codes.astype(self.mean_.dtype)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of str
            ``sparsecodinglearner0`` and so on, ending in ``_pos`` or ``_neg`` under `split_sign`.
        """
        check_is_fitted(self)
        names = super().get_feature_names_out(input_features)[: self.n_components_]
        return np.concatenate([names + "_pos", names + "_neg"]) if self.split_sign else names

    def set_params(self, **params: Any) -> SparseCodingLearner:
        """Set parameters. A nested one, such as ``prior__scale``, also works on a prior's name.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self : SparseCodingLearner
            The estimator.
        """
        if any(name.startswith("prior__") for name in params):
            params["prior"] = parameters.read_prior(params.get("prior", self.prior))
        return super().set_params(**params)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ * (2 if self.split_sign else 1)

    def _model(self) -> Model:
        activity = getattr(self, "activity_", None)
        density = make_density(self.prior_, self.beta_, self._positive_code, activity)
        mean, gains = self.mean_.astype(float), self._gains
        view = Model(self.components_, density, self.sigma_, mean, self.widths_, gains)
        return engine_cache.own_copy(self, view)

    def _rows(self, X: Any, needs_sizes: bool = False) -> Rows:
        check_is_fitted(self)
        parameters.check_outputs(self)
        return read_rows(self, X, needs_sizes=needs_sizes)

    def _read(
        self, X: Any, previous: State | None, streaming: bool, needs_sizes: bool
    ) -> tuple[Rows, Plan]:
        data = read_rows(self, X, reset=previous is None, needs_sizes=needs_sizes)
        plan = parameters.make_plan(self, data, streaming)
        n_before = plan.n_atoms if previous is None else len(previous.atoms)
        if n_before > plan.n_atoms or (n_before < plan.n_atoms and not plan.prune):
            raise ValueError(
                f"n_components must stay {n_before} to continue a fit, got "
                f"{plan.n_atoms}. To start again, call fit with warm_start=False."
            )
        if previous is not None and n_before < plan.n_atoms:
            parameters.check_fixed_atoms_remain(plan, previous.origins)
        return data, plan

    def _check_model(self, state: State, plan: Plan) -> None:
        parameters.check_magnitude(state.moments, plan.noise.per_feature)
        needs_posterior = (
            plan.marginal or plan.learns.hyperparameters or self.transform_method == "mean"
        )
        parameters.check_model(state.model, state.scaled_moments.spread, needs_posterior)
        parameters.check_refit(plan.code_request, state.density)

    def _publish(self, state: State, plan: Plan, dtype: Any) -> None:
        model = published_model(state, plan)
        shares, n_atoms, activity = state.explained_variance, len(state.atoms), {}
        if isinstance(model.density, SpikeSlabDensity):
            activity["activity_"] = model.density.rates(n_atoms).copy()
        else:
            self.__dict__.pop("activity_", None)
        # One update, so that an interrupt cannot leave half of the attributes behind.
        self.__dict__.update(
            activity,
            _state=state,
            _gains=state.gains,
            _positive_code=plan.positive_code,
            components_=model.atoms.astype(dtype),
            mean_=model.mean.astype(dtype),
            beta_=float(state.beta),
            sigma_=model.sigma,
            widths_=model.widths.copy(),
            explained_variance_ratio_=np.full(n_atoms, np.nan if shares is None else shares),
            prior_=copy(state.prior),
            n_components_=n_atoms,
            n_iter_=state.step,
            converged_=state.converged,
            loss_curve_=list(state.losses),
        )

    def _has_progress(self, before: dict[str, Any]) -> bool:
        return vars(self).get("_state") is not before.get("_state")

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_state" not in attributes:
            return {}
        gains = attributes.pop("_gains")
        return {
            "gains": gains and gains._asdict(),
            "state": saved_state.write(without_backlog(attributes.pop("_state"))),
            "positive_code": attributes.pop("_positive_code"),
            "weight_unit": attributes.pop("_weight_unit"),
        }

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            self._state = saved_state.read(saved["state"])
            self._gains = saved["gains"] and GainPrior(**saved["gains"])
            self._positive_code = saved["positive_code"]
            self._weight_unit = saved["weight_unit"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
