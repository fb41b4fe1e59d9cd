"""`SparseCodingLearner`'s defaults before a classifier, its first grid, and crowded planted atoms.

The method is in docs/benchmarks/defaults.md.
"""

import tempfile
import warnings

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from ._large_data import many_atoms, share_found
from ._quick import few, size
from .datasets import fashion_mnist
from .peers import logistic_regression
from .report import cpu_timed, header, row, spread

SEEDS = few(range(100, 103))  # no constant of the library was chosen on these
# The constants were chosen on other splits of these. The other sets played no part.
DEVELOPED_ON = [
    "page_blocks",
    "pendigits",
    "cmc",
    "car",
    "pima",
    "kr_vs_kp",
    "letter",
    "satellite",
    "usps",
]
HELD_OUT = ["waveform", "credit_g", "sick", "dermatology", "phoneme", "fashion"]
PICTURES = ("usps", "fashion")
MAX_ROWS = 8000
N_FEATURES = size(256, 8)  # in the grids
POSITIVE = {"n_components": size(128, 8), "positive_code": True, "center": True}


def load(folder, name):
    if name == "fashion":
        X, y = fashion_mnist()
        return X[:MAX_ROWS].reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, 196), y[:MAX_ROWS]
    if not (folder / f"{name}.npz").exists():
        tables = np.load(folder / "tables.npz")
        return tables[f"{name}_X"].astype(float), tables[f"{name}_y"]
    data, part = np.load(folder / f"{name}.npz"), "" if name == "phoneme" else "_train"
    unit = 1000 if name in ("usps", "phoneme") else 1
    return data["X" + part][:MAX_ROWS] / unit, data["y" + part][:MAX_ROWS]


def split(folder, name, seed):
    X, y = load(folder, name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed)
    if name not in PICTURES:
        scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return X, X_test, y, y_test


def error(model, X, X_test, y, y_test):
    return 100 * (1 - model.fit(X, y).score(X_test, y_test))


def codes_beside_columns(folder, seeds=SEEDS):
    columns = "Raw columns", "Default", "128 positive atoms", "Non-zero", "score − AIS"
    header("Test error (%)", "Data", *columns)
    errors = {}
    for name in DEVELOPED_ON + HELD_OUT:
        runs = []
        for seed in few(seeds, 1):
            data = split(folder, name, seed)
            learners = [SparseCodingLearner(random_state=seed, **each) for each in ({}, POSITIVE)]
            models = [
                logistic_regression(),
                *(make_pipeline(each, logistic_regression()) for each in learners),
            ]
            runs.append([error(model, *data) for model in models])
        errors[name], model, rows = np.mean(runs, axis=0), learners[0], data[1][:6]
        audit = ais_log_likelihood(model, rows, n_chains=4, n_steps=size(250, 10), random_state=0)[
            0
        ]
        share = np.mean(model.transform(data[1]) != 0)
        gap = model.score(rows) - audit.mean()
        row(name, *errors[name].round(1), f"{share:.0%}", f"{gap:+.2f}")
    header("÷ raw columns: geometric mean; worst", "Sets", *columns[1:3])
    for title, names in (("all", list(errors)), ("held out", HELD_OUT)):
        table = np.array([errors[name] for name in names]) + 0.5
        ratios = (table[:, 1:] / table[:, :1]).T
        row(title, *(f"{np.exp(np.log(each).mean()):.2f}; {each.max():.2f}" for each in ratios))


def first_grid(X, seed):
    """As in docs/choosing.md."""
    learner = SparseCodingLearner(N_FEATURES, positive_code=True, center=True, random_state=seed)
    steps = [("scale", StandardScaler()), ("codes", learner), ("rescale", "passthrough")]
    rescalers = ["passthrough", StandardScaler(with_mean=False)]
    return steps, {"codes__beta": [2, 6], "codes__sigma": [0.25, 0.5], "rescale": rescalers}


def classifiers(*values_of_C):
    return [logistic_regression(C) for C in few(values_of_C, 1)]


def map_grid(X, seed):
    learner = SparseCodingLearner(
        N_FEATURES, sigma=1.0, fit_method="map", positive_code=True, center=True, random_state=seed
    )
    betas = np.sqrt(X.var(axis=0).sum()) * np.array([0.025, 0.05, 0.1, 0.2])
    steps = [("codes", learner), ("rescale", MaxAbsScaler())]
    return steps, {"codes__beta": betas, "classify": classifiers(1, 10, 100)}


def nystroem_grid(X, seed):
    gammas = np.array([0.25, 0.5, 1, 2]) / X.var(axis=0).sum()
    steps = [("kernel", Nystroem(n_components=N_FEATURES, random_state=seed))]
    return steps, {"kernel__gamma": gammas, "classify": classifiers(10, 100, 1000)}


def grids(folder, seeds=SEEDS):
    """Each gets the same split for its search, and a cache for its first steps."""
    recipes = {"First grid": first_grid, "MAP grid": map_grid, "Nystroem": nystroem_grid}
    header("256 features: test error (%), and CPU seconds", "Data", *recipes)
    for name in few(("letter", "satellite", "usps", "phoneme", "fashion"), 1):
        data, cells = split(folder, name, SEEDS[0]), []
        for recipe in recipes.values():
            runs = []
            for seed in seeds:
                steps, grid = recipe(data[0], seed)
                with tempfile.TemporaryDirectory() as cache:
                    pipeline = Pipeline([*steps, ("classify", logistic_regression())], memory=cache)
                    one_split = StratifiedShuffleSplit(1, test_size=0.25, random_state=seed)
                    runs.append(cpu_timed(error, GridSearchCV(pipeline, grid, cv=one_split), *data))
            seconds, errors = np.transpose(runs)
            cells.append(f"{spread(errors, 1)} ({seconds.mean():.0f} s)")
        row(name, *cells)


def crowded():
    header("The default fit", "Features × planted atoms", "Given", "Found", "CPU seconds")
    cases = ((40_000, 32, 400, 3), [512]), ((100_000, 64, 1536, 5), [2048, 2049])
    for shape, counts in size(cases, [((500, 8, 20, 3), [24])]):
        X, atoms = many_atoms(*shape, seed=SEEDS[0])
        for count in counts:
            seconds, model = cpu_timed(SparseCodingLearner(count, random_state=SEEDS[0]).fit, X)
            found = share_found(model.components_, atoms)
            row(f"{shape[1]} × {shape[2]}", count, f"{found:.1%}", f"{seconds:.1f}")


def main(folder):
    warnings.filterwarnings("ignore", "lbfgs failed")
    codes_beside_columns(folder)
    grids(folder)
    crowded()
