"""Other files of the same instruments, with the cycles of one cell in each."""

import numpy as np
import openpyxl
import pytest

from crossbar_sim import measured
from tests.devices.lab import Cell, triangle

VOLTS = triangle(1.5, -1.5, 0.1)
OHMS = 4e3, 5e3, 6e3  # R_on in each cycle
AMPERES = [Cell(r_on=ohms).measure(VOLTS) for ohms in OHMS]
SECONDS = 0.02 * np.arange(len(VOLTS))
SET, RESET = slice(0, 31), slice(30, None)


def rows(form, *columns):
    return "".join(form.format(*values) + "\n" for values in zip(*columns, strict=True))


def read(folder, texts, **options):
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return measured.read_sweep(measured.read_tables(folder), **options)


def assert_has_the_cycles(sweep, ohms=OHMS):
    table = measured.find_cycles(sweep).table
    assert table["r_on"].tolist() == pytest.approx(ohms, rel=1e-3)
    assert table["r_off"].tolist() == pytest.approx([2e5] * len(ohms), rel=1e-3)


def b1500_record(names, data, second=0, entry="true"):
    return (
        "SetupTitle, Sweep\nTestParameter, Channel.VName, Top, Bot\nTestParameter, Channel.IName, Jtop, Jbot\n"
        f"MetaData, TestRecord.EntryPoint, {entry}\nMetaData, TestRecord.RecordTime, 12/04/2022 08:42:{second:02}\n"
        + "AnalysisSetup, Analysis.Setup.Vector.Graph.XAxis.Left, -0.1\n" * 130
        + f"Dimension1, 61, 61\nDimension2, 1, 1\nDataName, {names}\n{data}"
    )


def test_a_b1500s_records_are_put_in_order_and_its_other_channels_left_out(tmp_path):
    records = [
        b1500_record(
            "V1, V2, I2, I1, absI",
            rows("DataValue, {}, 0, {}, {}, {}", VOLTS[half], -i[half], i[half], abs(i[half])),
            second,
        )
        for second, (i, half) in enumerate((i, half) for i in AMPERES for half in (SET, RESET))
    ]
    sampling = b1500_record("Time, I1", "DataValue, 0, 1E-6\nDataValue, 1, 2E-6\n", second=30)
    sweep = read(tmp_path, {"all.csv": sampling + "".join(records[::-1])})
    assert_has_the_cycles(sweep)
    assert "Left out a table" in sweep.notes[0]


def test_a_b1500s_own_names_and_repeated_inner_tests(tmp_path):
    data = [rows("DataValue, {}, {}", VOLTS, i) for i in AMPERES]
    text = "".join(b1500_record("Top, Jtop", each, entry=entry) for each in data for entry in ("true", "false"))
    assert_has_the_cycles(read(tmp_path, {"all.csv": text}))


def test_a_keithleys_runs_are_put_in_order(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Calc"
    for number in 2, 1, 0:
        sheet = book.create_sheet(f"Run{9 + number}")
        sheet.append(["Time", "AI", "AV", "BI", "BV", "RES"])
        for t, v, i in zip(SECONDS, VOLTS, 1e3 * AMPERES[number], strict=True):
            sheet.append([t, i, v, -i, 0, v / i if i else "#REF"])
    book.create_sheet("Settings").append(["Compliance", 0.5, 0.5])
    book.save(tmp_path / "runs.xlsx")
    assert measured.find_cycles(read(tmp_path, {})).table["r_on"].tolist() == pytest.approx([4, 5, 6])


def lvm_segment(names, data, step, units="Volts\tAmps"):
    return (
        f"\t\nChannels\t2\nSamples\t61\t61\nY_Unit_Label\t{units}\nX_Dimension\tTime\tTime\n"
        f"Delta_X\t{step}\t{step}\n***End_of_Header***\n{names}\tComment\n{data}"
    )


@pytest.mark.parametrize(
    ("names", "form", "units", "step", "duration"),
    [
        ("X_Value\tUntitled\tUntitled 1", "{0}\t{1}\t{2}", "Volts\tAmps", 0.02, 3.64),
        ("X_Value\tUntitled\tUntitled 1", "\t{1}\t{2}", "\t", 0.02, 3.64),
        ("X_Value\tCurrent\tX_Value\tVoltage", "{0}\t{2}\t{0}\t{1}", "Amps\t\tVolts", 0.02, 3.64),
        ("X_Value\tUntitled\tUntitled 1", "{3}\t{1}\t{2}", "\t", 1, None),
    ],
)
@pytest.mark.parametrize("decimal", ".,")
def test_labviews_segments(names, form, units, step, duration, decimal, tmp_path):
    segments = [lvm_segment(names, rows(form, SECONDS, VOLTS, i, range(61)), step, units) for i in AMPERES]
    text = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\n" + "".join(segments)
    sweep = read(tmp_path, {"all.lvm": text.replace(".", decimal)})
    assert_has_the_cycles(sweep)
    assert (sweep.time is not None and sweep.time[-1]) == pytest.approx(duration or False)


@pytest.mark.parametrize(
    "text",
    [
        "Voltage\tCurrent\tCurrent\tCurrent\nV\tA\tA\tA\n\tfirst\tsecond\tthird\n"
        + rows("{}\t{}\t{}\t{}", VOLTS, *AMPERES),
        "V1,I1,V2,I2,V3,I3\n" + rows("{0},{1},{0},{2},{0},{3}", VOLTS, *AMPERES),
        "Voltage,Current,Current.1,Current.2\n" + rows("{},{},{},{}", VOLTS, *AMPERES),
        "Cycle 1,,Cycle 2,,Cycle 3,\nV,I,V,I,V,I\n" + rows("{0},{1},{0},{2},{0},{3}", VOLTS, *AMPERES) + "0,0\n0,0\n",
        rows("{} {} {} {}", VOLTS, *AMPERES),
        "".join(f"Cycle,{n}\nt (s),V (V),I (A)\n" + rows("{},{},{}", SECONDS, VOLTS, i) for n, i in enumerate(AMPERES)),
    ],
    ids=["Origin", "pairs", "pandas", "ragged", "bare", "stacked"],
)
def test_cycles_in_one_file(text, tmp_path):
    assert_has_the_cycles(read(tmp_path, {"all.txt": text}))


def test_files_of_halves_take_turns_in_the_order_of_their_numbers(tmp_path):
    texts = {
        f"{name}{number}.txt": rows("{} {}", VOLTS[half], i[half])
        for number, i in zip((1, 2, 10), AMPERES, strict=True)
        for name, half in (("a_set", SET), ("b_reset", RESET))
    }
    assert_has_the_cycles(read(tmp_path, texts | {"README.txt": "Measured on day 3"}))


SHUNT = 100 * AMPERES[1]
SOURCE = VOLTS + SHUNT


def tds(channel, volts):
    settings = ["Record Length,61", "Sample Interval,0.02", f"Source,{channel}", "Vertical Units,V", *[","] * 57]
    return rows("{},,{},{},", settings, SECONDS, volts)


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (
            {
                "a.csv": "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,0,0.02\n"
                + rows("{},{},{},", range(61), SOURCE, SHUNT)
            },
            {},
        ),
        (
            {
                "a.csv": "Model,MSO\nVertical Scale,1,0.1\nLabel,,\nTIME,CH1,CH2\n"
                + rows("{},{},{}", SECONDS, SHUNT, SOURCE)
            },
            {},
        ),
        ({"a.csv": "Time,Channel A,Channel B\n(s),(V),(mV)\n\n" + rows("{},{},{}", SECONDS, SOURCE, 1e3 * SHUNT)}, {}),
        ({"a.csv": "Vertical Units,V,A\nTIME,CH1,CH2\n" + rows("{},{},{}", SECONDS, SOURCE, AMPERES[1])}, {}),
        ({"a.csv": "Time,CH1,CH2\n" + rows("{},{},{}", SECONDS, SOURCE, VOLTS)}, {"across": "device"}),
        ({"ch1.csv": tds("CH1", SOURCE), "ch2.csv": tds("CH2", SHUNT)}, {}),
    ],
    ids=["Rigol", "Tektronix", "PicoScope", "current probe", "across the device", "a file for each channel"],
)
def test_oscilloscopes(texts, options, tmp_path):
    sweep = read(tmp_path, texts, series_resistance=100, **options)
    np.testing.assert_allclose(
        [sweep.time, sweep.device_voltage, sweep.current], [SECONDS, VOLTS, AMPERES[1]], atol=1e-12
    )
