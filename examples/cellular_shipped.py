"""Train a network that ships with the package, from generated scenes alone.

Usage: python examples/cellular_shipped.py edges|segment OUT.json
"""

import argparse
from dataclasses import replace
from importlib.resources import files

import numpy as np

from crossbar_sim import cellular

SCENES = {"edges": 800, "segment": 2000}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("task", choices=SCENES)
parser.add_argument("out")
parser.add_argument("--scenes", type=int, help="fewer, for a quick trial")
parser.add_argument("--steps", type=int, help="fewer, for a quick trial")
arguments = parser.parse_args()


def with_shifted_output(network, shift):
    *earlier, last = network.templates
    bias = np.array(last.bias)
    bias[0] += shift
    return replace(network, templates=[*earlier, cellular.Bank(last.a, last.b, bias)])


task = arguments.task
recipe = cellular.Recipe.load(files(cellular) / "data" / f"{task}.toml")
recipe = recipe.replace(descent=recipe.descent.replace(steps=arguments.steps or recipe.descent.steps))
scenes = cellular.generate_scenes(task, arguments.scenes or SCENES[task], lifelike=True)
network = cellular.train(scenes, recipe).network
if task == "edges":  # descent on Dice places edges well but leaves faint ones out, so the FOM sets the output's bias
    merit = cellular.Scorer(scenes[:100], task)
    candidates = [with_shifted_output(network, shift) for shift in np.linspace(0, 1.2, 7)]
    network = max(candidates, key=lambda candidate: merit(candidate)["FOM"].mean())
replace(network, description=f"{task}, trained on {len(scenes)} generated scenes with seed 0").save(arguments.out)

score = cellular.Scorer(cellular.generate_scenes(task, 40, lifelike=True, seed=1), task)
print(f"{score.headline} {score(network.with_processing(largest=False))[score.headline].mean():.3f} on new scenes")
