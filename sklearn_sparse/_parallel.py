"""Threads over blocks of rows. Blocks never depend on ``n_jobs``, so neither do results."""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    ThreadingBackend,
    get_active_backend,
)

from ._blas import serial_blas

T = TypeVar("T")
Sums = TypeVar("Sums", bound=tuple[Any, ...])

_THIS_THREAD = threading.local()  # has `pools`, by size, inside `worker_threads`
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=lambda: getattr(_THIS_THREAD, "pools", {}).clear())


def thread_count(n_jobs: int | None) -> int:
    """As joblib counts jobs, but always threads of this process, whatever its backend would run.

    None takes the count from ``joblib.parallel_config``, unless that is meant for a cluster.
    """
    if n_jobs is None:
        backend, configured = get_active_backend()
        is_local = isinstance(backend, LokyBackend | MultiprocessingBackend | ThreadingBackend)
        n_jobs = configured if is_local and configured else 1
    return n_jobs if n_jobs > 0 else max(int(cpu_count()) + 1 + n_jobs, 1)


@contextmanager
def worker_threads() -> Iterator[None]:
    """A context in which BLAS is serial and `map_blocks` reuses its threads.

    Starting threads afresh would cost a learning step more than they save it.
    """
    if hasattr(_THIS_THREAD, "pools"):
        yield
        return
    with serial_blas():
        _THIS_THREAD.pools = {}
        try:
            yield
        finally:
            for pool in vars(_THIS_THREAD).pop("pools").values():
                pool.shutdown(cancel_futures=True)


def map_blocks(
    function: Callable[[slice], T], n_rows: int, block_size: int, n_jobs: int | None = None
) -> list[T]:
    """``function(block)`` for each block of rows, in order."""
    blocks = [slice(start, start + block_size) for start in range(0, n_rows, block_size)]
    n_threads = thread_count(n_jobs) if len(blocks) > 1 else 1
    with worker_threads():
        if n_threads == 1:
            return [function(block) for block in blocks]
        return list(_pool(n_threads).map(serial_blas()(function), blocks))


def meanwhile(function: Callable[[], T], n_jobs: int | None) -> Callable[[], T]:
    """Start `function` on another thread, if there is one. Calling the result gives its value."""
    n_threads = thread_count(n_jobs)
    if n_threads == 1 or not hasattr(_THIS_THREAD, "pools"):
        return function
    return _pool(n_threads).submit(serial_blas()(function)).result


def _pool(n_threads: int) -> ThreadPoolExecutor:
    """joblib.Parallel polls for results every 10 ms, which is longer than a learning step."""
    pools: dict[int, ThreadPoolExecutor] = _THIS_THREAD.pools
    if n_threads not in pools:
        pools[n_threads] = ThreadPoolExecutor(n_threads)
    return pools[n_threads]


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add named tuples of sums over rows, field by field."""
    return reduce(lambda total, part: type(total)(*map(operator.add, total, part)), parts)
