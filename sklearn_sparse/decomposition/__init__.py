"""scikit-learn's dictionary learning, with the same names and parameters, on our engines."""

from ._coder import SparseCoder
from ._encode import sparse_encode
from ._learners import DictionaryLearning, MiniBatchDictionaryLearning

__all__ = ["DictionaryLearning", "MiniBatchDictionaryLearning", "SparseCoder", "sparse_encode"]
