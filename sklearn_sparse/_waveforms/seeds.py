"""First guesses at atoms, from the loud places of a signal."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from .._types import Array
from .atoms import unit_waveforms

_MOST_CLIPS = 512
_CANDIDATES = 32  # and two more for each atom that is wanted
_LOUDEST = 4  # clips that are always among them
_LEAST_NOISE = 0.02  # the share of a clip's energy that is taken to be noise
_MATCHES = 12  # clips that are averaged into a candidate
_CLEAR = 6  # deviations of the noise's energy
_SILENT = 1e-200  # a clip's energy that is too small to divide by, as far out on a pulse's tail
_ROUNDS = 2  # of matching and averaging


def propose_atoms(
    signals: Sequence[Array], known: Array, count: int, sigma: float, rng: np.random.Generator
) -> Array:
    """`count` atoms that best match the loud clips which the `known` ones match badly.

    A candidate is a clip averaged with its best matches, at their best shifts. A match counts by
    its cosine and not by its size, so one huge glitch does not outweigh a waveform that repeats.
    """
    length = known.shape[1]
    clips, atoms = _loud_clips(signals, length, sigma), np.zeros((count, *known.shape[1:]))
    if not clips.size:
        return atoms
    noise_shares = np.clip(sigma**2 / np.mean(clips**2, axis=(1, 2)), _LEAST_NOISE, 1)[:, None]
    clips = unit_waveforms(clips).astype(np.float32)
    windows = sliding_window_view(clips, length, axis=1).swapaxes(2, 3)  # (clip, shift, ...)
    order = np.r_[: min(_LOUDEST, len(clips)), rng.permutation(np.arange(_LOUDEST, len(clips)))]
    drawn = order[: _CANDIDATES + 2 * count]
    candidates = unit_waveforms(windows[drawn, windows.shape[1] // 2].astype(float))
    for _ in range(_ROUNDS):
        cosines, shifts = _match(windows, candidates)
        # A clean clip counts only if it matches closely, so a rare shape is not averaged away.
        weights = cosines**3 / (1 + noise_shares - cosines**2)
        for j, best in enumerate(np.argsort(-np.abs(cosines), axis=0)[:_MATCHES].T):
            candidates[j] = np.tensordot(weights[best, j], windows[best, shifts[best, j]], 1)
        candidates = unit_waveforms(candidates)

    cosines, _ = _match(windows, np.concatenate([candidates, known]))
    # The log-likelihood ratio of a match, if each clip has a noise level of its own.
    ratios, known_ratios = np.split(
        -np.log((1 - cosines**2).clip(0) + noise_shares), [len(candidates)], axis=1
    )
    # Under `positive_code`, an atom that started upside down would take many steps to turn.
    candidates[np.sum(cosines[:, : len(candidates)] ** 9, axis=0) < 0] *= -1
    covered = np.c_[known_ratios, -np.log1p(noise_shares)].max(axis=1)
    for atom in atoms:
        best = np.maximum(ratios, covered[:, None]).sum(axis=0).argmax()
        atom[:], covered = candidates[best], np.maximum(covered, ratios[:, best])
    return atoms


def _loud_clips(signals: Sequence[Array], length: int, sigma: float) -> Array:
    """Around the peaks of energy, highest first, with room to shift by a quarter of an atom.

    If some stand clear of the noise, the rest are left out, or a rare waveform would be outvoted.
    """
    half, margin, found = length // 2 + 1, length // 4, []
    for signal in signals:
        energy = uniform_filter1d(uniform_filter1d(np.sum(signal**2, axis=1), half), half)
        peaks = np.flatnonzero(energy == maximum_filter1d(energy, 2 * half + 1))
        for peak in peaks[(energy[peaks] > 0) & (peaks >= length) & (peaks < len(signal) - length)]:
            clip = signal[peak - length // 2 - margin :][: length + 2 * margin]
            if np.vdot(clip, clip) > _SILENT:
                found.append((energy[peak], clip))
    found.sort(key=lambda pair: -pair[0])
    # Bursts raise sigma until only they stand clear of it, but they leave the low peaks alone.
    n_channels, low_peak = signals[0].shape[1], found[3 * len(found) // 4][0] if found else 0
    clear = min(sigma**2 * n_channels, low_peak) * (1 + _CLEAR * (2 / half / n_channels) ** 0.5)
    n_clear = sum(energy > clear for energy, _ in found)
    n_clips = min(n_clear if n_clear > 1 else len(found), _MOST_CLIPS)
    return np.array([clip for _, clip in found[:n_clips]])


def _match(windows: Array, atoms: Array) -> tuple[Array, Array]:
    """For each clip and atom, the inner product that is largest in size, and its shift."""
    flat = atoms.reshape(len(atoms), -1).T.astype(np.float32)
    best = np.zeros((len(windows), len(atoms)), np.float32)
    shifts = np.zeros(best.shape, np.intp)
    for shift in range(windows.shape[1]):
        products = windows[:, shift].reshape(len(windows), -1) @ flat
        is_better = np.abs(products) > np.abs(best)
        best, shifts = np.where(is_better, products, best), np.where(is_better, shift, shifts)
    return best, shifts
