"""Signals with planted events, and how well a method has found them."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter
from scipy.spatial import KDTree


class Planted(NamedTuple):
    X: np.ndarray  # (signal, sample[, channel])
    clean: np.ndarray
    waveforms: np.ndarray  # (waveform, sample[, channel])
    amplitudes: np.ndarray  # (signal, waveform, position)


def planted_events(
    seed, noise=0.1, n_signals=8, n_samples=6000, n_waveforms=3, length=40, rate=0.004, channels=()
):
    """Smooth random unit waveforms. Each starts at `rate` of the positions, with sizes 1 to 3."""
    rng = np.random.default_rng(seed)
    waveforms = gaussian_filter1d(rng.normal(size=(n_waveforms, length, *channels)), 2, axis=1)
    waveforms = (waveforms.swapaxes(1, -1) * np.hanning(length + 2)[1:-1]).swapaxes(1, -1)
    waveforms = np.array([each / np.linalg.norm(each) for each in waveforms])
    shape = n_signals, n_waveforms, n_samples - length + 1
    amplitudes = (rng.random(shape) < rate) * rng.uniform(1, 3, shape)
    clean = np.zeros((n_signals, n_samples, *channels))
    for item, waveform, start in np.argwhere(amplitudes):
        clean[item, start : start + length] += (
            amplitudes[item, waveform, start] * waveforms[waveform]
        )
    return Planted(clean + noise * rng.normal(size=clean.shape), clean, waveforms, amplitudes)


def match(waveforms, atoms):
    """For each waveform: its own atom, their cosine, and the sample of the atom where it starts."""
    waveforms, atoms = np.atleast_3d(waveforms), np.atleast_3d(atoms)
    products = np.abs(
        [
            [sum(np.correlate(*pair, "full") for pair in zip(a.T, w.T, strict=True)) for a in atoms]
            for w in waveforms
        ]
    )
    norms = [np.linalg.norm(each, axis=(1, 2)) for each in (waveforms, atoms)]
    cosines = products.max(axis=2) / np.maximum(np.outer(*norms), 1e-300)
    pairs = linear_sum_assignment(cosines, maximize=True)
    return pairs[1], cosines[pairs], products.argmax(axis=2)[pairs] - waveforms.shape[1] + 1


def recall_and_precision(planted, atoms, events):
    """An event is right if it has the right atom, within one sample. Each is matched once."""
    n_right = 0
    for waveform, (atom, _, lag) in enumerate(zip(*match(planted.waveforms, atoms), strict=True)):
        own = events[events["atom"] == atom]
        free = set(zip(own["item"].tolist(), (own["position"] + lag).tolist(), strict=True))
        for item, start in np.argwhere(planted.amplitudes[:, waveform]).tolist():
            if near := free & {(item, start + step) for step in (-1, 0, 1)}:
                free.remove(min(near))
                n_right += 1
    return n_right / np.count_nonzero(planted.amplitudes), n_right / max(len(events), 1)


FLAWS = (
    *("none", "hum", "autoregressive", "loud channel", "shared noise", "placeholders"),
    *("flat start", "counts", "between samples", "three spikes", "varying width"),
)


def hats(times, widths, n_samples):
    """The sum of Mexican hats of height 1."""
    signal = np.zeros(n_samples)
    for time, width in np.broadcast(times, widths):
        near = np.arange(int(time) - 30, int(time) + 30)
        squares = ((near - time) / width) ** 2
        signal[near] += (1 - squares) * np.exp(-squares / 2)
    return signal


def flawed_spikes(flaw, seed, n_samples=60_000):
    """A spike about every 400 samples, with one flaw of real recordings. Also the peaks' times."""
    rng, t = np.random.default_rng(seed), np.arange(n_samples)
    times = np.arange(400.0, n_samples - 400, 400)
    times += rng.integers(-100, 100, len(times))
    noise = rng.normal(size=(n_samples, 5))
    clean = hats(times, 3, n_samples)
    signal = clean + 0.05 * noise[:, 0]
    match flaw:
        case "hum":
            signal += 0.5 * np.sin(2 * np.pi * (t / 20 + rng.random()))
        case "autoregressive":
            signal += 0.2 * (1 - 0.9**2) ** 0.5 * lfilter([1], [1, -0.9], noise[:, 1])
        case "loud channel":
            signal = np.c_[signal, 5 * noise[:, 1]]
        case "shared noise":
            signal = clean[:, None] * [1, 0.6, 0.3, -0.2] + 0.05 * noise[:, :4] + 0.5 * noise[:, 4:]
        case "placeholders":
            signal[rng.choice(n_samples, 5)] = -9999
        case "flat start":
            signal, times = np.r_[np.full(n_samples // 3, 3.0), signal], times + n_samples // 3
        case "counts":
            signal = np.round(5 * signal)
        case "between samples":
            times += rng.random(len(times))
            signal = hats(times, 1.2, n_samples) + 0.01 * noise[:, 0]
        case "three spikes":
            times = np.sort(rng.choice(times, 3, replace=False))
            signal = 20 * hats(times, 3, n_samples) + 0.05 * noise[:, 0]
        case "varying width":
            signal = hats(times, rng.uniform(2.4, 3.6, len(times)), n_samples) + 0.02 * noise[:, 0]
    return signal, times


def count_matches(found, true, tolerance):
    """The true times that have a found one nearby. Each found one counts for its nearest alone."""
    if not len(found):
        return 0
    distances, nearest = KDTree(np.c_[true]).query(np.c_[found])
    return len(np.unique(nearest[distances <= tolerance]))
