"""Devices, and the fields of whole chips, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from crossbar_sim.devices import (
    PCM,
    SONOS,
    AgeingWanRRAM,
    CmoRRAM,
    Device,
    GenericDevice,
    HermesPCM,
    Memdiode,
    MiloRRAM,
    WanRRAM,
    vteam,
)
from crossbar_sim.effects import OutputNoise, ShortTermNoise, Wires

_MAKERS: dict[str, Callable[[], Device]] = {
    **{name: partial(vteam.VTEAM.preset, name) for name in vteam.PRESETS},
    "memdiode": Memdiode,
    "pcm": PCM,
    "pcm-hermes": HermesPCM,
    "rram-cmo": CmoRRAM,
    "rram-milo": MiloRRAM,
    "rram-wan": WanRRAM,
    "rram-wan-ageing": AgeingWanRRAM,
    "sonos": SONOS,
    "generic": GenericDevice,
}
NAMES = tuple(_MAKERS)

_CHIPS: dict[str, Callable[[], dict[str, Any]]] = {
    # The mapping of Kaleem et al.
    "naive": lambda: {"scaling": "matrix", "outlier_ratio": None},
    # Rasch et al., Nature Communications 14, 5282 (2023). Its IR drop is that of 0.35 ohm segments with 5 uS devices.
    "standard": lambda: {
        "device": PCM(read_noise="frozen"),
        "tile": (512, 512),
        "scaling": "columns",
        "dac_overflow": 1e-4,
        "adc_bound": 10.0,
        "effects": [ShortTermNoise(0.0175), OutputNoise(0.04), Wires(row=0.0, column=0.07)],
    },
    # Le Gallo et al., Nature Electronics (2023).
    "hermes": lambda: {"device": HermesPCM(), "tile": (256, 256)},
    # Wan et al., Nature (2022). The two devices of a pair lie on neighbouring rows of a 256 x 256 array.
    "neurram": lambda: {"device": AgeingWanRRAM(), "tile": (128, 256), "dac_bits": 4, "adc_bits": 6},
}
CHIP_NAMES = tuple(_CHIPS)


def chip_fields(name: str) -> dict[str, Any]:
    """The fields of the ``Hardware`` called ``name``, in any letter case: one of ``CHIP_NAMES``."""
    if str(name).lower() not in _CHIPS:
        raise ValueError(f"unknown preset {name!r}: expected one of {list(CHIP_NAMES)}")
    return _CHIPS[name.lower()]()


def device(name: str) -> Device:
    """The preset called ``name``, in any letter case: one of ``NAMES``."""
    if name.lower() not in _MAKERS:
        raise ValueError(f"unknown preset {name!r}: expected one of {list(NAMES)}")
    return _MAKERS[name.lower()]()
