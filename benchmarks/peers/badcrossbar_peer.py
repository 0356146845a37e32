"""Time badcrossbar on one tile, and print the result as JSON. It runs in an environment of its own:

    pip install scipy pathvalidate sigfig && pip install --no-deps badcrossbar==1.1.0
    python badcrossbar_peer.py problem.npz

The file holds ``conductance``, ``volts`` (vectors, rows), and the ``row`` and ``column`` ohms.
"""

import json
import logging
import statistics
import sys
import time

import badcrossbar
import numpy as np


def main() -> None:
    logging.disable(logging.INFO)
    problem = dict(np.load(sys.argv[1]))
    resistances, volts = 1 / problem["conductance"], problem["volts"]
    options = {"r_i_word_line": float(problem["row"]), "r_i_bit_line": float(problem["column"])}
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        # Its fastest use for many vectors: a solve for each row, and then a product.
        solution = badcrossbar.compute(
            np.eye(len(resistances)), resistances, **options, node_voltages=False, all_currents=False
        )
        currents = volts @ solution.currents.output
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": statistics.median(seconds), "currents": currents.tolist()}))


if __name__ == "__main__":
    main()
