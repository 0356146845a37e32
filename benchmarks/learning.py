"""Training by pulses through torch, beside AIHWKit in one run: samples a second, or accuracy over seeds.

python -m benchmarks.learning speed|agreement [CASE ...] [--data-dir MNIST] [--peers FOLDER]
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from torch import nn

import crossbar_sim as xs
from benchmarks.pulsed_training import accuracy, train
from benchmarks.timing import restart_with_fair_settings
from crossbar_sim import learning, models

ROOT = Path(__file__).parent.parent
PEER = (
    ["torch", "torchvision", "scipy", "scikit-learn", "requests", "protobuf", "tqdm", "matplotlib"],
    ["--no-deps", "aihwkit==1.2.0"],
)
# The converters and noise of the peer's training presets, with a tile for each layer.
HARDWARE = xs.Hardware(dac_bits=7, adc_bits=9, adc_bound=20.0, tile=(1024, 1024), effects=[xs.OutputNoise(0.1)])
# The peer repeats a read that clips with half the input, and we do not. Where that matters, our ADC has more codes.
WIDE = HARDWARE.replace(adc_bits=11, adc_bound=80.0)
ROUNDS = 5  # in which the two sides take turns, so that both meet the machine's changes of pace
SPINNING = 0.05  # seconds for which a side's idle threads may keep a core


class Case(NamedTuple):
    """One of the peer's presets, and the same in our terms."""

    preset: str
    device: xs.PulsedDevice
    rule: learning.Rule
    samples: int  # in a round of timing
    network: str = "perceptron"
    hardware: xs.Hardware = HARDWARE


RERAM_SB = xs.PulsedDevice.preset("reram-sb")
RERAM_ES = xs.PulsedDevice.preset("reram-es", assumed_step=0.00199)  # the peer counts on the down step alone
CASES = {
    "sgd-idealised": Case(
        "IdealizedPreset", xs.PulsedDevice.preset("idealised"), learning.SGD(saturate=True), 1280, hardware=WIDE
    ),
    "sgd": Case("ReRamSBPreset", RERAM_SB, learning.SGD(saturate=True), 1920),
    "tiki-taka": Case(
        "TikiTakaReRamSBPreset", RERAM_SB, learning.TikiTaka(rows=1, fast_lr=1.0, transfer_lr=1.0, saturate=True), 1920
    ),
    "mixed-precision": Case("MixedPrecisionReRamSBPreset", RERAM_SB, learning.MixedPrecision(), 1920),
    "ttv2": Case("TTv2ReRamESPreset", RERAM_ES, learning.TTv2(zero_shift=False, saturate=True), 192),
    "agad": Case("AGADReRamESPreset", RERAM_ES, learning.AGAD(zero_shift=False, saturate=True), 192),
    "lenet": Case("EcRamPreset", xs.PulsedDevice.preset("ecram"), learning.SGD(saturate=True), 192, "lenet"),
}


class Pair:
    """The same network on both sides. The peer's lives in another process."""

    def __init__(self, python, data, scratch):
        self.data, self.scratch = data, scratch
        torch.save({"train": tuple(data.train), "test": tuple(data.test)}, scratch / "data.pt")
        command = [python, "-m", "benchmarks.peers.aihwkit_peer", scratch / "data.pt"]
        self.peer = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, **request):
        print(json.dumps(request), file=self.peer.stdin, flush=True)
        return json.loads(self.peer.stdout.readline())

    def start(self, case, make_network, lr, seed):
        torch.manual_seed(seed)
        self.float = make_network()
        torch.save(self.float, self.scratch / "model.pt")
        self.ask(preset=case.preset, model=str(self.scratch / "model.pt"), lr=lr, seed=seed)
        self.net = models.on_chip(self.float, case.device, rule=case.rule, hardware=case.hardware, seed=seed)
        self.optimiser = models.PulsedSGD(self.net, lr)
        self.float_optimiser = torch.optim.SGD(self.float.parameters(), lr)

    def train(self, batches):
        """Each side's samples a second."""
        rates = {"peer": self.ask(batches=[batch.tolist() for batch in batches])}
        time.sleep(SPINNING)
        rates["ours"] = train(self.net, self.optimiser, *self.data.train, batches)
        rates["float"] = train(self.float, self.float_optimiser, *self.data.train, batches)
        time.sleep(SPINNING)
        return rates

    def batches(self, samples, size):
        return torch.randint(len(self.data.train.labels), (samples // size, size)).unbind()


def speed(pair, names, options):
    rows = {}
    for name in names:
        for size in options.batch or (64, 10):
            case = CASES[name]
            pair.start(
                case, getattr(models, case.network), lr=size * (0.002 if case.network == "lenet" else 0.01), seed=0
            )
            pair.train(pair.batches(3 * size, size))  # compiles, and lets every array be packed
            rounds = pd.DataFrame(pair.train(pair.batches(case.samples, size)) for _ in range(ROUNDS))
            rows[name, size] = {**rounds.median(), "ours / peer": (rounds["ours"] / rounds["peer"]).median()}
    print("Samples a second, by case and batch size")
    print(pd.DataFrame(rows).T.to_string(float_format="{:,.1f}".format))


def small_perceptron():
    """196-64-10. On the full one, the peer takes several minutes for each run of TTv2 or AGAD."""
    return nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(196, 64), nn.Sigmoid(), nn.Linear(64, 10))


def agreement(pair, names, options):
    for name in (name for name in names if CASES[name].network == "perceptron"):
        found = {"ours": [], "peer": []}
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            pair.start(CASES[name], small_perceptron, options.lr, seed)
            pair.train(pair.batches(options.samples, options.batch[0] if options.batch else 10))
            found["ours"].append(100 * accuracy(pair.net, *pair.data.test))
            found["peer"].append(100 * pair.ask())
        for side, scores in found.items():
            spread = statistics.stdev(scores) if len(scores) > 1 else float("nan")
            each = " ".join(f"{score:.1f}" for score in scores)
            print(f"{name:16}{side}  {statistics.mean(scores):.1f} +- {spread:.1f}%  ({each})", flush=True)


def peers_python(folder):
    """AIHWKit needs Python 3.12."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run(["python3.12", "-m", "venv", folder], check=True)
    if subprocess.run([python, "-m", "pip", "-qq", "show", "aihwkit"]).returncode:
        for packages in PEER:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "agreement"])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--peers", type=Path, default=ROOT / ".peers" / "aihwkit", help="the peer's environment")
    parser.add_argument("--data-dir", type=Path, help="all of MNIST, in place of the packaged digits")
    parser.add_argument("--batch", type=int, action="append", help="by default 64 and 10, or 10 for agreement")
    parser.add_argument("--samples", type=int, default=30_000, help="in a run, for agreement")
    parser.add_argument("--lr", type=float, default=0.4, help="for agreement")
    parser.add_argument("--seeds", type=int, default=4, help="for agreement")
    parser.add_argument("--first-seed", type=int, default=0, help="for agreement")
    options = parser.parse_args()
    restart_with_fair_settings()
    data = models.load_dataset("mnist", options.data_dir) if options.data_dir else models.load_dataset()
    with tempfile.TemporaryDirectory() as scratch:
        pair = Pair(peers_python(options.peers.resolve()), data, Path(scratch))
        with pair.peer:
            {"speed": speed, "agreement": agreement}[options.what](pair, options.cases or CASES, options)


if __name__ == "__main__":
    main()
