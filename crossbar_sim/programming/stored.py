"""The stored form of a programmed array, which files, ``state_dict`` and pickles all hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import balancing, mapping
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.profile import Profile
from crossbar_sim.programming.programmed import Programmed
from crossbar_sim.programming.scales import Scales
from crossbar_sim.programming.trimming import Trims
from crossbar_sim.programming.writing import WriteSummary, Written
from crossbar_sim.reading.circuit import DeviceNoise
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.support import checks, immutable, storage
from crossbar_sim.support.settings import Part

Fields = dict[str, Any]

PROFILE = "profile."

_SETTINGS: dict[str, type[Part]] = {"hardware": Hardware, "convolution": Convolution, "calibration": Calibration}


def take_apart(programmed: Programmed, reads: int) -> tuple[Fields, storage.Arrays]:
    """An array that has been read so often, as its settings and numbers, and its arrays."""
    product, written = programmed.product, programmed.written
    profile, scales = programmed.calibration.profile, programmed.scales
    fields = {
        "hardware": programmed.hardware,
        "convolution": product.convolution,
        "calibration": programmed.calibration.replace(profile=None) if profile else programmed.calibration,
        "seed": int(programmed.seed),
        "reads": int(reads),
        "gain": written.gain,
        "writes": tuple(written.writes),
    }
    arrays: dict[str, NDArray | None] = {
        "weights": product.weights,
        "bias": product.bias,
        "correction": programmed.correction,
        "conductances": written.conductances,
        "stuck": written.stuck,
        "aims": programmed.aims,
        "measured": programmed.measured,
        "trim_gains": programmed.trims.gains,
        "trim_offsets": programmed.trims.offsets,
        "read_variance": written.noise.variance,
    }
    arrays |= {PROFILE + name: array for name, array in (profile.arrays() if profile else {}).items()}
    if scales.tiles is not None:  # so the chip stays the same, whatever scales a later version would choose
        arrays |= {"column_scales": scales.columns, "tile_scales": scales.tiles, "input_gains": scales.dac.gains}
        arrays["common_weights"] = scales.common
        arrays["adc_limits"] = np.array([adc.limit for adc in scales.adcs]) if scales.adcs[0].top else None
    if written.noise.traps.size:
        arrays |= {"traps": written.noise.traps, "trap_depths": written.noise.trap_depths}
    return fields, {name: array for name, array in arrays.items() if array is not None}


def put_together(fields: Fields, arrays: Mapping[str, NDArray]) -> tuple[Programmed, int]:
    """The inverse of ``take_apart``. Arrays that do not fit one another are refused."""
    product = Product.of(arrays["weights"], arrays.get("bias"), fields["convolution"])
    shape = fields["hardware"].planes, *product.weights.shape
    devices = shape[0] * product.weights.size
    noise = DeviceNoise(variance=_checked(arrays, "read_variance", (), shape))
    if "traps" in arrays:
        traps = _checked(arrays, "traps", (arrays["traps"].size,), dtype=np.int64)
        if ((traps < 0) | (traps >= devices)).any():
            raise ValueError("traps names a device that the array does not have")
        noise = noise._replace(traps=traps, trap_depths=_checked(arrays, "trap_depths", traps.shape))
    written = Written(
        conductances=_checked(arrays, "conductances", shape),
        stuck=_checked(arrays, "stuck", (0,), (-(-devices // 8),), dtype=np.uint8),
        noise=noise,
        gain=float(fields["gain"]),
        writes=WriteSummary(*fields["writes"]),
    )
    hardware, calibration = fields["hardware"], fields["calibration"]
    if profile := {name.removeprefix(PROFILE): arrays[name] for name in arrays if name.startswith(PROFILE)}:
        calibration = calibration.replace(profile=Profile.of(profile))
    by_tile = -(-shape[1] // hardware.tile[0]), shape[2]

    def optional(name: str, expected: tuple[int, ...]) -> NDArray | None:
        return _checked(arrays, name, expected) if name in arrays else None

    if "tile_scales" in arrays:
        limits = optional("adc_limits", (hardware.slices, *by_tile))
        scales = Scales(
            dac=mapping.dac_of(hardware, calibration, optional("input_gains", (product.channels,))),
            adcs=balancing.adcs_of(hardware, limits),
            columns=_checked(arrays, "column_scales", shape[2:]),
            tiles=_checked(arrays, "tile_scales", by_tile),
            common=optional("common_weights", shape[1:2]),
        )
    else:
        _, scales = mapping.scaled(product, hardware, calibration)
    aims = optional("aims", product.shape)
    programmed = replace(
        Programmed.of(product, hardware, calibration, fields["seed"], scales=scales, aims=aims, written=written),
        trims=Trims(gains=optional("trim_gains", by_tile), offsets=optional("trim_offsets", shape[2:])),
        measured=optional("measured", shape),
        correction=optional("correction", (2, shape[2])),
    )
    return programmed, int(fields["reads"])


def _checked(arrays: Mapping[str, NDArray], name: str, *shapes: tuple[int, ...], dtype: type = np.float32) -> NDArray:
    if arrays[name].shape not in shapes:
        raise ValueError(f"{name} has shape {arrays[name].shape}, but the weights need {shapes[-1]}")
    return immutable.snapshot(checks.finite(name, arrays[name], dtype))


def to_arrays(programmed: Programmed, reads: int) -> storage.Arrays:
    """``take_apart``, with the settings and numbers as one more array."""
    fields, arrays = take_apart(programmed, reads)
    tables = {name: fields[name].to_table() for name in _SETTINGS}
    return {"description": storage.describe("crossbar", fields | tables), **arrays}


def from_arrays(arrays: Mapping[str, NDArray]) -> tuple[Programmed, int]:
    """The inverse of ``to_arrays``."""
    with storage.description("crossbar", arrays) as fields:
        if fields["format"] == 1:
            fields["hardware"] = Hardware.from_format_1(fields["hardware"])
        parts = {name: kind.from_table(fields[name]) for name, kind in _SETTINGS.items()}
        return put_together(fields | parts, arrays)


class OldProgrammed(NamedTuple):
    """The devices in a pickle of release 0.1.0."""

    conductances: NDArray
    stuck: NDArray
    read_variance: NDArray
    traps: NDArray
    trap_depths: NDArray
    gain: float
    writes: WriteSummary


def from_old_pickle(attributes: dict[str, Any]) -> tuple[Programmed, int]:
    """A pickle of release 0.1.0 holds a crossbar's attributes, under the names that ``take_apart`` uses."""
    held = {name: value for name, value in attributes.items() if value is not None}
    held |= attributes["_programmed"]._asdict()
    return put_together(held, held)
