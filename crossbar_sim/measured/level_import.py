"""From readings of cells to a device with their levels, hardware, and what is to be said of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crossbar_sim.devices import MeasuredLevels
from crossbar_sim.hardware import Hardware
from crossbar_sim.measured.cells import Readings, device_from, paired


@dataclass(frozen=True, eq=False)
class LevelImport:
    """All that readings of cells say about a device.

    Attributes
    ----------
    hardware
        Default hardware around ``device``, at the voltage that the cells were read at if that is known.
    notes
        What to know before trusting it.
    unmeasured
        What a network's accuracy depends on, and the readings do not show.
    """

    device: MeasuredLevels
    hardware: Hardware
    notes: list[str]
    unmeasured: list[str]

    def summary(self) -> pd.DataFrame:
        """A row for each level: its cells, with their mean and standard deviation in uS, fresh and at the last age."""
        device = self.device
        series = {"fresh": device.fresh}
        if device.aged:
            series["aged"] = device.aged
        table = pd.DataFrame({"level": range(len(device.fresh))})
        for name, levels in series.items():
            table[f"{name} cells"] = [len(cells) for cells in levels]
            table[f"{name} mean (uS)"] = [1e6 * np.mean(cells) for cells in levels]
            table[f"{name} std (uS)"] = [1e6 * np.std(cells) for cells in levels]
        table.insert(1, "R (ohm)", [1 / mean for mean in device.means])
        if device.retention:
            table["traces"] = [len(traces) for traces in device.retention]
            table["change (%)"] = [100 * (np.mean(traces, axis=0)[-1] - 1) for traces in device.retention]
        return table


def import_levels(fresh: Readings, aged: Readings | None = None, age: float | None = None) -> LevelImport:
    """Make hardware from readings, as ``device_from`` takes them."""
    device = device_from(fresh, aged, age)
    hardware = Hardware.for_device(device)
    notes = list(dict.fromkeys([*fresh.notes, *(aged.notes if aged else [])]))
    if device.dead:
        notes.append(
            f"{len(device.dead):,} dead cell{'s' * (len(device.dead) > 1)}, open or shorted, left out of the levels. "
            f"So {device.dead_share:.1%} of the hardware's devices are stuck at what those measured."
        )
    if aged and paired(fresh, aged):
        notes.append("Each aged reading is taken as that of the fresh cell in the same place.")
    elif aged:
        notes.append("The numbers of cells differ, so each cell keeps its rank within its level as it ages.")
    if device.times:
        notes.append(f"The device can be aged to any time up to {device.times[-1]:.6g} s.")
    return LevelImport(
        device=device,
        hardware=hardware.replace(v_read=fresh.v_read) if fresh.v_read else hardware,
        notes=notes,
        unmeasured=[
            *(["the spread of cells within a level"] if min(map(len, device.fresh)) < 2 else []),
            *([] if device.aged or device.times else ["ageing"]),
            "read noise",
            "a nonlinear I-V curve",
        ],
    )
