"""Time freshly drawn layers against their float twins in torch, and list the worst.

python -m benchmarks.survey --seed 1 --count 60
"""

import argparse
import math
import random
import warnings

import pandas as pd
import torch
from torch import nn

import crossbar_sim as xs
from benchmarks.timing import restart_with_fair_settings, seconds

PRODUCTS = 2e9  # at most, in one call
EFFECTS = [
    xs.Variation(0.05),
    xs.StuckAt(0.01, 0.01),
    xs.FiniteStates(16),
    xs.DeviceSpread(0.1, 0.1),
    xs.Endurance(1e5),
    xs.ReadNoise(0.01),
    xs.ReadNoise(0.01),
    xs.Nonlinearity(0.5),
    xs.Telegraph(0.02, 0.1, filled=1e4, empty=1e4),
]
DESIGNS = [{"slices": 2, "slice_bits": 4}, {"bit_serial": True}, {"mapping": "offset"}, {"subtraction": "digital"}]


def size(low, high):
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x, need_weights=False)


def draw_layer(kind):
    """A layer, the shape of one sample, and how many rows or patches that makes."""
    if kind == "linear":
        inputs = size(16, 4096)
        return nn.Linear(inputs, size(8, 4096)), (inputs,), 1
    if kind == "recurrent":
        inputs, steps = size(16, 512), size(8, 100)
        return random.choice([nn.LSTM, nn.GRU, nn.RNN])(inputs, size(32, 768), batch_first=True), (steps, inputs), steps
    if kind == "attention":
        heads, steps = size(2, 12), size(16, 256)
        width = heads * random.choice([16, 32, 64])
        return SelfAttention(width, heads, batch_first=True), (steps, width), steps
    channels, outputs, side, stride = size(3, 512), size(8, 512), size(7, 224), random.choice([1, 1, 2])
    taps = 1 if kind == "1x1" else random.choice([3, 3, 5, 7])
    if kind == "transposed":
        return nn.ConvTranspose2d(channels, outputs, random.choice([2, 3, 4]), 2), (channels, side, side), side**2
    groups = {"depthwise": channels, "grouped": random.choice([2, 4, 32])}.get(kind, 1)
    channels, outputs = (
        -(-channels // groups) * groups,
        channels if kind == "depthwise" else -(-outputs // groups) * groups,
    )
    layer = nn.Conv2d(channels, outputs, taps, stride, taps // 2, groups=groups)
    return layer, (channels, side, side), (side / stride) ** 2


def draw_hardware():
    """The fields that differ from the defaults, and the physical passes of a read."""
    fields = {"tile": (random.choice([32, 64, 128, 128, 256, 512]),) * 2}
    if random.random() < 0.25:
        fields |= {name: random.choice([4, 6, 10, 12, None]) for name in ("dac_bits", "adc_bits")}
    elif random.random() < 0.25:
        fields |= random.choice(DESIGNS)
    elif random.random() < 0.6:
        fields["effects"] = [random.choice(EFFECTS)]
    hardware = xs.Hardware(**fields)
    noisy = any(effect.stage == xs.Stage.READ for effect in hardware.effects)
    passes = hardware.slices * (7 if hardware.bit_serial else 1) * (1 + (hardware.subtraction == "digital"))
    return fields, passes * (1 + noisy)


def draw(kind):
    while True:
        layer, shape, reads = draw_layer(kind)
        batch, weights = size(1, 10_000), sum(parameter.numel() for parameter in layer.parameters())
        if batch * reads * weights < PRODUCTS and batch * max(math.prod(shape), reads * 64) < 2e7:
            return layer.eval(), torch.randn(batch, *shape), *draw_hardware()


@torch.no_grad()
def measure(kind, layer, x, fields, passes):
    """Convolutions are timed as inside a network, where feature maps are channels-last, against the better layout."""
    hardware, inputs = xs.Hardware(**fields), [x]
    chip = xs.convert(nn.Sequential(layer), hardware, calibration=x[:16])[0]
    if x.ndim == 4 and x.shape[1] > 4:
        inputs.append(x.contiguous(memory_format=torch.channels_last))
    plain = min(seconds(lambda given=given: layer(given), 0.08) for given in inputs)
    ours = seconds(lambda: chip(inputs[-1]), 0.08)
    described = repr(layer).split("\n")[0] if kind != "attention" else f"{layer.num_heads} heads"
    for word in "in_features=", "out_features=", "kernel_size=", ", bias=True", ", batch_first=True":
        described = described.replace(word, "")
    return {
        "kind": kind,
        "per pass": ours / plain / passes,
        "ms": 1000 * ours,
        "float ms": 1000 * plain,
        "default converters": (hardware.dac_bits, hardware.adc_bits) == (8, 8),
        "case": f"{described} on {tuple(x.shape)}, {fields}",
    }


def main():
    kinds = "linear", "convolution", "1x1", "depthwise", "grouped", "transposed", "recurrent", "attention"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--count", type=int, default=80)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    options = parser.parse_args()
    restart_with_fair_settings()
    warnings.simplefilter("ignore")
    random.seed(options.seed)
    chosen = [options.kinds[index % len(options.kinds)] for index in range(options.count)]
    table = pd.DataFrame([measure(kind, *draw(kind)) for kind in chosen]).sort_values("per pass", ascending=False)

    print(f"Seed {options.seed}. Our time over float's, for each physical pass. The worst:")
    for row in table.head(25).itertuples(index=False):
        print(f"{row[1]:6.2f} {row.ms:8.2f} ms {row[3]:8.2f} ms  {row.case}")
    counted = table[table["default converters"] & (table["ms"] > 0.05)].groupby("kind")["per pass"]
    print("\nWith default converters, and over 50 microseconds:")
    print(counted.agg(cases="size", median="median", worst="max", over=lambda ratios: (ratios > 1.5).sum()).round(2))


if __name__ == "__main__":
    main()
