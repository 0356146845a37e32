"""Applying a user's own effect so that it either works or is refused by name."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.support import checks, kinds

# The fields that may be 0-d, by the stage that should change them.
_SHARED = {Stage.WINDOW: ("r_on", "r_off"), Stage.FAULTS: ("stuck",), Stage.READ: ("read_variance",)}
_ARRAYS = "conductance", "r_on", "r_off", "stuck", "read_variance", "trap_depth"
# The fields that nothing looks at any more once a stage is reached.
_TOO_LATE = {Stage.READ: ("stuck",), Stage.WIRES: ("r_on", "r_off", "stuck", "read_variance", "trap_depth", "gain")}


def apply(effect: Effect, devices: Devices, rng: np.random.Generator) -> None:
    """``effect.apply(devices, rng)``. Our own effects are trusted, and skip the checks."""
    if kinds.is_ours(type(effect)):
        effect.apply(devices, rng)
        return
    name, shape = type(effect).__name__, devices.shape
    for field in _SHARED.get(effect.stage, ()):
        setattr(devices, field, np.full(shape, getattr(devices, field)))
    settled = {field: np.copy(getattr(devices, field)) for field in _TOO_LATE.get(effect.stage, ())}
    known = set(vars(devices))

    returned = effect.apply(devices, rng)  # type: ignore[func-returns-value]

    if isinstance(returned, np.ndarray) and not any(returned is value for value in vars(devices).values()):
        raise ValueError(f"{name}.apply returned an array, which is not used: change devices in place")
    if unknown := vars(devices).keys() - known:
        raise ValueError(f"{name} set devices.{unknown.pop()}, but the fields are {', '.join(_ARRAYS)} and gain")
    for field, before in settled.items():
        if not np.array_equal(getattr(devices, field), before):
            raise ValueError(f"{name} changed devices.{field}, which is too late at Stage.{Stage(effect.stage).name}")
    _check_values(name, devices, shape)
    if effect.stage == Stage.WIRES:
        check_conductance(devices.conductance, name)


def _check_values(name: str, devices: Devices, shape: tuple[int, ...]) -> None:
    for field in _ARRAYS:
        if getattr(devices, field) is None and field == "trap_depth":
            continue
        values = checks.real(f"the {field} that {name} left", getattr(devices, field))
        fits = values.ndim <= 3 and all(
            n in (1, full) for n, full in zip(values.shape[::-1], shape[::-1], strict=False)
        )
        if not fits or (field == "conductance" and values.shape != shape):
            raise ValueError(f"{name} left devices.{field} with shape {values.shape}, but the devices are {shape}")
        # Our own effects expect one value for all devices, or one for each.
        setattr(devices, field, np.full(shape, values) if values.ndim and values.shape != shape else values)
    for rule, holds in {
        "0 < r_on <= r_off": np.all((devices.r_on > 0) & (devices.r_on <= devices.r_off)),
        "a finite read_variance of at least 0": np.all((devices.read_variance >= 0) & (devices.read_variance < np.inf)),
        "a trap_depth of at most 1": devices.trap_depth is None or np.all(np.abs(devices.trap_depth) <= 1),
        "one finite gain": np.ndim(devices.gain) == 0 and np.isfinite(devices.gain),
    }.items():
        if not holds:
            raise ValueError(f"{name} must leave {rule}")


def check_conductance(conductance: NDArray[np.float32], culprit: str) -> None:
    """Refuse conductances that are negative or not finite."""
    if not (conductance.min() >= 0 and np.isfinite(conductance.max())):
        checks.finite(f"the conductance that {culprit} left", conductance)
        raise ValueError(f"{culprit} left a negative conductance: {conductance.min()} S")
