"""Where to draw. matplotlib is imported only when a new figure is needed."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# For every text that holds a name of the user's, in which "$" or "_" must not start a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def given_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """`size` is in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib: install sklearn-sparse's 'plot' extra."
        ) from error
    return pyplot.subplots(layout="constrained", figsize=size)[1]
