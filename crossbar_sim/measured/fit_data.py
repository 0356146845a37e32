"""What a fit takes from a sweep's cycles: the samples to compare with, and the figures that anchor it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import resistances
from crossbar_sim.measured.cycles import LEAST_RATIO, Cycles
from crossbar_sim.measured.search import Samples
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.transitions import RESET, SET
from crossbar_sim.measured.variables import Anchors, Side


@dataclass(frozen=True)
class FitData:
    """A sweep's cycles, which are numbered from 0 here."""

    cycles: Cycles

    @cached_property
    def complete(self) -> list[int]:
        """The counted cycles that have both halves. A model can start anywhere in its window, so the first may too."""
        table = self.cycles.table
        usable = table["counted"].to_numpy(copy=True)
        usable[0] |= LEAST_RATIO < table["ratio"].iloc[0] < self.cycles.median("ratio")
        return [at for at in np.flatnonzero(usable).tolist() if len(self.cycles.strokes[at]) == 2]

    @cached_property
    def limit(self) -> Floats:
        """The compliance at each sample, or infinity."""
        limit = np.full(len(self.cycles.sweep.voltage), math.inf)
        for cycle in self.cycles.strokes:
            for stroke in cycle.values():
                limit[stroke.half.samples] = stroke.half.limit
        return limit

    def within(self, chosen: list[int]) -> NDArray[np.bool_]:
        """Which samples belong to these cycles."""
        mask = np.zeros(len(self.cycles.sweep.voltage), bool)
        for at in chosen:
            mask[self.cycles.span(at)] = True
        return mask

    def rise_time(self, role: int) -> float:
        """The usual seconds from 0 V to the peak of a ``SET`` or a ``RESET``."""
        return float(np.median([self.cycles.strokes[at][role].half.rise_time for at in self.complete]))

    def anchors(self, without: Sequence[int] = ()) -> Anchors:
        """The medians of the measured figures, over the counted cycles but for these."""
        table = self.cycles.table
        others = table[table["counted"]].drop(index=list(without), errors="ignore")

        def median(figure: str) -> float:
            return float(others[figure].median()) if others[figure].count() else self.cycles.median(figure)

        def side(role: int, resistance: str, voltage: str) -> Side:
            peak = float(np.median([self.cycles.strokes[at][role].half.peak for at in self.complete]))
            return Side(
                ohms=median(resistance),
                volts=median(voltage),
                sharp=voltage not in self.cycles.open,
                peak=peak,
                ramp=peak / self.rise_time(role),
            )

        sweep = self.cycles.sweep
        large = np.abs(sweep.current) > np.abs(sweep.current).mean()
        return Anchors(
            on=side(SET, "r_on", "v_set"),
            off=side(RESET, "r_off", "v_reset"),
            v_read=self.cycles.v_read,
            least_ohms=float(np.quantile(np.abs(sweep.device_voltage[large] / sweep.current[large]), 0.1)),
        )

    def first_state(self) -> float:
        """A rough state for the first sample, from the resistance that the sweep starts with."""
        role, first = next(iter(self.cycles.strokes[0].items()))
        ohms = resistances.at(first.half.outward, abs(self.cycles.v_read)).ohms
        r_on = self.cycles.median("r_on")
        share = math.log(ohms / r_on) / math.log(self.cycles.median("r_off") / r_on)
        return float(role == SET) if math.isnan(share) else min(max(share, 0.0), 1.0)

    def samples(self, fitted: list[int], most: int, log: bool | None) -> Samples:
        """Up to ``most`` samples of each of these cycles, and of the cycle before it, which sets its first state."""
        sweep = self.cycles.sweep
        clock = sweep.clock
        chosen = []
        seconds = []
        for at in sorted({*fitted, *(at - 1 for at in fitted if at)}):
            span = self.cycles.span(at)
            chosen.append(np.arange(span.start, span.stop, math.ceil((span.stop - span.start) / most)))
            seconds.append(np.diff(clock[chosen[-1]], prepend=clock[max(span.start - 1, 0)]))
        indices = np.concatenate(chosen)
        off = self.cycles.strokes[fitted[-1]][SET].half.outward
        assert off
        v_read = abs(self.cycles.v_read)
        return Samples(
            volts=sweep.voltage[indices],
            seconds=np.concatenate(seconds),
            amperes=sweep.current[indices],
            limit=self.limit[indices],
            compared=self.within(fitted)[indices],
            series_resistance=sweep.series_resistance,
            floor=max(v_read / self.cycles.median("r_off"), 10 * resistances.current_noise(off, v_read)),
            log=log,
        )
