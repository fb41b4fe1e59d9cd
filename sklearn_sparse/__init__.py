"""Sparse coding with a real likelihood, as a scikit-learn estimator."""

from . import priors
from ._estimators.audit import ais_log_likelihood
from ._estimators.convolutional import ConvolutionalLearner
from ._estimators.features import SparseCodingFeatures
from ._estimators.imputer import SparseCodingImputer
from ._estimators.learner import SparseCodingLearner
from ._estimators.patch_features import PatchFeatures
from ._estimators.patch_restorer import PatchRestorer

__all__ = [
    "ConvolutionalLearner",
    "PatchFeatures",
    "PatchRestorer",
    "SparseCodingFeatures",
    "SparseCodingImputer",
    "SparseCodingLearner",
    "ais_log_likelihood",
    "priors",
]
__version__ = "0.1.0"
