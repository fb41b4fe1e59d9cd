"""A pytest plugin that runs scikit-learn's own tests, as installed, on our four names.

pytest -p tests.decomposition.in_their_place --pyargs sklearn.decomposition.tests.test_dict_learning
"""

import pytest
import sklearn.decomposition

import sklearn_sparse.decomposition

# Before the tests import them. Its functions `dict_learning` and `dict_learning_online` look the
# classes up in the private module, so their tests reach ours too.
for name in sklearn_sparse.decomposition.__all__:
    setattr(sklearn.decomposition, name, getattr(sklearn_sparse.decomposition, name))
    if name != "sparse_encode":
        setattr(sklearn.decomposition._dict_learning, name, getattr(sklearn.decomposition, name))

EXPECTED_FAILURES = {
    "test_max_iter": pytest.mark.xfail(
        reason="it wants a warning that one iteration is too few, and our codes are exact",
        raises=pytest.fail.Exception,
        strict=True,
    ),
    "test_minibatch_dictionary_learning_dtype_match": pytest.mark.xfail(
        reason="after the public dtypes, which must pass, it reads the private sums _A and _B",
        raises=AttributeError,
        strict=True,
    ),
}


def pytest_collection_modifyitems(items):
    for item in items:
        assert item.module.SparseCoder is sklearn_sparse.decomposition.SparseCoder
        if item.originalname in EXPECTED_FAILURES:
            item.add_marker(EXPECTED_FAILURES[item.originalname])
