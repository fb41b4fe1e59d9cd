"""The disk cache, tried on a copy of the kernel tools with one tiny kernel of its own."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

import sklearn_sparse
from sklearn_sparse._kernels.cache import _kernel_sources

HELPER = """
from typing import NamedTuple
from ._kernels.compile import step

class Pair(NamedTuple):
    left: float
    right: float

@step
def combine(pair):
    return pair.left + pair.right

ARGUMENT = Pair(2.0, 3.0)
"""
KERNEL = """
from ._kernels.compile import kernel
from .helper import combine

@kernel
def run(pair):
    return combine(pair)
"""
PROGRAM = """
from package.helper import ARGUMENT
from package.main import run
print(run(ARGUMENT), sum(run.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "package"
    source = Path(sklearn_sparse.__file__).parent / "_kernels"
    shutil.copytree(source, folder / "_kernels", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {"__init__": "", "helper": HELPER, "main": KERNEL}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, prelude=""):
    """The kernel's result, and whether it came from the cache."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    value, hits = subprocess.check_output(command, cwd=package.parent, env=environment).split()
    return float(value), bool(int(hits))


def test_only_a_change_to_kernel_sources_recompiles(package):
    assert run(package) == (5, False)
    (package / "main.py").write_text(KERNEL)  # as a reinstall does
    assert run(package) == (5, True)
    (package / "helper.py").write_text(HELPER.replace(" + ", " * ").replace("Pair", "Renamed"))
    assert run(package) == (6, False)
    assert len(list(package.parent.rglob("*.nbi"))) == 1


def test_another_register_width_does_not_reuse_the_machine_code(package):
    prelude = "import package._kernels.simd as simd; simd.REGISTER_BYTES = {}"
    hits = [run(package, prelude.format(width))[1] for width in (64, 32, 64)]
    assert hits == [False, False, True]


FULL_DISK = """
import errno, os
def refuse(*args):
    raise OSError(errno.ENOSPC, "No space left on device")
os.replace = refuse
"""


def test_a_full_disk_costs_only_the_cache(package):
    assert run(package, FULL_DISK) == (5, False)
    assert not list(package.parent.rglob("*.nbi"))


def test_a_damaged_file_is_compiled_again_and_replaced(package):
    run(package)
    for suffix, share_left in ("nbi", 0), ("nbc", 0.5):
        (path,) = package.parent.rglob(f"*.{suffix}")
        os.truncate(path, int(share_left * path.stat().st_size))
        assert run(package) == (5, False)
    assert run(package) == (5, True)


LATER_NUMBA = """
import numba
numba.version_info = numba.version_info._replace(short=(9, 0))
"""


def test_a_later_numba_needs_nothing_of_the_pipeline(package):
    (package / "_kernels/pipeline.py").write_text("raise ImportError('numba has changed')")
    assert run(package, LATER_NUMBA) == (5, False)
    assert len(list(package.parent.rglob("*.nbc"))) == 1


def test_the_digest_covers_every_named_tuple_that_a_kernel_takes():
    sources = set(_kernel_sources(Path(sklearn_sparse.__file__).parent))
    modules = [each for name, each in sys.modules.items() if name.startswith("sklearn_sparse.")]
    functions = [getattr(each, "py_func", None) for m in modules for each in vars(m).values()]
    kinds = {kind for each in filter(None, functions) for kind in get_type_hints(each).values()}
    tuples = {kind for kind in kinds if hasattr(kind, "_fields")}
    assert "Supports" in {kind.__name__ for kind in tuples}
    assert not [kind for kind in tuples if Path(inspect.getfile(kind)).read_bytes() not in sources]
