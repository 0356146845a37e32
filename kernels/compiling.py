"""How kernels are compiled and cached."""

import contextlib
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


class _ForgivingFiles:
    """Numba's cache files of one kernel. Whatever is damaged or cannot be written is compiled again."""

    def __init__(self, files: Any) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._files.load(key)) is None:
                return None
            checksum, payload = entry
            # Damaged machine code would crash the process, or give wrong numbers.
            return pickle.loads(payload) if zlib.crc32(payload) == checksum else None
        except Exception:  # a damaged pickle can raise anything
            return None

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        entry = zlib.crc32(payload), payload
        try:
            self._files.save(key, entry)
        except Exception:  # the index is damaged, or nothing can be written
            self.flush()
            self._files.save(key, entry)

    def flush(self) -> None:
        self._files.flush()


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _ForgivingFiles(self._cache_file)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls: cached on disk, and without the GIL."""

    def compiled(function: Function) -> Function:
        # Numba's cache watches a function's own file, but not those of its callees. It files entries by this name.
        function.__qualname__ += f"_{_SOURCES:08x}"
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # raised where no folder can be written: each process then compiles
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


def inner[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Compile a function that only other kernels call. Python must not: it has no entry for it."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", **options)
