"""Running a kernel on Numba's threads, when that is safe.

All kernels share one ``prange`` loop, which calls them by address. A loop in each would compile each three more times.
"""

import multiprocessing
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crossbar_sim.kernels.compiling import kernel

_WORD = ir.IntType(64)
_ENTRY = ir.FunctionType(_WORD, [_WORD] * 3)  # (address of the arguments, thread, threads) -> count
_RAISED = -(1 << 48)


@intrinsic
def _call(typing: Any, entry: Any, arguments: Any, thread: Any, threads: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.call(b.inttoptr(values[0], _ENTRY.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 4), emit


@kernel(parallel=True)
def _spread(threads: int, entry: int, arguments: int) -> int:
    total = 0
    if threads == 1:
        total = _call(entry, arguments, 0, 1)
    else:
        for thread in numba.prange(threads):
            total += _call(entry, arguments, thread, threads)
    if total < 0:
        raise MemoryError("a kernel could not allocate its working memory")
    return total


def shared(worker: Any) -> Any:
    """An intrinsic ``(threads, arguments)`` that sums ``worker(thread, threads, *arguments)`` over the threads.

    The worker returns a count, or a boolean.
    """

    @intrinsic
    def run(typing: Any, threads: Any, arguments: Any) -> Any:
        work = numba.typeof(worker).get_call_type(typing, (types.int64, types.int64, *arguments), {})
        spread = numba.typeof(_spread).get_call_type(typing, (types.int64,) * 3, {})

        def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
            slot, compiled = cgutils.alloca_once_value(b, values[1]), worker.overloads[work.args]
            entry = ir.Function(b.module, _ENTRY, b.module.get_unique_name("entry"))
            entry.linkage = "internal"
            body = ir.IRBuilder(entry.append_basic_block())
            given = cgutils.unpack_tuple(body, body.load(body.inttoptr(entry.args[0], slot.type)))
            context.add_linking_libs([compiled.library])
            status, count = context.call_internal_no_propagate(body, compiled.fndesc, work, [*entry.args[1:], *given])
            body.ret(
                body.select(status.is_error, _WORD(_RAISED), context.cast(body, count, work.return_type, types.int64))
            )
            addresses = b.ptrtoint(entry, _WORD), b.ptrtoint(slot, _WORD)
            return context.get_function(numba.typeof(_spread), spread)(b, [values[0], *addresses])

        return types.int64(types.int64, arguments), emit

    return run


_pool = threading.Lock()


def _close_pool() -> None:
    global _pool
    _pool = threading.Lock()
    _pool.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_pool)


def _load_threading_layer() -> None:
    """Cached kernels link against its symbols. Loading it fixes how processes start, which is the user's to choose."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(chosen, force=True)


_load_threading_layer()


def launch(function: Callable[..., Any], *arguments: Any, parallel: bool = True) -> Any:
    """Call ``function(threads, *arguments)`` with as many threads as are safe now.

    Numba kills a process that enters GNU OpenMP after a fork, or its own work queue from two threads at once. So one
    caller at a time gets the pool, and a forked child never does. Pass ``parallel=False`` for work too small to share.
    """
    pool = _pool
    if not (parallel and pool.acquire(blocking=False)):
        return function(1, *arguments)
    try:
        return function(numba.get_num_threads(), *arguments)
    finally:
        pool.release()
