"""How time and memory grow with threads, batch and weights.

python -m benchmarks.scaling
"""

import tracemalloc
from functools import partial

import numba
import numpy as np
import pandas as pd

import crossbar_sim as xs
from benchmarks import test_cellular, workloads
from benchmarks.timing import restart_with_fair_settings, seconds

RANDOM = np.random.default_rng(0)


def problem(batch, outputs, hardware=workloads.HARDWARE):
    """Functions that program an array, and that read it."""
    weights, x = RANDOM.standard_normal((1024, outputs), np.float32), RANDOM.standard_normal((batch, 1024), np.float32)
    program = partial(xs.Crossbar, weights, hardware, calibration=x[:256])
    return program, partial(program(), x)


def cost(function):
    """Seconds, and the most bytes that a call holds at once."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return pd.Series({"time": seconds(function), "memory": peak})


def gain_from_two_threads(function):
    times = {1: [], 2: []}
    for threads in [1, 2] * 3:
        numba.set_num_threads(threads)
        times[threads].append(seconds(function, 0.4))
    return np.median(times[1]) / np.median(times[2])


def main():
    restart_with_fair_settings()
    large = {
        "read": problem(4096, 1024)[1],
        "read with noise": problem(4096, 1024, workloads.NOISY)[1],
        "cell array": test_cellular.in_numba,
    }
    print("Two threads over one", pd.Series(large).map(gain_from_two_threads).round(2).to_string(), sep="\n")
    (program, read), (program_wide, read_wide) = problem(1024, 1024), problem(1024, 10_240)
    growth = {
        "read, batch": cost(problem(10_240, 1024)[1]) / cost(read),
        "read, weights": cost(read_wide) / cost(read),
        "calibrate and program, weights": cost(program_wide) / cost(program),
    }
    print("\nTen times the size", pd.DataFrame(growth).T.round(2), sep="\n")


if __name__ == "__main__":
    main()
