"""Timing, and the settings that give every side its best."""

import os
import statistics
import sys
import time

# glibc keeps freed memory, which the float libraries and the peers gain most from. OpenBLAS picks its own kernels.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_MAX_": "0"}
UNSET = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"


def restart_with_fair_settings():
    """Both libraries read these settings only when the process starts."""
    wanted = {name: value for name, value in os.environ.items() if name not in UNSET} | KEEP_MEMORY
    if wanted != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, wanted)


def seconds(function, budget=1.0):
    """The median time of a call, after a warm-up that also outlasts another library's spinning threads."""
    for allowed in budget / 4, budget:
        times, end = [], time.perf_counter() + allowed
        while len(times) < (3 if allowed == budget else 1) or time.perf_counter() < end:
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    return statistics.median(times)
