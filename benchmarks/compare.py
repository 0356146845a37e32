"""Time crossbar-sim beside its fastest peers and the plain float operation, in one run.

python -m benchmarks.compare [ROW ...]
"""

import argparse
import copy
import json
import os
import subprocess
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rich.progress import track

import crossbar_sim as xs
from benchmarks import peak, test_cellular, test_wires
from benchmarks.timing import restart_with_fair_settings, seconds
from benchmarks.workloads import GPU_WORKLOADS, WORKLOADS

ROOT = Path(__file__).parent.parent
PEERS = (
    ["torch==2.13.0", "scipy", "ninja", "aihwkit-lightning==2.1.0", "celnn==1.0.0", "pathvalidate", "sigfig"],
    ["--no-deps", "badcrossbar==1.1.0"],
)


def install_peers(folder):
    """A function that runs a script of ``peers/`` in their environment, which is made in ``folder`` if need be."""
    python = folder.resolve() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    if subprocess.run([python, "-m", "pip", "-qq", "show", "badcrossbar"]).returncode:
        for packages in PEERS:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)

    def run(name, *arguments):
        command = [python, "-m", f"benchmarks.peers.{name}_peer", *arguments]
        return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

    return run


@torch.no_grad()
def lightning_job(workload, chip, exact, path):
    """Give the peer our programmed weights, our ranges, and output noise as large as our read noise."""
    model, ranges = copy.deepcopy(workload.model), {}
    for name, array in xs.models.crossbars(chip).items():
        weight = model.get_submodule(name).weight.movedim(1, -1)
        weight.copy_(torch.from_numpy(array.effective_weights.T).reshape(weight.shape))
        sigma = sum(effect.sigma for effect in array.hardware.effects if isinstance(effect, xs.ReadNoise))
        noise = sigma * workload.x.std().item() * float(array.weights.std()) * 128**0.5
        ranges[name] = array.calibration.dac_range, array.calibration.adc_range, noise
    torch.save(workload._asdict() | {"model": model, "ranges": ranges, "exact": exact, "hardware": None}, path)


def network(name, peer, scratch):
    workload = (WORKLOADS | GPU_WORKLOADS)[name]()
    chip, exact = workload.chip(), torch.cat(workload.run(workload.model))
    error = (torch.cat(workload.run(chip)) - exact).norm() / exact.norm()
    arrays = xs.models.crossbars(chip).values()
    row = {"error": error.item()}
    if workload.x.is_cuda:
        os.environ["AIHWKIT_USE_TRITON"] = "1"
    else:
        row["products"] = sum(array.reads * array.weights.size for array in arrays)
    lightning_job(workload, chip, exact, scratch / "job.pt")
    theirs = peer("lightning", scratch / "job.pt")
    if not 0.5 < theirs["error"] / row["error"] < 2:
        sys.exit(f"{name}: the errors against float are not comparable: {row['error']} and {theirs['error']}")
    row |= {"peer": theirs["seconds"], "peer error": theirs["error"]}
    row["torch"] = seconds(partial(workload.run, workload.model), 2)
    row["ours"] = seconds(partial(workload.run, chip), 2)
    if name.startswith("linear"):
        (array,), x = arrays, workload.x.numpy()
        row |= {"ours via torch": row["ours"], "ours": seconds(partial(array, x), 2)}
        row["NumPy"] = seconds(partial(np.matmul, x, np.ascontiguousarray(array.weights)), 2)
    return row


def wires(name, peer, scratch):
    test_wires.save_problem(scratch / "problem.npz")
    theirs = peer("badcrossbar", scratch / "problem.npz")
    difference = np.abs(test_wires.currents() / theirs["currents"] - 1).max()
    if not difference < 1e-9:
        sys.exit(f"{name}: the currents differ from the peer's by {difference:.1e}")
    print(f"The currents agree with badcrossbar's to {difference:.0e}")
    return {"peer": theirs["seconds"], "ours": seconds(test_wires.currents)}


def cells(name, peer, scratch):
    in_torch = {taps: seconds(partial(test_cellular.in_torch, taps)) for taps in ("conv2d", "slices")}
    print("The cell array in torch:", ", ".join(f"{1000 * time:.3g} ms by {taps}" for taps, time in in_torch.items()))
    return {"peer": peer("celnn")["seconds"], "torch": min(in_torch.values()), "ours": seconds(test_cellular.in_numba)}


def main():
    rows = dict.fromkeys(WORKLOADS, network) | {"wires": wires, "cells": cells}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; by default all")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers", help="folder of the peers' environment")
    parser.add_argument("--chart", type=Path, help="where to save a chart")
    parser.add_argument("--gpu", action="store_true", help="run the GPU's rows in their place")
    options = parser.parse_args()
    restart_with_fair_settings()
    if options.gpu:
        rows, torch.backends.cudnn.allow_tf32 = dict.fromkeys(GPU_WORKLOADS, network), False
    peer = install_peers(options.peers)
    with tempfile.TemporaryDirectory() as scratch:
        names = track(options.rows or rows, "Timing", auto_refresh=False, transient=True)
        table = pd.DataFrame({name: rows[name](name, peer, Path(scratch)) for name in names}).T

    times = 1000 * table.filter(["ours", "ours via torch", "peer", "torch", "NumPy"])
    ratios = table.filter(["peer", "torch", "NumPy"]).div(table["ours"], axis=0)
    limit = peak.products_per_second()
    checks = 100 * table.filter(["error", "peer error"])
    checks["share of peak"] = 100 * table.get("products", np.nan) / table["ours"] / limit
    for title, part in ("Milliseconds", times), ("How many times as fast we are", ratios), ("Per cent", checks):
        print(f"\n{title}\n{part.to_string(na_rep='', float_format='{:.3g}'.format)}")
    print(f"\nPeak: {limit / 1e9:.0f} billion 16-bit products a second")
    if options.chart:
        names = {"peer": "fastest peer", "torch": "plain float, torch", "NumPy": "plain float, NumPy"}
        axes = ratios.rename(columns=names)[::-1].plot.barh(logx=True, figsize=(8, 4), width=0.8)
        for bars in axes.containers:
            axes.bar_label(bars, [f"{value:.1f}" if value else "" for value in bars.datavalues], padding=2, size=8)
        axes.set_xlim(right=1.5 * ratios.max(axis=None))
        axes.axvline(1, color="k", linewidth=0.8)
        axes.set_xlabel("Their time over ours: crossbar-sim is faster to the right of the line")
        axes.figure.savefig(options.chart, dpi=110, bbox_inches="tight")


if __name__ == "__main__":
    main()
