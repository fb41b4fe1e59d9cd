"""Threads over blocks of rows. Blocks never depend on ``n_jobs``, so neither do results."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Threads:
    """The BLAS limit belongs to the process, so the last caller to leave is the one that lifts it.

    Pools last as long as the limit. Starting threads afresh would cost a learning step more than
    they save it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.limiter: Any = None
        self.pools: dict[tuple[int, int], ThreadPoolExecutor] = {}

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep BLAS on one thread, which leaves ``n_jobs`` as the only source of parallelism."""
        with self.lock:
            if not self.holders:
                self.limiter = _blas().limit(limits=1)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limiter.restore_original_limits()
                    while self.pools:
                        self.pools.popitem()[1].shutdown(cancel_futures=True)

    def pool(self, size: int) -> ThreadPoolExecutor:
        """The calling thread's own pool. Only a holder may ask for one."""
        key = threading.get_ident(), size
        if key not in self.pools:
            self.pools[key] = ThreadPoolExecutor(size)
        return self.pools[key]


_THREADS = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_THREADS.reset)


def serial_blas() -> Any:
    """A context in which BLAS runs on the calling thread alone."""
    return _THREADS.hold()


def map_blocks(
    function: Callable[[slice], T], n_rows: int, block_size: int, n_jobs: int | None = None
) -> list[T]:
    """``function(block)`` for each block of rows, in order."""
    blocks = [slice(start, start + block_size) for start in range(0, n_rows, block_size)]
    threads = effective_n_jobs(n_jobs) if len(blocks) > 1 else 1
    with serial_blas():
        if threads == 1:
            return [function(block) for block in blocks]
        # joblib.Parallel polls for results every 10 ms, which is longer than a learning step.
        return list(_THREADS.pool(threads).map(function, blocks))
