"""What planes, layers, colour and quantisation each add to edges. Every network gets the same short training.

Usage: python examples/cellular_ablation.py FOLDER
"""

import argparse

from crossbar_sim import cellular
from crossbar_sim.support.statistics import margin

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="with train and test in it")
parser.add_argument("--steps", type=int, default=500)
arguments = parser.parse_args()

default = cellular.Recipe.default("edges")
short = default.replace(descent=default.descent.replace(steps=arguments.steps, rate=4e-3))
recipes = {
    "16 planes, 6 layers": short,
    # Up to four planes could only be isotropic each on its own, which is no way to find an edge.
    "1 plane": short.replace(planes=1, symmetry="full"),
    "4 planes": short.replace(planes=4, symmetry="full"),
    "8 planes": short.replace(planes=8),
    "1 layer": short.replace(layers=1),
    "3 layers": short.replace(layers=3),
    "no colour": short.replace(layout=short.layout.with_processing(colour=False)),
}

training, test = cellular.load_split(arguments.folder, "edges")
score = cellular.Scorer(test, "edges")
reference = None
for name, recipe in recipes.items():
    before, after = (score(network)["FOM"] for network in cellular.train(training, recipe).networks)
    reference = after if reference is None else reference
    change = after - reference
    print(
        f"{name}: FOM {before.mean():.3f} before quantisation and {after.mean():.3f} after, "
        f"{change.mean():+.3f} ± {margin(change):.3f} from the first",
        flush=True,
    )
