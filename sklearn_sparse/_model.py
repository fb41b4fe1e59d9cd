"""The model as one immutable value."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .priors._density import Density

Array = NDArray[Any]
Sums = TypeVar("Sums", bound=tuple[Any, ...])


@dataclass(frozen=True, eq=False)
class Model:
    """``x = s @ atoms + N(0, sigma²)``, with every code drawn from `density`.

    Everything below the estimator works on centred float64 rows, with NaN for a missing entry.
    """

    atoms: Array
    density: Density
    sigma: float

    @property
    def finest_scale(self) -> float:
        """The size against which a code counts as next to zero."""
        return min(self.density.width, self.sigma)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows, and the codes that made them."""
        codes = self.density.sample((n_rows, len(self.atoms)), rng)
        noise = self.sigma * rng.standard_normal((n_rows, self.atoms.shape[1]))
        return codes @ self.atoms + noise, codes


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add named tuples of sums over rows, field by field."""
    return reduce(lambda total, part: type(total)(*map(operator.add, total, part)), parts)
