"""Published devices that learn by pulses, with the parameters that IBM's AIHWKit gives them.

The sources give states and no conductances, so each has the default window and pulses of a ``PulsedDevice``.
"""

from typing import Any

from crossbar_sim.devices.steps import ExponentialStep, LinearStep, SoftBounds


def _spreads(step: float, asymmetry: float, w_min: float, w_max: float) -> dict[str, Any]:
    return {"step_spread": step, "asymmetry_spread": asymmetry, "w_min_spread": w_min, "w_max_spread": w_max}


_MEASURED_ARRAY: dict[str, Any] = {
    "shape": SoftBounds(),
    "lognormal": True,
    "additive_noise": True,
    "reference": "symmetry-point",
    "reference_spread": 0.05,
}

PRESETS: dict[str, dict[str, Any]] = {
    "idealised": {"step": 0.0002, "pulse_noise": 0.3, **_spreads(0.3, 0.0, 0.3, 0.3)},
    # After the specification of Gokmen and Vlasov, 2016.
    "gokmen-vlasov": {"step": 0.0016, "pulse_noise": 0.3, **_spreads(0.3, 0.01, 0.3, 0.3)},
    # No measured device, but the usual test of a rule against asymmetry.
    "soft-bounds": {
        "shape": SoftBounds(),
        "step": 0.001,
        "w_min": -0.6,
        "w_max": 0.6,
        "pulse_noise": 0.3,
        **_spreads(0.3, 0.01, 0.3, 0.3),
    },
    # Two fits to Gong et al., Nature Communications, 2018.
    "reram-es": {
        "shape": ExponentialStep(up=-1.18445, down=-0.081404, up_rate=5, down_rate=5, scale=-0.5, shift=-0.5),
        "step": 0.00135,
        "asymmetry": 0.259359,
        "pulse_noise": 5.0,
        "write_noise": 75.0,
        **_spreads(0.2, 0.05, 0.3, 0.3),
    },
    "reram-sb": {
        "shape": SoftBounds(),
        "step": 0.002,
        "w_min": -0.75,
        "w_max": 1.25,
        "pulse_noise": 3.75,
        "additive_noise": True,
        "write_noise": 56.0,
        "reference": "symmetry-point",
        **_spreads(0.3, 0.01, 0.4, 0.24),
    },
    # Gong, Rasch et al., IEDM 2022.
    "reram-array-om": {
        "step": 0.0949,
        "pulse_noise": 0.4158,
        "write_noise": 1.4113,
        **_MEASURED_ARRAY,
        **_spreads(0.7829, 0.01, 0.5695, 0.3499),
    },
    "reram-array-hfo2": {
        "step": 0.4622,
        "pulse_noise": 0.2174,
        "write_noise": 0.5841,
        **_MEASURED_ARRAY,
        **_spreads(0.7125, 0.01, 0.599, 0.4295),
    },
    # Tang et al., IEDM 2018.
    "ecram": {
        "shape": LinearStep(0.1153, 0.5085, spread=0.05),
        "step": 0.002,
        "w_min": -0.8276,
        "w_max": 1.1724,
        "pulse_noise": 0.3,
        **_spreads(0.1, 0.01, 0.05, 0.05),
    },
    # Kim et al., IEDM 2019.
    "ecram-mo": {
        "shape": LinearStep(0.4152, 0.7342, spread=0.05),
        "step": 0.00028214,
        "w_min": -0.8286,
        "w_max": 1.1714,
        "pulse_noise": 2.0,
        **_spreads(0.1, 0.01, 0.05, 0.05),
    },
    "capacitor": {
        "shape": LinearStep(0.05, 0.05, spread=0.01),
        "step": 0.005,
        "pulse_noise": 0.3,
        "additive_noise": True,
        "lifetime": 1e6,
        "lifetime_spread": 0.3,
        **_spreads(0.1, 0.06, 0.07, 0.07),
    },
}


def spelt(name: str) -> str:
    """``name`` as ``PRESETS`` would spell it."""
    return name.lower().replace("_", "-").replace("idealized", "idealised")


def fields(name: str) -> dict[str, Any]:
    """The fields of the preset called ``name``."""
    if spelt(name) not in PRESETS:
        raise ValueError(f"unknown preset {name!r}: expected one of {list(PRESETS)}")
    return PRESETS[spelt(name)]
