"""Store a sample of all that a user can store, with how each behaves. Run it once for each release:

python -m tests.compatibility.record tests/compatibility/stored/VERSION
"""

import pickle
import re
import sys
from pathlib import Path

import numpy as np
import torch

import crossbar_sim as xs
from tests.compatibility import cases

ROOT = Path(__file__).parent.parent.parent


def record_crossbars(folder):
    behaviour = {}
    for design in cases.DESIGNS:
        array, x = cases.crossbar(design)
        array.save(folder / "crossbars" / f"{design}.safetensors")
        (folder / "crossbars" / f"{design}.pickle").write_bytes(pickle.dumps(array))
        found = {"x": x, "reads": array.reads} | cases.behaviour(design, array, x)
        behaviour |= {f"{design}: {name}": values for name, values in found.items()}
    np.savez_compressed(folder / "crossbars" / "behaviour.npz", **behaviour)


def record_chip(folder):
    chip, x = cases.chip()
    xs.models.save(chip, folder / "chip" / "chip.safetensors")
    torch.save(chip.state_dict(), folder / "chip" / "state-dict.pt")
    torch.save(chip, folder / "chip" / "whole.pt")
    (folder / "chip" / "chip.pickle").write_bytes(pickle.dumps(chip))
    np.savez_compressed(folder / "chip" / "behaviour.npz", x=x, **cases.chip_behaviour(chip, x))


def record_settings(folder):
    for name, part in cases.settings().items():
        part.save(folder / "settings" / f"{name}.toml")
    (folder / "settings" / "all.pickle").write_bytes(pickle.dumps(cases.settings()))


def record_sweep(folder):
    model, x, metric = cases.swept()
    xs.studies.sweep(cases.settings()["study"], model, metric, calibration=x, out=folder / "sweep")


def record_cellular(folder):
    masks = {}
    for task in "edges", "segment":
        network = xs.cellular.Network.shipped(task)
        network.save(folder / "cellular" / f"{task}.json")
        (folder / "cellular" / f"{task}.pickle").write_bytes(pickle.dumps(network))
        masks[task] = network(cases.picture())
    np.savez_compressed(folder / "cellular" / "behaviour.npz", **masks)


def record_manual(folder):
    """The Python of each page is a program that a user may have written."""
    (folder / "manual").mkdir()
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        if blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
            (folder / "manual" / f"{page.stem.lower()}.txt").write_text("\n".join(blocks), "utf-8")


if __name__ == "__main__":
    for record in record_crossbars, record_chip, record_settings, record_sweep, record_cellular, record_manual:
        record(Path(sys.argv[1]))
