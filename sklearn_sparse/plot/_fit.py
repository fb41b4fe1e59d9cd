"""How a fit went: its prior beside its codes, and its loss."""

from copy import copy
from typing import Any

import numpy as np

from .._learner.estimator import SparseCodingLearner
from .._learner.monitor import LOSS_EVERY
from .._types import Array
from ._axes import AS_TEXT, Axes, given_or_new
from ._finding import Found, find_learner


def plot_prior(model: Any, X: Any, *, bins: int = 61, ax: Axes | None = None) -> Axes:
    """Draw the prior's density over a histogram of the codes, on a log scale.

    Each code is divided by its atom's width and its row's gain, so that all share one prior.
    MAP codes are shrunk, so they pile up at zero even under the true prior. Look at the tails.

    Parameters
    ----------
    model : estimator
        A fitted learner, or a Pipeline, search or wrapper that holds one.
    X : array-like
        What to encode, in the form that `model` takes. A model of patches encodes a sample
        of them.
    bins : int, default=61
        The number of bars.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_sparse import SparseCodingLearner
    >>> from sklearn_sparse.plot import plot_prior
    >>> X = load_iris().data
    >>> plot_prior(SparseCodingLearner(random_state=0).fit(X), X).get_yscale()
    'log'
    """
    found = find_learner(model, SparseCodingLearner)
    learner, density = found.learner, found.learner._model().density
    codes = _signed_codes(found, X) / learner.widths_
    largest = float(np.abs(codes).max()) or density.width
    span = (0.0 if density.positive else -largest, largest)
    ax = given_or_new(ax)
    heights, edges = np.histogram(codes, bins, span, density=True)
    ax.stairs(heights, edges, fill=True, color="0.75", label="codes")
    s = np.linspace(*span, 1001)
    ax.plot(s, np.exp(density.log_density(s)), label="prior")
    ax.set(
        xlabel="code" if np.all(learner.widths_ == 1) else "code ÷ its atom's width",
        ylabel="density",
        yscale="log",
    )
    ax.set_ylim(heights[heights > 0].min() / 3, 10 * heights.max())
    ax.set_title(f"{type(learner.prior_).__name__} prior, β = {learner.beta_:.3g}", **AS_TEXT)
    ax.legend(loc="upper right")
    return ax


def _signed_codes(found: Found, X: Any) -> Array:
    for step in found.earlier_steps:
        X = step.transform(X)
    if hasattr(found.wrapper, "_learner_rows"):
        X = found.wrapper._learner_rows(X)
    learner = copy(found.learner).set_params(split_sign=False, sparse_output=False)
    if found.wrapper is not None and hasattr(learner, "feature_names_in_"):
        del learner.feature_names_in_  # the wrapper has checked the names, and taken them off
    return np.asarray(learner.transform(X)) / np.asarray(learner.row_gains(X))[:, None]


def plot_loss(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw ``loss_curve_`` against the step: a wrapper's own if it has one, or else its learner's.

    Parameters
    ----------
    model : estimator
        A fitted learner, or a Pipeline, search or wrapper that holds one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_sparse import SparseCodingLearner
    >>> from sklearn_sparse.plot import plot_loss
    >>> plot_loss(SparseCodingLearner(random_state=0).fit(load_iris().data)).get_xlabel()
    'step'
    """
    found = find_learner(model, SparseCodingLearner)
    model, label = found.owner_of("loss_curve_"), "training loss"
    if model is found.learner:
        name = "cross-entropy" if model.fit_method == "marginal" else "MAP objective"
        label = f"{name} (nats per row)"
    steps = np.minimum(LOSS_EVERY * np.arange(len(model.loss_curve_)), model.n_iter_)
    ax = given_or_new(ax)
    ax.plot(steps, model.loss_curve_, marker=".")
    ax.set(xlabel="step", ylabel=label)
    return ax
