"""scikit-learn's `SparseCoder`, and the coding that it shares with the learners."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.estimator import Estimator
from .._checks import check_count, check_flag, check_n_jobs, check_non_negative, check_option
from .._types import Array
from ._encode import ALGORITHMS, FLOATS, check_features, sparse_encode


class Coding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`transform` and its inverse, with the atoms that a subclass gives."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Set the attribute of each of the constructor's arguments."""
        self.__dict__ |= {name: value for name, value in arguments.items() if name != "self"}

    def _atoms(self) -> Array:
        check_is_fitted(self)
        return self.components_

    def _check_parameters(self) -> None:
        check_option("transform_algorithm", self.transform_algorithm, *ALGORITHMS)
        check_count("transform_n_nonzero_coefs", self.transform_n_nonzero_coefs, None)
        if self.transform_alpha is not None:
            check_non_negative("transform_alpha", self.transform_alpha)
        check_count("transform_max_iter", self.transform_max_iter, least=0)
        check_flag("split_sign", self.split_sign)
        check_flag("positive_code", self.positive_code)
        check_n_jobs(self.n_jobs)

    def transform(self, X: ArrayLike, y: Any = None) -> Array:
        """Code the rows of `X` by `transform_algorithm`. `split_sign` doubles the columns."""
        atoms, alpha = self._atoms(), self.transform_alpha
        codes = sparse_encode(
            validate_data(self, X, reset=False),
            atoms,
            algorithm=self.transform_algorithm,
            n_nonzero_coefs=self.transform_n_nonzero_coefs,
            alpha=getattr(self, "alpha", None) if alpha is None else alpha,
            max_iter=self.transform_max_iter,
            n_jobs=self.n_jobs,
            positive=self.positive_code,
        )
        return np.hstack([codes, -codes], dtype=float).clip(0) if self.split_sign else codes

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Rebuild rows from codes as `transform` gives them."""
        atoms, codes = self._atoms(), check_array(X)
        if codes.shape[1] != (expected := len(atoms) * (1 + self.split_sign)):
            raise ValueError(
                f"X has the wrong number of codes. Expected {expected}, got {codes.shape[1]}."
            )
        return (np.subtract(*np.hsplit(codes, 2)) if self.split_sign else codes) @ atoms

    @property
    def _n_features_out(self) -> int:
        return len(self._atoms()) * (1 + self.split_sign)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SparseCoder(Coding):
    """Code rows with a fixed dictionary. It needs no `fit`.

    Parameters
    ----------
    dictionary : array-like of shape (n_components, n_features)
        The atoms, of any length.
    transform_algorithm, transform_n_nonzero_coefs, transform_alpha, transform_max_iter : optional
        As in `sparse_encode`, where they have no prefix. The default algorithm here is "omp".
    split_sign : bool, default=False
        Whether to give the positive parts of the codes, and then the negative parts.
    n_jobs : int, default=None
        The number of threads.
    positive_code : bool, default=False
        Whether codes must be non-negative.

    Attributes
    ----------
    n_components_ : int
        The number of atoms, once fitted.

    Examples
    --------
    >>> from sklearn_sparse.decomposition import SparseCoder
    >>> SparseCoder([[1.0, 0.0], [0.6, 0.8]]).transform([[3.0, 4.0]])
    array([[0., 5.]])
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
    ) -> None:
        self._keep(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> "SparseCoder":
        """Check the parameters, and note the columns of `X`."""
        self._check_parameters()
        with self._restored_on_error():
            atoms = check_array(self.dictionary, dtype=FLOATS, input_name="dictionary")
            check_features(validate_data(self, X), atoms)
        self.n_components_ = len(atoms)
        return self

    def _atoms(self) -> Array:
        return np.asarray(self.dictionary)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
