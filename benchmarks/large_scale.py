"""The memory that 65,536 atoms take, and what a second Dask worker gains. Needs Linux."""

import multiprocessing
import pickle
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, wait

from sklearn_sparse import SparseCodingLearner

from ._large_data import many_atoms
from ._quick import size
from .report import header, row


def learn_huge(path, is_stream):
    """Two steps on the same rows, in a process of their own."""
    warnings.simplefilter("ignore")
    X, start = np.load(path, mmap_mode="r"), time.process_time()
    model = SparseCodingLearner(size(65_536, 64), fit_method="map", max_iter=2, random_state=0)
    if is_stream:
        for half in np.split(X, 2):
            model.partial_fit(half)
    else:
        model.fit(X)
    seconds = time.process_time() - start
    saved = len(pickle.dumps(model)) / model.components_.nbytes
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, saved, seconds


def memory():
    header("768 × 65,536", "Input", "Peak GB", "Saved ÷ atoms", "CPU s")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        np.save(path, many_atoms(*size((8192, 768, 20_000), (200, 32, 64)))[0])
        for name, is_stream in (("memory map", False), ("partial_fit", True)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak, saved, seconds = process.submit(learn_huge, path, is_stream).result()
            row(name, f"{peak / 1e9:.1f}", f"{saved:.2f}", f"{seconds:.0f}")


def seconds_for_a_step(X):
    """The mean of two steps after the first."""
    ends = []

    def note(model):
        ends.append(time.perf_counter())

    settings = {"fit_method": "map", "beta": 7.0, "sigma": 0.18, "batch_size": 8192, "max_iter": 3}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        SparseCodingLearner(size(12_000, 64), callback=note, random_state=0, **settings).fit(X)
    return np.diff(ends).mean()


def workers():
    X = many_atoms(*size((40_000, 384, 12_000), (400, 32, 64)))[0]
    header("Dask, with 8,192 rows a step at 384 × 12,000", "Workers", "s a step")
    for count in (1, 2):
        with Client(n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
            rows = da.from_array(X, chunks=(len(X) // 4, -1)).persist()
            wait(rows)
            row(count, f"{seconds_for_a_step(rows):.1f}")


def main():
    memory()
    workers()
