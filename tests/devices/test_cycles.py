"""The figures that need no model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim import measured
from tests.devices.lab import Cell, random_measurement, triangle

VOLTS = triangle(1.5, -1.5, 0.02)
FIGURES = "v_set", "v_reset", "r_on", "r_off"


def cycles_of(volts, amperes, series_resistance=0, **options):
    return measured.find_cycles(measured.Sweep(None, volts, amperes, series_resistance=series_resistance), **options)


def assert_finds(cycles, cell, rel=0.04):
    assert {name: cycles.median(name) for name in FIGURES} == pytest.approx(cell.truth(cycles.v_read), rel=rel)


@given(st.integers(10_000, 20_000))
def test_figures_are_right_or_named_as_open(seed):
    cell, sweep = random_measurement(seed, most_cycles=2)
    cycles = measured.find_cycles(sweep)
    for name, truth in cell.truth(cycles.v_read).items():
        assert name in cycles.open or cycles.median(name) == pytest.approx(truth, rel=0.1)
    assert abs(cycles.v_read) < 0.7 * min(abs(cell.v_set), abs(cell.v_reset))


@pytest.mark.parametrize(
    ("cell", "circuit"),
    [
        (Cell(), {}),
        (Cell(v_set=-0.9, v_reset=0.7), {}),
        (Cell(v0=0.35), {}),
        (Cell(), {"series": 1e3}),
        (Cell(v_set=0.12, v_reset=-0.15), {}),
    ],
)
def test_an_abrupt_cell_leaves_nothing_open(cell, circuit, rng):
    volts = np.tile(VOLTS, 3) * cell.v_set / 0.8
    amperes = cell.measure(volts, **circuit) * rng.normal(1, 0.005, len(volts))
    cycles = cycles_of(volts, amperes, circuit.get("series", 0))
    assert_finds(cycles, cell)
    assert not cycles.open
    assert cycles.v_read <= min(abs(cell.v_set), abs(cell.v_reset)) / 2


@pytest.mark.parametrize(
    "volts",
    [
        1.5 * np.sin(np.linspace(0, 4 * np.pi, 1000)),
        np.roll(VOLTS[1:], 75),
        np.repeat(VOLTS, 20),
        np.concatenate([VOLTS, triangle(0.3, -0.3, 0.02), VOLTS]),
        np.tile(np.concatenate([VOLTS[:76], -VOLTS[:76]]), 2),
    ],
    ids=["sine", "from a peak", "staircase", "with a read between", "one way"],
)
def test_other_waveforms(volts):
    cycles = cycles_of(volts, Cell().measure(volts))
    assert_finds(cycles, Cell())
    assert cycles.table["counted"].all()


def test_a_noisy_oscilloscope_record(rng):
    volts = np.interp(np.linspace(0, len(VOLTS) - 1, 200_000), np.arange(len(VOLTS)), VOLTS)
    on = np.maximum.accumulate(volts > 0.9) & ~np.maximum.accumulate(volts < -0.7)
    amperes = volts / np.where(on, 5e3, 2e5) + rng.normal(0, 1e-6, len(volts))
    assert_finds(cycles_of(volts + rng.normal(0, 0.01, len(volts)), amperes), Cell(), rel=0.08)


def test_a_compliance_is_found_for_each_cycle_and_its_on_state_named(rng):
    limits = 5e-5, 1e-4, 1.5e-4
    amperes = np.concatenate([Cell().measure(VOLTS, compliance=limit) for limit in limits])
    cycles = cycles_of(np.tile(VOLTS, 3), amperes * rng.normal(1, 0.01, len(amperes)))
    assert cycles.table["compliance"].tolist() == pytest.approx(limits, rel=0.01)
    assert cycles.table["r_on"].tolist() == pytest.approx([0.9 / limit for limit in limits], rel=0.04)
    assert "compliance" in cycles.open["r_on"]


def test_a_reset_at_the_compliance_is_open():
    cycles = cycles_of(VOLTS, Cell().measure(VOLTS).clip(-1e-4, 1e-4))
    assert "compliance" in cycles.open["v_reset"]


def test_a_unipolar_cell_gets_its_figures_and_its_window():
    half = VOLTS[:151]
    amperes = np.tile(np.concatenate([Cell().measure(half), -Cell().measure(-half, x=1.0)]), 2)
    result = measured.import_sweep(measured.Sweep(None, np.tile(half, 4), amperes))
    assert_finds(result.cycles, Cell(v_reset=0.7))
    assert type(result.hardware.device) is xs.GenericDevice


def test_forming_and_a_failed_cycle_are_not_counted_and_the_spread_reaches_the_hardware():
    ohms = [4e3, 5e3, 6e3, 5.5e3]
    cells = [Cell(r_off=1e9, v_set=1.4), *(Cell(r_on=each) for each in ohms), Cell(v_set=3)]
    sweep = measured.Sweep(None, np.tile(VOLTS, 6), np.concatenate([cell.measure(VOLTS) for cell in cells]))
    result = measured.import_sweep(sweep, model="none")
    assert result.cycles.table["counted"].tolist() == [False, True, True, True, True, False]
    assert result.hardware.device.r_on == pytest.approx(np.median(ohms))
    assert result.hardware.effects[0].r_on == pytest.approx(np.std(ohms, ddof=1) / np.mean(ohms), rel=0.1)


def test_a_single_cycle_that_starts_halfway_takes_the_state_that_it_ends_in():
    assert_finds(cycles_of(VOLTS, Cell().measure(VOLTS, x=0.3)), Cell())


def test_the_read_voltage_rises_above_the_noise_and_can_be_given(rng):
    amperes = Cell().measure(VOLTS)
    assert cycles_of(VOLTS, amperes + rng.normal(0, 6e-8, len(VOLTS))).v_read in (0.2, 0.3)
    assert "noise" in cycles_of(VOLTS, amperes + rng.normal(0, 2e-6, len(VOLTS))).open["r_off"]
    assert_finds(cycles_of(VOLTS, Cell(v0=0.35).measure(VOLTS), v_read=-0.4), Cell(v0=0.35))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"v_read": 0.8}, "at which the device switched"),
        ({"compliance": -1}, "positive current"),
        ({"series_resistance": 6e3}, "more than the sweep shows"),
        ({"series_resistance": -1}, "0 or more"),
    ],
)
def test_options_that_the_sweep_contradicts(options, message):
    with pytest.raises(ValueError, match=message):
        cycles_of(VOLTS, Cell().measure(VOLTS), **options)


def test_noise_is_no_device(rng):
    with pytest.raises(ValueError, match="mostly noise"):
        cycles_of(VOLTS, rng.normal(0, 1e-6, len(VOLTS)))


def test_a_switch_that_does_not_keep_its_state_has_no_window():
    conducting = np.where(np.gradient(np.abs(VOLTS)) > 0, np.abs(VOLTS) > 0.9, np.abs(VOLTS) > 0.5)
    with pytest.raises(ValueError, match="may not keep its state"):
        cycles_of(VOLTS, VOLTS / np.where(conducting, 5e3, 2e5))
