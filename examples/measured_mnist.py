"""MNIST accuracy on a measured device, before and after it has aged.

    crossbar-sim levels before.csv --aged after.csv --age 1800 --out my-device
    python examples/measured_mnist.py my-device/hardware.toml

Without a file, it uses made-up cells. It trains a LeNet once, on the digits that come with the package.
"""

import sys

import numpy as np

import crossbar_sim as xs
from crossbar_sim import models
from crossbar_sim.support import statistics

CHIPS = 10

if len(sys.argv) > 1:
    hardware = xs.Hardware.load(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    fresh = np.array([[10e-6], [90e-6], [150e-6], [200e-6]]) + rng.normal(0, 2e-6, (4, 200))
    aged = fresh * rng.lognormal(-0.1, 0.2, fresh.shape)
    hardware = xs.Hardware(device=xs.MeasuredLevels(fresh.tolist(), aged=aged.tolist(), age=1800))
if not isinstance(hardware.device, xs.MeasuredLevels) or not (age := hardware.device.age):
    sys.exit("The file must come from crossbar-sim levels, with readings after ageing.")

data = models.load_dataset()
network = models.trained_lenet(data.train, models.Recipe())
first = xs.convert(network, hardware, calibration=data.train.images[:256])
scores = []
for seed in range(CHIPS):
    chip = models.reprogram(first, seed=seed)
    scores.append([100 * models.accuracy(each, data.test) for each in (chip, models.aged(chip, age))])

print(f"Float network: {models.accuracy(network, data.test):.2%} of {len(data.test.labels):,} test digits")
print(f"{CHIPS} chips with {len(hardware.device.fresh)} levels, mean and 95% interval:")
for name, values in zip(("fresh", f"after {age:g} s"), np.transpose(scores), strict=True):
    print(f"  {name}: {values.mean():.2f}% +- {statistics.margin(values):.2f}")
