"""The scores of a search, along one parameter or over two."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._types import Array
from ._axes import AS_TEXT, Axes, given_or_new

_SYMBOLS = {"beta": "β", "sigma": "σ"}
_MAX_CELLS = 12  # along one side. More values of a number, as a random search has, make a scatter.


class _Parameter(NamedTuple):
    label: str
    values: list[Any]  # numbers in ascending order, and then the others as text
    places: Array  # each candidate's place among the values

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)

    @property
    def scale(self) -> str:
        """Logarithmic if that spaces the values more evenly."""
        if not self.is_numeric or len(self.values) < 3 or self.values[0] <= 0:
            return "linear"
        # How far the values' mean lies from the middle of their range.
        both = np.array(self.values), np.log(self.values)
        linear, log = (abs((each.mean() - each[0]) / np.ptp(each) - 0.5) for each in both)
        return "log" if log < linear else "linear"

    @property
    def tick_labels(self) -> list[str]:
        return [v if isinstance(v, str) else f"{v:.{3 if v % 1 else 6}g}" for v in self.values]


def plot_search(
    search: Any, parameters: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a search's mean test score for one or two parameters, and ring the best.

    One parameter gives points with the deviation over the folds, and two give a heat map. Where
    other parameters were searched too, each point shows the best over them. Colours go by rank,
    since a far corner of a grid can score thousands of nats below the rest.

    Parameters
    ----------
    search : GridSearchCV or RandomizedSearchCV
        A fitted search. Of several metrics, the one named by its `refit` is drawn.
    parameters : str or pair of str, default=None
        The parameters along and up, in full or by the end of their names, as in "sigma". None
        takes beta and sigma if both were searched, or else the one or two that vary.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_sparse import SparseCodingLearner
    >>> from sklearn_sparse.plot import plot_search
    >>> grid = {"beta": [1, 2], "sigma": [0.2, 0.4]}
    >>> search = GridSearchCV(SparseCodingLearner(2, random_state=0), grid, cv=2)
    >>> len(plot_search(search.fit(load_iris().data)).texts)
    4
    """
    check_is_fitted(search, "cv_results_")
    results = search.cv_results_
    metric = "score" if "mean_test_score" in results else search.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError("search must use a single metric, or name one as its refit.")
    names = _choose_names(results["params"], parameters)
    chosen = [_read_parameter(results["params"], name, names) for name in names]
    means, deviations = (np.asarray(results[f"{each}_test_{metric}"]) for each in ("mean", "std"))
    # The candidates from worst to best, so that each cell is left with its best.
    ranked = [i for i in np.argsort(means, kind="stable") if np.isfinite(means[i])]
    if not ranked:
        raise ValueError("search has no finite score to draw.")
    best = {tuple(each.places[i] for each in chosen): i for i in ranked}
    shown = sorted(best.values(), key=ranked.index)

    ax, title = given_or_new(ax), f"mean test {metric}"
    chosen = [each._replace(places=each.places[shown]) for each in chosen]
    ax.set_xlabel(chosen[0].label, **AS_TEXT)
    if len(chosen) == 1:
        _draw_points(ax, chosen[0], means[shown], deviations[shown])
        ax.set_ylabel(title, **AS_TEXT)
        return ax
    is_scattered = any(each.is_numeric and len(each.values) > _MAX_CELLS for each in chosen)
    (_draw_scatter if is_scattered else _draw_cells)(ax, chosen[0], chosen[1], means[shown])
    ax.set_ylabel(chosen[1].label, **AS_TEXT)
    ax.set_title(title, **AS_TEXT)
    return ax


def _plain(value: Any) -> Any:
    """A number as it is, and anything else as a short text."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return value
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=3, threshold=3, edgeitems=1)
    return str(value)


def _values(candidates: list[dict[str, Any]], name: str) -> list[Any]:
    return [_plain(candidate.get(name, "not set")) for candidate in candidates]


def _choose_names(
    candidates: list[dict[str, Any]], wanted: str | Sequence[str] | None
) -> list[str]:
    searched = sorted({name for candidate in candidates for name in candidate})

    def matches(end: str) -> list[str]:
        return [end] if end in searched else [n for n in searched if n.endswith(f"__{end}")]

    if wanted is None:
        varied = [name for name in searched if len(set(_values(candidates, name))) > 1]
        has_both = len(matches("beta")) == len(matches("sigma")) == 1
        wanted = ["beta", "sigma"] if has_both else varied or searched
    found = [matches(end) for end in ([wanted] if isinstance(wanted, str) else wanted)]
    if len(found) not in (1, 2) or any(len(each) != 1 for each in found):
        raise ValueError(f"parameters must name one or two of {searched}, got {wanted!r}.")
    return [each[0] for each in found]


def _read_parameter(candidates: list[dict[str, Any]], name: str, drawn: list[str]) -> _Parameter:
    given, end = _values(candidates, name), name.rpartition("__")[2]
    values = sorted({value for value in given if not isinstance(value, str)})
    values += dict.fromkeys(value for value in given if isinstance(value, str))
    is_ambiguous = sum(other.rpartition("__")[2] == end for other in drawn) > 1
    label = name if is_ambiguous else _SYMBOLS.get(end, end)
    return _Parameter(label, values, np.array([values.index(value) for value in given]))


def _positions(ax: Axes, side: str, parameter: _Parameter) -> Array:
    """Set up the "x" or the "y" axis, and return where the candidates lie on it."""
    axis = getattr(ax, f"{side}axis")
    ticks = np.array(parameter.values if parameter.is_numeric else range(len(parameter.values)))
    ax.set(**{f"{side}scale": parameter.scale})
    if len(ticks) <= _MAX_CELLS or not parameter.is_numeric:
        axis.set_ticks(ticks, parameter.tick_labels, **AS_TEXT)
        axis.set_ticks([], minor=True)
    return ticks[parameter.places]


def _ring(ax: Axes, x: float, y: float) -> None:
    ax.scatter([x], [y], s=220, facecolors="none", edgecolors="black", zorder=3)
    ax.margins(0.1)


def _draw_points(ax: Axes, parameter: _Parameter, means: Array, deviations: Array) -> None:
    x = _positions(ax, "x", parameter)
    order, style = np.argsort(x), "o-" if parameter.is_numeric else "o"
    ax.errorbar(x[order], means[order], deviations[order], fmt=style, capsize=3)
    _ring(ax, x[-1], means[-1])


def _draw_scatter(ax: Axes, along: _Parameter, up: _Parameter, means: Array) -> None:
    x, y, ranks = _positions(ax, "x", along), _positions(ax, "y", up), np.searchsorted(means, means)
    ax.scatter(x, y, c=ranks, cmap="Blues", edgecolors="0.5", s=60)
    _ring(ax, x[-1], y[-1])
    ax.annotate(
        f"{means[-1]:.4g}", (x[-1], y[-1]), (0, 11), textcoords="offset points", ha="center"
    )


def _draw_cells(ax: Axes, along: _Parameter, up: _Parameter, means: Array) -> None:
    ranks = np.full((len(up.values), len(along.values)), np.nan)
    ranks[up.places, along.places] = np.searchsorted(means, means)
    ax.imshow(ranks, origin="lower", aspect="auto", cmap="Blues", vmax=1.8 * np.nanmax(ranks) + 1)
    for column, row, mean in zip(along.places, up.places, means, strict=True):
        ring = {"boxstyle": "round", "fill": False} if mean == means[-1] else None
        ax.text(column, row, f"{mean:.4g}", ha="center", va="center", bbox=ring)
    for axis, parameter in ((ax.xaxis, along), (ax.yaxis, up)):
        axis.set_ticks(range(len(parameter.values)), parameter.tick_labels, **AS_TEXT)
