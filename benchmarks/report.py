"""Timing, and tables in Markdown."""

import time

import numpy as np

from ._quick import size


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def cpu_timed(function, *args, **kwargs):
    """For work on one thread. Other processes disturb it less than they do the clock."""
    start = time.process_time()
    result = function(*args, **kwargs)
    return time.process_time() - start, result


def race(*functions, repeats=5):
    """Run the functions in turn, again and again. Returns median seconds, and the last results."""
    repeats = size(repeats, 1)
    # Earlier results are dropped, or each repeat would also time the growth of the process.
    seconds = [[timed(function)[0] for function in functions] for _ in range(repeats - 1)]
    last, results = zip(*map(timed, functions), strict=True)
    return np.median([*seconds, last], axis=0), results


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(values, digits=2):
    """Mean ± standard deviation."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"
