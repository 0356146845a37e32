"""Five ways to spend the devices of one LeNet, with 3% of them stuck at each end.

    python examples/equal_devices.py mnist|fashion-mnist|mnist-sample [--data-dir FOLDER]

Networks are kept in the results folder with the processor time that they took, and an interrupted run goes on.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch

import crossbar_sim as xs
from crossbar_sim import models
from crossbar_sim.ensembles import recovery
from crossbar_sim.runs.runner import succeeded
from crossbar_sim.support import files, seeds
from crossbar_sim.support.statistics import margin

LARGE, SMALL = (20, 50, 500), (9, 22, 223)  # 430,500 weights, and five times 85,901
MEMBERS = 5
METHODS = "average-logits", "stacking"
RECIPE = models.Recipe(0.05, 0.9, epochs=2)


def trained(widths, data, seed):
    torch.manual_seed(seed)
    return models.train(models.lenet(widths).to(memory_format=torch.channels_last), data, RECIPE, seed=seed)


def retrained(network, data):
    return models.retrain(xs.convert(network, recovery.HARDWARE, calibration=data.images[:500]), data)


def kept(path, widths, train):
    """The float network that ``train`` gives, and the seconds that it took."""
    network = models.lenet(widths).eval()
    if not path.exists():
        start = time.process_time()
        state = train().state_dict()
        with files.replacing(path) as temporary:
            torch.save(({name: state[name] for name in network.state_dict()}, time.process_time() - start), temporary)
    weights, seconds = torch.load(path, weights_only=True)
    network.load_state_dict(weights)
    return network, seconds


def designs(data, folder):
    """For each design: its networks, and the seconds of all its training."""
    large, seconds = kept(folder / "large.pt", LARGE, partial(trained, LARGE, data, 0))
    robust, more = kept(folder / "retrained.pt", LARGE, partial(retrained, large, data))
    small, shards = [], []
    for index in range(MEMBERS):
        shard = data.take(slice(index, None, MEMBERS))
        small.append(kept(folder / f"small-{index}.pt", SMALL, partial(trained, SMALL, data, index)))
        shards.append(kept(folder / f"shard-{index}.pt", SMALL, partial(trained, SMALL, shard, index)))
    return {
        "one large": ([large], seconds),
        "one large, retrained": ([robust], seconds + more),
        "five small": ([network for network, _ in small], sum(seconds for _, seconds in small)),
        "five copies of one small": ([small[0][0]] * MEMBERS, small[0][1]),
        "five small, on shards": ([network for network, _ in shards], sum(seconds for _, seconds in shards)),
    }


def trial(chips, validation, test, number):
    """Each design's errors on one draw of fault maps. Designs of one shape get the same maps."""
    rows = []
    for (design, members), (programming, aware) in product(chips.items(), recovery.PROGRAMMING.items()):
        hardware = recovery.HARDWARE.replace(fault_aware=aware)
        drawn = [models.reprogram(chip, hardware, seed=seeds.derive(number, k)) for k, chip in enumerate(members)]
        errors = recovery.errors(drawn, validation, test, METHODS)
        rows += [{"design": design, "remedy": f"{programming}, {m}", "error": errors[m]} for m in METHODS]
    return rows


def show(work, options, folder):
    """Run the trials, save them, and print the mean errors with their 95% margins."""
    with xs.studies.connect(options.scheduler, options.workers) as client:
        folder, outcomes = xs.studies.collect(
            work, range(options.trials), folder, {"trials": options.trials}, client=client
        )
    table = pd.DataFrame([{"trial": n} | row for n, rows in outcomes.items() for row in succeeded(f"trial {n}", rows)])
    table.to_csv(folder / "trials.csv", index=False)
    cells = table.pivot_table("error", "design", "remedy", lambda e: f"{e.mean():.2f} ± {margin(e):.2f}", sort=False)
    print(f"Test error in percent, over {options.trials} trials in {folder}", cells.to_string(), sep="\n")


def common_options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/equal-devices"))
    parser.add_argument("--scheduler")
    parser.add_argument("--workers", type=int)
    return parser


if __name__ == "__main__":
    parser = common_options(__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--data-dir")
    options = parser.parse_args()
    data, folder, chips = models.load_dataset(options.dataset, options.data_dir), options.out / options.dataset, {}
    for design, (networks, seconds) in designs(data.train, folder / "networks").items():
        chips[design] = [xs.convert(net, recovery.HARDWARE, calibration=data.train.images[:500]) for net in networks]
        devices = sum(array.devices for chip in chips[design] for array in models.crossbars(chip).values())
        error = 100 * (1 - xs.ensembles.Committee(networks, METHODS[0]).score(*data.test))
        print(f"{design:25} {devices:,} devices, {seconds:3.0f} s of training, {error:.2f}% error in float")
    show(partial(trial, chips, data.validation, data.test), options, folder / "trials")
