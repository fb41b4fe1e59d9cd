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


class _BlasLimit:
    """The limit belongs to the process, so the last thread to leave is the one that lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        self.limiter: Any = None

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


_LIMIT = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMIT.reset)


def serial_blas() -> Any:
    """A context in which BLAS runs on the calling thread alone."""
    return _LIMIT.hold()


def map_blocks(
    function: Callable[[slice], T], n_rows: int, block_size: int, n_jobs: int | None = None
) -> list[T]:
    """``function(block)`` for each block of rows, in order."""
    blocks = [slice(start, start + block_size) for start in range(0, n_rows, block_size)]
    threads = min(effective_n_jobs(n_jobs), len(blocks)) if len(blocks) > 1 else 1
    with serial_blas():
        if threads == 1:
            return [function(block) for block in blocks]
        # joblib.Parallel polls for results every 10 ms, which is longer than a learning step.
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(function, blocks))
        finally:
            pool.shutdown(cancel_futures=True)
