"""What the benchmarks of `PatchRestorer` share."""

from unittest import mock

import bm3d
import numpy as np

from sklearn_sparse import PatchRestorer
from sklearn_sparse._patches import groups, restoration

from .report import header, row, spread


def restore(damaged, seed=0, **params):
    """One item, restored from itself alone."""
    return PatchRestorer(random_state=seed).set_params(**params).fit_transform(damaged[None])[0]


def without_groups(model, damaged):
    """What a fitted restorer gives from its sparse codes alone."""
    with mock.patch.object(groups, "refine", lambda observed, draft, settings: draft):
        return model.transform(damaged[None])[0]


def from_draft(model, damaged, draft):
    """What its passes over groups make of another method's result. It must fit in one tile."""
    with mock.patch.object(restoration.Restorer, "_draft", return_value=draft[None, ..., None]):
        return model.transform(damaged[None])[0]


def with_bm3d(noisy, level):
    """Both of its stages, on one thread."""
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    return (bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d)(noisy, level, profile)


def load_kernels():
    """So that no timed call loads or compiles them."""
    noise = np.random.default_rng(0).normal(size=(40, 40))
    restore(noise)
    restore(np.where(noise > 1, np.nan, noise))


def compare(title, results):
    """`results` has a dict for each picture, from a method to (seconds, PSNR). Ours comes last."""
    header(title, "Method", "PSNR (dB)", "Our lead", "Pictures that we win", "Seconds")
    table = np.array([list(each.values()) for each in results])
    for name, (seconds, scores) in zip(results[0], table.transpose(1, 2, 0), strict=True):
        leads = table[:, -1, 1] - scores
        versus = (spread(leads), np.sum(leads > 0)) if leads.any() else ("", "")
        row(name, f"{scores.mean():.2f}", *versus, f"{seconds.mean():.2f}".replace("nan", ""))
