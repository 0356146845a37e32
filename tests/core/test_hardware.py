import dataclasses
from pathlib import Path

import numpy as np
import pytest

import crossbar_sim as xs

WRITE = xs.WriteVerify(k_spread=0.1, pulse_noise=0.05)
EFFECTS = [
    xs.DeviceSpread(0.1, 0.1),
    xs.Endurance(1e5),
    xs.StuckAt(0.01, 0.01),
    xs.FiniteStates(16),
    xs.Variation(0.05),
    xs.Retention(473),
    xs.ReadNoise(0.01),
    xs.Telegraph(0.2, 0.3, filled=5, empty=5),
    xs.Nonlinearity(0.3),
]
BUSY = xs.Hardware(
    device=xs.VTEAM.preset("pt-hf-ti", window=xs.Biolek()), effects=EFFECTS, age=3e4, write=WRITE, slice_bits=5
)

# Another value for every field of every part of BUSY.
CHANGES = {
    xs.Hardware: {
        "device": xs.VTEAM.preset("ferroelectric"),
        "tile": (32, 128),
        "dac_bits": 4,
        "adc_bits": None,
        "v_read": 0.2,
        "effects": EFFECTS[1:],
        "age": 6e4,
        "write": None,
        "dac_overflow": 0.01,
        "adc_overflow": 0.01,
        "outlier_ratio": 1,
        "tune": False,
        "column_scales": True,
        "fault_aware": True,
        "slice_bits": 2,
        "slices": 2,
        "bit_serial": True,
        "mapping": "offset",
        "subtraction": "digital",
        "scaling": "matrix",
        "adc_bound": 3.0,
        "compensate_drift": False,
        "error_feedback": True,
        "input_scaling": "per-vector",
    },
    xs.WriteVerify: {
        "tolerance": 0.05,
        "max_pulses": 1,
        "resolution": 1e-3,
        "overdrive": 0.1,
        "k_spread": 0.3,
        "pulse_noise": 0.3,
    },
    xs.DeviceSpread: {"r_on": 0.3, "r_off": 0.3},
    xs.Endurance: {"cycles": 1e6, "failure": "sudden", "size_nm": 12, "spread": 2},
    xs.StuckAt: {"on": 0.1, "off": 0.1},
    xs.FiniteStates: {"levels": 4},
    xs.Variation: {"sigma": 0.2},
    xs.Retention: {"temperature": 500, "material": "hfalo", "spread": 2},
    xs.ReadNoise: {"sigma": 0.2},
    xs.Telegraph: {"probability": 0.5, "amplitude": 0.5, "filled": 50, "empty": 50, "spread": 1},
    xs.Nonlinearity: {"v0": 0.1},
}


def observe(hardware):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(60, 20)), rng.normal(size=(50, 60))
    x[:, 0] *= 3  # an outlier, but not by the default ratio
    array = xs.Crossbar(weights, hardware, calibration=x)
    return array(x).tobytes(), array.writes, array.adc_full_scale


@pytest.mark.filterwarnings("ignore::crossbar_sim.WriteWarning")
@pytest.mark.parametrize(
    ("kind", "field"), [(kind, field.name) for kind in CHANGES for field in dataclasses.fields(kind)]
)
def test_every_field_changes_something(kind, field):
    def change(part):
        return part.replace(**{field: CHANGES[kind][field]}) if isinstance(part, kind) else part

    changed = change(BUSY.replace(effects=[change(effect) for effect in EFFECTS], write=change(WRITE)))
    assert observe(changed) != observe(BUSY)


@pytest.mark.parametrize("hardware", [xs.Hardware(), xs.Hardware.ideal(), BUSY])
def test_toml_round_trip(hardware, tmp_path):
    hardware.save(tmp_path / "chip.toml")
    loaded = xs.Hardware.load(tmp_path / "chip.toml")
    assert loaded == hardware
    assert hash(loaded) == hash(hardware)


def test_a_file_of_format_1_opens():
    assert xs.Hardware.load(Path(__file__).parent.parent / "stored" / "hardware-1.toml") == BUSY.replace(
        scaling="matrix"
    )


def test_a_short_file_takes_defaults_and_preset_names():
    text = 'device = "ferroelectric"\nadc_bits = "none"\n[[effects]]\nkind = "Variation"\nsigma = 0.1'
    wanted = xs.Hardware(device=xs.VTEAM.preset("ferroelectric"), adc_bits=None, effects=[xs.Variation(0.1)])
    assert xs.Hardware.from_toml(text) == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "format = 3"),
        ("# nothing", "the file is empty"),
        ("adc_bit = 8", "adc_bit = 8: no such field"),
        ("adc_bits = ", "chip.toml: Invalid value"),
        ('[[effects]]\nkind = "os.system"', "unknown kind 'os.system'"),
        ('[[effects]]\nkind = "StuckAt"\non = 5', "on = 5"),
        ("[[effects]]\nsigma = 0.1", "effects"),
        ('device = "silicon"', "unknown .*'silicon'"),
    ],
)
def test_bad_files_are_explained(text, message, tmp_path):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        xs.Hardware.load(tmp_path / "chip.toml")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.StuckAt(5), r"(?s)\bon\b.*5"),
        (lambda: xs.StuckAt(0.6, 0.6), "more than 1"),
        (lambda: xs.Variation(5), "sigma"),
        (lambda: xs.Variation(np.nan), "sigma"),
        (lambda: xs.FiniteStates(1), "levels"),
        (lambda: xs.Retention(85), "temperature"),
        (lambda: xs.Retention(), "temperature"),
        (lambda: xs.Endurance(1e5, size_nm=100), "size_nm = 100"),
        (lambda: xs.Hardware(adc_bits=0), "adc_bits"),
        (lambda: xs.Hardware(adc_bitz=8), "adc_bitz"),
        (lambda: xs.Hardware(tile=(0, 8)), "tile"),
        (lambda: xs.Hardware(effects=[xs.Variation]), "effects"),
        (lambda: xs.Hardware(slices=2), "needs slice_bits"),
        (lambda: xs.Hardware(slices=4, slice_bits=8), "more than 24 bits"),
        (lambda: xs.Hardware.ideal(bit_serial=True), "bit_serial needs dac_bits"),
        (lambda: xs.Hardware(mapping="offset", fault_aware=True), "fault_aware"),
        (lambda: xs.Hardware(mapping="offset", subtraction="digital"), "subtraction"),
        (lambda: xs.Hardware.ideal(effects=[xs.Nonlinearity(1)]), "Nonlinearity needs dac_bits"),
        (lambda: xs.Hardware(effects=[xs.Nonlinearity(1), xs.Wires(1, 1)]), "Nonlinearity cannot be .* with Wires"),
        (lambda: xs.Hardware(effects=[xs.Nonlinearity(1), xs.Nonlinearity(2)]), "only one Nonlinearity"),
        (lambda: xs.Hardware(scaling="balanced", column_scales=True), "column_scales is for"),
        (lambda: xs.Hardware.preset("naive", error_feedback=True), "error_feedback needs"),
        (lambda: xs.Hardware.preset("clever"), "unknown preset 'clever'"),
        (lambda: xs.Hardware(age=100), "age = 100"),
        (lambda: xs.Hardware(device=xs.VTEAM.preset("memtorch")), "v_read = 0.3 V would switch"),
        (lambda: xs.VTEAM.preset("pt-hf-ti", r_on=1e6), "r_on = 1000000"),
        (lambda: xs.VTEAM.preset("pt-hf-ti", v_on=0.5), "v_on"),
    ],
)
def test_unphysical_settings_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_settings_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        xs.Hardware().adc_bits = 4
