"""First guesses at atoms, from the loud places of a signal."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from .._types import Array
from .atoms import unit_waveforms

_MOST_CLIPS = 512
_CANDIDATES = 32  # and two more for each atom that is wanted
_MATCHES = 12  # clips that are averaged into a candidate
_ROUNDS = 2  # of matching and averaging


def propose_atoms(
    signals: Sequence[Array], known: Array, count: int, rng: np.random.Generator
) -> Array:
    """`count` atoms that best match the loud clips which the `known` ones match badly.

    A candidate is a clip averaged with its best matches, at their best shifts. A match counts by
    its cosine and not by its size, so one huge glitch does not outweigh a waveform that repeats.
    """
    length = known.shape[1]
    clips, atoms = _loud_clips(signals, length), np.zeros((count, *known.shape[1:]))
    if not clips.size:
        return atoms
    windows = sliding_window_view(clips, length, axis=1).swapaxes(2, 3)  # (clip, shift, ...)
    drawn = rng.permutation(len(clips))[: _CANDIDATES + 2 * count]
    candidates = unit_waveforms(windows[drawn, windows.shape[1] // 2].astype(float))
    for _ in range(_ROUNDS):
        cosines, shifts = _match(windows, candidates)
        for j, best in enumerate(np.argsort(-np.abs(cosines), axis=0)[:_MATCHES].T):
            candidates[j] = np.tensordot(cosines[best, j] ** 3, windows[best, shifts[best, j]], 1)
        candidates = unit_waveforms(candidates)

    cosines, _ = _match(windows, np.concatenate([candidates, known]))
    # The log-likelihood ratio of a match, if each clip has a noise level of its own.
    gains, known_gains = np.split(-np.log(1.01 - cosines**2), [len(candidates)], axis=1)
    # Under `positive_code`, an atom that started upside down would take many steps to turn.
    candidates[np.sum(cosines[:, : len(candidates)] ** 9, axis=0) < 0] *= -1
    covered = known_gains.max(axis=1, initial=0)
    for atom in atoms:
        best = np.maximum(gains, covered[:, None]).sum(axis=0).argmax()
        atom[:], covered = candidates[best], np.maximum(covered, gains[:, best])
    return atoms


def _loud_clips(signals: Sequence[Array], length: int) -> Array:
    """Around the highest peaks of energy, with room to shift by a quarter of an atom. Unit norm."""
    half, found = length // 2 + 1, []
    for signal in signals:
        energy = uniform_filter1d(uniform_filter1d(np.sum(signal**2, axis=1), half), half)
        peaks = np.flatnonzero(energy == maximum_filter1d(energy, 2 * half + 1))
        peaks = peaks[(energy[peaks] > 0) & (peaks >= length) & (peaks < len(signal) - length)]
        found += [(energy[peak], signal[peak - length // 2 - length // 4 :]) for peak in peaks]
    found.sort(key=lambda pair: -pair[0])
    clips = [rest[: length + 2 * (length // 4)] for _, rest in found[:_MOST_CLIPS]]
    audible = np.array([clip for clip in clips if clip.any()], ndmin=3)
    return unit_waveforms(audible).astype(np.float32)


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
