"""How kernels are compiled and cached."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls: cached on disk, and without the GIL."""

    def compiled(function: Function) -> Function:
        # Numba's cache watches a function's own file, but not those of its callees. It files entries by this name.
        function.__qualname__ += f"_{_SOURCES:08x}"
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # raised where no folder can be written: each process then compiles
            dispatcher.enable_caching()
        return dispatcher

    return compiled


def inner(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that only other kernels call. Python must not: it has no entry for it."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", **options)
