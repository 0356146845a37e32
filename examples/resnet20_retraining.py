"""Distil ResNet-20 for the standard model after an hour, and score it on images and chips that it never saw.

    python examples/resnet20_retraining.py WEIGHTS.npz IMAGES.npz

The files are those of resnet20.py. The first half of the images trains, without its labels, and the second is scored.
"""

import argparse

import numpy as np
import torch
from resnet20 import load
from torch.nn import functional

import crossbar_sim as xs
from crossbar_sim import models

BATCH, SHIFT, MOST_MIXED = 32, 4, 0.4


def varied(images):
    """A batch whose images are shifted, mirrored and mixed at random. The teacher answers for whatever comes of it."""
    padded = functional.pad(torch.stack(images), [SHIFT] * 4, mode="reflect")
    corners = torch.randint(2 * SHIFT + 1, (len(images), 2))
    x = torch.stack(
        [one[:, top : top + 32, left : left + 32] for one, (top, left) in zip(padded, corners, strict=True)]
    )
    mirrored, shares = torch.rand(2, len(x), 1, 1, 1)
    x = torch.where(mirrored < 0.5, x.flip(-1), x)
    return torch.lerp(x, x.roll(1, 0), MOST_MIXED * shares)


def retrained(chip, images, epochs):
    loader = torch.utils.data.DataLoader(images, BATCH, shuffle=True, drop_last=True, collate_fn=varied)
    recipe = models.Recipe(3e-4, epochs=epochs, optimiser="adam")
    return models.retrain(chip, loader, recipe, distil=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights")
    parser.add_argument("images")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--chips", type=int, default=10)
    options = parser.parse_args()
    model, x, labels = load(options.weights, options.images)
    (seen, unseen), (_, truth) = x.chunk(2), labels.chunk(2)
    chip = xs.convert(model, xs.Hardware.preset("standard", age=3600), calibration=seen[:200])

    def score(name, start):
        chips = (models.reprogram(start, seed=seed) for seed in range(1, options.chips + 1))
        scores = [100 * models.accuracy(one, (unseen, truth)) for one in chips]
        print(f"{name:10} {np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})", flush=True)
        return np.mean(scores)

    print(f"{'float':10} {(exact := 100 * models.accuracy(model, (unseen, truth))):.2f}")
    before, after = score("converted", chip), score("retrained", retrained(chip, seen, options.epochs))
    print(f"That wins back {(after - before) / (exact - before):.0%} of the loss.")
