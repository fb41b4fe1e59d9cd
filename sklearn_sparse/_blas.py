"""Holding BLAS to one thread, which leaves ``n_jobs`` as the only source of parallelism.

Some BLAS libraries keep one limit for the process, and others one for each thread. A limit of
the first kind is lifted when the last call ends, whichever thread made it. One of the second
kind is lifted by the call that set it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limit(library: Any, n_threads: int) -> None:
    # From threadpoolctl 3.8, the first thread to limit OpenBLAS owns the limit, and other
    # threads' calls are ignored. So take it over for this one change, and leave it unowned.
    disown = getattr(library, "clear_controlling_thread", lambda force: None)
    disown(force=True)
    library.set_num_threads(n_threads)
    disown(force=True)


@cache
def _limit_is_shared(library: Any) -> bool:
    """Whether another thread sees the limit of 1 that this thread has just set."""
    seen = [1]
    other = threading.Thread(target=lambda: seen.append(library.get_num_threads()))
    with suppress(RuntimeError):  # once the main thread has ended, some Pythons start no other
        other.start()
        other.join()
    return seen[-1] == 1


class _Limits:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_calls = 0
        self.shared: dict[Any, int] = {}  # the process-wide limits to put back


_LIMITS = _Limits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_LIMITS).update(vars(_Limits())))


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS runs on the calling thread alone."""
    own: dict[Any, int] = {}
    with _LIMITS.lock:
        for library in _libraries():
            if (before := library.get_num_threads()) not in (1, None):
                _set_limit(library, 1)
                (_LIMITS.shared if _limit_is_shared(library) else own)[library] = before
        _LIMITS.n_calls += 1
    try:
        yield
    finally:
        with _LIMITS.lock:
            _LIMITS.n_calls = max(_LIMITS.n_calls - 1, 0)  # a forked child starts from zero
            if not _LIMITS.n_calls:
                own, _LIMITS.shared = own | _LIMITS.shared, {}
            for library, before in own.items():
                if library.get_num_threads() == 1:  # or someone else has set a limit since
                    _set_limit(library, before)
