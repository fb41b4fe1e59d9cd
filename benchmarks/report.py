"""Timing, and tables in Markdown."""

import time

import numpy as np


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def race(*functions, repeats=3):
    """Run the functions in turn, again and again. Returns median seconds, and the last results."""
    rounds = [[timed(function) for function in functions] for _ in range(repeats)]
    seconds = np.median([[each[0] for each in turn] for turn in rounds], axis=0)
    return seconds, [each[1] for each in rounds[-1]]


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(values, digits=2):
    """Mean ± standard deviation."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"
