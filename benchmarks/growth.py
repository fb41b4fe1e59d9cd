"""Time and memory as the rows grow, and a fit on a file far larger than the process."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from sklearn_sparse import SparseCodingLearner

from ._quick import size
from .datasets import unit_patches
from .report import header, row, timed

N_ROWS, N_ATOMS = size(1_000_000, 1000), size(256, 8)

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
model = SparseCodingLearner(int(sys.argv[1]), random_state=0)
model.fit(np.load(sys.argv[2], mmap_mode="r"))
print(peak * 1024, model.score(np.load(sys.argv[3])))
"""


def extra_memory(method, X):
    """The peak of allocations beyond the output. Kernels allocate nothing, so this is all."""
    tracemalloc.start()
    result = method(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - getattr(result, "nbytes", 0)


def main():
    X, test = np.split(unit_patches(N_ROWS + 2000), [N_ROWS])
    model = SparseCodingLearner(N_ATOMS, random_state=0).fit(X[:20_000])
    header("Ten times the rows", "Method", "Rows", "Seconds", "MB beyond input and output")
    for name, most in (("fit", N_ROWS), ("transform", N_ROWS), ("score_samples", N_ROWS // 10)):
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
        command = [sys.executable, "-c", ON_DISK, str(N_ATOMS), *paths]
        seconds, output = timed(subprocess.check_output, command)
        peak, score = map(float, output.split())
        row(
            f"{rows.nbytes / 1e6:.0f}",
            f"{peak / 1e6:.0f}",
            f"{seconds:.1f}",
            f"{score:.2f}",
            f"{model.score(test):.2f}",
        )
