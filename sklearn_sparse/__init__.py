"""Sparse coding with a real likelihood, as a scikit-learn estimator."""

from . import priors
from ._features.estimator import SparseCodingFeatures
from ._imputer.estimator import SparseCodingImputer
from ._learner.audit import ais_log_likelihood
from ._learner.estimator import SparseCodingLearner
from ._patches.features import PatchFeatures
from ._patches.restorer import PatchRestorer
from ._waveforms.estimator import ConvolutionalLearner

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
__version__ = "0.2.0"
