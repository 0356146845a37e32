import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim import measured
from tests.devices.test_tables import RESAVINGS

MICRO = np.array([[4, 5, 6, 5], [18, 20, 22, 20], [90, 100, 110, 100]], float)  # (levels, cells)
DEVICE = xs.MeasuredLevels((1e-6 * MICRO[::-1]).tolist(), aged=(1e-8 * MICRO[::-1] ** 2).tolist(), age=60)
FOLLOWED = xs.MeasuredLevels(
    [[1e-5, 2e-5], [1e-4]], times=[0, 10, 100], retention=[[[1, 2, 2], [1, 1, 0.5]], [[1, 0.9, 0.5]]]
)


def programmed(device, shares, *effects):
    return xs.Crossbar(np.tile(shares, (4000, 1)), xs.Hardware.ideal(scaling="matrix", device=device, effects=effects))


@pytest.mark.parametrize("device", [DEVICE, DEVICE.replace(aged=None, age=None)])
def test_a_device_becomes_a_measured_cell_of_the_nearest_level(device):
    cells = 1e6 * programmed(device, [0.0, 0.07, 0.09, 0.57, 0.59, 1.0]).conductances[0]
    for column, level in enumerate([0, 0, 1, 1, 2, 2]):
        values, counts = np.unique(cells[:, column], return_counts=True)
        np.testing.assert_allclose(values, np.unique(MICRO[level]), rtol=1e-6)
        np.testing.assert_allclose(counts / 4000, [0.25, 0.5, 0.25], atol=0.03)


def test_a_device_ages_as_its_cell_did_and_round_trips():
    fresh = programmed(DEVICE, [0.0, 0.2, 1.0])
    np.testing.assert_allclose(fresh.aged(60).conductances, 1e4 * np.square(fresh.conductances), rtol=1e-6)
    assert xs.Hardware.from_toml(fresh.hardware.to_toml()) == fresh.hardware


def test_a_device_without_ageing_data_can_drift():
    fresh = programmed(DEVICE.replace(aged=None, age=None), [0.0, 1.0], xs.Drift(0.5, t0=1))
    np.testing.assert_allclose(fresh.aged(3).conductances, np.stack(fresh.conductances) / 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Hardware(device=DEVICE, age=30), "age = 30.0 s was not measured"),
        (lambda: xs.Hardware(device=DEVICE, effects=[xs.FiniteStates(4)]), "FiniteStates cannot"),
        (lambda: xs.Hardware(device=DEVICE, effects=[xs.Retention(400)]), "Retention cannot"),
        (lambda: xs.Hardware(device=DEVICE, effects=[xs.DeviceSpread(0.1)]), "DeviceSpread cannot"),
        (lambda: xs.Hardware(device=FOLLOWED, age=101), "data up to 100 s"),
        (lambda: xs.Hardware(device=FOLLOWED, effects=[xs.Drift(0.1)]), "Drift cannot"),
        (lambda: FOLLOWED.replace(times=[0, 10]), "a factor for each of the 2 times"),
        (lambda: FOLLOWED.replace(times=[0, 10, 5]), "rise from 0"),
        (lambda: FOLLOWED.replace(times=None), "go together"),
        (lambda: DEVICE.replace(age=None), "go together"),
        (lambda: DEVICE.replace(aged=[[1e-6]]), "3 levels, but aged has 1"),
        (lambda: xs.MeasuredLevels([[1e-6], [1e-6]]), "differ"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def read(folder, text, decimal=None, **options):
    (folder / "cells.csv").write_text(text, encoding="utf-8")
    return measured.read_levels(measured.read_table(folder / "cells.csv", decimal=decimal), **options)


def lines(values, form="{}"):
    return "".join(form.format(*np.atleast_1d(value)) + "\n" for value in values)


LONG = [(level, g) for level, cells in enumerate(MICRO) for g in cells]
DIAGONAL = [MICRO[(i + i // 3) % 3, i // 3] for i in range(12)]
CYCLE = {"layout": "cycle", "levels": 3, "unit": "uS"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Level,G (uS)\n" + lines(LONG, "{},{}"), {}),
        ("state,time (s),Resistance [k\u03a9]\n" + lines([(at, 1e3 / g) for at, g in LONG], "L{},1,{}"), {}),
        ("Target (uS),Conductance (uS)\n" + lines(LONG, "{},{}"), {}),
        ("a,b\n" + lines(LONG, "{:.0f},{:.0f}"), {"level_column": "a", "unit": "uS"}),
        (lines(MICRO.T.ravel()), CYCLE),
        (lines(1 / MICRO.ravel()), {"layout": "blocks", "levels": 3, "unit": "Mohm"}),
        (lines(DIAGONAL), {"layout": "diagonal", "levels": 3, "row_length": 3, "unit": "uS"}),
        ("low (uS),middle (uS),high (uS)\n" + lines(MICRO.T, "{},{},{}"), {"layout": "columns"}),
        (lines(MICRO.T, "{},{},{}"), {"layout": "columns", "unit": "uS"}),
        ("Level 1 (uS),Level 2 (uS),Level 3 (uS)\n" + lines(MICRO.T, "{},{},{}"), {}),
        ("Level,I (uA)\n" + lines([(at, -0.2 * g) for at, g in LONG], "{},{}"), {"v_read": -0.2}),
        ("Level,V (mV),I (uA)\n" + lines([(at, 100 * (at + 1), g * (at + 1) / 10) for at, g in LONG], "{},{},{}"), {}),
        ("Time (s),Level,G (uS)\n" + lines([(n, *cell) for n, cell in enumerate(LONG)], "{},{},{}"), {}),
        ("Cells,12\nLevel,G (uS)\n" + lines(LONG, "L{},{}"), {}),
    ],
)
def test_every_layout_gives_the_same_device(text, options, tmp_path):
    np.testing.assert_allclose(measured.device_from(read(tmp_path, text, **options)).fresh, 1e-6 * MICRO)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (lines(MICRO.ravel()), {}, "`layout`"),
        (lines(MICRO.ravel()), CYCLE | {"unit": None}, "`unit`"),
        (lines(MICRO.ravel()), CYCLE | {"unit": "mohm"}, "`unit` must be"),
        (lines(MICRO.ravel()), CYCLE | {"unit": "S"}, "line 1.*Check the unit"),
        (lines(MICRO.ravel()), CYCLE, "within the levels"),
        (lines(MICRO.ravel()[1:]), CYCLE, "11 readings"),
        (lines(-MICRO.ravel()), CYCLE, "line 1"),
        (lines(MICRO.ravel()).replace(".", ","), CYCLE, "`decimal`"),
        (lines(MICRO.T, "{},{},{}"), {}, "(?s)`layout` columns.*`unit`"),
        ("Level,I (uA)\n" + lines(LONG, "{},{}"), {}, "`v_read`"),
        ("Level,G (uS)\n1,5\n1,6\n", {}, "only one level"),
        ("Level,G (uS)\n1,5\n,6\n2,7\n", {}, "line 3.*level is missing"),
        ("Level,G (uS)\nlow,5\nlow.,6\nLOW,5\nhigh,70\nhigh,71\n", {}, "'low.' has one reading"),
        ("Cell,Level,G (uS)\n1,a,\n2,a,6\n3,b,70\n4,b,71\n", {}, "line 2.*empty cell"),
        ("NaN\n" + lines(MICRO.T.ravel()[1:]), CYCLE, "line 1.*NaN"),
        ("Level,G (uS)\n1,5\n2,7\n", {}, "several readings"),
    ],
)
def test_unclear_files_name_the_cause(text, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        measured.device_from(read(tmp_path, text, **options))


def test_cells_are_paired_by_place_or_else_by_rank():
    def readings(*levels):
        return measured.Readings("file", {float(at): np.array(cells) / 64 for at, cells in enumerate(levels)})

    fresh = readings([2, 1], [30, 31])
    assert measured.device_from(fresh, readings([3, 4], [29, 28]), 1).aged[1] == (29 / 64, 28 / 64)
    ranked = measured.device_from(fresh, readings([5, 4, 3], [29, 28]), 1)
    assert (ranked.fresh[0], ranked.aged[1]) == ((1 / 64, 2 / 64), (28 / 64, 29 / 64))
    with pytest.raises(ValueError, match="same levels"):
        measured.device_from(fresh, readings([1], [2], [3]), 1)


@pytest.mark.parametrize(
    ("name", "levels"), [("relaxation", 32), ("readtest2bpc5", 4), ("readtest3bpc6", 8), ("readtest3bpc7", 8)]
)
def test_real_rram_becomes_a_device(name, levels, data_folder, tmp_path):
    options = {"layout": "diagonal", "levels": levels, "row_length": 32, "unit": "ohm"}
    paths = [data_folder / "memristor" / "radar-rram" / f"{name}-{when}bake.csv" for when in ("pre", "post")]
    device = measured.device_from(*(measured.read_levels(measured.read_table(path), **options) for path in paths), 1800)
    for path, cells in zip(paths, (device.fresh, device.aged), strict=True):
        g = 1 / np.loadtxt(path)
        i = np.arange(len(g))
        np.testing.assert_array_equal(np.sort(cells[-1]), np.sort(g[(i + i // 32) % levels == 0]))
    fresh = measured.device_from(read(tmp_path, paths[0].read_text(), **options))
    for how, change in RESAVINGS.items():
        decimal = "," if how.startswith("semicolons") else None  # one column has no semicolon to show it
        assert measured.device_from(read(tmp_path, change(paths[0].read_text()), decimal, **options)) == fresh
    with pytest.raises(ValueError, match="within the levels"):
        measured.device_from(read(tmp_path, paths[0].read_text(), layout="cycle", levels=levels, unit="ohm"))


def test_a_device_ages_along_its_cells_trace_to_any_time():
    fresh = programmed(FOLLOWED, [0.0, 1.0])
    before = fresh.conductances[0]
    after = fresh.aged(55).conductances[0]
    np.testing.assert_allclose(after[:, 0], np.where(before[:, 0] < 1.5e-5, 2e-5, 1.5e-5), rtol=1e-6)
    np.testing.assert_allclose(after[:, 1], 0.7e-4, rtol=1e-6)
    assert xs.Hardware.from_toml(fresh.hardware.to_toml()) == fresh.hardware


TIMES = 1, 10, 100
FADING = [
    (cell, level, t, g * (1 - t / 1000))
    for cell, (level, g) in enumerate([(0, 10), (0, 12), (1, 90), (1, 95)])
    for t in TIMES
]
BY_TIME = sorted(FADING, key=lambda row: row[2])


@pytest.mark.parametrize(
    "text",
    [
        "cell,level,time (s),G (uS)\n" + lines(FADING, "{},{},{},{}"),
        "cell,level,time (s),G (uS)\n" + lines(BY_TIME, "{},{},{},{}"),
        "level,time (s),G (uS)\n" + lines(FADING, "{1},{2},{3}"),
        "level,time (s),G (uS)\n" + lines(BY_TIME, "{1},{2},{3}"),
        "level,time (ms),G1 (uS),G2 (uS)\n"
        + lines(
            [(a[1], 1e3 * a[2], a[3], b[3]) for a, b in zip(BY_TIME[::2], BY_TIME[1::2], strict=True)], "{},{},{},{}"
        ),
    ],
)
def test_every_layout_of_retention_gives_the_same_device(text, tmp_path):
    device = measured.device_from(read(tmp_path, text))
    np.testing.assert_allclose(device.fresh, 0.999e-6 * np.array([[10, 12], [90, 95]]))
    assert device.times == (0, *TIMES)
    np.testing.assert_allclose(np.array(device.retention)[..., -1], 0.9 / 0.999)


def test_a_long_trace_is_thinned_and_a_level_without_one_is_named(tmp_path):
    seconds = np.arange(5000)
    for level, g in enumerate((10, 50, 90)):
        (tmp_path / f"cells{level}.csv").write_text("G (uS)\n" + lines(g + np.array([0, 1, -1])))
        trace = np.column_stack([seconds, g * (1 + seconds) ** -0.05])
        (tmp_path / f"trace{level}.csv").write_text("t (s),G (uS)\n" + lines(trace, "{},{}"))
    device = measured.device_from(measured.read_levels(measured.read_tables(tmp_path)))
    assert len(device.times) <= 121
    np.testing.assert_allclose(
        np.interp(seconds, device.times, device.retention[1][0]), (1 + seconds) ** -0.05, rtol=1e-3
    )
    (tmp_path / "trace1.csv").unlink()
    with pytest.raises(ValueError, match="starts near the level at 50 uS"):
        measured.device_from(measured.read_levels(measured.read_tables(tmp_path)))


def test_dead_cells_become_stuck_devices_that_hold_what_was_measured(tmp_path):
    cells = [*LONG, *LONG, (0, 0), (1, 0), (2, 0), (1, 900)]
    device = measured.device_from(read(tmp_path, "Level,G (uS)\n" + lines(cells, "{},{}")))
    np.testing.assert_allclose(device.means, 1e-6 * MICRO.mean(axis=1))
    array = programmed(device, [0.5], xs.StuckAt(off=0.1))
    held = np.stack(array.conductances)[np.stack(array.stuck)]
    values, counts = np.unique((1e6 * held).round(), return_counts=True)
    assert values.tolist() == [0, 5, 900]
    np.testing.assert_allclose(counts / 8000, [3 / 28, 0.1 * 24 / 28, 1 / 28], rtol=0.15)


def test_the_tail_of_a_wide_level_is_not_dead(rng):
    levels = {"off": 1e-6 * rng.lognormal(0, 1.5, 500), "on": rng.normal(2e-4, 1e-5, 500)}
    assert measured.device_from(measured.Readings("file", levels)).dead == ()


def test_a_skipped_reading_does_not_shift_the_pairs(tmp_path):
    text = "level,before (uS),after (uS)\na,1,NaN\na,2,3\na,4,5\nb,NaN,40\nb,50,41\nb,52,42\n"
    fresh, aged = (read(tmp_path, text, column=name, skip_bad=True) for name in ("before", "after"))
    device = measured.device_from(fresh, aged, 60)
    np.testing.assert_allclose([device.fresh, device.aged], 1e-6 * np.array([[[2, 4], [50, 52]], [[3, 5], [41, 42]]]))


def test_sorted_cells_are_no_pulse_curve(tmp_path, rng):
    cells = np.sort(rng.normal([[20], [40], [60]], 2, (3, 50))).ravel()
    assert len(read(tmp_path, lines(cells), layout="blocks", levels=3, unit="uS").levels) == 3


def test_a_real_array_imports_with_its_retention(data_folder):
    tables = measured.read_tables(data_folder / "daffodil" / "levels")
    result = measured.import_levels(measured.read_levels(tables, unit="uS", time=1, column=2, time_unit="s"))
    assert len(result.device.dead) == 32
    assert result.device.times[-1] == 119
    for level, (trace,) in enumerate(result.device.retention):
        cells, followed = (np.loadtxt(tables[at].path) for at in (level, level + 4))
        np.testing.assert_allclose(result.device.fresh[level], 1e-6 * cells[cells > 0])
        np.testing.assert_allclose(trace, followed[:, 1] / followed[0, 1])
