"""One picture of how a device behaves: its hysteresis loop, its response to pulses or writes, and its ageing."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.devices import SwitchingDevice
from crossbar_sim.effects import Stage, Wires
from crossbar_sim.hardware import Hardware

CELLS = 400  # devices drawn for each target
TEN_YEARS = 3.2e8  # s
CONDUCTANCE = "Conductance (µS)"


def device_figure(hardware: Hardware, seed: int = 0) -> Figure:
    """The panels that ``hardware`` has a model for."""
    device = hardware.device
    panels: list[Callable[[Axes], None]] = []
    if isinstance(device, SwitchingDevice):
        panels += [lambda axes: _loop(axes, device), lambda axes: _pulses(axes, device)]
    if not panels or hardware.write or any(effect.stage < Stage.AGE for effect in hardware.all_effects):
        panels.append(lambda axes: _writes(axes, hardware, seed))
    if ages(hardware):
        panels.append(lambda axes: _ageing(axes, hardware, seed))
    for wires in (effect for effect in hardware.effects if isinstance(effect, Wires)):
        panels.append(lambda axes, wires=wires: _drop(axes, hardware, wires))  # type: ignore[misc]
    figure = Figure(figsize=(4.3 * len(panels), 3.8), layout="constrained")
    for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(axes)
    return figure


def ages(hardware: Hardware) -> list[float]:
    """The seconds at which ageing is shown: none without a model of it."""
    if measured := hardware.device.measured_ages():
        return list(measured)
    if not hardware.effects_at(Stage.AGE):
        return []
    longest = min(hardware.device.longest_age(), max(hardware.age, TEN_YEARS))
    return [0.0, *np.geomspace(min(1, longest / 100), longest, 26).tolist()]


def _drives(device: SwitchingDevice) -> tuple[NDArray, float]:
    """Volts towards on and towards off, and the seconds in which each would switch the device almost fully.

    The slower side gets twice its threshold. The faster gets less, or a plot would show only a jump.
    """
    most = 2 * np.array([device.v_on, device.v_off])
    starts = np.array([0.99, 0.01])
    goals = device.within_reach(starts, 1 - starts, most)
    seconds = device.width_to_reach(starts, goals, most).max()
    return device.amplitude_to_reach(starts, goals, np.array(seconds), most), float(seconds)


def _loop(axes: Axes, device: SwitchingDevice) -> None:
    _, seconds = _drives(device)
    phase = np.sin(np.linspace(0, 4 * np.pi, 4001))
    volts = 2 * np.where(phase > 0, device.v_off, -device.v_on) * phase
    for period in 12 * seconds, 1.2 * seconds, 0.12 * seconds:
        current = device.simulate(volts, period / 2000, state=0.01).current
        axes.plot(volts[2000:], 1e3 * current[2000:], label=f"{period:.2g} s")
    axes.set(xlabel="Voltage (V)", ylabel="Current (mA)", title="Hysteresis, to twice the thresholds")
    axes.legend(title="Period")


def _pulses(axes: Axes, device: SwitchingDevice) -> None:
    amplitudes, seconds = _drives(device)
    volts = np.repeat(amplitudes, 50)
    states = device.simulate(volts, seconds / 40, state=0.99).state
    conductance = 1e6 / (device.r_on + (device.r_off - device.r_on) * device.resistance_share(states))
    for part in slice(0, 50), slice(50, 100):
        axes.semilogy(np.arange(1, 101)[part], conductance[part], ".-", label=f"{volts[part][0]:+.4g} V")
    axes.set(xlabel="Pulse", ylabel=CONDUCTANCE, title=f"Pulses of {seconds / 40:.2g} s")
    axes.legend()


def _programmed(hardware: Hardware, shares: NDArray, age: float, seed: int) -> tuple[NDArray, NDArray]:
    """Targets at ``shares`` of the window, and what ``CELLS`` devices hold for each, in microsiemens."""
    effects = [effect for effect in hardware.effects if effect.stage < Stage.READ]
    plain = Hardware.ideal(
        device=hardware.device,
        v_read=hardware.v_read,
        write=hardware.write,
        effects=effects,
        age=age,
        dac_bits=8,  # a device with an I-V curve of its own needs a DAC
    )
    array = Crossbar(np.tile(shares, (CELLS, 1)), plain, calibration=np.ones((1, CELLS)), seed=seed)
    return 1e6 * array.targets[0][0], 1e6 * array.conductances[0]


def _band(axes: Axes, x: NDArray | list[float], cells: NDArray) -> None:
    low, median, high = np.quantile(cells, [0.05, 0.5, 0.95], axis=0)
    (line,) = axes.plot(x, median, "o:" if len(x) == 2 else "-")
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.25, linewidth=0)


def _writes(axes: Axes, hardware: Hardware, seed: int) -> None:
    targets, cells = _programmed(hardware, np.linspace(0, 1, 129), 0, seed)
    _band(axes, targets, cells)
    axes.plot(targets, targets, ":", color="0.4")
    axes.set(xlabel="Target (µS)", ylabel=CONDUCTANCE, title="As written: median, 5% to 95%")


def _ageing(axes: Axes, hardware: Hardware, seed: int) -> None:
    times = ages(hardware)
    history = np.stack([_programmed(hardware, np.linspace(0, 1, 5), age, seed)[1] for age in times], axis=-1)
    for level in range(history.shape[1]):
        _band(axes, times, history[:, level])
    if len(times) > 2:
        axes.set_xscale("symlog", linthresh=times[1])
    axes.set(xlabel="Age (s)", ylabel=CONDUCTANCE, title="Ageing: median, 5% to 95%", xlim=(0, None))


def _drop(axes: Axes, hardware: Hardware, wires: Wires) -> None:
    middle = np.full(hardware.tile, (hardware.device.g_on + hardware.device.g_off) / 2)
    image = axes.imshow(100 * wires.voltage_drop(middle, 1.0), aspect="auto", cmap="magma_r")
    axes.figure.colorbar(image, label="Voltage lost (%)")
    axes.set(xlabel="Column (drivers at the left)", ylabel="Row (sensed at the bottom)", title="Wires, at mid-window")
