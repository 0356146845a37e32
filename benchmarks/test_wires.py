"""Exact wires on 128 x 128 with 1,000 vectors. Set BADCROSSBAR_PYTHON to the peer's interpreter to compare."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import crossbar_sim as xs

WIRES = xs.Wires(1.0, 2.5)
RANDOM = np.random.default_rng(0)
CONDUCTANCE = RANDOM.uniform(1e-6, 1e-4, (128, 128))
VOLTS = RANDOM.uniform(0, 0.3, (1000, 128))
WEIGHTS, X = RANDOM.normal(size=(128, 128)).astype(np.float32), VOLTS.astype(np.float32)


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    if "BADCROSSBAR_PYTHON" not in os.environ:
        return None
    problem = tmp_path_factory.mktemp("wires") / "problem.npz"
    np.savez(problem, conductance=CONDUCTANCE, volts=VOLTS, row=WIRES.row, column=WIRES.column)
    command = [os.environ["BADCROSSBAR_PYTHON"], Path(__file__).parent / "peers" / "badcrossbar_peer.py", problem]
    keep_memory = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_MAX_": "0"}  # gives the peer its best
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | keep_memory).stdout)


def timed(benchmark, peer, function):
    function()  # compiles
    result = benchmark(function)
    if peer and benchmark.stats:
        benchmark.extra_info["times the peer"] = ratio = peer["seconds"] / benchmark.stats["median"]
        print(f"\n{benchmark.name}: {ratio:.1f} times badcrossbar's speed, which took {peer['seconds']:.3f} s")
    return result


def test_one_tile(benchmark, peer):
    currents = timed(benchmark, peer, lambda: VOLTS @ WIRES.transfer(CONDUCTANCE))
    assert (currents < VOLTS @ CONDUCTANCE).all()


def test_agreement_with_badcrossbar(peer):
    if peer is None:
        pytest.skip("set BADCROSSBAR_PYTHON")
    difference = np.abs(VOLTS @ WIRES.transfer(CONDUCTANCE) / peer["currents"] - 1).max()
    print(f"\nLargest relative difference from badcrossbar: {difference:.1e}")
    assert difference < 1e-9


def test_calibrate_program_and_read_a_pair_of_tiles(benchmark, peer):
    hardware = xs.Hardware(device=xs.GenericDevice(), effects=[xs.Variation(0.05), WIRES])
    y = timed(benchmark, peer, lambda: xs.Crossbar(WEIGHTS, hardware, calibration=X)(X))
    assert np.corrcoef(y.ravel(), (X @ WEIGHTS).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("effects", [[], [WIRES]], ids=["without wires", "with wires"])
def test_read(benchmark, effects):
    array = xs.Crossbar(WEIGHTS, xs.Hardware(device=xs.GenericDevice(), effects=effects), calibration=X)
    assert timed(benchmark, None, lambda: array(X)).shape == (1000, 128)
