"""Time celnn on the cell-array workload, and print its median seconds as JSON.

Run it with the interpreter of an environment that has ``celnn==1.0.0`` and SciPy. celnn's cells have no memristor.
"""

import json
import statistics
import time

import numpy as np
from celnn import CellularNetwork, SimulationConfig

SIZE, STEPS, STEP, REPEATS = 512, 100, 0.1, 5


def seconds() -> float:
    rng = np.random.default_rng(0)
    image = rng.uniform(-1, 1, (SIZE, SIZE)).astype(np.float32)
    a, b = rng.normal(0, 0.3, (2, 3, 3)).astype(np.float32)
    start = time.perf_counter()
    network = CellularNetwork(image, feedback=a, control=b, bias=0.1, boundary_value=-1.0, dtype=np.float32)
    network.run(SimulationConfig(t_end=STEPS * STEP, dt=STEP, stability_checks=False))
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds()
    print(json.dumps({"seconds": statistics.median(seconds() for _ in range(REPEATS))}))
