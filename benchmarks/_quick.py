"""The quick mode: the same code on tiny data, to show that it still runs. Its figures mean nothing.

A benchmark gives both values wherever the modes differ, the full one first. The mode is kept in the
environment, so that it reaches other processes too.
"""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

_VARIABLE = "SKLEARN_SPARSE_QUICK_BENCHMARKS"


def set_quick(is_quick):
    """Call it before a benchmark is imported, since its constants depend on the mode."""
    os.environ[_VARIABLE] = "1" if is_quick else ""


def size(full, quick):
    return quick if os.environ.get(_VARIABLE) else full


def few(items, count=2):
    """All of the items, or in the quick mode the first few. Two still have a deviation."""
    return items[: size(None, count)]


def source(real, write_stand_in):
    """Where the real data is, or in the quick mode a temporary folder with its stand-in."""
    return _written(write_stand_in) if size(False, True) else real


@cache
def _written(write):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write(folder)
    return folder
