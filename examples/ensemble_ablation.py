"""Single chips of the ensemble experiment, with each of its four non-idealities left out in turn.

python examples/ensemble_ablation.py
"""

import numpy as np

import crossbar_sim as xs
from crossbar_sim.ensembles.experiment import HARDWARE, Configuration, Experiment

data = xs.models.load_dataset()
experiment = Experiment(Configuration(), data, report=lambda *_: None)
for left_out in None, *HARDWARE.effects:
    age = 0 if isinstance(left_out, xs.Retention) else HARDWARE.age
    hardware = HARDWARE.replace(effects=[effect for effect in HARDWARE.effects if effect != left_out], age=age)
    chips = [chip for trial in range(1, 5) for chip in experiment.draw(hardware, "trial", trial)]
    score = np.mean([xs.models.accuracy(chip, data.test) for chip in chips])
    arrays = [array for chip in chips for array in xs.models.crossbars(chip).values()]
    error = np.mean([np.std(array.effective_weights - array.weights) / np.std(array.weights) for array in arrays])
    label = f"without {type(left_out).__name__}" if left_out else "all four"
    print(f"{label:22}accuracy {score:.2%}, error of the weights {error:.1%}")
