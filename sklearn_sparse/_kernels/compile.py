"""The decorators that turn a function into a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from .cache import KernelCache

# `pipeline` overrides private parts of numba, which any release may change. So later releases take
# numba's ordinary route, on which the first compilation is slower. Raise this once the tests pass.
_LAST_TESTED_NUMBA = (0, 68)


def _ordinary(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**options)(function)


Kernel: Callable[..., Any]
Helper: Callable[..., Any]
if numba.version_info.short <= _LAST_TESTED_NUMBA:
    from .pipeline import Helper, Kernel
else:
    Kernel = Helper = _ordinary

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Everything that lets a loop vectorise, but not "no NaN" or "no infinity": checks rely on both.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    # Kernels never allocate, so they run without numba's reference counting, whose atomic
    # operations would cost more than the short loops between them.
    "_nrt": False,
    # These two only save compiling time.
    "no_rewrites": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It is cached on disk where that is possible."""
    compiled = Kernel(function, **_OPTIONS)
    with suppress(RuntimeError, AttributeError, TypeError):  # no folder, or numba's cache changed
        compiled._cache = KernelCache(function)
    return compiled


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return Helper(function, **_OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    """Like `step`, but merged into its callers, so that their loops can vectorise."""
    return Helper(function, forceinline=True, **_OPTIONS)
