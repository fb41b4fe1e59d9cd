import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingLearner
from tests.helpers import fixed, planted

X, ATOMS = planted(5000, 10, 40, 0.1, density=0.05)


@pytest.mark.parametrize("split_sign", [False, True])
@pytest.mark.parametrize("method", ["map", "omp"])
def test_sparse_codes_equal_the_dense_ones_and_go_back(method, split_sign):
    model = fixed(ATOMS, sigma=0.3, transform_method=method, split_sign=split_sign, n_jobs=2)
    rows = X.astype(np.float32)
    dense, codes = model.transform(rows), model.set_params(sparse_output=True).transform(rows)
    assert (codes.format, codes.dtype, codes.nnz) == ("csr", np.float32, np.count_nonzero(dense))
    np.testing.assert_array_equal(codes.toarray(), dense)
    rebuilt = model.inverse_transform(dense)
    np.testing.assert_allclose(model.inverse_transform(codes), rebuilt, atol=1e-5)
    lazy = model.transform(da.from_array(rows, (2000, 10)))
    assert sparse.issparse(lazy.compute())
    np.testing.assert_allclose(lazy.compute().toarray(), dense, atol=1e-5)
    np.testing.assert_allclose(model.inverse_transform(lazy).compute(), rebuilt, atol=1e-4)


def test_the_codes_are_never_dense_as_a_whole():
    rows, atoms = planted(20_000, 8, 500, 0.1, density=0.002)
    model = fixed(atoms, sparse_output=True)
    tracemalloc.start()
    model.transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * len(atoms) / 8


def test_a_pipeline_takes_sparse_codes():
    learner = SparseCodingLearner(20, fit_method="map", sparse_output=True, random_state=0)
    assert make_pipeline(learner, Ridge()).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.8


def test_a_dataframe_of_sparse_codes_is_refused():
    with pytest.raises(ValueError, match="sparse_output=True cannot give a pandas"):
        fixed(ATOMS, sparse_output=True).set_output(transform="pandas").transform(X)
    with pytest.raises(ValueError, match="sparse_output=True cannot give a pandas"):
        SparseCodingLearner(sparse_output=True).set_output(transform="pandas").fit(X)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize(
    ("name", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_the_class_of_sparse_codes_follows_scikit_learns_setting(name, kind):
    model = fixed(ATOMS, sigma=0.3, sparse_output=True, n_jobs=2)
    with config_context(sparse_interface=name):
        codes, lazy = model.transform(X[:200]), model.transform(da.from_array(X[:200], (80, 10)))
    assert type(codes) is type(lazy.blocks[1].compute()) is kind
    np.testing.assert_allclose(lazy.compute().toarray(), codes.toarray(), atol=1e-9)
