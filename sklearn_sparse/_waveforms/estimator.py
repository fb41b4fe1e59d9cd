"""The estimator that finds the waveforms in signals, and when they occur."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._base.callbacks import CallbackSupportMixin, callback_metadata, fit_task
from .._base.estimator import Estimator
from .._base.items import Items, ItemTransformerMixin, read_items
from .._base.warning import warn
from .._checks import (
    check_count,
    check_flag,
    check_n_jobs,
    check_non_negative,
    check_option,
    check_positive,
    check_verbose,
    draw_seed,
)
from .._data.arrays import read_array
from .._data.placeholders import Placeholders
from .._parallel import worker_threads
from .._tasks import progress_bar
from .._types import Array, Seed, Shape
from .atoms import unit_waveforms
from .coder import Coder, warn_of_codes
from .delays import peak_times
from .learning import Learning
from .missing import NotData
from .model import Model
from .products import synthesize
from .sampling import Sample, draw_sample
from .signals import LAYOUT, as_signals, event_table, read_rows, sparse_rows
from .state import State
from .updates import Plan

_DEFAULT_LENGTH = 32
_MOST_ATOMS = 1000  # the solvers keep the overlap of each two atoms at each lag


class ConvolutionalLearner(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, ItemTransformerMixin, Estimator
):
    """Learn the waveforms that repeat in signals, and find when they occur.

    A signal is modelled as a slow baseline, plus events, plus Gaussian noise, which may be
    correlated. An event is a waveform (an atom) at some time, times an amplitude. Events may
    overlap, and may be cut off by the ends of a signal.

    ``X`` has the axes (signal, sample) or (signal, sample, channel), so one signal is
    ``signal[None]``. A list of signals may hold different lengths. NaN marks a missing value.
    So do placeholders such as -9999, and flat stretches in a signal that is otherwise noisy.
    From long recordings, `fit` draws pieces of about half a million values in all, or 1,000 atom
    lengths if that is more. The other methods read everything, a tile at a time.

    Parameters
    ----------
    n_components : int, default=8
        The most atoms, up to 1,000. Those that the signals have no use for are zero, and `fit`
        warns of them.
    atom_length : int, default=None
        The samples in an atom. Choose it a little longer than the longest waveform. None is the
        length of `dict_init`, or else 32, or less for short signals.
    beta : float or "learn", default="learn"
        The log odds against an event of a given atom at a given sample. Larger gives fewer
        events. "learn" takes it from the rate of events.
    sigma : float or "learn", default="learn"
        The standard deviation of the noise once it is whitened, in the signals' units. "learn"
        includes the events' variation, and gives at least half a count of rounding, and 0.5% of
        the signals' size where they are loud.
    noise : {"auto", "white"}, default="auto"
        "auto" learns each channel's level, and the noise's correlation in time and between
        channels, such as that of mains hum. "white" assumes one level and no correlation.
    positive_code : bool, default=False
        Allow only positive amplitudes.
    dict_init : array-like of shape (n_components, atom_length[, n_channels]), default=None
        The atoms to start from. None starts from loud places of the signals.
    fit_dict : bool, default=True
        False keeps `dict_init` as given. Amplitudes are then multiples of those atoms, and the
        penalty and the prior apply to an amplitude times its whitened atom's norm.
    fit_baseline : bool, default=True
        Give each signal a baseline that may wander. False takes the baseline to be zero.
    max_iter : int, default=500
        The most steps. Each finds the events and then improves the atoms.
    tol : float, default=0.01
        Learning stops when a step moves the atoms by less than `tol` times their sampling
        variance. Smaller is slower and more thorough.
    n_jobs : int, default=None
        The number of threads, in joblib's sense. Results do not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the first atoms, and the pieces of long signals. Only fitting is random.
    verbose : int, default=0
        From 1 up, the methods show progress bars.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, atom_length[, n_channels])
        The atoms. Learned ones have unit norm, and point the way that most of their events do.
    sigma_ : float
        The standard deviation of the whitened noise.
    noise_filter_ : ndarray of shape (n_lags, n_channels, n_channels)
        Whitens the noise: sample t becomes the sum over k of ``x[t - k] @ noise_filter_[k]``. Its
        first matrix has the determinant 1. For white noise it is just the identity.
    least_log_odds_ : float
        `events` leaves out those below it. It is above zero if `fit` saw few faint events.
    beta_ : float
        The log odds against an event.
    penalty_ : float
        The lasso's penalty in `transform`, which is ``sigma_ * sqrt(2 * beta_)``.
    amplitude_scale_ : float
        The standard deviation of the Gaussian prior on an event's amplitude, times the norm of
        its whitened atom.
    baseline_time_ : float or None
        The baseline follows what is slower than about so many samples. It is learned, between
        half an atom's length and eight.
    level_ : ndarray of shape (n_channels,)
        Where a baseline is expected to start, give or take 1,000 times `sigma_`. A signal that
        starts much further off scores only a little lower.
    joined_lags_ : ndarray of shape (n_components, n_components, 2)
        `events` takes atom k, ``range(*joined_lags_[j, k])`` samples after atom j, as a part of
        the same occurrence. At these lags the two atoms lie on top of each other, and `fit` saw
        them together more than twice as often as by chance.
    n_iter_ : int
        The steps taken.
    converged_ : bool
        Whether learning ended by itself.
    n_samples_in_ : int
        The length of the signals seen in `fit`, if they were equally long.
    n_features_in_ : int
        The number of columns seen in `fit`, if ``X`` was a 2D array.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if ``X`` had names.

    See Also
    --------
    SparseCodingLearner : Learns atoms for rows, in which a feature keeps its place.
    sklearn_sparse.plot.plot_events : Draws a stretch of signal with its events.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparse import ConvolutionalLearner
    >>> signal = np.random.default_rng(0).normal(0, 0.05, 2000)
    >>> for start in range(50, 2000, 200):
    ...     signal[start : start + 12] += np.sin(np.linspace(0, 2 * np.pi, 12))
    >>> model = ConvolutionalLearner(1, atom_length=16, random_state=0).fit(signal[None])
    >>> np.diff(model.events(signal[None])["position"]).tolist()
    [200, 200, 200, 200, 200, 200, 200, 200, 200]
    """

    def __init__(
        self,
        n_components: int = 8,
        *,
        atom_length: int | None = None,
        beta: float | str = "learn",
        sigma: float | str = "learn",
        noise: str = "auto",
        positive_code: bool = False,
        dict_init: ArrayLike | None = None,
        fit_dict: bool = True,
        fit_baseline: bool = True,
        max_iter: int = 500,
        tol: float = 0.01,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.atom_length = atom_length
        self.beta = beta
        self.sigma = sigma
        self.noise = noise
        self.positive_code = positive_code
        self.dict_init = dict_init
        self.fit_dict = fit_dict
        self.fit_baseline = fit_baseline
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> ConvolutionalLearner:
        """Learn the atoms, the noise, the rate of events and the baseline's time scale.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals.
        y : None
            Ignored.
        **params : dict
            Metadata that callbacks ask for, such as ``X_val`` for a ``ScoringMonitor``. It needs
            scikit-learn 1.10 or later, with metadata routing enabled.

        Returns
        -------
        self : ConvolutionalLearner
            The fitted estimator.
        """
        self._check_parameters()
        metadata = callback_metadata(self, params)
        with self._restored_on_error(), worker_threads():
            items = read_items(self, X)
            signals, has_channels = as_signals(items), len(items.shapes[0]) == 2
            if self.atom_length is None and self.dict_init is None:
                items.warn_if_one_recording("atom_length")
            self._record_columns(X, items)
            self.__dict__.pop("n_samples_in_", None)
            if len(lengths := set(map(len, signals))) == 1:
                self.n_samples_in_ = len(signals[0])
            given = self._given_atoms(items.shapes[0][1:])
            length = self._length(max(lengths), given)
            rng = np.random.default_rng(draw_seed(self.random_state))
            sample = draw_sample(signals, length, self.fit_baseline, rng)
            if sample.n_placeholders:
                warn(
                    f"X has {sample.n_placeholders} placeholder(s) such as -9999 where fit looked. "
                    "All methods take them as missing."
                )
            steps = Learning(sample, self._plan(length, given, sample.unit), rng).steps()
            with (
                fit_task(self, X, y, len(signals), self.max_iter, metadata) as task,
                progress_bar(self.verbose) as bar,
            ):
                for n_iter, state in enumerate(islice(steps, self.max_iter), 1):
                    step = task.begin_part("step")
                    self._publish(state, has_channels, given, sample)
                    self.n_iter_, self.converged_ = n_iter, False
                    bar.set_postfix(
                        events=int(state.counts.sum()), sigma=self.sigma_, refresh=False
                    )
                    bar.update()
                    if step.end():
                        return self
                self.converged_ = next(steps, None) is None
        self._warn_about(state)
        return self

    def events(self, X: Any) -> Array:
        """Find each occurrence of each atom.

        A local search finds the most probable set of events. Where one occurrence takes several,
        because its shape varies or it falls between two samples, the largest stays. Its time and
        amplitude are then fitted by least squares, so the penalty does not shrink it.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals, of any lengths.

        Returns
        -------
        events : structured ndarray of shape (n_events,)
            In order of item and position. ``pandas.DataFrame(events)`` makes a table of it.

            - "item": the signal's number.
            - "atom", and its "amplitude".
            - "position": the atom's first sample. It is negative if that is before the signal.
            - "peak": the time at which the waveform is largest in size, in fractional samples.
            - "log_odds": for the event against its absence, given the other events (natural log).
              A burst of noise around it lowers them.
        """
        events = self._coder(self._read(X)).events(self.joined_lags_)
        return event_table(events, peak_times(np.atleast_3d(self.components_)))

    def transform(self, X: Any) -> Any:
        """Code the signals by the convolutional lasso.

        The activations minimise ``|X − baseline(X) − rebuilt|² / 2 + penalty_ * Σ |activation|``
        over the observed values. Signals and atoms are whitened for this, and an activation counts
        times its whitened atom's norm. They are checked for optimality, with a `ConvergenceWarning`
        if that fails. The penalty shrinks them, and one occurrence may take several neighbouring
        ones, so use `events` to count or measure occurrences.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals.

        Returns
        -------
        activations : sparse matrix of shape (n_signals, n_components * n_positions)
            All positions of the first atom, then of the next. They run from ``1 − atom_length``
            to ``n_samples − 1``. Signals of different lengths give a list of one-row matrices.
        """
        items = self._read(X, same_columns=True)
        codes, lengths = self._coder(items).codes(), list(map(len, as_signals(items)))
        form = self.components_.shape, items.dtype
        if len(set(lengths)) == 1:
            return sparse_rows(codes, lengths[0], *form)
        return [sparse_rows([each], n, *form) for each, n in zip(codes, lengths, strict=True)]

    def inverse_transform(self, X: Any) -> Array | list[Array]:
        """Rebuild signals from their activations, without noise and without baseline.

        Parameters
        ----------
        X : sparse matrix or array-like of shape (n_signals, n_components * n_positions), or list
            What `transform` returned.

        Returns
        -------
        signals : ndarray of shape (n_signals, n_samples[, n_channels]) or list of arrays
            Missing values are filled in. Add `baseline` to compare them with the input.
        """
        check_is_fitted(self)
        if isinstance(X, list | tuple) and len(X) and all(map(sparse.issparse, X)):
            return [signal for rows in X for signal in self.inverse_transform(rows)]
        codes, n_samples, dtype = read_rows(X, self.components_.shape)
        atoms, length = np.atleast_3d(self.components_).astype(float), self.components_.shape[1]
        signals = np.empty((len(codes), n_samples, atoms.shape[2]), dtype)
        for signal, each in zip(signals, codes, strict=True):
            shifted = each._replace(position=each.position + length)
            signal[:] = synthesize(shifted, atoms, n_samples + 2 * length)[length:-length]
        return signals.reshape(len(codes), n_samples, *self.components_.shape[2:])

    def baseline(self, X: Any) -> Array | list[Array]:
        """The slow part of each signal, on which its events sit.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals, of any lengths.

        Returns
        -------
        baselines : ndarray or list of arrays
            In the shape of `X`. They run on through missing values. Deep in a gap of over 30
            atom lengths they say nothing, and may jump.
        """
        items = self._read(X)
        result, outputs = items.empty_like()
        self._coder(items).baselines(as_signals(outputs))
        return result

    def score_samples(self, X: Any) -> Array:
        """A lower bound on each signal's log-likelihood (natural log).

        The likelihood is a sum over all sets of events. The bound is the term of the most
        probable set that was found, with its amplitudes and the baseline integrated out. It is
        tight where events are clear. Under `positive_code` the prior stays symmetric, and only
        the search is restricted. Where noise that is correlated in time has missing values under
        an event, it is an approximation.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals.

        Returns
        -------
        bounds : ndarray of shape (n_signals,)
            Missing values are integrated out.
        """
        return self._coder(self._read(X, same_columns=True)).bounds(len(self.components_))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. Higher is better, so a search needs no labels.

        Parameters
        ----------
        X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
            The signals.
        y : None
            Ignored.

        Returns
        -------
        score : float
            A lower bound on the mean log-likelihood of a signal.
        """
        return float(self.score_samples(X).mean())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the columns of `transform`, for signals as long as those seen in `fit`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the names seen in `fit`.

        Returns
        -------
        names : ndarray of str
            ``convolutionallearner0`` and so on.
        """
        check_is_fitted(self)
        if not hasattr(self, "n_samples_in_"):
            raise ValueError("fit saw signals of different lengths, so there are no fixed columns.")
        return super().get_feature_names_out(input_features)

    def _check_parameters(self) -> None:
        check_count("n_components", self.n_components)
        if self.n_components > _MOST_ATOMS:
            raise ValueError(
                f"n_components must be at most {_MOST_ATOMS}, got {self.n_components}. Memory "
                "grows with its square, and one atom serves a waveform at all positions."
            )
        check_count("atom_length", self.atom_length, None)
        check_positive("beta", self.beta, "learn")
        check_positive("sigma", self.sigma, "learn")
        check_option("noise", self.noise, "auto", "white")
        for name in ("positive_code", "fit_dict", "fit_baseline"):
            check_flag(name, getattr(self, name))
        check_count("max_iter", self.max_iter)
        check_non_negative("tol", self.tol)
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)
        if not self.fit_dict and self.dict_init is None:
            raise ValueError("fit_dict=False needs the atoms, as dict_init.")

    def _given_atoms(self, channel_shape: Shape) -> Array | None:
        if self.dict_init is None:
            return None
        atoms = check_array(
            read_array(self.dict_init),
            ensure_2d=False,
            allow_nd=True,
            dtype=float,
            input_name="dict_init",
        )
        length = self.atom_length or np.atleast_2d(atoms).shape[1]
        shape = self.n_components, length, *channel_shape
        if atoms.ndim < 2 or np.atleast_3d(atoms).shape != (*shape, 1)[:3]:
            raise ValueError(
                f"dict_init must have the shape {shape}, to match n_components, atom_length and "
                f"the channels of X, got {atoms.shape}."
            )
        return np.atleast_3d(atoms).copy()

    def _length(self, longest: int, given: Array | None) -> int:
        default = min(_DEFAULT_LENGTH, max(longest // 4, 1)) if given is None else given.shape[1]
        if (length := int(self.atom_length or default)) > longest:
            raise ValueError(
                f"atom_length={length} is more than the {longest} samples of the longest signal. "
                f"{LAYOUT}."
            )
        return length

    def _plan(self, length: int, given: Array | None, unit: float) -> Plan:
        return Plan(
            n_atoms=int(self.n_components),
            length=length,
            given_atoms=None if given is None else unit_waveforms(given),
            fit_atoms=bool(self.fit_dict),
            fit_baseline=bool(self.fit_baseline),
            fit_filter=self.noise == "auto",
            sigma=None if isinstance(self.sigma, str) else float(self.sigma) / unit,
            beta=None if isinstance(self.beta, str) else float(self.beta),
            positive=bool(self.positive_code),
            tol=float(self.tol),
            n_jobs=self.n_jobs,
        )

    def _publish(
        self, state: State, has_channels: bool, given: Array | None, sample: Sample
    ) -> None:
        model, unit = state.model, sample.unit
        unused = 0, int(self.n_components) - len(model.atoms)
        atoms = np.pad(model.atoms, (unused, (0, 0), (0, 0)))
        atoms = atoms if self.fit_dict or given is None else given
        self.components_: Array = atoms if has_channels else atoms[:, :, 0]
        self.sigma_ = model.sigma * unit if isinstance(self.sigma, str) else float(self.sigma)
        self.beta_, self.amplitude_scale_ = model.beta, model.amplitude_scale * unit
        self.baseline_time_, self.level_ = model.baseline_time, sample.level
        self.noise_filter_, self._not_data = model.noise_filter, sample.not_data
        self._jitter, self._variation = np.pad([model.jitter, model.variation], ((0, 0), unused))
        self.joined_lags_ = np.pad(state.joined_lags, (unused, unused, (0, 0)))
        self.least_log_odds_ = model.least_log_odds
        self.penalty_ = self._model().penalty

    def _warn_about(self, state: State) -> None:
        n_unused = self.n_components - np.count_nonzero(state.counts)
        if state.was_cut_short:
            warn_of_codes("the last step of fit", self.beta_, self.sigma_)
        if not self.converged_:
            message = f"fit stopped at max_iter={self.max_iter} before it converged. Raise it."
            warn(message, ConvergenceWarning)
        elif n_unused == self.n_components:
            message = (
                "No waveform stands out from the noise. Try another atom_length, or set sigma."
            )
            warn(message)
        elif n_unused and self.fit_dict:
            warn(
                f"{n_unused} of {self.n_components} atoms are unused, and are zero. "
                f"n_components={self.n_components - n_unused} is enough for these signals."
            )

    def _model(self) -> Model:
        """Without the unused atoms at the end, which would only cost time."""
        atoms = np.atleast_3d(self.components_).astype(float)
        used = slice(np.flatnonzero(atoms.any(axis=(1, 2))).max(initial=0) + 1)
        return Model(
            atoms[used],
            self.noise_filter_,
            self.sigma_,
            self.beta_,
            self.amplitude_scale_,
            self.baseline_time_,
            bool(self.positive_code),
            self._jitter[used],
            self._variation[used],
            self.least_log_odds_,
        )

    def _read(self, X: Any, same_columns: bool = False) -> Items:
        check_is_fitted(self)
        check_n_jobs(self.n_jobs)
        items = read_items(self, X)
        if same_columns:
            self._check_columns(X, items)
        if (n_channels := as_signals(items)[0].shape[1]) != len(self.level_):
            raise ValueError(
                f"X has {n_channels} channel(s), but fit saw {len(self.level_)}. {LAYOUT}."
            )
        return items

    def _coder(self, items: Items) -> Coder:
        signals = as_signals(items)
        return Coder(self._model(), self.level_, self._not_data, signals, self.n_jobs, self.verbose)

    @property
    def _n_features_out(self) -> int:
        n_atoms, length = self.components_.shape[:2]
        return n_atoms * (self.n_samples_in_ + length - 1)

    def _save_private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if "_not_data" not in attributes:
            return {}
        placeholders, longest_run = attributes.pop("_not_data")
        return {
            "placeholders": placeholders._asdict(),
            "longest_run": longest_run,
            "jitter": attributes.pop("_jitter"),
            "variation": attributes.pop("_variation"),
        }

    def _load_private(self, saved: dict[str, Any]) -> None:
        if saved:
            self._not_data = NotData(Placeholders(**saved["placeholders"]), saved["longest_run"])
            self._jitter, self._variation = saved["jitter"], saved["variation"]

    def _has_progress(self, before: dict[str, Any]) -> bool:
        return vars(self).get("components_") is not before.get("components_")
