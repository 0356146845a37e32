"""The figures that a lab reports for a sweep: switching voltages and resistances, cycle by cycle."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from crossbar_sim.measured import halves, resistances, transitions
from crossbar_sim.measured.halves import Branch, Half
from crossbar_sim.measured.resistances import UNKNOWN, Resistance
from crossbar_sim.measured.sweeps import Floats, Sweep
from crossbar_sim.measured.transitions import RESET, SET, Transition

FIGURES = {"v_set": "V", "v_reset": "V", "r_on": "ohm", "r_off": "ohm", "ratio": ""}
READ_VOLTAGES = 0.1, 0.2, 0.3, 0.05, 0.02, 0.5, 1.0, 2.0, 0.01, 0.005, 0.002, 0.001  # V, in order of preference
SAFE_SHARE = 0.5  # of the lowest switching voltage: the most that is chosen for reading
CLEAR = 0.03  # the standard error, as a share, below which a figure is good to 10%
LEAST_RATIO = 1.02


class Stroke(NamedTuple):
    """A half with what it did, and the branch that shows the state which it left."""

    half: Half
    transition: Transition
    after: Branch | None


Cycle = dict[int, Stroke]  # by SET and RESET, in the order of time. Either may be missing


@dataclass(frozen=True, eq=False)
class Cycles:
    """A sweep's cycles and their figures.

    Attributes
    ----------
    sweep
        The data, with the signs of its currents put right.
    v_read
        The volts, with their sign, at which the resistances hold.
    table
        A row for each cycle: ``v_set`` and ``v_reset`` in volts across the device, ``r_on`` and ``r_off`` in ohms,
        their ``ratio``, the ``compliance`` in amperes, and whether it is ``counted`` in the summary.
    open
        Each figure that the sweep does not fix to within 10%, with the reason.
    notes
        What was assumed or left out.
    """

    sweep: Sweep = field(repr=False)
    v_read: float
    table: pd.DataFrame = field(repr=False)
    open: dict[str, str]
    notes: list[str]
    strokes: list[Cycle] = field(repr=False)

    def span(self, at: int) -> slice:
        """The samples of the cycle in row ``at``. The first cycle takes any before it too."""
        spans = [stroke.half.samples for stroke in self.strokes[at].values()]
        return slice(spans[0].start if at else 0, spans[-1].stop)

    def values(self, figure: str) -> Floats:
        """One of the five figures, for each counted cycle that shows it."""
        return self.table.loc[self.table["counted"], figure].dropna().to_numpy()

    def median(self, figure: str) -> float:
        """The median of ``values``, or NaN if there are none."""
        return float(np.median(values)) if len(values := self.values(figure)) else math.nan

    def spread(self, figure: str) -> float:
        """The standard deviation over the mean, of a lognormal fitted to ``values``. NaN for fewer than two."""
        logs = np.log(np.abs(self.values(figure)))
        return math.sqrt(math.expm1(logs.var(ddof=1))) if len(logs) > 1 else math.nan

    def summary(self) -> pd.DataFrame:
        """A row for each figure, with its median, range and spread over the counted cycles."""
        rows = [
            {
                "figure": figure,
                "unit": unit,
                "median": self.median(figure),
                "lowest": min(self.values(figure), default=math.nan),
                "highest": max(self.values(figure), default=math.nan),
                "spread": self.spread(figure),
                "cycles": len(self.values(figure)),
                "open because": self.open.get(figure, ""),
            }
            for figure, unit in FIGURES.items()
        ]
        return pd.DataFrame(rows)


def find_cycles(sweep: Sweep, *, v_read: float | None = None, compliance: float | None = None) -> Cycles:
    """Split a sweep into cycles, and measure each.

    Parameters
    ----------
    v_read
        The volts, of either sign, at which to take the resistances. By default it is 0.1 V, or the nearest round
        voltage that gives clear currents and is at most half of the lowest switching voltage.
    compliance
        The instrument's current limit in amperes. By default it is found from the plateau that it leaves.
    """
    sweep, parts = halves.split(sweep, compliance)
    _check_currents(sweep)
    cycles = _grouped([_stroke(half, following) for half, following in zip_longest(parts, parts[1:])])
    v_read = _read_voltage(cycles, v_read)

    windows = [_window(cycle, v_read) for cycle in cycles]
    table = pd.DataFrame([_row(cycle, window) for cycle, window in zip(cycles, windows, strict=True)])
    table.insert(0, "cycle", range(1, len(table) + 1))
    found = Cycles(sweep, v_read, table, open={}, notes=list(sweep.notes), strokes=cycles)
    if failed := int((table["ratio"] <= LEAST_RATIO).sum()):
        found.notes.append(f"{failed:,} of {len(table):,} cycles opened no window, and are not counted.")
    _check_first_state(found)
    _name_open_figures(found, windows)
    return found


def _check_currents(sweep: Sweep) -> None:
    count = len(sweep.current)
    if count > 25 and halves.noise(sweep.current) > 0.5 * np.linalg.norm(sweep.current) / math.sqrt(count):
        raise ValueError("the current is mostly noise, and does not follow the voltage. Is it the right column?")
    high = np.abs(sweep.voltage) > halves.ENTER * np.abs(sweep.voltage).max(initial=0)
    if high.any() and np.mean(sweep.device_voltage[high] * sweep.voltage[high] <= 0) > 0.05:
        raise ValueError(
            f"`series_resistance` is {sweep.series_resistance:g} ohms, which is more than the sweep shows for the "
            "resistor and the device together"
        )


def _stroke(half: Half, following: Half | None) -> Stroke:
    after = half.back or (following.outward if following else None)
    return Stroke(half, transitions.find(half, following), after)


def _grouped(strokes: list[Stroke]) -> list[Cycle]:
    """The strokes as cycles. In a bipolar sweep, a half that failed to switch keeps its place by its polarity."""
    votes = Counter((each.half.polarity, each.transition.direction) for each in strokes if each.transition.direction)
    if not votes:
        raise ValueError(
            "the sweep shows no switching: no half of it comes back along another curve than it went out on. "
            "It needs to go from near 0 V to a peak and back, with at least four samples each way"
        )
    positive_sets = votes[1, SET] + votes[-1, RESET]
    negative_sets = votes[-1, SET] + votes[1, RESET]
    set_polarity = 1 if positive_sets >= negative_sets else -1
    bipolar = min(positive_sets, negative_sets) <= votes.total() / 4
    reach = {
        side: np.median([each.half.peak for each in strokes if each.half.polarity == side] or 0) for side in (1, -1)
    }

    cycles: list[Cycle] = []
    for stroke in strokes:
        role = stroke.half.polarity * set_polarity if bipolar else stroke.transition.direction
        if role != stroke.transition.direction:
            stroke = stroke._replace(transition=Transition(0))
        only_reads = not stroke.transition.direction and stroke.half.peak < 0.75 * reach[stroke.half.polarity]
        if not role or only_reads:
            continue
        if not cycles or role in cycles[-1]:
            cycles.append({})
        cycles[-1][role] = stroke
    return cycles


def _window(cycle: Cycle, v_read: float) -> tuple[Resistance, Resistance]:
    """The on and the off resistance, from the two ways of a half that has the polarity of ``v_read``."""
    for role, stroke in cycle.items():
        if stroke.half.polarity * v_read > 0:
            before = resistances.at(stroke.half.outward, abs(v_read))
            after = resistances.at(stroke.after, abs(v_read))
            if UNKNOWN not in (before, after):
                return (after, before) if role == SET else (before, after)
    return UNKNOWN, UNKNOWN


def _read_voltage(cycles: list[Cycle], given: float | None) -> float:
    """The voltage to read at: ``given``, or else the first safe one that shows both states clearly."""
    switched = [stroke.transition for cycle in cycles for stroke in cycle.values() if stroke.transition.direction]
    # In a long record, the lowest of all would be that of a cycle which failed.
    lowest = float(np.quantile([abs(transition.volts) for transition in switched], 0.02, method="lower"))
    if given is not None and not 0 < abs(given) < lowest:
        raise ValueError(f"`v_read` = {given} V must lie between 0 and the {lowest:.3g} V at which the device switched")
    safe = [volts for volts in READ_VOLTAGES if volts <= SAFE_SHARE * lowest]
    errors = {}
    for volts in [given] if given else [*safe, *(-volts for volts in safe)]:
        windows = [_window(cycle, volts) for cycle in cycles[:: -(-len(cycles) // 25)]]
        opened = [max(on.error, off.error) for on, off in windows if off.ohms > LEAST_RATIO * on.ohms]
        if opened and 2 * len(opened) >= sum(not math.isnan(on.ohms * off.ohms) for on, off in windows):
            errors[volts] = float(np.median(opened))
            if errors[volts] < CLEAR:
                return volts
    if not errors:
        tried = (
            f"`v_read` = {given} V" if given else f"any voltage up to half of the {lowest:.3g} V at which it switches"
        )
        raise ValueError(
            f"the sweep does not show an on and an off state at {tried}. The device may not keep its state, or the "
            "sweep may have no samples there that are below the compliance. Try another `v_read`"
        )
    return min(errors, key=errors.__getitem__)


def _row(cycle: Cycle, window: tuple[Resistance, Resistance]) -> dict[str, float]:
    on, off = window
    limit = min(stroke.half.limit for stroke in cycle.values())
    return {
        "v_set": cycle[SET].transition.volts if SET in cycle else math.nan,
        "v_reset": cycle[RESET].transition.volts if RESET in cycle else math.nan,
        "r_on": on.ohms,
        "r_off": off.ohms,
        "ratio": off.ohms / on.ohms,
        "compliance": limit if limit < math.inf else math.nan,
        "counted": not off.ohms / on.ohms <= LEAST_RATIO,
    }


def _check_first_state(found: Cycles) -> None:
    """The sweep did not make the state that it starts in, which may be unformed or part of the way to an end."""
    table = found.table
    role, first = next(iter(found.strokes[0].items()))
    if first.half.polarity * found.v_read < 0 or not table.at[0, "counted"]:
        return
    figure = "r_off" if role == SET else "r_on"
    start, *later = np.log(found.values(figure)).tolist() or [math.nan]
    if later:
        usual_change = 4 * np.std(later, ddof=1) if len(later) > 1 else math.log(1.5)
        if abs(start - np.median(later)) > max(usual_change, math.log(1.2)):
            table.at[0, "counted"] = False
            found.notes.append("The first cycle starts from another state than the rest, and is not counted.")
        return

    # With one cycle, only the other polarity shows the state that the sweep itself leaves.
    window = dict(zip(("r_on", "r_off"), _window(found.strokes[0], -found.v_read), strict=True))
    changes = {name: abs(math.log(end.ohms / found.median(name))) for name, end in window.items()}
    if changes.pop(figure) < 0.05:
        return
    clear = window[figure].error < CLEAR and window["r_off"].ohms > 1.1 * window["r_on"].ohms
    if changes.popitem()[1] < 0.05 and clear:  # the other state shows that the device is symmetric
        table.at[0, figure] = window[figure].ohms
        table["ratio"] = table["r_off"] / table["r_on"]
        found.notes.append(f"The sweep starts from another state than it ends in, so {figure} is taken at its end.")
    else:
        found.open[figure] = "it is only the state that the sweep started in"


def _name_open_figures(found: Cycles, windows: list[tuple[Resistance, Resistance]]) -> None:
    counted = np.flatnonzero(found.table["counted"])
    for role, voltage, resistance, side in (SET, "v_set", "r_on", 0), (RESET, "v_reset", "r_off", 1):
        seen = [found.strokes[at][role].transition for at in counted if role in found.strokes[at]]
        seen = [transition for transition in seen if transition.direction]
        if not seen:
            found.open[voltage] = f"the sweep shows no {voltage.removeprefix('v_')}"
        if reason := _usual([transition.vague for transition in seen]):
            found.open[voltage] = reason
        if reason := _usual([transition.unfinished for transition in seen]):
            found.open[resistance] = reason
        errors = [windows[at][side].error for at in counted if windows[at][side] != UNKNOWN]
        if np.median(errors) > CLEAR * math.sqrt(len(errors)):
            found.open[resistance] = "its current is close to the noise"
    for figure in "v_set", "v_reset", "r_on", "r_off":
        if found.spread(figure) > 2 * CLEAR * math.sqrt(len(found.values(figure))):
            found.open.setdefault(figure, "it varies too much for so few cycles")


def _usual(reasons: list[str]) -> str:
    """The commonest reason, if at least half of the cycles give one."""
    given = [reason for reason in reasons if reason]
    return Counter(given).most_common(1)[0][0] if given and 2 * len(given) >= len(reasons) else ""
