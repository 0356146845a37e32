"""Fitting VTEAM and the memdiode to the cycles of a sweep."""

from dataclasses import replace
from typing import Literal

import numpy as np

from crossbar_sim.devices import Window
from crossbar_sim.measured import search
from crossbar_sim.measured.cycles import Cycles, find_cycles
from crossbar_sim.measured.fit_data import FitData
from crossbar_sim.measured.fits import Fit, respond_to
from crossbar_sim.measured.search import Problem, Solution
from crossbar_sim.measured.sweeps import Floats, Sweep
from crossbar_sim.measured.transitions import RESET, SET
from crossbar_sim.measured.variables import Form, MemdiodeForm, VTEAMForm
from crossbar_sim.support import progress

Model = Literal["vteam", "memdiode"]

FEWEST_SAMPLES = 20
FITTED_CYCLES = 10  # at most
SCOUTED_CYCLES = 3
FOLDS = 5
SCOUT_SAMPLES = 200  # for each cycle, while starting points are compared
POLISH_SAMPLES = 600
FREED_STARTS = 8
STARTS = {"vteam": 4, "memdiode": 48}  # for each form of the model


def fit_vteam(
    sweep: Sweep, *, window: Window | None = None, log: bool | None = None, compliance: float | None = None
) -> Fit:
    """Fit VTEAM by least squares, trying both laws of resistance.

    The measured switching voltages and resistances anchor it. It leaves them only if that explains all but noise.

    Parameters
    ----------
    window
        The window function that the device is to have. Its parameters are not fitted.
    log
        True to compare only logarithms of the current, so that small currents count as much as large ones. False to
        compare only currents, which gives the least ``Fit.error``. By default both count.
    compliance
        The instrument's current limit in amperes. By default it is found from the plateau that it leaves.
    """
    return fit_cycles(find_cycles(sweep, compliance=compliance), "vteam", window=window, log=log)


def fit_memdiode(sweep: Sweep, *, log: bool | None = None, compliance: float | None = None) -> Fit:
    """Fit a ``Memdiode``, in the same way as ``fit_vteam``."""
    return fit_cycles(find_cycles(sweep, compliance=compliance), "memdiode", log=log)


def obstacle(cycles: Cycles) -> str:
    """Why no model can be fitted to these cycles, or "" if one can."""
    sweep = cycles.sweep
    if not cycles.median("v_set") * cycles.median("v_reset") < 0:
        return "a model needs both a set at one polarity and a reset at the other"
    if len(sweep.voltage) < FEWEST_SAMPLES * len(cycles.table):
        return f"a fit needs {FEWEST_SAMPLES} samples in a cycle"
    data = FitData(cycles)
    if not data.complete:
        return "no cycle has both a set and a reset"
    if not all(data.rise_time(role) > 0 for role in (SET, RESET)):
        return "time stands still while the voltage rises"
    return ""


def fit_cycles(
    cycles: Cycles, model: Model, *, window: Window | None = None, log: bool | None = None, keep_window: bool = False
) -> Fit:
    """Fit one model. With ``keep_window``, its ``r_on`` and ``r_off`` are always the measured ones."""
    if reason := obstacle(cycles):
        raise ValueError(f"the sweep cannot be fitted: {reason}")
    data = FitData(cycles)
    fitted = _evenly(data.complete, FITTED_CYCLES)
    counted = [at for at in data.complete if cycles.table["counted"].iloc[at]]
    with progress.shown("Fitting", total=2) as reached:
        solution = _solve(data, fitted, model, window=window, log=log, keep_window=keep_window)
        reached(1)
        held_out = _held_out(solution, data, fitted) if len(fitted) > 1 else None
    form = solution.problem.form
    fit = Fit(
        device=form.device(solution.values),
        polarity=form.polarity,
        state=solution.values["state"],
        sweep=cycles.sweep,
        limit=data.limit,
        used=data.within(counted or data.complete),
        held_out=held_out,
        open=_open(solution, cycles),
    )
    fit.notes.extend([*cycles.notes, *doubts(fit)])
    return fit


def doubts(fit: Fit) -> list[str]:
    """What to know about a fit itself."""
    notes = []
    if not fit.good:
        notes.append(f"This is a poor fit: {type(fit.device).__name__} does not describe this device.")
    if fit.polarity < 0:
        notes.append("The device is given with its terminals swapped, so its voltages have the opposite signs.")
    if fit.open:
        notes.append(f"The sweep leaves these parameters open: {', '.join(fit.open)}.")
    return notes


def _solve(
    data: FitData, fitted: list[int], model: Model, *, window: Window | None, log: bool | None, keep_window: bool
) -> Solution:
    """The best solution around the anchors, or else one without them that leaves only noise."""
    anchors = data.anchors()
    forms: list[Form] = [MemdiodeForm(anchors)]
    if model == "vteam":
        forms = [VTEAMForm(anchors, "linear", window), VTEAMForm(anchors, "exponential", window)]
    scouted = data.samples(_evenly(fitted, SCOUTED_CYCLES), SCOUT_SAMPLES, log)
    polished = data.samples(fitted, POLISH_SAMPLES, log)
    anchored = search.best([Problem(form, scouted) for form in forms], STARTS[model], data.first_state(), polished)

    # The memdiode has no threshold that could lie below where it is seen to switch, so its voltages stay anchored.
    free_voltages = model == "vteam"
    if keep_window and not free_voltages:
        return anchored
    # Only a model that is right may overrule the anchors, and for such a one logarithms get the most out of the data.
    scouted, polished = (replace(samples, log=log is not False) for samples in (scouted, polished))
    problems = [Problem(form, scouted, free_voltages=free_voltages, free_resistances=not keep_window) for form in forms]
    freed = search.best(problems, FREED_STARTS, data.first_state(), polished, near=anchored.values)
    return freed if freed.leaves_only_noise else anchored


def _evenly(cycles: list[int], most: int) -> list[int]:
    """Up to ``most`` of these cycles, from the first to the last."""
    return [cycles[at] for at in np.linspace(0, len(cycles) - 1, min(most, len(cycles))).round().astype(int)]


def _held_out(solution: Solution, data: FitData, fitted: list[int]) -> Floats:
    """Each cycle's current by cross-validation: the fit is repeated without it, and without its figures as anchors."""

    def current(one: Solution) -> Floats:
        form = one.problem.form
        model = form.model(one.values)
        state = solution.values["state"]  # this belongs to the record, and not to the device
        return respond_to(data.cycles.sweep, data.limit, model, form.polarity, state).current

    predicted = current(solution)  # for the cycles that were never fitted
    for first in range(min(FOLDS, len(fitted))):
        fold = fitted[first::FOLDS]
        form = replace(solution.problem.form, anchors=data.anchors(without=fold))
        samples = data.samples([at for at in fitted if at not in fold], POLISH_SAMPLES, solution.problem.samples.log)
        refitted = replace(solution.problem, form=form, samples=samples).solve(solution.values, 60)
        np.copyto(predicted, current(refitted), where=data.within(fold))
    return predicted


def _open(solution: Solution, cycles: Cycles) -> list[str]:
    """The parameters that the fit leaves open, and those that it takes from open figures or an unknown time."""
    problem = solution.problem
    taken = {} if problem.free_resistances else {"r_on": "r_on", "r_off": "r_off"}
    taken |= {} if problem.free_voltages else {"v_set": "v_on", "v_reset": "v_off"}
    names = {*search.open_parameters(solution), *(taken[figure] for figure in cycles.open if figure in taken)}
    if cycles.sweep.time is None:
        names |= {name for name in problem.form.fields(solution.values) if name.startswith(("k_", "tau_"))}
    return sorted(names)
