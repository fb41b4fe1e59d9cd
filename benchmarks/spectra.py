"""Non-negative atoms and codes: scenes, stains, known spectra, a count of parts, and FTIR."""

import logging
import warnings

import numpy as np
import spams
from pymcr.mcr import McrAR
from scipy.optimize import linear_sum_assignment, nnls
from skimage import color, data
from sklearn.decomposition import NMF
from sklearn.preprocessing import normalize

from sklearn_sparse import SparseCodingLearner

from ._quick import few, size
from .datasets import matched_cosine
from .report import cpu_timed, header, row, spread

N_PARTS, N_KNOWN = 6, 2
SEEDS = few(range(100, 103))  # no constant of the library was chosen on these


def learner(seed, n_parts=N_PARTS, **params):
    positive = {"positive_code": True, "positive_dict": True}
    return SparseCodingLearner(n_parts, sigma="learn", random_state=seed, **positive, **params)


def mixtures(present, seed, n_rows, n_channels=120, noise=0.02):
    """Rows, their amounts and their spectra. A spectrum is four overlapping Lorentzian peaks."""
    rng = np.random.default_rng(seed)
    centres, widths, heights = rng.uniform([0, 0.02, 0.3], [1, 0.08, 1], (4, N_PARTS, 1, 3)).T
    channels = np.linspace(0, 1, n_channels)[:, None, None]
    spectra = np.sum(heights / (1 + ((channels - centres) / widths) ** 2), axis=2).T
    amounts = rng.exponential(size=(n_rows, N_PARTS)) * (rng.random((n_rows, N_PARTS)) < present)
    return amounts @ spectra + noise * rng.normal(size=(n_rows, n_channels)), amounts, spectra


def ours(X, known, seed):
    """One answer: the amounts and the spectra."""
    given = np.vstack([known, np.zeros((N_PARTS - N_KNOWN, X.shape[1]))])
    model = learner(seed, dict_init=given, fit_dict=np.arange(N_PARTS) >= N_KNOWN)
    return [(model.fit_transform(X), model.components_)]


def purest_rows(X, known, n_parts=N_PARTS):
    """Successive projections: each is the row furthest from the span of the spectra before it."""
    spectra = known
    while len(spectra) < n_parts:
        left = X - X @ np.linalg.pinv(spectra) @ spectra
        spectra = np.vstack([spectra, X[np.argmax(np.sum(left**2, axis=1))]])
    return spectra


def pymcr(X, known, seed):
    """An answer from random rows, as we start, and one from the purest rows."""
    drawn = np.random.default_rng(seed).permutation(X)[: N_PARTS - N_KNOWN]
    patience = {"tol_increase": None, "tol_n_increase": None, "tol_n_above_min": None}
    for start in (np.vstack([known, drawn]), purest_rows(X, known)):
        model = McrAR(c_regr="NNLS", st_regr="NNLS", max_iter=size(200, 2), **patience)
        model.fit(X, ST=np.maximum(start, 0), st_fix=list(range(N_KNOWN)))
        yield model.C_opt_, model.ST_opt_


def known_spectra():
    header(
        "Two known spectra among six",
        "Parts present",
        "Method",
        "Error of the known amounts (%)",
        "Cosine of the other spectra",
    )
    for present in (0.5, 1.0):
        for name, unmix in (("ours", ours), ("pyMCR", pymcr)):
            results = []
            for seed in SEEDS:
                X, amounts, spectra = mixtures(present, seed, size(400, 60))
                truth = amounts[:, :N_KNOWN]
                unknown = spectra[N_KNOWN:] / np.linalg.norm(spectra[N_KNOWN:], axis=1)[:, None]
                results.append(  # the truth picks the better start
                    min(
                        (
                            100
                            * np.linalg.norm(codes[:, :N_KNOWN] - truth)
                            / np.linalg.norm(truth),
                            matched_cosine(found[N_KNOWN:], unknown),
                        )
                        for codes, found in unmix(X, spectra[:N_KNOWN], seed)
                    )
                )
            errors, cosines = np.transpose(results)
            row(f"{present:.0%}", name, spread(errors, 1), spread(cosines, 4))


def angles(found, truth):
    """In radians, from each true spectrum to the one that it is matched with."""
    table = np.arccos(np.clip(normalize(truth) @ normalize(found).T, -1, 1))
    return table[linear_sum_assignment(table)]


def spams_parts(X, n_parts, penalty, seed):
    columns = np.asfortranarray(np.random.default_rng(seed).permutation(X).T)
    options = {"posAlpha": True, "posD": True, "numThreads": 1, "verbose": False}
    return spams.trainDL(columns, K=n_parts, lambda1=penalty, iter=size(150, 3), **options).T


def peers_parts(X, n_parts):
    """For each peer and setting, the spectra from each seed."""
    purest = purest_rows(X, X[:0], n_parts)
    yield "successive projections", [purest]
    yield (
        "scikit-learn's NMF",
        [NMF(n_parts, max_iter=size(1000, 10), random_state=0).fit(X).components_],
    )
    model = McrAR(c_regr="NNLS", st_regr="NNLS", max_iter=size(50, 2))
    model.fit(X, ST=purest)
    yield "pyMCR", [model.ST_opt_]
    for penalty in (0.02, 0.05, 0.2):
        yield "SPAMS", [spams_parts(X, n_parts, penalty, seed) for seed in SEEDS]


def scenes(folder):
    file = np.load(folder / "scenes.npz")
    header("Mean spectral angle", "Scene", "Method", "Rows as given", "Rows at their best scaling")
    for scene in ("samson", "jasper"):
        X, truth = file[f"{scene}_X"].astype(float), file[f"{scene}_spectra"]
        fits = [learner(seed, len(truth)).fit(X) for seed in few(range(100, 110))]
        row(scene, "ours", spread([angles(fit.components_, truth).mean() for fit in fits], 3), "")
        lengths, table = np.linalg.norm(X, axis=1, keepdims=True), {}
        for power in (0, 0.5, 1):  # the reference picks a peer's scaling and penalty
            scaled = X / lengths**power / np.sqrt(np.mean(lengths ** (2 - 2 * power)))
            for name, runs in peers_parts(scaled, len(truth)):
                angle = np.mean([angles(found, truth).mean() for found in runs])
                table.setdefault(name, []).append((power, angle))
        for name, results in table.items():
            as_given = min(angle for power, angle in results if power == 0)
            row(scene, name, f"{as_given:.3f}", f"{min(angle for _, angle in results):.3f}")


def stains():
    """Haematoxylin and DAB, in the optical densities of scikit-image's picture of a tissue."""
    X = -np.log(np.maximum(data.immunohistochemistry().reshape(-1, 3)[:: size(1, 1000)], 1) / 255)
    truth = color.rgb_from_hed[[0, 2]]
    learner(0, 2).fit(X[:2000])  # loads the kernels
    header("Two stains", "Method", "Mean angle to the standard colours (°)", "Fit (s)")
    for name, fit in (
        ("ours", lambda seed: learner(seed, 2).fit(X).components_),
        ("SPAMS", lambda seed: spams_parts(X, 2, 0.1, seed)),
    ):
        seconds, found = zip(*(cpu_timed(fit, seed) for seed in SEEDS), strict=True)
        degrees = [np.degrees(angles(each, truth).mean()) for each in found]
        row(name, spread(degrees, 1), spread(seconds))


def counting():
    header("Five parts from nine atoms", "Seed", "Atoms kept", "Worst angle (°)")
    for seed in few(range(200, 210), 1):
        X, amounts, spectra = mixtures(0.4, seed, n_rows=size(1000, 100))
        X -= np.outer(amounts[:, 5], spectra[5])
        found = learner(seed, 9, prior="spike_and_slab", prune=True).fit(X).components_
        row(seed, len(found), f"{np.degrees(angles(found, spectra[:5]).max()):.1f}")


def ftir(folder):
    file = np.load(folder / "fermentation_ftir.npz")
    X = file["X"][:, (file["wavenumber"] >= 950) & (file["wavenumber"] <= 1550)].astype(float)
    train, test = X[::2], X[1::2]
    header("6 atoms, held-out FTIR spectra", "Model", "Variance left (%)", "Fit (s)")
    offset = min(train.min(), 0)  # NMF refuses negative entries, and clipping them would cost it
    for name, model, shift in (
        ("marginal", learner(0), 0),
        ("map", learner(0, fit_method="map"), 0),
        (
            "scikit-learn's NMF",
            NMF(N_PARTS, tol=1e-8, max_iter=size(5000, 10), random_state=0),
            offset,
        ),
    ):
        seconds, _ = cpu_timed(model.fit, train - shift)
        left = sum(nnls(model.components_.T, each)[1] ** 2 for each in test - shift)
        row(name, f"{100 * left / np.sum((test - test.mean(axis=0)) ** 2):.2f}", f"{seconds:.1f}")


def main(folder):
    logging.disable(logging.INFO)  # pyMCR reports each stop
    warnings.filterwarnings("ignore", "Maximum number of iterations")
    scenes(folder)
    stains()
    known_spectra()
    counting()
    ftir(folder)
