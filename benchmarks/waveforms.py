"""Planted waveforms: how well they are found, and how fast beside alphacsc and SPORCO."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparse import ConvolutionalLearner

from . import waveform_peers as peers
from ._quick import few, size
from .report import cpu_timed, header, row
from .signals import (
    FLAWS,
    count_matches,
    flawed_spikes,
    match,
    planted_events,
    recall_and_precision,
)

SEEDS, LENGTH = few(range(100, 110), 1), 48
PENALTIES = few((0.15, 0.3, 0.6), 1)
SAMPLES = size(6000, 1000)  # in each of the usual planted signals
SLACK = 1e-3  # a peer's codes may have an objective so much higher than ours


def with_atoms(X, atoms, penalty):
    """A model that solves the peers' problem: positive codes at this penalty, and no baseline."""
    settings = {"beta": 0.5, "sigma": penalty, "positive_code": True, "fit_baseline": False}
    model = ConvolutionalLearner(
        len(atoms), dict_init=atoms, fit_dict=False, noise="white", **settings
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # so short a stretch may have no event
        return model.fit(X[:1, : 4 * atoms.shape[1]])


def least_objective(X, atoms, penalty):
    """The lasso's objective at the best codes for these atoms."""
    model = with_atoms(X, atoms, penalty)
    codes = model.transform(X)
    return np.sum((X - model.inverse_transform(codes)) ** 2) / 2 + penalty * codes.sum()


def objective(X, atoms, penalty, codes):
    rebuilt = fftconvolve(codes[..., None].astype(float), atoms[None], axes=2).sum(axis=1)
    return np.sum((X - rebuilt) ** 2) / 2 + penalty * codes.sum(dtype=float)


def recovery():
    header(
        "Ten seeds: mean (worst)",
        *("Noise", "Atoms", "Lowest cosine", "Recall (%)", "Precision (%)", "Seconds"),
    )
    for noise, are_given in (0.1, False), (0.3, False), (0.3, True):
        runs = []
        for seed in SEEDS:
            planted = planted_events(seed, noise, n_samples=SAMPLES)
            model = ConvolutionalLearner(3, atom_length=LENGTH, random_state=seed)
            if are_given:
                model.set_params(atom_length=None, dict_init=planted.waveforms, fit_dict=False)
            seconds, _ = cpu_timed(model.fit, planted.X)
            shares = recall_and_precision(planted, model.components_, model.events(planted.X))
            cosine = match(planted.waveforms, model.components_)[1].min()
            runs.append([cosine, *(100 * np.array(shares)), seconds])
        mean, worst = np.mean(runs, axis=0), np.min(runs, axis=0)
        cells = (f"{mean[i]:.{n}f} ({worst[i]:.{n}f})" for i, n in enumerate((4, 1, 1)))
        row(noise, "true" if are_given else "learned", *cells, f"{mean[3]:.2f}")


def flaws():
    header("Ten seeds, two atoms", "Flaw", "Spikes", "Found", "False", "Runs with a second atom")
    for flaw in FLAWS:
        totals = np.zeros(4, int)
        for seed in SEEDS:
            signal, times = flawed_spikes(flaw, seed, size(60_000, 6000))
            model = ConvolutionalLearner(2, atom_length=32, random_state=seed).fit(signal[None])
            events = model.events(signal[None])
            n_found = count_matches(events["peak"], times, 1.5)
            totals += len(times), n_found, len(events) - n_found, model.components_[1].any()
        row(flaw, *totals)


def growth():
    def seconds(planted, n_atoms, length):
        model = ConvolutionalLearner(n_atoms, atom_length=length, random_state=0)
        return [cpu_timed(method, planted.X)[0] for method in (model.fit, model.events)]

    def sources(count):
        return planted_events(
            SEEDS[0], 0.05, 8, size(12_000, 500), count, rate=0.006 / count, channels=(2,)
        )

    def long(length):
        return planted_events(SEEDS[0], 0.05, 4, size(30_000, 2000), length=length, rate=0.0005)

    header("Time at ten times the size ÷ time before", "Size", "fit", "events")
    for name, small, large in (
        ("3 to 30 atoms allowed", (sources(3), 3, LENGTH), (sources(3), 30, LENGTH)),
        ("3 to 30 waveforms", (sources(3), 3, LENGTH), (sources(30), 30, LENGTH)),
        ("48 to 480 samples in an atom", (long(40), 3, LENGTH), (long(400), 3, 10 * LENGTH)),
    ):
        row(name, *(f"{ratio:.1f}" for ratio in np.divide(seconds(*large), seconds(*small))))


def seconds_to_reach(code, settings, is_enough):
    """The time of the first setting, from rough to fine, whose codes are good enough."""
    for setting in settings:
        if is_enough(code(setting)):
            return min(cpu_timed(code, setting)[0] for _ in range(2))
    return np.inf


def coding_row(name, planted, penalty=0.3):
    atoms = np.atleast_3d(planted.waveforms)
    # The three treat the ends differently, which does not matter once there are zeros there.
    X = np.pad(np.atleast_3d(planted.X), ((0, 0), (200, 200), (0, 0)))
    X = X[:, : X.shape[1] // 256 * 256]  # a quick length for SPORCO's FFT
    model, goal = with_atoms(X, atoms, penalty), (1 + SLACK) * least_objective(X, atoms, penalty)
    ours = min(cpu_timed(model.transform, X)[0] for _ in range(2))

    def is_enough(codes):
        return objective(X, atoms, penalty, codes) <= goal

    code = partial(peers.alphacsc_codes, X, atoms, penalty)
    alphacsc = seconds_to_reach(code, 0.2 / 1.5 ** np.arange(12), is_enough)
    codes = (partial(peers.sporco_codes, X, atoms, penalty, rho) for rho in (0.15, 0.3, 0.6))
    sporco = min(seconds_to_reach(code, (10, 14, 20, 30, 45, 70), is_enough) for code in codes)
    row(name, f"{1e3 * ours:.0f}", f"{alphacsc / ours:.1f}", f"{sporco / ours:.1f}")


def coding():
    header("Codes for the true atoms", "Signals", "Ours (ms)", "alphacsc ÷ ours", "SPORCO ÷ ours")
    coding_row("as above", planted_events(SEEDS[0], n_samples=SAMPLES))
    wide = planted_events(
        SEEDS[0], 0.1, 2, size(10_000, 1000), 6, length=100, rate=0.001, channels=(4,)
    )
    coding_row("2 × 10,000 × 4 channels, 6 atoms of 100", wide)


def loud_stretches(X, count):
    """First atoms for the peers: the loudest stretch of each of the first signals."""
    middles = uniform_filter1d(X[:count, LENGTH:-LENGTH, 0] ** 2, LENGTH // 2).argmax(axis=1)
    atoms = np.array([X[i, middle + LENGTH // 2 :][:LENGTH] for i, middle in enumerate(middles)])
    return atoms / np.linalg.norm(atoms, axis=(1, 2), keepdims=True)


def seconds_when_stopped(X, seed, penalty, goal):
    """Told what the peers are told, and stopped like them at the first step that is good enough."""
    told = {"positive_code": True, "fit_baseline": False, "noise": "white", "random_state": seed}
    for n_steps in range(1, 30):
        model = ConvolutionalLearner(3, atom_length=LENGTH, max_iter=n_steps, **told)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            seconds, _ = cpu_timed(model.fit, X)
        if least_objective(X, model.components_, penalty) <= goal:
            return seconds
    return np.inf


def learning_row(seed, name, learn, settings):
    planted = planted_events(seed, n_samples=SAMPLES)
    X, model = planted.X[:, :, None], ConvolutionalLearner(3, atom_length=LENGTH, random_state=seed)
    first = loud_stretches(X, 3)
    paths = {key: [learn(X, first, key, setting) for setting in settings] for key in PENALTIES}
    cosines = {
        key: max(match(planted.waveforms, path[-1][1])[1].min() for path in paths[key])
        for key in PENALTIES
    }
    penalty, (whole, _) = max(cosines, key=cosines.get), cpu_timed(model.fit, X)
    ours = least_objective(X, model.components_, penalty)
    steps = [
        (t, least_objective(X, atoms, penalty)) for path in paths[penalty] for t, atoms in path
    ]
    seconds, objectives = np.transpose(steps)
    is_there = objectives <= (1 + SLACK) * ours
    sign, theirs = ("", seconds[is_there].min()) if is_there.any() else ("> ", seconds.max())
    stopped = seconds_when_stopped(X, seed, penalty, (1 + SLACK) * ours)
    ratios = (f"{sign}{theirs / each:.1f} ({each:.2f} s)" for each in (stopped, whole))
    row(seed, name, penalty, f"{cosines[penalty]:.4f}", f"{objectives.min() / ours:.4f}", *ratios)


def learning():
    header(
        "Learning, with the penalty that gives a peer its best cosine",
        *("Seed", "Peer", "Penalty", "Lowest cosine", "Least objective ÷ ours"),
        *("Time ÷ ours, stopped alike", "Time ÷ our whole default fit"),
    )
    X = planted_events(0, n_samples=SAMPLES).X[:, :, None]
    for learn in peers.alphacsc_path, peers.sporco_path:  # to compile, and to plan the FFTs
        learn(X, loud_stretches(X, 3), 0.3, 0.5, n_steps=2)
    for seed in SEEDS[:3]:
        learning_row(seed, "alphacsc", peers.alphacsc_path, [0.03])
        learning_row(seed, "SPORCO", peers.sporco_path, [0.25, 0.5, 1])


def long_signals():
    header("One long signal", "Samples", "fit (s)", "events (s)", "Peak memory beside X (MB)")
    signal = planted_events(SEEDS[0], n_signals=1, n_samples=size(10**6, 1000)).X
    for n_samples in signal.size, 10 * signal.size:
        X = np.resize(signal, (1, n_samples))
        model = ConvolutionalLearner(3, atom_length=LENGTH, random_state=0)
        tracemalloc.start()
        seconds = [f"{cpu_timed(method, X)[0]:.1f}" for method in (model.fit, model.events)]
        row(f"{n_samples:,}", *seconds, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()


def main():
    X = planted_events(0, n_samples=SAMPLES).X
    ConvolutionalLearner(3, atom_length=LENGTH).fit(X).events(X)  # compiles
    warnings.filterwarnings("ignore", ".*(atoms are unused|placeholder)")
    recovery()
    flaws()
    growth()
    coding()
    learning()
    long_signals()
