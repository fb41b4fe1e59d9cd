"""Photon noise and impulses, against rivals that are told what we must find out."""

import numpy as np

from ._quick import few
from .images import psnr, set12
from .report import header, row, spread
from .restoring import restore, with_bm3d

OFFSET = 100


def behind_anscombe(denoise, counts, read_noise):
    """The generalised transform, and Mäkitalo and Foi's unbiased inverse in closed form."""
    roots = denoise(2 * np.sqrt(np.maximum(counts + 3 / 8 + read_noise**2, 0)))
    roots = np.maximum(roots, root := np.sqrt(1.5))
    bias = root / 4 / roots - 11 / 8 / roots**2 + 5 / 8 * root / roots**3 - 1 / 8
    return roots**2 / 4 + bias - read_noise**2


def photon_noise(pictures):
    rivals = restore, lambda x: restore(x, learner__sigma=1.0), lambda x: with_bm3d(x, 1.0)
    columns = "PSNR (dB)", "Lead on ourselves behind Anscombe", "Lead on BM3D behind it"
    header("Photon noise", "Counts at white", "Gain", "Read noise", *columns)
    for white, gain, read_noise in few(((10, 1, 0), (30, 2.5, 2), (100, 1, 0), (1000, 0.5, 5))):
        scores = []
        for seed, clean in enumerate(pictures, 100):
            rng = np.random.default_rng(seed)
            counts = rng.poisson(clean * white / 255) + read_noise * rng.normal(size=clean.shape)
            offset = OFFSET * (gain != 1)
            results = [(restore(gain * counts + offset) - offset) / gain]
            results += [behind_anscombe(each, counts, read_noise) for each in rivals]
            scores.append([psnr(each * 255 / white, clean) for each in results])
        ours, measured, told, theirs = np.transpose(scores)
        leads = ours - max(measured, told, key=np.mean), ours - theirs
        row(white, gain, read_noise, f"{ours.mean():.2f}", *map(spread, leads))


def impulses(pictures):
    """Half of the pixels that are hit become 0, and the others take a value in a bright range."""
    header("Impulses", "Kind", "Share", "Noise", "PSNR (dB)", "Lead on being told", "Least lead")
    salt, hot = ("salt and pepper", (255, 255)), ("hot and dead", (255, 1000))
    for (kind, bright), share, level in (
        (salt, 0.05, 0),
        (salt, 0.3, 15),
        (hot, 0.3, 0),
        (hot, 0.05, 15),
    ):
        scores = []
        for seed, clean in enumerate(pictures, 100):
            rng = np.random.default_rng(seed)
            noisy, hit = rng.normal(clean, level), rng.random(clean.shape) < share
            values = rng.uniform(*bright, clean.shape) * rng.integers(2, size=clean.shape)
            told = restore(np.where(hit, np.nan, noisy))
            ours = restore(np.where(hit, values, noisy), remove_impulses=True)
            scores.append([psnr(told, clean), psnr(ours, clean)])
        leads, ours = np.diff(scores), np.mean(scores, axis=0)[1]
        row(kind, f"{share:.0%}", level, f"{ours:.2f}", spread(leads), f"{leads.min():.2f}")


def main(folder):
    pictures = set12(folder, 128)[1::2]
    photon_noise(pictures)
    impulses(pictures)
