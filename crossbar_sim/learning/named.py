"""Learning rules and devices by name."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from crossbar_sim import presets
from crossbar_sim.devices import Device, SwitchingDevice, pulsed_presets
from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.devices.pulsed_switching import Pair
from crossbar_sim.hardware import Hardware
from crossbar_sim.learning.buffered import AGAD, TTv2
from crossbar_sim.learning.mixed_precision import MixedPrecision
from crossbar_sim.learning.rule import SGD, Rule
from crossbar_sim.learning.tiki_taka import TikiTaka
from crossbar_sim.support.settings import Part

RULES: dict[str, Rule] = {
    "sgd": SGD(),
    "tiki-taka": TikiTaka(),
    "ttv2": TTv2(),
    "agad": AGAD(),
    "mixed-precision": MixedPrecision(),
}


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def name_of(text: str) -> str:
    """The name in ``RULES`` that ``text`` spells, in any letter case."""
    for name in RULES:
        if _letters(name) == _letters(text):
            return name
    raise ValueError(f"unknown rule {text!r}: expected one of {list(RULES)}")


def as_rule(rule: Rule | str) -> Rule:
    """``rule``, or the one of that name."""
    if isinstance(rule, str):
        return RULES[name_of(rule)]
    if not isinstance(rule, Rule):
        raise TypeError(f"rule must be one of {list(RULES)} or an instance of a Rule, got {rule!r}")
    return rule


def named_device(
    name: str | os.PathLike[str], volts: float | Pair | None = None, seconds: float | Pair | None = None
) -> PulsedDevice:
    """A preset, a TOML file, or a folder that ``crossbar-sim pulses`` or ``fit`` wrote.

    A model of switching is pulsed with ``volts`` and ``seconds``, as by ``PulsedDevice.from_switching``.
    """
    found = _look_up(os.fspath(name))
    if isinstance(found, Hardware):
        found = found.device
    if isinstance(found, Device):
        return PulsedDevice.from_switching(found, volts, seconds)
    if not isinstance(found, PulsedDevice):
        raise ValueError(f"{name} describes a {type(found).__name__}, and not a device")
    if volts is not None or seconds is not None:
        raise ValueError(f"`volts` and `seconds` are for a model of switching, but the steps of {name} are fixed")
    return found


def _look_up(name: str) -> Part:
    if pulsed_presets.spelt(name) in pulsed_presets.PRESETS:
        return PulsedDevice.preset(name)
    if name.lower() in presets.NAMES:
        return presets.device(name)
    path = Path(name)
    if path.is_dir():
        written = [file for file in (path / "device.toml", path / "hardware.toml") if file.exists()]
        if not written:
            raise ValueError(f"the folder {path} holds neither device.toml nor hardware.toml")
        return _load(written[0])
    if not (path.suffix or path.exists()):
        switching = [one for one in presets.NAMES if isinstance(presets.device(one), SwitchingDevice)]
        raise ValueError(f"{name!r} is neither a file nor one of {', '.join([*pulsed_presets.PRESETS, *switching])}")
    return _load(path)


def _load(path: Path) -> Part:
    """What a TOML file describes. One that states no kind is a ``PulsedDevice``, or hardware if it has a device."""
    table = {}
    with suppress(ValueError, RecursionError):  # ``load`` names the cause
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if not table and path.suffix.lower() != ".toml":
        raise ValueError(f"{path} is no TOML. Make a device of measurements first:\n  crossbar-sim pulses {path}")
    if "kind" not in table:
        return (Hardware if "device" in table else PulsedDevice).load(path)
    return (Hardware if table["kind"] == "Hardware" else Part).load(path)
