"""Deciding whether the results in a folder are those that a sweep would find today."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crossbar_sim.runs import journal
from crossbar_sim.runs.failure import Failure
from crossbar_sim.studies import witness
from crossbar_sim.studies.points import Point
from crossbar_sim.studies.results import read_overview
from crossbar_sim.studies.scoring import FLOAT, Task


def _kinds(point: Point) -> tuple[Any, ...]:
    """Points that agree in these run the same code."""
    return type(point.hardware.device), frozenset(map(type, point.hardware.effects)), point.remedy


class Check:
    """Runs the float model again, and the last finished chip of each kind. ``run`` is called once for each task."""

    def __init__(self, points: dict[str, Point], run: Callable[[Task], Any]) -> None:
        self._points = points
        self.outcome = functools.cache(run)

    def _repeats(self, task: Task, saved: Any) -> bool:
        return not isinstance(now := self.outcome(task), Failure) and witness.same(saved, now)

    def __call__(self, folder: Path) -> bool:
        saved_float = read_overview(folder).get("float")
        # A metric that looks into its chip cannot score the float model, and then the chips alone must tell.
        if saved_float and not isinstance(self.outcome(FLOAT), Failure) and not self._repeats(FLOAT, saved_float):
            return False
        outcomes: dict[Any, Any] = journal.read_outcomes(folder)
        finished = {task: outcome for task, outcome in outcomes.items() if not isinstance(outcome, Failure)}
        by_kind = {_kinds(self._points[task[0]]): task for task in finished if task[0] in self._points}
        if finished and not by_kind:  # then none of them can be checked, and none would be used
            return False
        return all(self._repeats(task, finished[task]) for task in by_kind.values())
