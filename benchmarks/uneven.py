"""Data as people have it: unequal sources, uneven use, mixed units, sentinels and wide tables."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.decomposition import FastICA

from sklearn_sparse import SparseCodingLearner, ais_log_likelihood

from . import peers
from ._quick import few, size
from .datasets import (
    count_found,
    count_twins,
    matched_cosine,
    planted,
    unequal_sources,
    uneven_set,
    unit_patches,
)
from .report import cpu_timed, header, row, spread

SEEDS = few(range(100, 103))  # no constant of the library was chosen on these
N_TRAIN = size(20_000, 300)
PENALTIES = (0.1, 0.3, 1.0)
STRENGTHS = {"one 20 × the rest": [20, 1, 1, 1, 1, 1], "graded over 5 ×": np.geomspace(1, 5, 6)}
SPIKE = {"prior": "spike_and_slab", "sigma": "learn"}


def fit(X, n_atoms, seed, **params):
    return SparseCodingLearner(size(n_atoms, min(n_atoms, 8)), random_state=seed, **params).fit(X)


def best_spams(X, atoms, n_atoms, seed):
    """The truth picks SPAMS's best penalty."""
    learn = partial(peers.spams_atoms, X, n_atoms, steps=300, seed=seed)
    return max(count_found(learn(penalty), atoms) for penalty in PENALTIES)


def whitened_spams(X, atoms, seed):
    """On rows whitened within their strongest directions, as our warm-up's are."""
    X = X - X.mean(axis=0)
    _, singular, axes = np.linalg.svd(X, full_matrices=False)
    loadings = (singular[:, None] * axes)[: len(atoms)] / np.sqrt(len(X))
    learn = partial(peers.spams_atoms, X @ np.linalg.pinv(loadings), len(atoms), steps=300)
    return max(matched_cosine(learn(each, seed=seed) @ loadings, atoms) for each in PENALTIES)


def audit_gap(model, rows, n_chains=4, n_steps=200):
    estimates = ais_log_likelihood(
        model, rows, n_chains=n_chains, n_steps=size(n_steps, 10), random_state=0
    )
    gaps = model.score_samples(rows) - estimates[0]
    return f"{gaps.mean():+.2f} ± {gaps.std() / np.sqrt(len(gaps)):.2f}"


def dense_sources():
    header("6 dense sources: mean cosine", "Strengths", "Ours", "FastICA", "SPAMS")
    for name, strengths in STRENGTHS.items():
        cosines = []
        for seed in SEEDS:
            X, atoms = unequal_sources(strengths, size(8000, 300), seed=seed)
            found = (
                fit(X, 6, seed, sigma="learn").components_,
                FastICA(6, random_state=seed).fit(X).mixing_.T,
            )
            ours = [matched_cosine(each, atoms) for each in found]
            cosines.append([*ours, whitened_spams(X, atoms, seed)])
        row(name, *(spread(column, 3) for column in np.transpose(cosines)))


def uneven_use():
    columns = ("Found of 128", "Atoms kept", "σ ÷ 0.15", "score", "score − AIS", "Time ÷ default's")
    header("The uneven set", "Model", *columns)
    sets, default_time = [uneven_set(N_TRAIN + 300, seed=seed) for seed in SEEDS], None
    for name, n_atoms, params in (
        ("default", 128, {}),
        ('`fit_method="map"`', 128, {"fit_method": "map"}),
        ("spike and slab, σ learned", 128, SPIKE),
        ("spike and slab, σ learned, pruned from 192", 192, {**SPIKE, "prune": True}),
    ):
        runs = [
            cpu_timed(fit, X[:N_TRAIN], n_atoms, seed, **params)
            for seed, (X, _) in zip(SEEDS, sets, strict=True)
        ]
        seconds, models = zip(*runs, strict=True)
        default_time, test = default_time or sum(seconds), sets[0][0][N_TRAIN:]
        found = [
            count_found(m.components_, atoms) for m, (_, atoms) in zip(models, sets, strict=True)
        ]
        is_spike = "prior" in params
        row(
            name,
            ", ".join(map(str, found)),
            ", ".join(str(model.n_components_) for model in models),
            f"{np.mean([model.sigma_ for model in models]) / 0.15:.3f}",
            f"{models[0].score(test):.2f}",
            audit_gap(models[0], test[:50], 4, 1000)
            if is_spike
            else audit_gap(models[0], test[:20]),
            f"{sum(seconds) / default_time:.2f}",
        )
    for n_atoms in 128, 192:
        pairs = zip(SEEDS, sets, strict=True)
        found = [best_spams(X[:N_TRAIN], atoms, n_atoms, seed) for seed, (X, atoms) in pairs]
        row("SPAMS", ", ".join(map(str, found)), n_atoms, *[""] * 4)


def twins():
    header("256 atoms on 8 × 8 patches", "Widths", "Atoms with a twin", "score", "score − AIS")
    train, test = np.split(unit_patches(N_TRAIN + size(2000, 20), seed=SEEDS[0]), [N_TRAIN])
    for widths in ("auto", "equal"):
        models = [fit(train, 256, seed, widths=widths) for seed in SEEDS]
        counts = ", ".join(str(count_twins(model.components_)) for model in models)
        row(
            widths, counts, spread([m.score(test) for m in models]), audit_gap(models[0], test[:20])
        )


def awkward_tables():
    header("Awkward tables", "Case", "Measure", "Result")
    X, atoms = planted(size(2000, 300), 16, 8, 0.1, density=0.25)
    units = np.geomspace(1e-6, 1e6, 16)

    def rebuilt(rows):
        model = fit(rows, 8, 0, sigma="learn_per_feature")
        return model.inverse_transform(model.transform(rows))

    change = np.abs(rebuilt(X * units) / units - rebuilt(X)).max()
    row("columns × 1e-6 to 1e6", "largest change in a rebuilt entry", f"{change:.0e}")

    spoiled = X.copy()
    spoiled[::100, 3] = -9999
    for sigma in ("scale", "learn"):
        found = [fit(rows, 8, 0, sigma=sigma).components_ for rows in (spoiled, X)]
        cosines = ", ".join(f"{matched_cosine(each, atoms):.3f}" for each in found)
        row(f'a sentinel in 1% of rows, `"{sigma}"`', "mean cosine with, and without", cosines)

    wide = planted(100, size(50_000, 500), 5, 0.001)[0]
    wide[np.random.default_rng(0).random(wide.shape) < 1e-4] = np.nan
    tracemalloc.start()
    fit(wide, 5, 0, max_iter=30).transform(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row("100 × 50,000 with holes, 5 atoms", "peak memory ÷ the table", f"{peak / wide.nbytes:.1f}")

    tables = [planted(50, size(2000, 200), 5, 0.01)[0] for _ in range(2)]
    tables[0][np.random.default_rng(0).random(tables[0].shape) < 1e-3] = np.nan
    runs = [cpu_timed(fit, rows, 5, 0, fit_method="map") for rows in tables]
    holed, whole = (seconds for seconds, _ in runs)
    row("50 × 2,000, MAP fit", "time with 0.1% of holes ÷ without", f"{holed / whole:.1f}")


def main():
    warnings.filterwarnings("ignore", ".*wild row|fit stopped at max_iter|FastICA did not")
    fit(planted(300, 64, 128, 0.1)[0], 128, 0, max_iter=30)  # compiling is not what is timed
    fit(planted(300, 4, 4, 0.1)[0], 4, 0, max_iter=30, **SPIKE)
    dense_sources()
    uneven_use()
    twins()
    awkward_tables()
