"""Denoising from the noisy picture alone. The peers are told the noise level, and we are not.

The settings of SPAMS and our defaults were chosen on pictures that are not measured here.
"""

import numpy as np
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

from sklearn_sparse import PatchRestorer

from . import peers
from ._quick import size
from .images import others, psnr, set12
from .report import cpu_timed, header, row, spread
from .restoring import compare, from_draft, load_kernels, restore, with_bm3d, without_groups

NOISE = 25


def with_noise(clean, level, seed):
    return clean + level * np.random.default_rng(seed).normal(size=clean.shape)


def spams(noisy, seed):
    patches = extract_patches_2d(noisy, (8, 8)).reshape(-1, 64)
    means = patches.mean(axis=1, keepdims=True)
    atoms = peers.spams_atoms(patches - means, size(256, 16), 4 * NOISE, seed=seed + 1)
    rebuilt = peers.spams_omp(patches - means, atoms, 64 * (1.15 * NOISE) ** 2) + means
    return reconstruct_from_patches_2d(rebuilt.reshape(-1, 8, 8), noisy.shape)


def on_set12(folder):
    results = []
    for seed, clean in enumerate(set12(folder), 100):
        noisy, model = with_noise(clean, NOISE, seed), PatchRestorer(random_state=seed)
        ours, theirs = cpu_timed(model.fit_transform, noisy[None]), cpu_timed(spams, noisy, seed)
        runs = {
            "our sparse codes alone": (np.nan, without_groups(model, noisy)),
            "SPAMS with OMP": theirs,
            "SPAMS, then our groups": (np.nan, from_draft(model, noisy, theirs[1])),
            "BM3D": cpu_timed(with_bm3d, noisy, NOISE),
            "PatchRestorer": ours,
        }
        results.append({name: (time, psnr(image, clean)) for name, (time, image) in runs.items()})
    compare(f"Set12 at noise {NOISE}", results)


def on_others():
    header("Other pictures", "Pictures", "Noise", "BM3D (dB)", "Our lead", "Least lead")
    for kind, level in (("grey", 15), ("grey", 50), ("colour", 25)):
        results = []
        for seed, clean in enumerate(others(grey=kind == "grey"), 100):
            noisy = with_noise(clean, level, seed)
            results.append(
                [psnr(with_bm3d(noisy, level), clean), psnr(restore(noisy, seed), clean)]
            )
        leads, theirs = np.diff(results), np.mean(results, axis=0)[0]
        row(f"{len(leads)} {kind}", level, f"{theirs:.2f}", spread(leads), f"{leads.min():.2f}")


def on_clean(folder):
    header("Clean pictures: RMS change in grey levels", "Pictures", "Median", "Largest")
    changes = [np.sqrt(np.mean((restore(clean) - clean) ** 2)) for clean in set12(folder, 128)]
    row("Set12", f"{np.median(changes):.2f}", f"{max(changes):.2f}")


def main(folder):
    load_kernels()
    on_set12(folder)
    on_others()
    on_clean(folder)
