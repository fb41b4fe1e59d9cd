"""The gradient of the log-likelihood, as every engine reports it."""

from typing import NamedTuple

from .._model import Array
from ..priors._density import Density

# The densities a little to either side of the current one, along the prior's shape.
Neighbours = tuple[Density, Density] | None


class Gradient(NamedTuple):
    """Sums over rows. A derivative in a log scale is a pull less a push, both positive.

    Their ratio, which is 1 at the optimum, gives a step that needs no learning rate.
    """

    n_rows: int
    atoms: Array
    prior_pull: float  # for stretching the prior
    prior_push: float
    noise_pull: float  # for raising sigma
    noise_push: float
    shape: float  # the log-likelihood under the second neighbour less that under the first
