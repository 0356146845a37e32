import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import crossbar_sim as xs
from crossbar_sim.reading import routes

DEVICE = xs.GenericDevice(r_on=1e3, r_off=1e5)


def ngspice(tile, folder, volts=None):
    if not shutil.which("ngspice"):
        pytest.skip("ngspice is not installed")
    tile.save_netlist(folder / "tile.cir", volts)
    run = subprocess.run(["ngspice", "-b", "tile.cir"], cwd=folder, capture_output=True, text=True, check=True)
    return np.array(re.findall(r"^i\(vout\d+\) = (\S+)", run.stdout, re.MULTILINE), float)


def programmed(shape, *effects, **fields):
    weights = np.random.default_rng(0).uniform(-1, 1, shape)
    return xs.Crossbar(weights, xs.Hardware.ideal(scaling="matrix", **{"device": DEVICE, "effects": effects} | fields))


@pytest.mark.parametrize(
    ("shape", "wires"),
    [
        ((3, 5), xs.Wires(1, 20)),
        ((5, 3), xs.Wires(1, 20, driver=150, sense=40)),
        ((40, 23), xs.Wires(2.5, 0.7, driver=10, sense=33)),
        ((4, 7), xs.Wires(0, 5, driver=100)),
        ((4, 7), xs.Wires(5, 0)),
        ((1, 1), xs.Wires(0, 0)),
    ],
)
def test_tiles_match_ngspice(shape, wires, tmp_path):
    volts = np.random.default_rng(1).uniform(-0.1, 0.3, shape[0])
    for tile in xs.export.tiles(programmed(shape, wires, xs.Variation(0.1))):
        np.testing.assert_allclose(tile.currents(volts), ngspice(tile, tmp_path, volts), rtol=1e-9)


def test_rows_and_columns_are_not_swapped(tmp_path):
    array, x = programmed((3, 5), xs.Wires(1, 20)), np.array([1.0, 0.4, 0.7])
    positive, negative = (ngspice(tile, tmp_path, 0.3 * x) for tile in xs.export.tiles(array))
    expected = (positive - negative) * np.abs(array.weights).max() / (0.3 * (DEVICE.g_on - DEVICE.g_off))
    assert np.abs(array(x) - expected).max() < 1e-6 * np.abs(expected).max()
    assert np.abs(programmed((3, 5), xs.Wires(20, 1))(x) - expected).max() > 1e-2


def test_open_devices_and_missing_wires_export(tmp_path):
    tile = xs.export.tiles(programmed((6, 4), device=xs.PCM()))[0]
    assert (tile.conductance == 0).any()
    np.testing.assert_allclose(ngspice(tile, tmp_path), 0.3 * tile.conductance.sum(axis=0), rtol=1e-9)
    assert not tile.voltage_drop().any()


def test_conductance_files_hold_every_device_exactly(tmp_path):
    array = programmed((7, 5), xs.Wires(1, 1), xs.Variation(0.1), tile=(4, 3))
    for name in "g.npy", "g.CSV":
        xs.export.save_conductances(array, tmp_path / name)
    np.testing.assert_array_equal(np.load(tmp_path / "g.npy"), array.conductances)
    table, found = pd.read_csv(tmp_path / "g.CSV"), np.zeros((2, 7, 5), np.float32)
    found[table["plane"], table["input"], table["output"]] = table["conductance (S)"]
    np.testing.assert_array_equal(found, array.conductances)
    assert table.groupby("tile").size().tolist() == [12, 8, 9, 6] * 2
    with pytest.raises(ValueError, match=r"\.csv or \.npy"):
        xs.export.save_conductances(array, tmp_path / "g.txt")


@pytest.mark.parametrize(("fields", "planes"), [({"slice_bits": 2, "slices": 3}, 6), ({"mapping": "offset"}, 1)])
def test_every_plane_has_tiles_and_wires_of_its_own(fields, planes):
    array = programmed((6, 4), xs.Wires(3, 9), tile=(4, 4), **fields)
    wired = np.zeros((planes, 6, 4), np.float32)
    for tile in xs.export.tiles(array):
        wired[tile.plane, tile.rows, tile.columns] = tile.wires.transfer(tile.conductance)
    expected = routes.fractions(wired, array.hardware) * np.abs(array.weights).max()
    np.testing.assert_allclose(array(np.eye(6)), expected, atol=1e-6)


def test_nonlinear_devices_are_not_exported_as_resistors():
    hardware = xs.Hardware(effects=[xs.Nonlinearity(0.5)])
    with pytest.raises(ValueError, match="Nonlinearity cannot be exported"):
        xs.export.tiles(xs.Crossbar(np.eye(2), hardware, calibration=np.eye(2)))
