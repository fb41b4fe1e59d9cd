"""Time and memory as the rows grow, and a fit on a file far larger than the process."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from sklearn_sparse import SparseCodingLearner

from .datasets import unit_patches
from .report import header, row, timed

# RssAnon is Linux's count of private memory. Pages of a mapped file are not part of it.
ON_DISK = """
import re, sys, threading, time
import numpy as np
from sklearn_sparse import SparseCodingLearner
peak = 0
def watch():
    global peak
    while True:
        with open("/proc/self/status") as status:
            peak = max(peak, int(re.search(r"RssAnon:\\s+(\\d+)", status.read())[1]))
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
model = SparseCodingLearner(256, random_state=0).fit(np.load(sys.argv[1], mmap_mode="r"))
print(peak * 1024, model.score(np.load(sys.argv[2])))
"""


def extra_memory(method, X):
    """The peak of allocations beyond the output. Kernels allocate nothing, so this is all."""
    tracemalloc.start()
    result = method(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - getattr(result, "nbytes", 0)


def main():
    X = unit_patches(1_002_000)
    X, test = X[:1_000_000], X[1_000_000:]
    model = SparseCodingLearner(256, random_state=0).fit(X[:20_000])
    header("Ten times the rows", "Method", "Rows", "Seconds", "MB beyond input and output")
    for name, most in (("fit", 1_000_000), ("transform", 1_000_000), ("score_samples", 100_000)):
        for count in (most // 10, most):
            method = getattr(model, name)
            seconds = timed(method, X[:count])[0]
            row(
                name, f"{count:,}", f"{seconds:.2f}", f"{extra_memory(method, X[:count]) / 1e6:.0f}"
            )

    header(
        "fit on a memory map",
        "File (MB)",
        "Peak private memory (MB)",
        "Seconds",
        "Held-out score",
        "In memory",
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("rows.npy", "test.npy")]
        rows = np.lib.format.open_memmap(paths[0], "w+", float, (4 * len(X), 64))
        rows.reshape(4, *X.shape)[:] = X
        rows.flush()
        np.save(paths[1], test)
        seconds, output = timed(subprocess.check_output, [sys.executable, "-c", ON_DISK, *paths])
        peak, score = map(float, output.split())
        row(
            f"{rows.nbytes / 1e6:.0f}",
            f"{peak / 1e6:.0f}",
            f"{seconds:.1f}",
            f"{score:.2f}",
            f"{model.score(test):.2f}",
        )
