"""MNIST accuracy on a measured device, before and after it has aged, as an import prints it.

    crossbar-sim levels before.csv --aged after.csv --age 1800 --out my-device
    python examples/measured_mnist.py my-device/hardware.toml

Use it to score the hardware again after editing it. Without a file, it uses made-up cells.
"""

import sys

import numpy as np

import crossbar_sim as xs
from crossbar_sim import studies

if len(sys.argv) > 1:
    hardware = xs.Hardware.load(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    fresh = np.array([[10e-6], [90e-6], [150e-6], [200e-6]]) + rng.normal(0, 2e-6, (4, 200))
    aged = fresh * rng.lognormal(-0.1, 0.2, fresh.shape)
    hardware = xs.Hardware(device=xs.MeasuredLevels(fresh.tolist(), aged=aged.tolist(), age=1800))

found = studies.reference_accuracy(hardware)
print(f"Float network: {found.exact.mean:.2%} of {found.images:,} test digits")
print(f"{found.chips} chips, mean and 95% interval:")
for age, accuracy in found.by_age.items():
    print(f"  after {age:g} s: {accuracy.mean:.2%} +- {100 * accuracy.margin:.2f}")
