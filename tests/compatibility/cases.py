"""What the stored samples hold: a crossbar of each design, and a model with each kind of layer."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import crossbar_sim as xs


@dataclass(frozen=True)
class WeakColumns(xs.Effect):
    """A user's own effect."""

    sigma: float
    stage = xs.Stage.WRITE

    def apply(self, devices, rng):
        planes, _, columns = devices.shape
        devices.conductance *= 1 - np.abs(rng.normal(0, self.sigma, (planes, 1, columns)))


FAULTY = [xs.StuckAt(0.05, 0.05), xs.Variation(0.05), xs.Drift(0.05, 0.01, compensate=False)]
LEVELS = xs.MeasuredLevels(
    [[1e-6, 3e-6], [20e-6, 24e-6], [48e-6, 52e-6]], aged=[[2e-6, 4e-6], [15e-6, 22e-6], [40e-6, 50e-6]], age=1e5
)
AGE = 1e5

# For each design, the fields of its Hardware.
DESIGNS = {
    "default": {},
    "ideal": {"dac_bits": None, "adc_bits": None},
    "faulty": {"effects": FAULTY, "age": 10},
    "naive": {"effects": FAULTY, "outlier_ratio": None, "tune": False},
    "column-scales": {"effects": FAULTY, "column_scales": True, "fault_aware": True},
    "overflow": {"effects": FAULTY, "dac_overflow": 0.02, "adc_overflow": 0.02, "adc_bits": 6},
    "slices": {"effects": FAULTY, "slices": 2, "slice_bits": 3},
    "serial": {"effects": FAULTY, "bit_serial": True, "dac_bits": 5},
    "offset": {"effects": FAULTY, "mapping": "offset"},
    "digital-subtraction": {"effects": FAULTY, "subtraction": "digital"},
    "worn": {"effects": [xs.DeviceSpread(0.1, 0.1), xs.Endurance(1e5), xs.FiniteStates(8), xs.Retention(473)]},
    "compensated": {"effects": [xs.Drift(0.05, 0.01, compensate=True)], "age": 1e3},
    "pulsed": {
        "device": xs.VTEAM.preset("pt-hf-ti", window=xs.Biolek()),
        "write": xs.WriteVerify(k_spread=0.1, pulse_noise=0.05),
        "effects": [xs.Drift(0.05, compensate=False)],
    },
    "wires": {"device": xs.GenericDevice(), "effects": [*FAULTY, xs.Wires(20.0, 30.0, driver=50.0)]},
    "nonlinear": {"effects": [*FAULTY, xs.Nonlinearity(0.2)]},
    "quiet-pcm": {"device": xs.PCM(read_noise=False, compensate=False), "age": 3600},
    "milo": {"device": xs.MiloRRAM()},
    "wan": {"device": xs.WanRRAM()},
    "levels": {"device": LEVELS},
    "own-effect": {"effects": [WeakColumns(0.1)]},
    "pcm": {"device": xs.PCM(compensate=True), "age": 3600},
    "read-noise": {"effects": [*FAULTY, xs.ReadNoise(0.05)]},
    "telegraph": {"effects": [*FAULTY, xs.Telegraph(0.3, 0.3, filled=2, empty=3, spread=0.2)]},
    "convolution": {"effects": FAULTY},
}
NOISY = "pcm", "read-noise", "telegraph"
NOISY_READS = 4000


def crossbar(design):
    """An array that has been retuned and read, and an input for it."""
    rng = np.random.default_rng(0)
    weights, bias = rng.normal(size=(12, 6)) * [9, 1, 1, 1, 1, 1], rng.normal(size=6)
    x, convolution = rng.normal(size=(20, 12)) * np.r_[30, np.ones(11)], None
    if design == "convolution":
        x, convolution = rng.normal(size=(3, 4, 4, 6)), xs.Convolution((2, 2), padding=((1, 0), (0, 1)), groups=2)
    hardware = xs.Hardware(scaling="matrix", tile=(8, 4), **DESIGNS[design])
    array = xs.Crossbar(weights, hardware, calibration=x, bias=bias, seed=3, convolution=convolution)
    if design in ("faulty", "convolution"):
        array = array.retune(x, per_column=True)
    array(x)
    return array, x[:3].astype(np.float32)


def behaviour(design, array, x):
    """What an array holds and reads: as it is, when aged, when written again, and with another seed."""
    arrays = {"stored": array, "rewritten": array.reprogram(), "another": array.reprogram(seed=9)}
    if any(effect.stage == xs.Stage.AGE for effect in array.hardware.all_effects):
        arrays["aged"] = array.aged(AGE)
    found = {}
    for name, one in arrays.items():
        found |= {f"{name} conductances": np.array(one.conductances), f"{name} stuck": one.stuck}
        found |= {f"{name} effective weights": one.effective_weights, f"{name} writes": np.array(one.writes)}
        if design in NOISY:
            reads = one(np.tile(x[0], (NOISY_READS, 1)))
            found |= {f"{name} noise mean": reads.mean(axis=0), f"{name} noise deviation": reads.std(axis=0)}
        else:
            found[f"{name} output"] = one(x)
    return found


class Centred(nn.Linear):
    """A user's layer with a ``forward`` of its own."""

    def forward(self, x):
        return nn.functional.linear(x, self.weight - self.weight.mean(1, keepdim=True), self.bias)


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(2, 4, 2), nn.BatchNorm1d(4)
        self.up, self.depthwise = nn.ConvTranspose1d(4, 4, 2, groups=2), nn.Conv1d(4, 4, 2, groups=4)
        self.attention, self.gru = nn.MultiheadAttention(4, 2, batch_first=True), nn.GRU(4, 4, batch_first=True)
        self.centred, self.head, self.spare = Centred(4, 4), nn.Linear(4, 3), nn.Linear(3, 3)

    def forward(self, x):
        x = self.depthwise(self.up(self.norm(self.conv(x)).relu())).transpose(1, 2)
        x = self.gru(x + self.attention(x, x, x)[0])[0]
        return self.spare(self.head(self.centred(x)))


def chip():
    """A chip that has been retuned and read, and an input for it."""
    torch.manual_seed(0)
    model, x = Everything(), torch.randn(16, 2, 5)
    model(x)
    hardware = xs.Hardware(scaling="matrix", effects=FAULTY, age=10)
    options = {"overrides": {"head": hardware.replace(adc_bits=6)}, "digital": "spare", "fold_batchnorm": True}
    converted = xs.models.retune(xs.convert(model, hardware, calibration=x, seed=2, **options), x)
    converted(x)
    return converted, x[:3]


@torch.no_grad()
def chip_behaviour(converted, x):
    """What a chip holds and reads: as it is, when aged, when written again, and with another seed."""
    chips = {"stored": converted, "aged": xs.models.aged(converted, AGE)}
    chips |= {"rewritten": xs.models.reprogram(converted, seed=2), "another": xs.models.reprogram(converted, seed=9)}
    found = {}
    for name, one in chips.items():
        found[f"{name} output"] = one(x).numpy()
        arrays = xs.models.crossbars(one).values()
        found[f"{name} conductances"] = np.concatenate([np.ravel(array.conductances) for array in arrays])
    return found


def settings():
    """One of each public class of settings."""
    return {
        **{design: xs.Hardware(scaling="matrix", tile=(8, 4), **fields) for design, fields in DESIGNS.items()},
        "calibration": xs.Calibration(2.0, (3.0, 4.0), 1.1, 0.1, ((1, 2.0),), ((0, 3.0),)),
        "window": xs.Convolution((3, 3), (2, 1), groups=2),
        "unit-costs": xs.UnitCosts.from_toml("format = 1\nread_time = 2e-8"),
        "joglekar": xs.VTEAM.preset("ferroelectric", window=xs.Joglekar(2)),
        "prodromakis": xs.Prodromakis(2.0),
        "kvatinsky": xs.Kvatinsky(w_c=0.2),
        "training": xs.models.Recipe(epochs=5),
        "study": xs.studies.Study(
            hardware=xs.Hardware(scaling="matrix"),
            grid={"adc_bits": [4, 8], "Variation.sigma": [0.1]},
            chips=2,
            costs=True,
        ),
        "templates": xs.cellular.Recipe(
            "segment",
            layout=xs.cellular.Layout(
                initial="centre", duration=1, processing=xs.cellular.Processing(size=32, largest=True)
            ),
            symmetry="isotropic",
            swarm=xs.cellular.Swarm(iterations=20, speed=0.5),
            quantiser=xs.cellular.Quantiser(-2, 1),
            draws=2,
            shading=1,
        ),
    }


def swept():
    """A model, its inputs and its metric, for a sweep."""
    torch.manual_seed(0)
    model, x = nn.Linear(12, 4), torch.randn(50, 12)
    return model, x, lambda converted: (converted(x) - model(x)).std().item()


def picture():
    rows, columns = np.indices((24, 24))
    return 0.2 + 0.6 * (np.hypot(rows - 11, columns - 13) < 7)
