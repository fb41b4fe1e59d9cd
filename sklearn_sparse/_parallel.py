"""Threads over blocks of rows. Blocks never depend on ``n_jobs``, so neither do results."""

import operator
import os
import threading
from collections import deque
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

# Inside `worker_threads` it has `pools`, by size. In a worker it has its pool's `stop`.
_THIS_THREAD = threading.local()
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
        except BaseException:
            for pool in _THIS_THREAD.pools.values():
                pool.stop.set()
            raise
        finally:
            for pool in vars(_THIS_THREAD).pop("pools").values():
                pool.shutdown(cancel_futures=True)


def stop_if_interrupted() -> None:
    """For slow loops. Ctrl-C reaches only the main thread, which passes it on through this."""
    if hasattr(_THIS_THREAD, "stop") and _THIS_THREAD.stop.is_set():
        raise KeyboardInterrupt


def map_blocks(
    function: Callable[[slice], T], n_rows: int, block_size: int, n_jobs: int | None = None
) -> list[T]:
    """``function(block)`` for each block of rows, in order.

    The calling thread takes blocks too: if it slept, waking it would cost a step much of the gain.
    """
    starts, results = range(0, n_rows, block_size), {}
    waiting = iter(starts)

    def work() -> None:
        try:
            for start in waiting:
                stop_if_interrupted()
                results[start] = function(slice(start, start + block_size))
        finally:
            deque(waiting, maxlen=0)  # after an error, no thread begins another block

    n_threads = thread_count(n_jobs) if len(starts) > 1 else 1
    with worker_threads():
        helpers = [in_background(work, n_threads) for _ in starts[1:n_threads]]
        work()
        for finish in helpers:
            finish()
    return [results[start] for start in starts]


def in_background(function: Callable[[], T], n_jobs: int | None) -> Callable[[], T]:
    """Start `function` on another thread, if there is one. Calling the result gives its value."""
    n_threads = thread_count(n_jobs)
    if n_threads == 1 or not hasattr(_THIS_THREAD, "pools"):
        return function
    pools: dict[int, _Pool] = _THIS_THREAD.pools
    if n_threads not in pools:
        pools[n_threads] = _Pool(n_threads - 1)
    try:
        return pools[n_threads].submit(serial_blas()(function)).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return function  # pools take no more work once the main thread has ended


class _Pool(ThreadPoolExecutor):
    """joblib.Parallel polls for results every 10 ms, which is longer than a learning step."""

    def __init__(self, n_threads: int) -> None:
        self.stop = threading.Event()
        super().__init__(n_threads, initializer=setattr, initargs=(_THIS_THREAD, "stop", self.stop))


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add named tuples of sums over rows, field by field."""
    return reduce(lambda total, part: type(total)(*map(operator.add, total, part)), parts)
