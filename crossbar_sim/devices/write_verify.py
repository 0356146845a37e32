"""Programming devices by voltage pulses, reading each back until it is close enough."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crossbar_sim.devices import controller as any_model
from crossbar_sim.devices.switching import SwitchingDevice
from crossbar_sim.kernels import vteam as kernels
from crossbar_sim.kernels.threads import launch
from crossbar_sim.support import checks, seeds
from crossbar_sim.support.settings import Fraction, Part, Positive, settings


class WriteResult(NamedTuple):
    """What write-verify did to each device."""

    conductance: NDArray[np.float64]  # S
    pulses: NDArray[np.int32]
    residual: NDArray[np.float64]  # conductance minus target, S
    converged: NDArray[np.bool_]
    duration: NDArray[np.float64]  # the sum of its pulse widths, s


class WriteWarning(UserWarning):
    """Some devices did not reach their targets."""


@settings
class WriteVerify(Part, kind="WriteVerify"):
    """A write controller that knows the nominal device and what it reads back, and nothing else.

    It picks the shortest pulse that would take a nominal device to the target, trims the amplitude to make up for
    rounding the width, and corrects for the speed that the last pulse showed. It leaves a device that three pulses in
    a row did not move.

    Parameters
    ----------
    tolerance
        The error that counts as converged, as a fraction of the nominal conductance range.
    max_pulses
        The limit for each device.
    resolution
        Pulse widths are multiples of this, in seconds.
    overdrive
        Amplitudes reach at most ``1 + overdrive`` times the threshold.
    k_spread
        Relative standard deviation of each device's speed in each direction (lognormal), drawn per chip.
    pulse_noise
        Relative standard deviation of how far a pulse moves the state, drawn per pulse.
    """

    _: KW_ONLY
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.01
    max_pulses: Annotated[int, Field(ge=1, le=100_000)] = 50
    resolution: Positive = 1e-10
    overdrive: Positive = 1.0
    k_spread: Fraction = 0.0
    pulse_noise: Fraction = 0.0

    def program(
        self,
        device: SwitchingDevice,
        targets: ArrayLike,
        *,
        r_on: ArrayLike | None = None,
        r_off: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        stuck: ArrayLike = False,
        seed: int = 0,
    ) -> WriteResult:
        """Pulse an array of devices towards ``targets``, in siemens.

        Parameters
        ----------
        r_on, r_off
            Each device's own window in ohms, if it is not the nominal one.
        initial
            Conductances before writing, in siemens. By default devices are erased: see ``erased``.
        stuck
            True where a device keeps its initial conductance whatever is applied.
        """
        goal = checks.finite("targets", targets)
        low = checks.finite("r_on", device.r_on if r_on is None else r_on)
        high = checks.finite("r_off", device.r_off if r_off is None else r_off)
        start = erased(device, low, high) if initial is None else checks.finite("initial", initial)
        held = np.asarray(stuck, bool)
        for name, array in ("targets", goal), ("r_on", low), ("r_off", high), ("initial", start), ("stuck", held):
            if array.shape not in ((), goal.shape):
                raise ValueError(f"{name} has shape {array.shape}, but targets has shape {goal.shape}")
            if name != "stuck" and array.size and array.min() <= 0:
                raise ValueError(f"{name} must be positive, got {array.min()}")
        if (low > high).any():
            raise ValueError(f"r_on must not exceed r_off, but does by up to {(low - high).max()} ohms")

        conductance = np.full(goal.shape, start)
        if initial is not None:
            np.clip(conductance, 1 / high, 1 / low, out=conductance, where=~held)
        tolerance = self.tolerance * (device.g_on - device.g_off)
        controller = kernels.Controller(
            tolerance=tolerance,
            max_pulses=self.max_pulses,
            resolution=self.resolution,
            overdrive=self.overdrive,
            k_spread=math.sqrt(math.log1p(self.k_spread**2)),
            pulse_noise=self.pulse_noise,
        )
        pulses = np.zeros(goal.shape, np.int32)
        duration = np.zeros(goal.shape)
        job = (
            controller,
            seeds.derive(seed, "pulses"),
            np.require(goal.ravel(), requirements="W"),
            np.stack(np.broadcast_arrays(low, high)).reshape(2, -1),
            np.full(goal.shape, held).ravel(),
            conductance.ravel(),
            pulses.ravel(),
            duration.ravel(),
        )
        if model := device.kernel_model():
            launch(kernels.write_verify, model, *job)
        else:
            any_model.write_verify(device, *job)
        residual = conductance - goal
        return WriteResult(conductance, pulses, residual, np.abs(residual) <= tolerance, duration)


def erased(device: SwitchingDevice, r_on: NDArray, r_off: NDArray) -> NDArray:
    """The conductance that a write starts from: off, or just short of it if the state might lock there."""
    return 1 / (r_off - device.erased_share * (r_off - r_on) if device.erased_share else r_off)
