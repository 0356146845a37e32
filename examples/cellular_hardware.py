"""A cellular network, not retrained, on ADCs of fewer bits and on noisy pairs.

Usage: python examples/cellular_hardware.py edges|segment TEST_FOLDER [NETWORK.json]
"""

import sys

from crossbar_sim import cellular
from crossbar_sim.cellular.experiment import chip_cases, score_cases

task, folder, *path = sys.argv[1:]
network = cellular.Network.load(*path) if path else cellular.Network.shipped(task)
score = cellular.Scorer(cellular.load_samples(folder, task), task)
table = score_cases(network, score, chip_cases(network))
print(table[["setting", score.headline, "change, %"]].to_string(index=False, float_format="{:.3f}".format))
