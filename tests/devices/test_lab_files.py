"""Generated files in the layouts of real ones. The sweeps are of one cell: 5 to 200 kohm, +0.9 V and -0.7 V."""

import numpy as np
import pytest

from crossbar_sim import measured
from tests.devices.lab import FILES

PLAIN = np.loadtxt(FILES / "plain.csv", delimiter=",", skiprows=1, unpack=True)


def sweep_in(*names, **options):
    return measured.read_sweep(measured.read_tables([FILES / name for name in names]), **options)


def levels_in(*names, **options):
    return measured.import_levels(
        measured.read_levels(measured.read_tables([FILES / name for name in names]), **options)
    )


def assert_is_the_cell(cycles, count=1):
    assert len(cycles.table) == count
    assert [cycles.median("v_set"), cycles.median("v_reset")] == pytest.approx([0.9, -0.7], abs=0.06)
    assert [cycles.median("r_on"), cycles.median("r_off")] == pytest.approx([5e3, 2e5], rel=0.03)
    assert not cycles.open


@pytest.mark.parametrize("name", ["plain.csv", "nonlinear_hrs.csv", "compliance.csv"])
def test_the_hardware_has_the_cells_window_and_switching_voltages(name):
    result = measured.import_sweep(sweep_in(name))
    assert_is_the_cell(result.cycles)
    device = result.hardware.device
    assert (device.r_on, device.r_off) == pytest.approx((5e3, 2e5), rel=0.03)
    assert result.chosen.polarity * np.array([device.v_on, device.v_off]) == pytest.approx([0.9, -0.7], rel=0.1)
    assert result.hardware.v_read == 0.1
    assert any("compliance of 9.98e-05 A" in note for note in result.notes) == (name == "compliance.csv")


def test_vteams_threshold_does_not_collapse():
    fit = measured.fit_vteam(sweep_in("plain.csv"))
    assert fit.polarity * fit.device.v_off == pytest.approx(-0.7, rel=0.1)


@pytest.mark.parametrize(
    "name",
    [
        "b1500.csv",
        "labview.lvm",
        "origin.dat",
        "space_header_tab_rows.txt",
        "excel_unicode.txt",
        "cp1252.csv",
        "numbered_headers.csv",
    ],
)
def test_a_file_reads_as_the_plain_one(name):
    sweep = sweep_in(name)
    np.testing.assert_allclose([sweep.voltage, sweep.current], PLAIN[1:], rtol=2e-3)
    assert sweep.time is None if name == "b1500.csv" else sweep.time == pytest.approx(PLAIN[0])


@pytest.mark.parametrize("name", ["clarius.xlsx", "clarius.xls"])
def test_a_keithleys_second_sheet_is_a_second_cycle(name):
    sweep = sweep_in(name)
    assert_is_the_cell(measured.find_cycles(sweep), count=2)
    np.testing.assert_allclose(sweep.time, 0.02 * np.arange(242))
    assert not sweep.notes


def test_a_number_that_is_also_a_name_is_called_ambiguous():
    with pytest.raises(ValueError, match=r"ambiguous. Write column3 for the one called '2 \(Ampere\)', or column2"):
        sweep_in("numbered_headers.csv", voltage="2")
    np.testing.assert_array_equal(sweep_in("numbered_headers.csv", voltage="column2").voltage, PLAIN[1])


def test_an_oscilloscopes_channels_need_only_the_resistor():
    with pytest.raises(ValueError, match="`series_resistance`"):
        sweep_in("scope_series_resistor.csv")
    sweep = sweep_in("scope_series_resistor.csv", series_resistance=1e3)
    np.testing.assert_allclose([sweep.device_voltage, sweep.current], PLAIN[1:], rtol=1e-4)
    assert_is_the_cell(measured.find_cycles(sweep))


@pytest.mark.parametrize(
    "names", [["set_half.txt", "reset_half.txt"], ["reset_half.txt", "set_half.txt"], ["cycles_side_by_side.xlsx"]]
)
def test_halves_are_joined_into_a_cycle(names):
    cycles = measured.find_cycles(sweep_in(*names))
    assert_is_the_cell(cycles)
    assert (cycles.sweep.voltage * cycles.sweep.current >= 0).all()


def test_an_empty_first_reading_is_treated_as_any_other():
    with pytest.raises(ValueError, match=r"line 2, .* an empty cell.*`skip_bad`"):
        levels_in("first_cell_empty.csv")
    result = levels_in("first_cell_empty.csv", skip_bad=True)
    assert result.summary()["fresh cells"].tolist() == [4, 4]
    assert "Skipped 1 bad reading" in result.notes[0]


@pytest.mark.parametrize(
    ("names", "options", "micro"),
    [
        (["levels_with_dead_cells.csv"], {}, [140, 175, 205, 240]),
        (["read_currents.csv"], {}, [20, 100, 200]),
        (["level0.txt", "level1.txt"], {"unit": "uS"}, [100, 200]),
    ],
)
def test_levels(names, options, micro):
    assert 1e6 * np.array(levels_in(*names, **options).device.means) == pytest.approx(micro, rel=0.015)


def test_dead_cells_are_counted():
    result = levels_in("levels_with_dead_cells.csv")
    assert result.device.dead == (0, 0, 0, 0)
    assert result.notes[0].startswith("4 dead cells")


def test_currents_are_read_at_their_own_voltage():
    assert levels_in("read_currents.csv").hardware.v_read == 0.5


def test_retention_goes_on_past_a_bad_reading():
    with pytest.raises(ValueError, match=r"line 7.*`skip_bad`"):
        levels_in("retention.csv")
    result = levels_in("retention.csv", skip_bad=True)
    ohms = 1 / (np.array(result.device.fresh) * np.array(result.device.retention)[:, 0])
    np.testing.assert_allclose(ohms, np.repeat([[5e8], [1e8]], 8, axis=1), rtol=0.03)
    assert "Skipped 1 bad reading" in result.notes[0]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("read", "options"),
    [(sweep_in, {}), (levels_in, {"unit": "uS"}), (levels_in, {"layout": "blocks", "levels": 4, "unit": "uS"})],
)
def test_a_pulse_curve_is_recognised(read, options, header, tmp_path):
    lines = (FILES / "ltp_ltd.csv").read_text().splitlines()
    (tmp_path / "curve.csv").write_text("\n".join(lines if header else lines[1:]))
    with pytest.raises(ValueError, match="a pulse curve, with 32 readings up and 32 down"):
        read(tmp_path / "curve.csv", **options)
