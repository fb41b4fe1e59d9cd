"""The shapes ``S`` of the prior ``exp(-beta * S(s))`` on each code."""

from ._base import Prior
from ._custom import CustomPrior
from ._shapes import Cauchy, Gaussian, GeneralizedGaussian, Laplace, LogCosh, Pareto

__all__ = [
    "Cauchy",
    "CustomPrior",
    "Gaussian",
    "GeneralizedGaussian",
    "Laplace",
    "LogCosh",
    "Pareto",
    "Prior",
]

# Saved models name these classes by this public path, so the private modules are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
