"""The model's numbers, and what follows from them for each solver."""

import math
from typing import NamedTuple

from .._types import Array
from .moves import Prices


class Model(NamedTuple):
    atoms: Array
    sigma: float  # the deviation of the noise
    beta: float  # the log odds against an event of one atom at one position
    spread: float  # the deviation of an event's amplitude
    time: float | None  # the baseline's time scale, in samples
    positive: bool

    @property
    def penalty(self) -> float:
        """The lasso's: the minimax soft threshold for events so rare (Donoho and Johnstone)."""
        return self.sigma * math.sqrt(2 * self.beta)

    @property
    def prices(self) -> Prices:
        """With these, a lone event lowers the objective just if it is more probable than not."""
        ridge = (self.sigma / self.spread) ** 2
        cost = self.sigma**2 * (self.beta + math.log1p(1 / ridge) / 2)
        return Prices(cost, ridge, self.positive)
