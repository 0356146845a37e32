"""Files as instruments and people save them give the same numbers, or a message that names the cause."""

import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbar_sim import measured
from crossbar_sim.measured import sheets

HEADER = "Time (s),Voltage (V),Current (mA)\n"
BODY = "0,0,0\n0.5,1.25,2.5E-03\n1,-1.5,-12.125\n"
CLEAN = HEADER + BODY

RESAVINGS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Wafer 3, die 7\n\n" + text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n", 5) + "\n\n",
    "windows": lambda text: text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "quoted decimal commas": lambda text: re.sub(r"[^,\n]+", lambda cell: f'"{cell[0]}"'.replace(".", ","), text),
}
MORE = [
    "Points,3\nTemperature,25\n" + CLEAN,
    "Time,Voltage,Current\ns,V,mA\n" + BODY,
    HEADER + "-,-,-\n" + BODY,
    "# a comment\n# t/s,U/V,I/mA\n" + BODY + "# 3,4,5\n",
    "time_s voltage_V current_mA\n" + BODY.replace(",", "   "),
    "Time [sec],DrainVoltage [Volts],I [mA],Note\n" + BODY.replace("\n", ",ok\n"),
    HEADER + BODY.replace("\n", "\n,,\n" + HEADER, 1) + "End of data\n",
    "".join(f",{line},\n" for line in CLEAN.splitlines()),
    CLEAN.replace("-", "\u2212"),
    CLEAN.replace("\n", "\r"),
    CLEAN + "\0" * 40,
    "s,V,mA\n" + BODY,
    "sep=;\n" + CLEAN.replace(",", ";"),
    CLEAN.replace(",", " "),
    CLEAN.replace(",", " ").replace(".", ","),
    "# " + CLEAN.replace(",", " "),
    HEADER + BODY.replace(",", "\t"),
    "Time,Voltage,Current\ns,V,mA\nrun 1,set voltage,device 7\n" + BODY,
    "Cycle 1\n" + HEADER + BODY.replace("\n", "\nCycle 2\n" + HEADER, 1),
    "Time (s),Voltage (V),Current (mA),|I| (mA),Compliance (mA),T (K)\n" + BODY.replace("\n", ",3,20,300\n"),
    *(("25 \u00b0C\n" + CLEAN).encode(name) for name in ("utf-16", "cp1252", "utf-8")),
    'Time (ms),Voltage (mV),Current (\u00b5A)\n0,0,0\n500,"1,250",2.5\n"1,000","-1,500.0","-12,125"\n',
]


def load(folder, text, table=None, **options):
    path = folder / "sweep.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return measured.read_sweep(measured.read_table(path, **table or {}), **options)


def is_clean(sweep):
    expected = [0, 0.5, 1], [0, 1.25, -1.5], [0, 2.5e-6, -12.125e-3]
    return np.allclose([sweep.time, sweep.voltage, sweep.current], expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("text", [CLEAN, *(change(CLEAN) for change in RESAVINGS.values()), *MORE])
def test_resaved_files_give_the_same_sweep(text, tmp_path):
    assert is_clean(load(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message", "table", "options"),
    [
        (CLEAN.replace(" (mA)", ""), "'Current' states no unit. Give `current_unit`", {}, {"current_unit": "mA"}),
        (CLEAN.replace("Time (s)", "V set (V)"), "several columns .* `voltage`", {}, {"voltage": 2, "step": 0.5}),
        (CLEAN.encode("utf-16-le"), "`encoding`", {"encoding": "utf-16-le"}, {}),
        (
            BODY,
            "column 2 states no unit",
            {},
            {"time": 1, "voltage": 2, "current": 3, "time_unit": "s", "voltage_unit": "V", "current_unit": "mA"},
        ),
    ],
)
def test_what_is_unclear_is_asked_for_by_name(text, message, table, options, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)
    assert is_clean(load(tmp_path, text, table, **options))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no numbers"),
        (HEADER, "holds no numbers"),
        (CLEAN + "2,1,oops\n", r"line 5, column 'Current \(mA\)'.*oops"),
        (CLEAN + "2,1,NaN\n", "line 5.*NaN"),
        (CLEAN + "2,1\n", "line 5.*empty cell"),
        (HEADER + "0,0,\n" + BODY, "line 2.*empty cell"),
        (CLEAN + "2,1,9.91E37\n", "line 5.*failed reading"),
        (CLEAN + "0.2,1,1\n", "line 5.*time goes back"),
        (HEADER + "0 s,0,0\n1 s,1,1\n2 s,-1,2\n", "line 2.*'0 s'.*`step`"),
        (HEADER + "0,0,0 mA\n1,1,1 mA\n2,-1,2 mA\n", "line 2.*'0 mA'"),
        (CLEAN + "2,1,1,250\n", "line 5.*expected numbers as on the other lines"),
        (HEADER + BODY.replace(".", ","), "more than the header has names"),
        (CLEAN + "Mean,1,1\n", "line 5.*Mean"),
        (CLEAN.replace("(mA)", "(mA/cm2)"), "`current_unit`"),
        ("t (s);V (V);I (A)\n0;1.250;2\n1;2.500;3\n", "1.250 .* `decimal`"),
        (CLEAN.replace(",", ";") + "2;1;0,5\n", "line 5.*'0,5'"),
    ],
)
def test_bad_files_name_the_line_and_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)


def test_a_time_column_is_optional(tmp_path):
    text = CLEAN.replace("Time (s)", "Stamp")
    assert load(tmp_path, text).time is None
    assert is_clean(load(tmp_path, text, time="stamp"))
    assert is_clean(load(tmp_path, text, step=0.5))
    assert "clock times" in load(tmp_path, HEADER + "10:00:01,0,0\n10:00:02,1,1\n10:00:03,-1,2\n").notes[0]


def test_no_unit_is_assumed_beside_a_prefixed_one(tmp_path):
    with pytest.raises(ValueError, match="`current_unit`"):
        load(tmp_path, "Voltage (mV),Current\n0,0\n500,0.001\n-500,-0.01\n")


def test_bad_samples_can_be_skipped_and_are_counted(tmp_path):
    sweep = load(tmp_path, CLEAN + "2,1,NaN\n3,9.9E37,1\nMean,1,1\n", skip_bad=True)
    assert is_clean(sweep)
    assert "Skipped 3 bad readings" in sweep.notes[0]


def test_a_unit_may_not_contradict_the_header(tmp_path):
    with pytest.raises(ValueError, match="is in mA, but `current_unit` says A"):
        load(tmp_path, CLEAN, current_unit="A")


def test_long_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="limit of 2,000,000 rows"):
        load(tmp_path, "1\n" * (sheets.MOST_ROWS + 1))


def test_workbooks(tmp_path):
    path, book = tmp_path / "sweep.XLSX", openpyxl.Workbook()
    book.active.append(["Notes only"])
    data = book.create_sheet("Run 1")
    for row in ["Die 7"], [], HEADER.strip().split(","), [0, 0, 0], [0.5, "1.25", 2.5e-3], [], [1, -1.5, -12.125]:
        data.append(row)
    book.save(path)
    assert is_clean(measured.read_sweep(measured.read_table(path)))
    book.create_sheet("Settings").append(["Compliance", 0.01])
    book.save(path)
    assert is_clean(measured.read_sweep(measured.read_table(path)))
    book.create_sheet("Run 2").append([1, 2, 3])
    book.save(path)
    with pytest.raises(ValueError, match=r"Run 1.*Run 2.*`sheet`"):
        measured.read_table(path)
    assert is_clean(measured.read_sweep(measured.read_table(path, sheet="run 1")))
    path.write_text(CLEAN)
    assert is_clean(measured.read_sweep(measured.read_table(path)))
    path.write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(ValueError, match="not a readable workbook"):
        measured.read_table(path)


@given(
    st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 3), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", ".")]),
    st.sampled_from(["{!r}", "{:.17E}", "{:+.17g}"]),
)
def test_numbers_are_read_exactly_or_not_at_all(tmp_path_factory, rows, marks, style):
    path, (separator, decimal) = tmp_path_factory.getbasetemp() / "any.txt", marks
    lines = ["abc", *([style.format(value).replace(".", decimal) for value in row] for row in rows)]
    path.write_text("\n".join(map(separator.join, lines)))
    try:
        table = measured.read_table(path)
    except ValueError as error:
        if "`decimal`" not in str(error):
            raise
        table = measured.read_table(path, decimal=decimal)
    np.testing.assert_array_equal([table.numbers(column) for column in range(3)], np.transpose(rows))


@pytest.mark.parametrize(("name", "samples"), [("r10um_-2V_4", 601), ("r10um_-4V_9", 1001), ("r32um_-3V_7", 801)])
def test_source_meter_files_load_as_they_are_and_resaved(name, samples, data_folder, tmp_path):
    path = data_folder / "memristor" / "iv-srtio3" / f"{name}.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2, 3), unpack=True)
    assert expected.shape == (3, samples)
    sweeps = [measured.read_sweep(measured.read_table(path))]
    for change in RESAVINGS.values():
        sweeps.append(load(tmp_path, change(path.read_text()).replace("Smu1,", "Smu1.")))
    for sweep in sweeps:
        np.testing.assert_array_equal([sweep.time, sweep.voltage, sweep.current], expected)
