"""Costs against counts worked out on paper, for 300 inputs and 200 outputs on 128x128 tiles: 3 by 2 of them."""

import numpy as np
import pytest
import torch

import crossbar_sim as xs

UNITS = xs.UnitCosts(
    read_time=1e-8,
    dac_energy=1e-15,
    adc_energy=1e-14,
    add_energy=1e-13,
    multiply_energy=3e-13,
    word_line_energy=1e-15,
    name="on paper",
    adc_time=1e-9,
    columns_per_adc=16,
    cell_area=1e-13,
    dac_area=1e-12,
    adc_area=1e-11,
)


def costs(x, **fields):
    array = xs.Crossbar(np.ones((300, 200)), xs.Hardware(**fields), calibration=xs.Calibration(127, 1e4))
    return xs.array_costs(array, x, UNITS)


def test_ranges_set_by_hand():
    # One input at 0.3 V and one at 0 V. Each pair has 10 mS + 0.4 mS: 0.09 V^2 * 624 S * 10 ns / 2 = 280.8 nJ.
    found = costs([[-127] * 300, [0] * 300])._asdict()
    assert found.pop("unit_costs") == "on paper"
    assert found == pytest.approx(
        {
            "reads": 1,
            "dac_conversions": 600,  # 300 rows in each of 2 columns of tiles
            "adc_conversions": 600,  # 200 columns in each of 3 rows of tiles
            "array_energy": 280.8e-9,
            "dac_energy": 153.6e-12,
            "adc_energy": 1536e-12,
            "digital_energy": 60e-12,
            "multiplications": 0,
            "trim_reads": 0,
            "verify_reads": 0,
            "word_line_energy": 120e-12,
            "operations": 120_000,
            "array_area": 6 * 3276.8e-12,
            "dac_area": 6 * 32768e-12,
            "adc_area": 6 * 20480e-12,
            "energy": 282.6696e-9,
            "latency": 26e-9,
            "area": 6 * (3276.8 + 32768 + 20480) * 1e-12,  # 2 * 128^2 cells, 128 DACs and 8 ADCs of 256 levels
        },
        rel=1e-5,
        abs=0,
    )


def test_the_mappings_digital_helpers_are_counted(rng):
    x = rng.normal(size=(50, 300))
    hardware = xs.Hardware(effects=[xs.Variation(0.05)], error_feedback=True)
    array = xs.Crossbar(rng.normal(size=(300, 200)), hardware.replace(error_feedback=False), calibration=x)
    found = xs.array_costs(array, x, UNITS)
    assert found.multiplications == 300 + 600  # a gain for each input, and a scale for each column of each tile
    assert found.digital_energy == pytest.approx(900 * UNITS.multiply_energy + (600 + 200) * 1e-13, rel=1e-9, abs=0)
    assert (found.trim_reads, found.verify_reads) == (8 + 16, 0)
    assert xs.array_costs(xs.Crossbar(array.weights, hardware, calibration=x), x).verify_reads == 8 * 120_000


def test_two_slices_serial_inputs_and_digital_subtraction():
    found = costs([0b101] * 300, slices=2, slice_bits=4, bit_serial=True, subtraction="digital", adc_bits=6)
    assert (found.dac_conversions, found.adc_conversions) == (7 * 600, 7 * 600 * 4)
    wanted = 2 * 0.09 * 1248 * 1e-8, 4200 * 2e-15, 16800 * 64e-14, 7 * 26e-9, 6 * (6553.6 + 256 + 20480) * 1e-12
    assert (*found[3:6], found.latency, found.area) == pytest.approx(wanted, rel=1e-5, abs=0)


def test_a_network_is_costed_for_each_layer_and_inference():
    model, x = xs.models.lenet(), torch.rand(6, 1, 28, 28)
    chip = xs.convert(model, xs.Hardware.preset("naive"), calibration=x)
    table = xs.models.costs(chip, list(x.split(4)), UNITS)
    assert table["reads"].to_dict() == {"conv1": 576, "conv2": 64, "fc1": 1, "fc2": 1, "(left digital)": 0}
    assert table.index.name == "unit costs: on paper"
    assert table["adc_conversions"].tolist() == [576 * 20, 64 * 50 * 4, 500 * 7, 10 * 4, 0]
    first = chip.conv1.crossbar
    volts = (torch.nn.functional.unfold(x, 5) / first.calibration.dac_range * 127).round().numpy() * 0.3 / 127
    watts = np.einsum("irp,src->", volts**2, first.conductances, optimize=True)
    assert table.loc["conv1", "array_energy"] == pytest.approx(watts * 1e-8 / 6, rel=1e-4)


def test_what_is_left_digital_is_counted():
    model = torch.nn.Sequential(torch.nn.Linear(30, 20), torch.nn.ReLU(), torch.nn.Linear(20, 10))
    x = torch.rand(6, 30)
    table = xs.models.costs(xs.convert(model, calibration=x, digital=["2"]), x, UNITS)
    assert table.loc["(left digital)", "multiplications"] == 20 + 20 * 10
    parts = xs.models.efficiency(table)
    assert parts.loc["left digital", "energy"] == pytest.approx(220 * 4e-13, rel=1e-9, abs=0)
    assert parts.loc["all", ["energy", "area"]].tolist() == pytest.approx(
        table[["energy", "area"]].sum().tolist(), rel=1e-9, abs=0
    )
    assert parts.loc["all", "TOPS/W"] == pytest.approx(1200e-12 / table["energy"].sum())


def test_finer_adcs_and_older_processes_cost_more():
    array = xs.Crossbar(np.ones((128, 128)), calibration=xs.Calibration())
    coarse = xs.Crossbar(array.weights, xs.Hardware(adc_bits=4), calibration=xs.Calibration())
    cases = (coarse, None), (array, None), (array, xs.UnitCosts(node=130e-9))
    found = [xs.array_costs(one, np.ones(128), units) for one, units in cases]
    assert (np.diff([(one.adc_energy, one.adc_area, one.latency) for one in found], axis=0) > 0).all()
    assert [one.unit_costs for one in found[1:]] == ["published fits at 28 nm", "published fits at 130 nm"]


def test_unit_costs_of_format_1_keep_their_meaning():
    old = xs.UnitCosts.from_toml("format = 1\nread_time = 2e-8")
    assert old.adc(8) == pytest.approx((256e-14, 1e-9, 256e-11), rel=1e-9, abs=0)
    assert old.energy("word_line_energy") == 0
    assert xs.UnitCosts.from_toml('preset = "hermes"\nphases = 4').describe() == "hermes, phases = 4"


def test_ideal_converters_have_no_cost():
    with pytest.raises(ValueError, match="ideal converter"):
        costs([1] * 300, adc_bits=None)
