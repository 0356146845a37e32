"""The standard model of Rasch et al. (2023), here and in AIHWKit: the error of a product, and ResNet-20's accuracy.

    python -m benchmarks.standard WEIGHTS.npz IMAGES.npz

The two files are those of examples/resnet20.py. Both sides get the same weights, inputs and input ranges.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from torch import nn

import crossbar_sim as xs
from benchmarks.learning import ROOT, peers_python
from benchmarks.timing import restart_with_fair_settings

AGES = {"fresh": 0, "hour": 3600, "day": 86_400, "year": 365 * 86_400}
HARDWARE = xs.Hardware.preset("standard")


@torch.no_grad()
def ours(chip, x, seed):
    """The outputs at each age, and the seconds that reading took."""
    chip, outputs, seconds = xs.models.reprogram(chip, seed=seed), [], 0.0
    for age in AGES.values():
        aged = xs.models.aged(chip, age)
        aged(x[:1])  # loads the kernel
        start = time.perf_counter()
        outputs.append(torch.cat([aged(part) for part in x.split(100)]))
        seconds += time.perf_counter() - start
    return outputs, seconds


def theirs(python, model, chip, x, seed):
    ranges = {name: array.calibration.dac_range for name, array in xs.models.crossbars(chip).items()}
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "job.pt"), Path(scratch, "out.pt")
        job = {"model": model, "ranges": ranges, "x": x, "seed": seed, "ages": list(AGES.values()), "out": str(out)}
        torch.save(job, path)
        command = [python, "-m", "benchmarks.peers.aihwkit_inference_peer", path]
        printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        return torch.load(out), json.loads(printed.splitlines()[-1])["seconds"]


def compare(title, model, chip, x, score, options):
    rows = []
    for seed in range(options.first_seed, options.first_seed + options.chips):
        sides = {"ours": ours(chip, x, seed), "AIHWKit": theirs(peers_python(options.peers), model, chip, x, seed)}
        for side, (outputs, seconds) in sides.items():
            scores = {age: 100 * score(y).item() for age, y in zip(AGES, outputs, strict=True)}
            rows.append({"side": side, **scores, "inputs a second": len(AGES) * len(x) / seconds})
    table = pd.DataFrame(rows).groupby("side").agg(["mean", "std"])
    print(f"{title}, over {options.chips} chips\n{table.to_string(float_format='{:.2f}'.format)}\n", flush=True)


@torch.no_grad()
def product(options):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(512, 512, bias=False)), torch.empty(500, 512).uniform_(-1, 1)
    model[0].weight.normal_(0, 0.246)
    chip, exact = xs.convert(model, HARDWARE, calibration={"0": xs.Calibration(dac_range=1.0)}), model(x)

    def error(y):
        return (y - exact).norm(dim=1).mean() / exact.norm(dim=1).mean()

    compare("Error of a 512 x 512 product, %", model, chip, x, error, options)


@torch.no_grad()
def network(options):
    sys.path.append(str(ROOT / "examples"))
    import resnet20

    model, x, labels = resnet20.load(options.weights, options.images)
    model = torch.fx.symbolic_trace(model)  # so that the peer needs none of our code to open it
    chip, scored = xs.convert(model, HARDWARE, calibration=x[:200]), slice(-options.count, None)

    def accuracy(y):
        return (y.argmax(1) == labels[scored]).float().mean()

    title = f"ResNet-20, % right of {options.count} (float {100 * accuracy(model(x[scored])):.1f})"
    compare(title, model, chip, x[scored], accuracy, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights", nargs="?", help="without the two files, only the product is compared")
    parser.add_argument("images", nargs="?")
    parser.add_argument("--chips", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=500, help="of images to score")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers" / "aihwkit", help="the peer's environment")
    options = parser.parse_args()
    restart_with_fair_settings()
    product(options)
    if options.images:
        network(options)


if __name__ == "__main__":
    main()
