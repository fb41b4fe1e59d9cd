"""The atoms, as tiles or as curves."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count, check_option
from .._learner.estimator import SparseCodingLearner
from .._types import Array
from .._waveforms.estimator import ConvolutionalLearner
from ._axes import AS_TEXT, Axes, given_or_new
from ._finding import Found, find_learner

_MAX_ATOMS, _MAX_NAMES = 256, 64  # more would not be legible, except as tiles
_FEW_ATOMS = 64  # as many as fit on a screen, as curves or side by side in a heat map
_CELL_INCHES = 0.14  # of a heat map: the height of a line of small text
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
    """Draw the atoms as tiles, curves or a heat map, each scaled to its own largest entry.

    A table gets a heat map: that is, features with names, or over 64 atoms of up to 64 features.
    It shows at most the 64 features in which the atoms are strongest. Curves and heat maps show
    the first 256 atoms. To see others, pass some rows of ``components_``.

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
        they are pictures, and otherwise draws no tiles.
    x : array-like of shape (n_features,), default=None
        Where the features lie on the curves' axis, such as wavenumbers; or their names, which
        draws a heat map. None takes the names seen in `fit`, as places if all are numbers.
    order : {"index", "variance"}, default="index"
        "variance" starts with the atom that explains the most.
    n_columns : int, default=None
        Atoms in each row of the grid. None chooses by their number and size.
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
    if shape is None and x is None and found:
        shape, x = _picture_shape(found), _numbers_or_names(found.feature_names())
    places = _read_x(x, atoms.shape[1])
    has_names, are_waveforms = places.dtype.kind == "U", atoms.ndim == 3
    if are_waveforms and (shape is not None or has_names):
        raise ValueError("Waveforms are drawn as curves: leave shape out, and give x as numbers.")
    if shape is not None:
        return _draw_tiles(atoms, shape, n_columns or math.ceil(math.sqrt(len(atoms))), ax)

    are_many_and_short = len(atoms) > _FEW_ATOMS and len(places) <= _MAX_NAMES
    is_table = has_names or (are_many_and_short and x is None and not are_waveforms)
    draw = _draw_heat_map if is_table else _draw_curves
    ax = draw(atoms[:_MAX_ATOMS], labels[:_MAX_ATOMS], places, n_columns, ax)
    if len(atoms) > _MAX_ATOMS:
        ax.set_title(f"the first {_MAX_ATOMS} of {len(atoms):,} atoms")
    return ax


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
    rounded = shares.round(3) + 0.0  # the sum turns -0.0 into 0.0
    return numbers, [f"{number}: {rounded[number]:.1%}" for number in numbers]


def _picture_shape(found: Found) -> tuple[int, ...] | None:
    shape = tuple(getattr(found.wrapper, "patch_shape_", ()))
    if len(shape) != 2:
        return None
    n_channels = found.learner.n_features_in_ // math.prod(shape)
    return {1: shape, 3: (*shape, 3)}.get(n_channels)


def _numbers_or_names(names: Array | None) -> Array | None:
    """Columns that are named by numbers, such as wavelengths, are places on an axis."""
    try:
        return None if names is None else _read_x(names.astype(float), len(names))
    except ValueError:
        return names


def _read_x(x: ArrayLike | None, n_features: int) -> Array:
    """Numbers or strings."""
    values = np.arange(n_features) if x is None else np.asarray(x)
    if values.shape != (n_features,):
        raise ValueError(f"x must hold {n_features} numbers or names, got shape {values.shape}.")
    if values.dtype.kind not in "iuf":
        return values.astype(str)
    if not np.isfinite(values).all():
        raise ValueError("x must be finite.")
    return values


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
    # A white line follows each tile, and white tiles fill the last row.
    height, width, *colours = shape
    tiles = np.ones((len(atoms) + -len(atoms) % n_columns, height + 1, width + 1, *colours))
    tiles[: len(atoms), :-1, :-1] = (atoms.reshape(-1, *shape) + 1) / 2
    mosaic = np.vstack([np.hstack(row) for row in tiles.reshape(-1, n_columns, *tiles.shape[1:])])
    ax = given_or_new(ax)
    ax.imshow(mosaic[:-1, :-1], cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax


def _draw_heat_map(
    atoms: Array, labels: list[str], names: Array, n_columns: int | None, ax: Axes | None
) -> Axes:
    """Each atom is a column of cells below its label. Many atoms wrap into bands."""
    kept = np.sort(np.argsort(-np.sum(atoms**2, axis=0), kind="stable")[:_MAX_NAMES])
    about_square = math.ceil(math.sqrt(len(atoms) * len(kept)))
    n_columns = min(n_columns or max(about_square, _FEW_ATOMS), len(atoms))
    gap = 1 + max(map(len, labels)) / 2  # in cells, for the labels
    tops = (len(kept) + gap) * np.arange(math.ceil(len(atoms) / n_columns))
    bottom = tops[-1] + len(kept)
    shown = [" ".join(str(name).split()) for name in names[kept]]  # each on one line
    shown = [name if len(name) <= 50 else f"{name[:29]}…{name[-20:]}" for name in shown]
    width = n_columns + max(map(len, shown)) / 2
    ax = given_or_new(ax, (_CELL_INCHES * width + 2.5, _CELL_INCHES * (bottom + gap) + 1))
    for top, first in zip(tops, range(0, len(atoms), n_columns), strict=True):
        band = atoms[first : first + n_columns, kept]
        extent = (0, len(band), top + len(kept), top)
        image = ax.imshow(band.T, "RdBu", vmin=-1, vmax=1, extent=extent, aspect="auto")
        for column, label in enumerate(labels[first : first + n_columns]):
            ax.text(column + 0.5, top - 0.2, label, rotation=90, ha="center", va="bottom", size=7)
    rows = np.add.outer(tops, np.arange(len(kept)) + 0.5).ravel()
    ax.set_yticks(rows, shown * len(tops), size=8, **AS_TEXT)
    ax.set(xlabel="atom", xticks=[], xlim=(0, n_columns), ylim=(bottom, -gap), frame_on=False)
    if len(kept) < len(names):
        ax.set_ylabel(f"the strongest {len(kept)} of {len(names):,} features")
    ax.figure.colorbar(image, ax=ax, ticks=[-1, 0, 1], aspect=40, pad=0.02)
    return ax


def _draw_curves(
    atoms: Array, labels: list[str], x: Array, n_columns: int | None, ax: Axes | None
) -> Axes:
    """The first column lies at the true `x`, and each further one is shifted by its width."""
    n_columns = min(n_columns or min(math.ceil(len(atoms) / 16), 6), len(atoms))
    n_rows, low, high = math.ceil(len(atoms) / n_columns), float(x.min()), float(x.max())
    gap = 0.4 * (high - low or 1)  # for the labels
    shifts = (high - low + gap) * np.arange(n_columns)
    ax = given_or_new(ax, (max(2.5 * n_columns, 6.4), max(0.4 * n_rows + 1, 3)))
    for number, (atom, label) in enumerate(zip(atoms, labels, strict=True)):
        row, shift = number // n_columns, shifts[number % n_columns]
        ax.hlines(-row, low + shift, high + shift, color="0.8", linewidth=0.6)
        for channel, curve in enumerate(_HEIGHT * np.atleast_2d(atom.T) - row):
            ax.plot(x + shift, curve, color=f"C{channel}", linewidth=1)
        if shift:
            ax.text(low + shift - gap / 20, -row, label, ha="right", va="center", size=7)

    ax.locator_params("x", nbins=3 if n_columns > 1 else 6)
    ticks = np.asarray(ax.xaxis.get_major_locator().tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    ax.set_xticks(np.add.outer(shifts, ticks).ravel(), [f"{tick:g}" for tick in ticks] * n_columns)
    ax.set_yticks(-np.arange(n_rows), labels[::n_columns], size=7)
    ax.tick_params(axis="y", length=0)
    ax.set(ylabel="atom", ylim=(0.4 - n_rows, 0.6))
    ax.set_xlim(low - gap / 20, high + shifts[-1] + gap / 20)
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax
