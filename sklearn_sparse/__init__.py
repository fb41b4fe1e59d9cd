"""Sparse coding with a real likelihood, as a scikit-learn estimator."""

from . import priors
from ._audit import ais_log_likelihood
from ._estimator import SparseCodingLearner

__all__ = ["SparseCodingLearner", "ais_log_likelihood", "priors"]
__version__ = "0.1.0"

# Saved models name the class by this public path, so the private module is free to move.
SparseCodingLearner.__module__ = __name__
