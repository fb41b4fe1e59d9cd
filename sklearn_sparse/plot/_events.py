"""A stretch of signal, with its events."""

from copy import copy
from typing import Any

import numpy as np

from .._checks import check_count
from .._types import Array
from .._waveforms.coder import margin_of
from .._waveforms.delays import peak_times
from .._waveforms.estimator import ConvolutionalLearner
from ._axes import Axes, given_or_new
from ._finding import find_learner

_SHOWN_LENGTHS = 20  # atom lengths, unless the user says where to stop


def plot_events(
    model: Any,
    X: Any,
    start: int = 0,
    stop: int | None = None,
    *,
    item: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a stretch of one signal, with each event's waveform over it and a dot on its peak.

    Each atom has a colour. The dashed line is the baseline, and channels lie below each other.
    Only the stretch and its surroundings are coded, so the signal may be of any length.

    Parameters
    ----------
    model : estimator
        A fitted `ConvolutionalLearner`, or a Pipeline or search that holds one.
    X : array-like of shape (n_signals, n_samples[, n_channels]) or list of arrays
        The signals, in the form that `model` takes.
    start : int, default=0
        The first sample to draw.
    stop : int, default=None
        The sample before which to stop. None draws 20 atom lengths.
    item : int, default=0
        The number of the signal.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparse import ConvolutionalLearner
    >>> from sklearn_sparse.plot import plot_events
    >>> X = np.random.default_rng(0).normal(0, 0.05, (1, 2000))
    >>> X[0, 50::200] += 1
    >>> model = ConvolutionalLearner(1, atom_length=8, random_state=0).fit(X)
    >>> plot_events(model, X, 0, 600).collections[-1].get_offsets()[:, 0].round().tolist()
    [50.0, 250.0, 450.0]
    """
    check_count("start", start, least=0)
    check_count("stop", stop, None)
    check_count("item", item, least=0)
    found = find_learner(model, ConvolutionalLearner)
    for step in found.earlier_steps:
        X = step.transform(X)
    learner = copy(found.learner).set_params(verbose=0)
    signals, atoms = learner._read(X).one_by_one(1), np.atleast_3d(learner.components_)
    if item >= len(signals):
        raise ValueError(f"item must be below the {len(signals)} signal(s) of X, got {item}.")
    signal, length = signals[item], atoms.shape[1]
    stop = min(start + _SHOWN_LENGTHS * length if stop is None else stop, len(signal))
    if start >= stop:
        raise ValueError(
            f"start must be below stop and the signal's {len(signal)} samples, got {start}."
        )

    margin = margin_of(learner._model())
    first = max(start - start % length - margin, 0)
    around, shown = signal[None, first : stop + margin], slice(start - first, stop - first)
    events, baseline = learner.events(around), learner.baseline(around)[0, shown]
    events["position"] += first
    events["peak"] += first
    values, times = signal[start:stop], np.arange(start, stop)
    values = np.where(learner._not_data.placeholders.mask(values), np.nan, values)
    shifts = _channel_shifts(np.where(np.isnan(values), baseline, values))

    ax = given_or_new(ax, (10, min(2.5 + 0.5 * len(shifts), 12)))
    ax.plot(times, values + shifts, color="0.65", linewidth=0.8)
    ax.plot(times, baseline + shifts, color="0.3", linewidth=0.8, linestyle="--")
    for number, atom in enumerate(atoms):
        own = events[(events["atom"] == number) & (events["position"] > start - length)]
        if len(own := own[own["position"] < stop]):
            _draw_events(ax, number, atom, own, start, baseline + shifts)
    if len(shifts) > 1:
        ax.set_yticks(baseline.mean(axis=0) + shifts, list(map(str, range(len(shifts)))))
        ax.set_ylabel("channel")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=8, frameon=False)
    ax.set(xlabel="sample", xlim=(start - 0.5, stop - 0.5))
    return ax


def _channel_shifts(values: Array) -> Array:
    """What to add to each channel, so that it lies just below the one before."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.r_[0, np.cumsum(low[:-1] - high[1:] - 0.05 * np.max(high - low))]


def _draw_events(
    ax: Axes, number: int, atom: Array, events: Array, start: int, baseline: Array
) -> None:
    """One atom's events. `baseline` covers the stretch, which begins at `start`."""
    places = events["position"][:, None] + np.arange(len(atom)) - start  # (event, sample)
    is_shown = (places >= 0) & (places < len(baseline))
    curves = baseline[places * is_shown] + events["amplitude"][:, None, None] * atom
    peak, channel = divmod(int(np.abs(atom).argmax()), atom.shape[1])
    delays = events["peak"] - events["position"] - peak_times(atom[None])
    for times, curve, shown in zip(places + start + delays[:, None], curves, is_shown, strict=True):
        ax.plot(times[shown], curve[shown], color=f"C{number}", linewidth=1.2)
    dots = np.c_[events["peak"], curves[:, peak, channel]][is_shown[:, peak]]
    ax.scatter(dots[:, 0], dots[:, 1], s=18, color=f"C{number}", zorder=3, label=f"atom {number}")
