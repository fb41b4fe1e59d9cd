"""The beats of two raw ECGs. The first third of each was used for development, and is left out."""

import warnings
from itertools import product

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import butter, find_peaks, peak_widths, sosfiltfilt
from wfdb.processing import xqrs_detect

from sklearn_sparse import ConvolutionalLearner

from ._quick import few
from .report import cpu_timed, header, row
from .signals import count_matches, match, planted_events

RATE = 360  # samples a second
NEAR = 54  # an event belongs to a beat whose peak is within 0.15 s of its own
NARROW, WIDE = 10, 22  # the widths at half height of normal and of ectopic beats, in samples


def detect_beats(ecg):
    """Each beat's peak and its width, and the signal less a running median."""
    flat = ecg - median_filter(median_filter(ecg, 73), 217)
    band = sosfiltfilt(butter(2, (3, 20), "bandpass", fs=RATE, output="sos"), ecg)
    # Few peaks are near this height: beats are above 120, and T waves below 70.
    peaks = find_peaks(band, height=100, distance=100)[0]
    peaks = np.array([peak - 10 + flat[peak - 10 : peak + 11].argmax() for peak in peaks])
    bases = flat[peaks], peaks - 60, np.minimum(peaks + 60, len(ecg) - 1)
    return peaks, peak_widths(flat, peaks, prominence_data=bases)[0], flat


def judge(model, events, peaks, widths, flat):
    length, atoms = model.components_.shape[1], model.components_
    normal = peaks[widths < NARROW][1:-1]
    median_beat = np.median(flat[normal[:, None] + np.arange(length) - length * 2 // 5], axis=0)
    cosine = match(median_beat[None], atoms)[1][0]

    times = events["position"] + np.abs(atoms).argmax(axis=1)[events["atom"]]
    sizes = np.abs(events["amplitude"]) * (np.abs(times - peaks[:, None]) <= NEAR)  # (beat, event)
    least = np.median(sizes.max(axis=1)) / 2
    n_large = np.sum(sizes > least, axis=1)
    n_stray = np.sum((np.abs(events["amplitude"]) > least) & ~sizes.any(axis=0))
    chosen = np.where(n_large > 0, events["atom"][sizes.argmax(axis=1)], -1)
    own = chosen == np.bincount(chosen[(widths > WIDE) & (chosen >= 0)]).argmax()
    shares = np.mean(n_large == 1), own[widths > WIDE].mean(), own[widths < NARROW].mean()
    return cosine, *(100 * np.array(shares)), n_stray


def f1(found, beats):
    return 2 * count_matches(found, beats, NEAR) / (len(found) + len(beats))


def annotated(folder):
    """Record 100, against the database's annotations."""
    record = np.load(folder / "ecg_mitbih100.npz")
    start = len(record["ecg"]) // 3
    ecg, beats = (record["ecg"][start:] - 1024) / 200, record["beats"] - start
    beats = beats[beats >= 0]
    header(f"Record 100: {len(beats)} beats", "Leads", "Method", "F1", "Events", "Seconds")
    seconds, found = cpu_timed(lambda: xqrs_detect(ecg[:, 0], RATE, verbose=False))
    row(1, "XQRS", f"{f1(found, beats):.4f}", len(found), f"{seconds:.1f}")
    for n_leads, n_atoms in product((1, 2), few((2, 3, 8), 1)):
        X = ecg[None, :, :n_leads]
        model = ConvolutionalLearner(n_atoms, atom_length=216, random_state=1)
        fitting, _ = cpu_timed(model.fit, X)
        finding, events = cpu_timed(model.events, X)
        best = max(f1(events["peak"][events["atom"] == k], beats) for k in range(n_atoms))
        row(n_leads, f"{n_atoms} atoms", f"{best:.4f}", len(events), f"{fitting + finding:.1f}")


def ectopic(folder):
    """Record 208. A plain detector, which shares nothing with the model, judges it."""
    ecg = np.load(folder / "ecg_mitbih208.npz")["ecg"].astype(float)
    ecg = ecg[len(ecg) // 3 :]
    peaks, widths, flat = detect_beats(ecg)
    header(
        f"Record 208: {len(peaks)} beats, {sum(widths < NARROW)} normal, "
        f"{sum(widths > WIDE)} ectopic",
        *("Atoms", "Length", "Cosine", "One large event (%)", "Ectopic beats on their atom (%)"),
        *("Normal beats on it (%)", "Large events off beats", "Seconds"),
    )
    for length, n_atoms in product((144, 216), few((2, 3, 4), 1)):
        model = ConvolutionalLearner(n_atoms, atom_length=length, random_state=1)
        seconds, _ = cpu_timed(model.fit, ecg[None])
        cosine, *shares, n_stray = judge(model, model.events(ecg[None]), peaks, widths, flat)
        cells = f"{cosine:.3f}", *(f"{share:.1f}" for share in shares), n_stray, f"{seconds:.1f}"
        row(n_atoms, length, *cells)


def main(folder):
    ConvolutionalLearner(3, atom_length=48).fit(X := planted_events(0).X).events(X)  # compiles
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* atoms are unused")
        annotated(folder)
        ectopic(folder)
