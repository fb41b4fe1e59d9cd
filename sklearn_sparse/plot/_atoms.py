"""The atoms, as tiles or as curves."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count, check_option
from .._learner.estimator import SparseCodingLearner
from .._types import Array
from .._waveforms.estimator import ConvolutionalLearner
from ._axes import AS_TEXT, given_or_new
from ._finding import Found, find_learner

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_STACK = 16  # curves above each other
_MAX_NAMES = 64  # more would not be legible
_NAME_INCHES, _LABEL_INCHES = 0.15, 0.8  # across a feature's name, and along an atom's label
_HEIGHT = 0.45  # of a curve's largest entry, as a share of its row


def plot_atoms(
    model: Any,
    shape: tuple[int, ...] | None = None,
    *,
    x: ArrayLike | None = None,
    order: str = "index",
    n_columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the atoms in a grid, row by row, each scaled to its own largest entry.

    Under a sigma for each feature, entries are drawn in units of their sigma, so that columns in
    different units can be compared. A wrapper with ``components_`` of its own is drawn from those.
    The waveforms of a `ConvolutionalLearner` are curves, with a colour for each channel.

    Parameters
    ----------
    model : estimator or ndarray of shape (n_atoms, n_features)
        A fitted learner, or a Pipeline, search or wrapper that holds one. Or atoms, such as a
        model's after undoing a whitening.
    shape : tuple of int, default=None
        ``(height, width)`` for grey tiles, in which zero is mid-grey, and
        ``(height, width, 3)`` for colour tiles. None takes the shape of a wrapper's patches if
        they are pictures, and otherwise draws curves.
    x : array-like of shape (n_features,), default=None
        Where the features lie on the curves' axis, such as wavenumbers; or their names, which
        draws bars. None takes the names seen in `fit`, or else counts the features.
    order : {"index", "variance"}, default="index"
        "variance" starts with the atom that explains the most.
    n_columns : int, default=None
        Atoms in each row of the grid. None makes tiles about square, and stacks up to 16 curves.
    ax : matplotlib.axes.Axes, default=None
        Where to draw.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparse.plot import plot_atoms
    >>> len(plot_atoms(np.eye(9), (3, 3)).images)
    1
    >>> len(plot_atoms(np.eye(3), x=[950, 1000, 1050]).lines)
    3
    """
    check_option("order", order, "index", "variance")
    check_count("n_columns", n_columns, None)
    atoms, found = _read_atoms(model)
    numbers, labels = _arrange(len(atoms), found, order)
    peaks = np.abs(atoms).max(axis=tuple(range(1, atoms.ndim)), keepdims=True)
    atoms = (atoms / np.where(peaks > 0, peaks, 1))[numbers]
    if shape is not None and x is not None:
        raise ValueError("x is for curves and shape is for tiles: give only one of them.")
    if atoms.ndim == 3 and (shape is not None or _read_x(x, atoms.shape[1]).dtype.kind == "U"):
        raise ValueError("Waveforms are drawn as curves: leave shape out, and give x as numbers.")
    if shape is None and x is None and found:
        shape, x = _picture_shape(found), found.feature_names()
        x = x if atoms.shape[1] <= _MAX_NAMES else None
    if shape is not None:
        return _draw_tiles(atoms, shape, n_columns or math.ceil(math.sqrt(len(atoms))), ax)
    n_columns = min(n_columns or math.ceil(len(atoms) / _MAX_STACK), len(atoms))
    return _draw_curves(atoms, labels, _read_x(x, atoms.shape[1]), n_columns, ax)


def _read_atoms(model: Any) -> tuple[Array, Found | None]:
    found = None
    if hasattr(model, "fit"):
        check_is_fitted(model)
        try:
            found = find_learner(model, SparseCodingLearner, ConvolutionalLearner)
        except ValueError:
            if not hasattr(model, "components_"):  # as scikit-learn's own decompositions have
                raise
    if found and isinstance(found.learner, ConvolutionalLearner):
        return np.atleast_3d(found.learner.components_).astype(float), None
    if found:
        owner = found.owner_of("components_")
        return owner.components_.astype(float) / getattr(owner, "sigma_", 1), found
    atoms = np.asarray(getattr(model, "components_", model), dtype=float)
    if atoms.ndim != 2:
        raise ValueError("model must be a fitted model or a 2D array with an atom in each row.")
    return atoms, None


def _arrange(n_atoms: int, found: Found | None, order: str) -> tuple[Array, list[str]]:
    """The atoms' numbers in the order of drawing, and a label for each."""
    if order == "index":
        return np.arange(n_atoms), [str(number) for number in range(n_atoms)]
    if found is None or np.isnan(found.learner.explained_variance_ratio_).any():
        raise ValueError("order='variance' needs a learner with explained_variance_ratio_.")
    shares = found.learner.explained_variance_ratio_
    numbers = np.argsort(-shares, kind="stable")
    return numbers, [f"{number}: {shares[number]:.1%}" for number in numbers]


def _picture_shape(found: Found) -> tuple[int, ...] | None:
    shape = tuple(getattr(found.wrapper, "patch_shape_", ()))
    if len(shape) != 2:
        return None
    n_channels = found.learner.n_features_in_ // math.prod(shape)
    return {1: shape, 3: (*shape, 3)}.get(n_channels)


def _read_x(x: ArrayLike | None, n_features: int) -> Array:
    """Floats or strings."""
    values = np.arange(n_features) if x is None else np.asarray(x)
    if values.shape != (n_features,):
        raise ValueError(
            f"x must hold {n_features} numbers or names, one for each feature, "
            f"got an array of shape {values.shape}."
        )
    if values.dtype.kind not in "iuf":
        return values.astype(str)
    if not np.isfinite(values).all():
        raise ValueError("x must be finite.")
    return values.astype(float)


def _draw_tiles(atoms: Array, shape: tuple[int, ...], n_columns: int, ax: Axes | None) -> Axes:
    if (
        np.ndim(shape) != 1
        or len(shape) < 2
        or tuple(shape[2:]) not in ((), (3,))
        or math.prod(shape) != atoms.shape[1]
    ):
        raise ValueError(
            f"shape must be (height, width) or (height, width, 3) with {atoms.shape[1]} entries "
            f"in all, or None, got {shape!r}."
        )
    ax = given_or_new(ax)
    mosaic = _mosaic((atoms.reshape(-1, *shape) + 1) / 2, n_columns)
    ax.imshow(mosaic, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax


def _mosaic(tiles: Array, n_columns: int) -> Array:
    """The tiles on a white ground, one pixel apart."""
    height, width = tiles.shape[1] + 1, tiles.shape[2] + 1
    n_rows = math.ceil(len(tiles) / n_columns)
    mosaic = np.ones((n_rows * height - 1, n_columns * width - 1, *tiles.shape[3:]))
    for number, tile in enumerate(tiles):
        row, column = divmod(number, n_columns)
        mosaic[row * height :, column * width :][: height - 1, : width - 1] = tile
    return mosaic


def _draw_curves(
    atoms: Array, labels: list[str], x: Array, n_columns: int, ax: Axes | None
) -> Axes:
    """The first column lies at the true `x`, and each further one is shifted by its width."""
    has_names, n_rows = x.dtype.kind == "U", math.ceil(len(atoms) / n_columns)
    places = np.arange(len(x), dtype=float) if has_names else x
    low, high = places.min() - has_names / 2, places.max() + has_names / 2
    inches = max(_NAME_INCHES * len(x), 2) if has_names else 2  # of one column
    gap = (high - low or 1) * _LABEL_INCHES / inches
    shifts = (high - low + gap) * np.arange(n_columns)
    width = min(max(n_columns * (inches + _LABEL_INCHES) + 0.5, 6.4), 18)
    ax = given_or_new(ax, (width, max(0.4 * n_rows + 1, 3) + has_names))
    for number, (atom, label) in enumerate(zip(atoms, labels, strict=True)):
        row, column = divmod(number, n_columns)
        ax.hlines(-row, low + shifts[column], high + shifts[column], color="0.8", linewidth=0.6)
        if has_names:
            colours = np.where(atom < 0, "C3", "C0")
            ax.bar(places + shifts[column], _HEIGHT * atom, bottom=-row, color=colours)
        else:
            for channel, curve in enumerate(_HEIGHT * np.atleast_2d(atom.T) - row):
                ax.plot(places + shifts[column], curve, color=f"C{channel}", linewidth=1)
        if column:
            corner = low + shifts[column] - gap / 20
            ax.text(corner, -row, label, ha="right", va="center", fontsize="x-small")

    ax.set_yticks(-np.arange(n_rows), labels[::n_columns], fontsize="x-small")
    ax.set(
        ylabel="atom", ylim=(0.4 - n_rows, 0.6), xlim=(low - gap / 20, high + shifts[-1] + gap / 20)
    )
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    if has_names:
        ticks = np.add.outer(shifts, places).ravel()
        ax.set_xticks(ticks, np.tile(x, n_columns), rotation=90, fontsize="small", **AS_TEXT)
    elif n_columns > 1:
        _repeat_ticks(ax, low, high, shifts)
    return ax


def _repeat_ticks(ax: Axes, low: float, high: float, shifts: Array) -> None:
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(3).tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    labels = [f"{tick:g}" for tick in ticks] * len(shifts)
    ax.set_xticks(np.add.outer(shifts, ticks).ravel(), labels, fontsize="small")
