"""Run benchmarks by name: python -m benchmarks speed growth"""

import argparse
import inspect
import platform
from importlib import import_module, metadata
from pathlib import Path

from threadpoolctl import threadpool_limits

FOLDER = Path(__file__).parent
NAMES = sorted(
    path.stem
    for path in FOLDER.glob("[a-z]*.py")
    if "\ndef main(" in path.read_text(encoding="utf-8")
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=NAMES)
    parser.add_argument("--data", type=Path, help="the folder of data sets; see docs/benchmarks.md")
    arguments = parser.parse_args()
    mains = {name: import_module(f"benchmarks.{name}").main for name in arguments.names}
    need_data = [name for name, run in mains.items() if inspect.signature(run).parameters]
    if need_data and not (arguments.data and arguments.data.is_dir()):
        parser.error(f"--data must be an existing folder for {', '.join(need_data)}")

    packages = ("numpy", "numba", "scikit-learn", "spams-bin")
    print(
        f"Python {platform.python_version()},",
        ", ".join(f"{p} {metadata.version(p)}" for p in packages),
    )
    with threadpool_limits(1):  # after the imports, so that it reaches the peers' libraries too
        for name, run in mains.items():
            run(*[arguments.data] * (name in need_data))


if __name__ == "__main__":  # Dask's workers import this module
    main()
