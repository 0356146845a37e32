"""How kernels are compiled, and when they may use threads."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """``numba.njit``, cached on disk, without the GIL and without Python's checks for division by zero."""
    return cast(Callable[[Function], Function], numba.njit(cache=True, nogil=True, error_model="numpy", **options))


_pool = threading.Lock()


def _close_pool() -> None:
    global _pool
    _pool = threading.Lock()
    _pool.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_pool)


def launch(function: Callable[..., Any], *arguments: Any, parallel: bool = True) -> Any:
    """Call ``function(threads, *arguments)`` with as many threads as are safe now.

    Numba kills a process that enters GNU OpenMP after a fork, or its own work queue from two threads at once. So one
    caller at a time gets the pool, and a forked child never does. Given one thread, ``function`` must not enter a
    ``prange`` loop. Pass ``parallel=False`` for work too small to share.
    """
    pool = _pool
    if not (parallel and pool.acquire(blocking=False)):
        return function(1, *arguments)
    try:
        return function(numba.get_num_threads(), *arguments)
    finally:
        pool.release()
