"""What the network examples share: some hardware, some remedies, and a table of float against chips."""

import numpy as np
import torch

import crossbar_sim as xs

HARDWARE = {
    "faultless": {},
    "noisy": {"effects": [xs.Variation(0.05), xs.ReadNoise(0.01)]},
    "pcm": {"device": "pcm"},
    "pcm-day": {"device": "pcm", "age": 86_400},
    "rram": {"device": "rram-wan"},
    "faulty": {"effects": [xs.FiniteStates(16), xs.StuckAt(on=0.01, off=0.01)]},
}
REMEDIES = {
    "naive": lambda **fields: xs.Hardware.preset("naive", **fields),
    "default": xs.Hardware,
    "norms": xs.Hardware,
    "per-vector": lambda **fields: xs.Hardware(input_scaling="per-vector", **fields),
    "feedback": lambda **fields: xs.Hardware(error_feedback=True, **fields),
}


def add_options(parser):
    parser.add_argument("--hardware", nargs="+", choices=HARDWARE, default=["faultless", "noisy"])
    parser.add_argument("--remedies", nargs="+", choices=REMEDIES, default=["naive", "default"])
    parser.add_argument("--chips", type=int, default=3)


@torch.no_grad()
def compare(model, score, calibration, options, **conversion):
    """Print ``score`` of the float model, and its mean and range for each hardware and remedy. Return the last chip."""
    print(f"{'float':22} {score(model):.2f}", flush=True)
    for remedy in options.remedies:
        chip = None
        for name in options.hardware:
            hardware = REMEDIES[remedy](**HARDWARE[name])
            scores = []
            for seed in range(options.chips if hardware.all_effects else 1):
                if chip is None:
                    chip = xs.convert(model, hardware, calibration=calibration, seed=seed, **conversion)
                else:
                    chip = xs.models.reprogram(chip, hardware, seed=seed)
                scores.append(score(xs.models.refit_norms(chip, calibration) if remedy == "norms" else chip))
            print(f"{name:10} {remedy:11} {np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})", flush=True)
    return chip
