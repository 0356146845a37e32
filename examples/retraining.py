"""Win back accuracy by training LeNet through faulty chips, and score it on chips that it never saw.

python examples/retraining.py
"""

import numpy as np

import crossbar_sim as xs
from crossbar_sim import models

effects = [xs.StuckAt(0.03, 0.03), xs.FiniteStates(16), xs.Variation(0.1), xs.ReadNoise(0.02)]
data = models.load_dataset()
network = models.trained_lenet(data.train, models.Recipe(epochs=3))
chip = xs.convert(network, xs.Hardware(effects=effects), calibration=data.train.images[:500])


def on_new_chips(chip):
    return np.mean([models.accuracy(models.reprogram(chip, seed=seed), data.test) for seed in range(1, 21)])


print(f"float                          {models.accuracy(network, data.test):.2%}")
print(f"20 chips                       {on_new_chips(chip):.2%}")
print(f"20 new chips, after retraining {on_new_chips(models.retrain(chip, data.train)):.2%}")
