"""What the network examples share: a noisy setting, and a table of float against chips."""

import numpy as np
import torch

import crossbar_sim as xs

NOISY = xs.Hardware(effects=[xs.Variation(0.05), xs.ReadNoise(0.01)])


@torch.no_grad()
def compare(model, score, calibration, chips=3):
    """Print ``score`` of the float model, of default hardware and of noisy chips. Return the default chip."""
    print(f"float                 {score(model):.2f}", flush=True)
    chip = xs.convert(model, xs.Hardware(), calibration=calibration)
    print(f"default hardware      {score(chip):.2f}", flush=True)
    scaled = xs.convert(model, xs.Hardware(column_scales=True), calibration=calibration)
    for label, start, hardware in (
        ("noisy", chip, NOISY),
        ("noisy, column scales", scaled, NOISY.replace(column_scales=True)),
    ):
        scores = [score(xs.models.reprogram(start, hardware, seed=seed)) for seed in range(chips)]
        print(f"{label:21} {np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})", flush=True)
    return chip
