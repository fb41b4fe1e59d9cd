"""A new process, with and without cached kernels."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from ._quick import size
from .report import header, race, row, timed

TINY = """
import numpy as np
from sklearn_sparse import SparseCodingLearner
X = np.random.default_rng(0).laplace(size=(50, 4))
SparseCodingLearner(random_state=0).fit(X).transform(X)
"""
ONE_CODE = """
from sklearn_sparse.decomposition import sparse_encode
sparse_encode([[3.0, 0.5]], [[1.0, 0.0], [0.0, 1.0]])
"""
PRECOMPILE = "from sklearn_sparse.precompile import main; main()"


def python(cache, code):
    own_cache = size({"NUMBA_CACHE_DIR": cache}, {})  # the quick mode finds the kernels compiled
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | own_cache)


def main():
    header("A new process", "Work", "Seconds")
    for name, code in (
        ("sparse_encode", ONE_CODE),
        ("precompile", PRECOMPILE),
        ("tiny fit and transform", TINY),
    ):
        with tempfile.TemporaryDirectory() as cache:
            row(f"{name}, compiling for the first time", f"{timed(python, cache, code)[0]:.1f}")
            calls = partial(python, cache, "import sklearn"), partial(python, cache, code)
            if code is TINY:
                (base, ours), _ = race(*calls)
    row("the same, kernels cached", f"{ours:.2f}")
    row("import sklearn", f"{base:.2f}")
