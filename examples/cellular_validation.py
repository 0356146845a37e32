"""Cross-validate recipes for segmentation over patients, on the crops as they are and moved off centre.

A picture's patient is its name up to the first underscore. To choose among recipes, give only the training folder.

Usage: python examples/cellular_validation.py FOLDER [RECIPE.toml ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from crossbar_sim import cellular
from crossbar_sim.support.statistics import margin

CROPS = 6  # off centre, of each picture

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="pictures and masks, or a folder with train and test in it")
parser.add_argument("recipes", nargs="*", type=Path, help="by default, those of both methods")
parser.add_argument("--folds", type=int, default=5)
arguments = parser.parse_args()


def patient(sample):
    return sample.name.split("_")[0]


def off_centre(sample):
    return [cellular.off_centre_crop(sample, np.random.default_rng(seed)) for seed in range(CROPS)]


def mean_dice(method, samples):
    return np.mean([cellular.dice(method(sample.picture), sample.gold) for sample in samples])


training, test = cellular.load_split(arguments.folder, "segment")
recipes = {path.stem: cellular.Recipe.load(path) for path in arguments.recipes}
recipes = recipes or {method: cellular.Recipe.default("segment", method) for method in ("gradient", "swarm")}
processing = cellular.Recipe.default("segment", "swarm").layout.processing

rows = []
for seed, fold in enumerate(cellular.folds(training + test, arguments.folds, group=patient)):
    networks = {name: cellular.train(fold.training, recipe, seed=seed).network for name, recipe in recipes.items()}
    # The threshold is tuned afresh for each kind of crop, while one network has to serve for both.
    for crops, cut in {"centred": lambda sample: [sample], "off centre": off_centre}.items():
        tuning = [crop for sample in fold.training for crop in cut(sample)]
        threshold = cellular.tune_baseline("segment", "Centred threshold", tuning, processing)
        for sample in fold.held_out:
            theirs = mean_dice(threshold, cut(sample))
            for name, method in (networks | {"centred threshold": threshold}).items():
                dice = mean_dice(method, cut(sample))
                rows.append(
                    {"crops": crops, "method": name, "patient": patient(sample), "Dice": dice, "lead": dice - theirs}
                )

for (crops, name), table in pd.DataFrame(rows).groupby(["crops", "method"], sort=False):
    leads = table.groupby("patient")["lead"].mean()
    print(
        f"{crops}, {name}: Dice {table['Dice'].mean():.3f}, lead by patient {leads.mean():+.3f} ± {margin(leads):.3f}"
    )
