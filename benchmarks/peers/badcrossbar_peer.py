"""Time badcrossbar on a tile that benchmarks.compare wrote, in an environment of its own. Prints JSON.

python -m benchmarks.peers.badcrossbar_peer PROBLEM
"""

import json
import logging
import sys

import badcrossbar
import numpy as np

from benchmarks.timing import seconds

logging.disable(logging.INFO)
problem = dict(np.load(sys.argv[1]))
resistances, volts = 1 / problem["conductance"], problem["volts"]
options = {"r_i_word_line": float(problem["row"]), "r_i_bit_line": float(problem["column"])}


def currents():
    """Its fastest use for many vectors: a solve for each row, and then a product."""
    rows = np.eye(len(resistances))
    return (
        volts
        @ badcrossbar.compute(rows, resistances, **options, node_voltages=False, all_currents=False).currents.output
    )


print(json.dumps({"seconds": seconds(currents), "currents": currents().tolist()}))
