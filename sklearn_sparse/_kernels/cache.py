"""The disk cache of compiled kernels.

numba's own cache watches only the file that defines a kernel, although the machine code also
holds its helpers and named tuples from other files. This one is keyed by all kernel sources,
which are this folder and every module that imports from it, and by the width of a register.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

from .simd import REGISTER_BYTES


def _kernel_sources(folder: Any) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name != "__pycache__":
            yield from _kernel_sources(entry)
        elif entry.name.endswith(".py"):
            source = entry.read_bytes()
            if folder.name == "_kernels" or b"._kernels." in source:
                yield source


@cache
def source_digest() -> str:
    package = resources.files(__name__.partition(".")[0])
    return hashlib.sha256(b"\0".join(_kernel_sources(package))).hexdigest()[:16]


class KernelCache(FunctionCache):
    """Raises RuntimeError if numba finds no folder that it may write to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The key is in the file's name, because numba unpickles an index before it checks the
        # stamp, and an old index can name tuples that no longer exist.
        self._kernel_name = self._impl.filename_base.partition("-")[0]
        name = f"{self._impl.filename_base}.{source_digest()}.simd{REGISTER_BYTES}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, source_digest())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """None, which makes numba compile again, if a file is empty, cut short or unreadable."""
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise almost anything
            self._remove_files(current=True)
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._remove_files(current=False)
        # A full disk, or a damaged index that cannot be removed, costs only the next process time.
        with suppress(Exception):
            super().save_overload(signature, compiled)

    def _remove_files(self, current: bool) -> None:
        """This kernel's files: those from the current sources, or those from any others."""
        with suppress(OSError):
            for path in Path(self.cache_path).glob(f"{self._kernel_name}-*.nb[ic]"):
                if (source_digest() in path.name) == current:
                    path.unlink(missing_ok=True)
