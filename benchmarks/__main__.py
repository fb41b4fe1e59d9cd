"""Run benchmarks by name: python -m benchmarks speed growth"""

import argparse
import inspect
import os
import platform
import sys
import traceback
import warnings
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from . import _stand_ins
from ._quick import set_quick, source

FOLDER = Path(__file__).parent
NAMES = sorted(
    path.stem
    for path in FOLDER.glob("[a-z]*.py")
    if "\ndef main(" in path.read_text(encoding="utf-8")
)


def succeeds(name, run, *arguments):
    """An error is printed, so that it does not cost the benchmarks after it."""
    print(f"\n## {name}", flush=True)
    start = os.times()
    try:
        with warnings.catch_warnings():  # each sets its own filters
            run(*arguments)
    except Exception:
        traceback.print_exc()
        return False
    *cpu, clock = np.subtract(os.times(), start)
    print(f"\n{name} took {clock:.1f} s, and {sum(cpu):.1f} s of CPU time.", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=["all", *NAMES])
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--data", type=Path, help="the folder of data sets; see docs/benchmarks.md")
    data.add_argument("--quick", action="store_true", help="only check them, on tiny made-up data")
    arguments = parser.parse_args()
    set_quick(arguments.quick)
    names = NAMES if "all" in arguments.names else arguments.names
    mains = {name: import_module(f"benchmarks.{name}").main for name in names}
    need_data = [name for name, run in mains.items() if inspect.signature(run).parameters]
    folder = source(arguments.data, _stand_ins.data_folder)
    if need_data and not (folder and folder.is_dir()):
        parser.error(f"--data must be an existing folder for {', '.join(need_data)}")

    packages = ("numpy", "numba", "scikit-learn", "spams-bin")
    print(
        f"Python {platform.python_version()},",
        ", ".join(f"{p} {metadata.version(p)}" for p in packages),
    )
    if arguments.quick:
        print("Quick mode: the figures mean nothing, and titles give the full mode's sizes.")
        warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):  # after the imports, so that it reaches the peers' libraries too
        failed = [
            name
            for name, run in mains.items()
            if not succeeds(name, run, *[folder] * (name in need_data))
        ]
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")
    print(f"\nBenchmarks run: {len(mains)}. None failed.")


if __name__ == "__main__":  # Dask's workers import this module
    main()
