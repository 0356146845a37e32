"""The energy, latency and area of a whole chip, with the operations that its model leaves digital."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from crossbar_sim.analysis.costs import AREA_PARTS, ENERGY_PARTS, CostMeter, Costs
from crossbar_sim.analysis.unit_costs import UnitCosts
from crossbar_sim.models import observing, structure
from crossbar_sim.models.batches import Feed

DIGITAL_ROW = "(left digital)"
NORMALISING = "norm", "softmax", "sum", "mean", "pool", "max", "var"  # in the names of operations on whole tensors


class _DigitalOperations(TorchDispatchMode):
    """Counts the arithmetic that torch performs: each term of a product, and each value of anything else, once."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        name = operation.overloadpacket.__name__
        if formula := flop_registry.get(operation.overloadpacket):
            self.count += formula(*args, **(kwargs or {}), out_val=result) // 2
        elif "attention" in name and "scaled_dot_product" in name:
            queries, keys, values = args[:3]
            self.count += queries.shape[:-1].numel() * keys.shape[-2] * (keys.shape[-1] + values.shape[-1] + 1)
        elif name != "clone" and (torch.Tag.pointwise in operation.tags or any(word in name for word in NORMALISING)):
            tensors = [
                one for one in tree_leaves((args, result)) if isinstance(one, Tensor) and one.is_floating_point()
            ]
            self.count += max((one.numel() for one in tensors), default=0)
        return result


def _left_digital(chip: nn.Module, feed: Feed) -> int:
    """How many multiply-adds the model performs outside its arrays, for all the data."""
    twin, counter = structure.duplicate(chip), _DigitalOperations()
    observing.intercept(twin, lambda array, operands, x: None)  # so that recurrent layers compute their gates in torch
    feed.samples()  # which settles how the data is read, by calls that must not count
    with counter:
        feed.run(twin)
    return counter.count


def costs(chip: nn.Module, data: Any, units: UnitCosts | None = None, *, inferences: int | None = None) -> pd.DataFrame:
    """Each array's ``energy`` (J) and ``latency`` (s) for one inference, its ``area`` (m^2), and their parts.

    A last row has the energy of what the model leaves digital, such as norms, activations and attention. ``.sum()``
    gives the chip's costs, with one array working at a time. ``inferences`` is how many ``data`` holds: by default, the
    length of each batch's first tensor.
    """
    units, feed = units or UnitCosts(), Feed(chip, data)
    start: Callable[[Any], CostMeter] = partial(CostMeter, units=units)
    meters = observing.measure(structure.duplicate(chip), feed, start)
    count = feed.samples() if inferences is None else inferences
    rows = [meter.costs(count) for meter in meters.values()]
    table = pd.DataFrame(rows, list(meters), Costs._fields).drop(columns="unit_costs")

    multiplications = _left_digital(chip, feed) / count
    energy = multiplications * (units.energy("multiply_energy") + units.energy("add_energy"))
    digital = {"energy": energy, "digital_energy": energy, "multiplications": multiplications}
    table.loc[DIGITAL_ROW] = [digital.get(name, 0) for name in table.columns]
    return table.rename_axis(index=f"unit costs: {units.describe()}")


def efficiency(table: pd.DataFrame) -> pd.DataFrame:
    """From a table of ``costs``: the energy and the area of each part, and the TOPS/W and TOPS/mm^2 that it allows.

    Only the arrays' multiplications and additions count as operations. TOPS/mm^2 is with one array working at a time.
    """
    total = table.sum()
    left = table["energy"].get(DIGITAL_ROW, 0.0)
    energy = {part: total[f"{part}_energy"] for part in ENERGY_PARTS} | {"left digital": left}
    energy["digital"] -= left
    parts = pd.DataFrame({"energy": energy, "area": {part: total[f"{part}_area"] for part in AREA_PARTS}}, list(energy))
    parts.loc["all"] = parts.sum()
    parts["TOPS/W"] = 1e-12 * total["operations"] / parts["energy"]
    parts["TOPS/mm^2"] = 1e-18 * total["operations"] / total["latency"] / parts["area"]
    return parts.rename_axis(index=str(table.index.name))
