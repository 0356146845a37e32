"""Compare recipes by two-fold cross-validation, which leaves the test pictures unseen.

Usage: python examples/cellular_validation.py TRAINING_FOLDER RECIPE.toml ...
"""

import sys

import numpy as np

from crossbar_sim import cellular

folder, *paths = sys.argv[1:]
for path in paths:
    recipe, scores = cellular.Recipe.load(path), []
    samples = cellular.load_samples(folder, recipe.task)
    for fold in 0, 1:
        network = cellular.train(samples[fold::2], recipe, seed=fold).network
        score = cellular.Scorer(samples[1 - fold :: 2], recipe.task)
        rival = "Canny" if recipe.task == "edges" else "Centred threshold"
        groups = [[network], [cellular.tune_baseline(recipe.task, rival, samples[fold::2], network.processing)]]
        groups += [[network.varied(0.1, same=same, seed=draw) for draw in range(20)] for same in (True, False)]
        scores.append([np.mean([score(method)[score.headline] for method in group]) for group in groups])
    exact, theirs, *varied = np.mean(scores, axis=0)
    losses = " and ".join(f"{1 - one / exact:.1%}" for one in varied)
    print(f"{path}: {exact:.3f} ({rival} {theirs:.3f}). Sigma = 0.1, same and different by layer, costs {losses}")
