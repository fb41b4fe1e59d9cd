"""`sparse_encode` and `SparseCoder` give scikit-learn's codes."""

import numpy as np
import pytest
from sklearn import decomposition as theirs

from sklearn_sparse import decomposition as ours
from sklearn_sparse._engines import gram
from sklearn_sparse._engines.map import active_set, fallback

RNG = np.random.default_rng(0)
X = 3 * RNG.normal(size=(9, 24))
ATOMS = RNG.normal(size=(30, 24)) * RNG.uniform(0.05, 0.6, (30, 1))  # of unequal lengths
ALGORITHMS = ["lasso_lars", "lasso_cd", "lars", "omp", "threshold"]


@pytest.mark.parametrize("n_rows", [1, 9])
@pytest.mark.parametrize("options", [{}, {"alpha": 2.5, "n_nonzero_coefs": 7}])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_codes_are_theirs(algorithm, options, n_rows):
    found, expected = (
        each.sparse_encode(X[:n_rows], ATOMS, algorithm=algorithm, **options)
        for each in (ours, theirs)
    )
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-4 if "lasso" in algorithm else 1e-10)


@pytest.mark.parametrize("algorithm", ["lasso_cd", "threshold"])
def test_positive_codes_are_theirs(algorithm):
    options = {"algorithm": algorithm, "positive": True}
    found, expected = (each.sparse_encode(X, ATOMS, **options) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_no_penalty_is_least_squares():
    expected = np.linalg.lstsq(ATOMS[:10].T, X.T, rcond=None)[0].T
    np.testing.assert_allclose(ours.sparse_encode(X, ATOMS[:10], alpha=0), expected, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["lasso_lars", "omp"])
def test_a_gram_or_cov_of_another_problem_is_honoured(algorithm):
    plain = ours.sparse_encode(X, ATOMS, algorithm=algorithm)
    for given in ({"gram": ATOMS @ ATOMS.T + 0.01 * np.eye(30)}, {"cov": ATOMS @ X[::-1].T}):
        found = ours.sparse_encode(X, ATOMS, algorithm=algorithm, **given)
        expected = theirs.sparse_encode(X, ATOMS, algorithm=algorithm, **given)
        np.testing.assert_allclose(found, expected)
        assert not np.allclose(found, plain)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_true_gram_and_cov_leave_the_work_to_us(dtype, monkeypatch):
    monkeypatch.delattr(ours._encode, "their_sparse_encode")
    rows, atoms = X.astype(dtype), ATOMS.astype(dtype)
    found = ours.sparse_encode(rows, atoms, gram=atoms @ atoms.T, cov=atoms @ rows.T)
    np.testing.assert_array_equal(found, ours.sparse_encode(rows, atoms))


@pytest.mark.parametrize("algorithm", ["lasso_lars", "omp"])
def test_one_row_takes_no_gram_matrix(algorithm, monkeypatch):
    together = ours.sparse_encode(X, ATOMS, algorithm=algorithm)
    monkeypatch.delattr(gram.Layouts, "shared")
    alone = ours.sparse_encode(X[:1], ATOMS, algorithm=algorithm)
    np.testing.assert_allclose(alone, together[:1], atol=1e-10)


@pytest.mark.parametrize("algorithm", ["lasso_lars", "omp"])
def test_the_form_of_the_input_and_the_threads_do_not_matter(algorithm):
    rows = np.tile(X.round(), (500, 1))
    expected = ours.sparse_encode(rows, ATOMS, algorithm=algorithm)
    for form in (np.asfortranarray(rows), rows.astype(int), np.broadcast_to(rows, rows.shape)):
        found = ours.sparse_encode(form, ATOMS.tolist(), algorithm=algorithm, n_jobs=2)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": X * np.nan}, "X contains NaN"),
        ({"dictionary": abs(ATOMS) * np.inf}, "dictionary contains infinity"),
        ({"X": X[0]}, "2D array"),
        ({"X": X[:0]}, "0 sample"),
        ({"X": X[:, :5]}, "different numbers of features"),
        ({"algorithm": "lasso"}, "algorithm must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must be"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ours.sparse_encode(**{"X": X, "dictionary": ATOMS} | arguments)


def test_an_unverified_code_is_reported(monkeypatch):
    monkeypatch.setattr(active_set, "solve", lambda *_: np.zeros(9, bool))
    monkeypatch.setattr(fallback, "finish", lambda problem, row, code: (code, False))
    with pytest.warns(UserWarning, match="9 of 9 rows"):
        ours.sparse_encode(X, ATOMS)


def test_split_codes_are_theirs_and_have_names():
    coder = ours.SparseCoder(ATOMS, split_sign=True).set_output(transform="pandas")
    codes, other = coder.fit_transform(X), theirs.SparseCoder(ATOMS, split_sign=True)
    np.testing.assert_allclose(codes, other.transform(X))
    assert list(codes) == [f"sparsecoder{j}" for j in range(60)]
    np.testing.assert_allclose(
        coder.inverse_transform(codes),
        other.transform(X)[:, :30] @ ATOMS - other.transform(X)[:, 30:] @ ATOMS,
    )
