"""Signals with planted events, and how well a method has found them."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment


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
