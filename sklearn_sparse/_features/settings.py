"""What goes into learning features, and what comes out."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._types import Array
from .coder import Coder

USUAL_ATOMS = 256
USUAL_SIGMA = 0.5  # what "scale" means, in rows whose entries have an RMS of 1


class Style(NamedTuple):
    penalty: float
    ridge: float
    reach: float  # the rows' RMS length before they are lifted. Less makes codes more linear.


SHARP = Style(0.1, 0.5, 1.0)  # about 30 of 256 atoms a row, for fine boundaries
SMOOTH = Style(0.05, 2.0, 0.5)  # more atoms a row, for few or noisy rows
UNLABELLED = Style(0.1, 1.0, 1.0)  # between the two, since nothing says which is right


class Settings(NamedTuple):
    n_atoms: int
    beta: float | None  # None leaves it to the style
    sigma: float
    positive: bool
    max_steps: int
    batch_size: int
    n_jobs: int | None
    seed: int

    def penalty(self, style: Style, n_axes: int) -> float:
        """The lasso's penalty on rows of unit length."""
        if self.beta is None:
            return style.penalty * (self.sigma / USUAL_SIGMA) ** 2
        return self.beta * self.sigma**2 / row_length(n_axes)

    def ridge(self, style: Style) -> float:
        """Fewer atoms get less, or every code would be spread over most of them."""
        return style.ridge * min(self.n_atoms / USUAL_ATOMS, 1)


def row_length(n_axes: int) -> float:
    """Beta and sigma refer to lifted rows of this length, whose entries have an RMS of 1."""
    return math.sqrt(n_axes + 1)


class Result(NamedTuple):
    axes: Array  # from standardised rows to the coordinates that `coder` takes
    coder: Coder
    length: float  # the RMS length that a row of features should have
    n_steps: int
    losses: list[float]
