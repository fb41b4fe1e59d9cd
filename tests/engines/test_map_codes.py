import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from sklearn_sparse._engines.choose import choose_engine
from sklearn_sparse._engines.interface import Request, Task
from sklearn_sparse._engines.map import active_set, fallback, newton
from sklearn_sparse._model.standard import Problem
from sklearn_sparse.priors import Laplace
from sklearn_sparse.priors._density import Density
from tests.helpers import SHAPES, fixed, optimality_gap, planted, unit_atoms, with_holes


@pytest.mark.parametrize(
    ("atoms", "row", "params", "code"),
    [
        (np.eye(3), [3, -0.5, 1.5], {"beta": 4, "sigma": 0.5}, [2, 0, 0.5]),
        (np.eye(2), [1, 1], {"beta": 0.5}, [0.5, 0.5]),
        ([[2, 0]], [4, 0], {}, [1.75]),
        ([[1, 0], [0.6, 0.8]], [2, -2], {"beta": 0.1, "positive_code": True}, [1.9, 0]),
        ([[0.6, 0.8]], [3, np.nan], {"beta": 0.36}, [4]),
    ],
)
def test_known_codes(atoms, row, params, code):
    np.testing.assert_allclose(fixed(atoms, **params).transform([row])[0], code, atol=1e-12)


def hard_case(name):
    rng = np.random.default_rng(0)
    atoms, X = unit_atoms(32, 16, rng), rng.normal(size=(60, 16))
    coherent = 1 + 0.01 * rng.normal(size=atoms.shape)
    coherent /= np.linalg.norm(coherent, axis=1, keepdims=True)
    return {
        "twice": (np.vstack([atoms, atoms]), X, 0.1),
        "zero_atom": (np.vstack([atoms, np.zeros(16)]), X, 0.1),
        "ties": (np.eye(16), rng.integers(-2, 3, X.shape), 0.5),
        "coherent": (coherent, X, 0.001),
        "coherent_float32": (
            coherent.astype(np.float32),
            X.astype(np.float32).astype(float),
            0.001,
        ),
        "tiny_rows": (atoms, 1e-6 * X, 1e-7),
        "tiny_penalty": (atoms, X, 1e-8),
    }[name]


HARD = ["twice", "zero_atom", "ties", "coherent", "coherent_float32", "tiny_rows", "tiny_penalty"]


@pytest.fixture
def broken_kernels(monkeypatch):
    def solve(dictionary, found, rows, table, positive):
        found.sizes[:], found.members[:], found.values[:] = 1, 0, np.nan
        return np.zeros(len(found.rows), bool)

    monkeypatch.setattr(active_set, "solve", solve)
    monkeypatch.setattr(newton, "refine", lambda *args: None)


@pytest.mark.parametrize("name", HARD)
def test_hard_dictionaries_meet_the_optimality_conditions(name):
    atoms, X, penalty = hard_case(name)
    assert optimality_gap(fixed(atoms, penalty), X).max() < 1e-5 * penalty


def test_float32_codes_are_the_exact_codes_rounded():
    atoms, X, penalty = hard_case("coherent_float32")
    model = fixed(atoms, penalty)
    np.testing.assert_array_equal(model.transform(X.astype("f")), model.transform(X).astype("f"))


@pytest.mark.parametrize("name", HARD)
def test_the_safe_method_alone_solves_hard_dictionaries(name, broken_kernels):
    atoms, X, penalty = hard_case(name)
    assert optimality_gap(fixed(atoms, penalty), X[:6]).max() < 1e-4 * penalty


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_safe_method_alone_serves_every_prior(shape, positive, broken_kernels):
    X, atoms = planted(5, 6, 10, 0.3)
    prior, beta = SHAPES[shape]
    model = fixed(atoms, beta, 0.4, prior=prior, positive_code=positive)
    assert optimality_gap(model, with_holes(X, 0.2)).max() < 1e-5


def test_a_code_that_nothing_can_verify_is_reported(broken_kernels, monkeypatch):
    model = fixed(np.eye(2))
    monkeypatch.setattr(fallback, "finish", lambda model, row, code: (np.zeros(2), False))
    with pytest.warns(ConvergenceWarning, match="3 of 3 rows could not be verified"):
        model.transform(np.ones((3, 2)))


@pytest.mark.parametrize("method", ["fast", "safe"])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("n_features", [6, 210])
def test_a_ridge_gives_the_elastic_net(n_features, positive, method, request, monkeypatch):
    if method == "safe":
        request.getfixturevalue("broken_kernels")
    else:
        monkeypatch.delattr(fallback, "finish")
    X, atoms = planted(6, n_features, 40, 0.05, density=0.1)
    X[::2] = with_holes(X[::2], 0.2)
    problem = Problem(atoms, Density(Laplace(), 0.2, positive), ridge=0.6)
    codes, residuals, verified = choose_engine(problem, Request(Task.CODES)).sparse_codes(X)
    assert verified.all()
    assert np.diff(codes.indptr).max() > 6  # which a lasso in 6 features could not reach
    np.testing.assert_allclose(residuals, np.nan_to_num(X - codes @ atoms), atol=1e-12)
    for row, code in zip(X, codes.toarray(), strict=True):
        seen = ~np.isnan(row)
        net = ElasticNet(0.8 / seen.sum(), l1_ratio=0.25, fit_intercept=False, tol=1e-12)
        net.set_params(positive=positive).fit(atoms[:, seen].T, row[seen])
        np.testing.assert_allclose(code, net.coef_, atol=2e-6)


@pytest.mark.parametrize("method", ["fast", "safe"])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("task", [Task.CODES, Task.PURSUIT, Task.REFIT])
def test_skipping_the_residuals_changes_no_code(task, positive, method, request):
    if method == "safe":
        request.getfixturevalue("broken_kernels")
    X, atoms = planted(6, 12, 20, 0.05, density=0.3)
    X[::2] = with_holes(X[::2], 0.2)
    problem = Problem(atoms, Density(Laplace(), 0.2, positive))
    whole, bare = (
        choose_engine(problem, Request(task, n_nonzero=5, with_residuals=each)).sparse_codes(X)
        for each in (True, False)
    )
    assert whole.values.nnz
    assert bare.verified.all()
    np.testing.assert_array_equal(bare.values.toarray(), whole.values.toarray())
    if task is Task.CODES or (task is Task.PURSUIT and not positive):
        assert bare.residuals.shape == (6, 0)


def degenerate_problem(seed):
    rng = np.random.default_rng(seed)
    n_features, n_atoms = rng.integers(1, 14), rng.integers(1, 40)
    atoms = [
        lambda: unit_atoms(n_atoms, n_features, rng),
        lambda: rng.integers(-1, 2, (n_atoms, n_features)).astype(float),
        lambda: rng.normal(size=(n_atoms, 2)) @ rng.normal(size=(2, n_features)),
        lambda: 1 + 10.0 ** rng.integers(-7, -1) * rng.normal(size=(n_atoms, n_features)),
        lambda: unit_atoms(n_atoms, n_features, rng) * 10 ** rng.uniform(-2, 2, (n_atoms, 1)),
    ][seed % 5]()
    if rng.random() < 0.5:
        atoms = atoms[rng.integers(n_atoms, size=n_atoms)] * rng.choice([-1, 1, 1, 0], (n_atoms, 1))
    X = rng.normal(size=(12, n_features))
    X = with_holes(np.round(2 * X) if rng.random() < 0.5 else X, rng.choice([0, 0.3]), seed)
    return atoms, X, bool(rng.random() < 0.3), rng


@pytest.mark.parametrize("seed", range(150))
def test_lasso_codes_are_optimal_on_degenerate_dictionaries(seed):
    atoms, X, positive, rng = degenerate_problem(seed)
    penalty = 10 ** rng.uniform(-5, 0.5)
    assert (
        optimality_gap(fixed(atoms, penalty, positive_code=positive), X).max()
        < 1e-5 * penalty + 1e-9
    )


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("shape", SHAPES)
def test_every_prior_is_stationary_on_degenerate_dictionaries(shape, seed):
    atoms, X, positive, rng = degenerate_problem(seed)
    prior, beta = SHAPES[shape]
    model = fixed(atoms, beta, 10 ** rng.uniform(-1.5, 0.3), prior=prior, positive_code=positive)
    codes = model.transform(X)
    pulls = np.nan_to_num(X - codes @ atoms) @ atoms.T
    assert np.all(optimality_gap(model, X, codes) <= 2e-6 * np.abs(pulls).max(axis=1) + 1e-9)
    np.testing.assert_array_equal(codes, model.transform(X))


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_rows_stay_on_the_compiled_path(shape, holes, monkeypatch):
    monkeypatch.delattr(fallback, "finish")
    X, atoms = planted(200, 20, 50, 0.3, density=0.1)
    prior, beta = SHAPES[shape]
    codes = fixed(atoms, beta, 0.5, prior=prior).transform(with_holes(X, holes))
    assert (np.mean(codes == 0) > 0.5) == (shape in ("laplace", "pareto", "root"))


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("positive", [False, True])
def test_codes_of_wide_rows_are_optimal_beyond_float32(positive, holes):
    X, atoms = planted(40, 300, 120, 0.05, density=0.1)
    model = fixed(atoms, 0.6, positive_code=positive)
    assert optimality_gap(model, with_holes(X, holes)).max() < 1e-9


@pytest.mark.parametrize("excess", [-1e-8, 1e-8])
def test_float32_does_not_decide_whether_an_atom_of_a_wide_row_enters(excess):
    atoms = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 40)))[0].T
    codes = fixed(atoms, 1.0).transform((1 + excess) * atoms)
    np.testing.assert_allclose(codes, max(excess, 0) * np.eye(40), atol=1e-12)
