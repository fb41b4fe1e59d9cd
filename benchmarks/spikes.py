"""Spike sorting on SpikeInterface's simulated recordings, beside MountainSort 5."""

import io
import warnings
from contextlib import redirect_stdout

import mountainsort5
import numpy as np
from scipy.optimize import linear_sum_assignment
from spikeinterface.core import generate_ground_truth_recording
from spikeinterface.preprocessing import bandpass_filter, whiten

from sklearn_sparse import ConvolutionalLearner

from ._quick import few, size
from .report import cpu_timed, header, row
from .signals import count_matches, planted_events

SEEDS, N_CHANNELS = few(range(100, 106), 1), 4
NEAR = 10  # samples, which is 0.4 ms
NOISE, AUDIBLE = 5.0, 4  # the noise in µV, and the multiple of it that a clear unit's peak exceeds


def accuracies(found, true):
    """For each true unit, with the found one that suits it: hits ÷ (hits + misses + false)."""
    table = np.zeros((len(true), len(found) + len(true)))
    for i, j in np.ndindex(len(true), len(found)):
        hits = count_matches(found[j], true[i], NEAR)
        table[i, j] = hits / (len(found[j]) + len(true[i]) - hits)
    return table[linear_sum_assignment(table, maximize=True)]


def trains(sorting):
    return [sorting.get_unit_spike_train(unit) for unit in sorting.unit_ids]


def ours(recording):
    X = recording.get_traces()[None]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* atoms are unused")
        events = ConvolutionalLearner(8, atom_length=80, random_state=0).fit(X).events(X)
    return [events["peak"][events["atom"] == atom] for atom in range(8)]


def mountainsort(recording):
    """Scheme 2, after the filter and the whitening that its manual asks for."""
    ready = whiten(bandpass_filter(recording, 300, 6000, dtype="float32"), seed=0)
    settings = mountainsort5.Scheme2SortingParameters(
        phase1_detect_channel_radius=150, detect_channel_radius=150
    )
    with redirect_stdout(io.StringIO()):
        return trains(mountainsort5.sorting_scheme2(ready, sorting_parameters=settings))


def main():
    ConvolutionalLearner(3, atom_length=48).fit(X := planted_events(0).X).events(X)  # compiles
    header(
        "Five units on four channels, 30 s. Mean accuracy over six recordings",
        *("Correlation of the channels' noise", "Sorter", "All units", "Clear units", "Seconds"),
    )
    for correlation in 0, 0.8:
        covariance = correlation + (1 - correlation) * np.eye(N_CHANNELS)
        noise = {"noise_levels": NOISE, "strategy": "on_the_fly", "cov_matrix": covariance}
        results, is_clear = {ours: [], mountainsort: []}, []
        for seed in SEEDS:
            recording, truth = generate_ground_truth_recording(
                [size(30.0, 2.0)],
                num_channels=N_CHANNELS,
                num_units=5,
                noise_kwargs=noise,
                seed=seed,
            )
            is_clear += list(np.abs(recording.templates).max(axis=(1, 2)) > AUDIBLE * NOISE)
            recording = recording.save(format="memory", progress_bar=False)
            for sort, runs in results.items():
                seconds, found = cpu_timed(sort, recording)
                runs.append([seconds, *accuracies(found, trains(truth))])
        for sort, runs in results.items():
            seconds, shares = np.mean(runs, axis=0)[0], np.array(runs)[:, 1:].ravel()
            clear = f"{shares[is_clear].mean():.3f} ({sum(is_clear)})"
            row(correlation, sort.__name__, f"{shares.mean():.3f}", clear, f"{seconds:.1f}")
