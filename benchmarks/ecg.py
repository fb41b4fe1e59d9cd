"""The second half of an ECG, with noise, gaps or clipping. The first half chose the defaults."""

from itertools import product

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from skimage.restoration import cycle_spin, denoise_wavelet

from ._quick import few, size
from .report import cpu_timed, header, row
from .restoring import load_kernels, restore


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def wavelets(noisy, level, clean):
    """BayesShrink over 16 shifts, told the noise level. The clean signal picks its settings."""
    runs = [
        cpu_timed(
            cycle_spin,
            noisy,
            denoise_wavelet,
            max_shifts=15,
            func_kw={"sigma": level, "wavelet": wavelet, "wavelet_levels": depth},
            workers=1,
        )
        for wavelet, depth in product(("db2", "sym4", "sym8", "coif2"), (4, 6))
    ]
    return min(runs, key=lambda run: rms(run[1] - clean))


def spline(kind, damaged):
    """It holds its end values, since a cubic would diverge beyond them."""
    seen = np.flatnonzero(~np.isnan(damaged))
    return kind(seen, damaged[seen])(np.arange(len(damaged)).clip(seen[0], seen[-1]))


def gaps(n_samples, length, rng):
    """A mask of separate gaps that cover a tenth of the signal."""
    slots = np.arange(2 * length, n_samples - 2 * length, 2 * length)
    starts = rng.choice(slots, n_samples // (10 * length), replace=False)
    return np.isin(np.arange(n_samples), starts[:, None] + np.arange(length))


def cells(runs, clean, where):
    return (f"{rms((result - clean)[where]):.1f} ({seconds:.2f})" for seconds, result in runs)


def clipping_leads(clean, share):
    """In dB on the clipped samples, on a cubic spline and on leaving them as they are."""
    low, high = np.quantile(clean, [share / 2, 1 - share / 2])
    cut, damaged = (clean <= low) | (clean >= high), clean.clip(low, high)
    ours = restore(damaged, clip_levels=(low, high))
    assert ((ours < low) | (ours > high))[cut].all()
    theirs = spline(CubicSpline, np.where(cut, np.nan, clean))
    # The spline, too, may use that a clipped sample lies beyond its level.
    theirs = np.where(clean >= high, theirs.clip(min=high), theirs.clip(max=low))
    errors = [rms((each - clean)[cut]) for each in (theirs, damaged, ours)]
    return 20 * np.log10(np.divide(errors[:2], errors[2]))


def clipping(signals):
    columns = "Lead on a cubic spline", "Least lead", "Lead on the clipped signal"
    header("Clipping: median leads in dB", "Signals", "Clipped", *columns)
    for (name, cleans), share in product(signals.items(), few((0.05, 0.1, 0.2), 1)):
        on_spline, on_input = np.transpose([clipping_leads(clean, share) for clean in cleans])
        values = np.median(on_spline), on_spline.min(), np.median(on_input)
        row(name, f"{share:.0%}", *map("{:.1f}".format, values))


def tones(rng, count=5):
    """Random tones, with noise of 1% of their deviation."""
    n_samples = size(5000, 500)
    phases = np.outer(np.arange(n_samples), rng.uniform(0.02, 0.5, count)) + rng.uniform(
        0, 7, count
    )
    total = np.sin(phases) @ rng.uniform(0.3, 1, count)
    return rng.normal(total, 0.01 * total.std())


def main(folder):
    load_kernels()
    whole, rng = np.load(folder / "ecg_mitbih208.npz")["ecg"], np.random.default_rng(0)
    clean = whole[len(whole) // 2 :].astype(float)
    header("RMS error in counts (seconds)", "Noise", "Wavelet shrinkage", "Ours")
    for level in few((10, 20, 40), 1):
        noisy = clean + level * rng.normal(size=len(clean))
        runs = wavelets(noisy, level, clean), cpu_timed(restore, noisy)
        row(level, *cells(runs, clean, slice(None)))
    header("RMS error in the gaps (seconds)", "Gap", "Cubic spline", "Monotone spline", "Ours")
    for length in few((5, 20, 50), 1):
        missing = gaps(len(clean), length, rng)
        damaged = np.where(missing, np.nan, clean)
        runs = [cpu_timed(spline, kind, damaged) for kind in (CubicSpline, PchipInterpolator)]
        row(length, *cells([*runs, cpu_timed(restore, damaged)], clean, missing))
    rng = np.random.default_rng(100)
    clipping({"ECG": few(np.split(clean, 5), 1), "tones": [tones(rng) for _ in range(size(3, 1))]})
