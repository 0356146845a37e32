"""Jump tables: the measured distribution of one pulse's change, at each conductance."""

import functools

import numpy as np
from pydantic import InstanceOf
from scipy.interpolate import make_interp_spline

from crossbar_sim.devices.steps import Floats, Law, StepShape
from crossbar_sim.kernels.pulse_block import TABULATED
from crossbar_sim.support.settings import Fraction, NonNegative, Part, settings

ROWS = 1024  # equally likely changes that a pulse draws from
MOST_NODES = 257


@settings
class Jumps(Part, kind="Jumps"):
    """The table for pulses of one polarity.

    Parameters
    ----------
    conductances
        The bins, in siemens, rising.
    quantiles
        Cumulative probabilities, rising.
    changes
        A row for each quantile, with the change in siemens for each bin.
    """

    conductances: tuple[NonNegative, ...]
    quantiles: tuple[Fraction, ...]
    changes: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        bins, quantiles = np.array(self.conductances), np.array(self.quantiles)
        if len(bins) < 2 or (np.diff(bins) <= 0).any():
            raise ValueError("a jump table needs at least two conductances, each above the last")
        if len(quantiles) < 2 or not np.ptp(quantiles):
            raise ValueError("a jump table needs at least two different quantiles")
        if (falls := np.flatnonzero(np.diff(quantiles) < 0)).size:
            at = falls[0]
            raise ValueError(
                f"the quantiles must rise, but number {at + 2} falls from {quantiles[at]:g} to {quantiles[at + 1]:g}"
            )
        if len(self.changes) != len(quantiles) or {len(row) for row in self.changes} != {len(bins)}:
            raise ValueError(f"the changes must be {len(quantiles)} rows, one for each quantile, of {len(bins)} each")
        changes = np.array(self.changes)
        if (drops := np.argwhere(np.diff(changes, axis=0) < -1e-6 * np.abs(changes).max())).size:
            row, column = drops[0]
            raise ValueError(
                f"the quantiles of the change must not fall, but at {bins[column]:g} S it falls from "
                f"{changes[row, column]:g} to {changes[row + 1, column]:g} S at quantile {quantiles[row + 1]:g}"
            )

    def sampled(self, conductances: Floats) -> Floats:
        """(ROWS, conductances): the mean change within each of as many equally likely ranges of quantiles."""
        fine = (np.arange(16 * ROWS) + 0.5) / (16 * ROWS)
        by_bin = [np.interp(fine, self.quantiles, changes) for changes in np.transpose(self.changes)]
        means = np.reshape(by_bin, (-1, ROWS, 16)).mean(axis=2)
        within = np.clip(conductances, self.conductances[0], self.conductances[-1])
        return make_interp_spline(self.conductances, means, k=1)(within).T


@settings
class JumpTable(StepShape, kind="JumpTable"):
    """Each pulse draws its step from a table. ``PulsedDevice.from_jumps`` makes the device with just these steps."""

    up: InstanceOf[Jumps]
    down: InstanceOf[Jumps]

    def __post_init__(self) -> None:
        for name, changes in zip(("up", "down"), _sampled(self), strict=True):
            if changes.mean() <= 0:
                raise ValueError(f"the {name} table must move the conductance {name} on average, but does not")

    @property
    def window(self) -> tuple[float, float]:
        """The lowest and the highest conductance, in siemens."""
        every = self.up.conductances + self.down.conductances
        return min(every), max(every)

    @property
    def mean_step(self) -> float:
        """The siemens of a pulse, over both directions and all conductances. The shape is relative to this."""
        return float(_sampled(self).mean())

    def law(self, w_min: float, w_max: float) -> Law:
        return Law(TABULATED, table=np.ascontiguousarray(_sampled(self) / self.mean_step, np.float32))


@functools.lru_cache(maxsize=4)
def _sampled(table: JumpTable) -> Floats:
    """(2, ROWS, nodes): the siemens that a pulse moves in its own direction, at equally spaced conductances."""
    low, high = table.window
    finest = min(np.diff(jumps.conductances).min() for jumps in (table.up, table.down))
    nodes = np.linspace(low, high, min(round((high - low) / finest) + 1, MOST_NODES))
    return np.array([table.up.sampled(nodes), -table.down.sampled(nodes)])
