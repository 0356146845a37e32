"""Exact wires on 128 x 128 with 1,000 vectors."""

import numpy as np
import pytest

import crossbar_sim as xs

WIRES = xs.Wires(1.0, 2.5)
RANDOM = np.random.default_rng(0)
CONDUCTANCE = RANDOM.uniform(1e-6, 1e-4, (128, 128))
VOLTS = RANDOM.uniform(0, 0.3, (1000, 128))
WEIGHTS, X = RANDOM.normal(size=(128, 128)).astype(np.float32), VOLTS.astype(np.float32)


pytestmark = pytest.mark.benchmark(group="wires", warmup=True, warmup_iterations=1)


def save_problem(path):
    np.savez(path, conductance=CONDUCTANCE, volts=VOLTS, row=WIRES.row, column=WIRES.column)


def currents():
    return VOLTS @ WIRES.transfer(CONDUCTANCE)


def test_one_tile(benchmark):
    assert (benchmark(currents) < VOLTS @ CONDUCTANCE).all()


def test_calibrate_program_and_read_a_pair_of_tiles(benchmark):
    hardware = xs.Hardware(device=xs.GenericDevice(), effects=[xs.Variation(0.05), WIRES])
    y = benchmark(lambda: xs.Crossbar(WEIGHTS, hardware, calibration=X)(X))
    assert np.corrcoef(y.ravel(), (X @ WEIGHTS).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("effects", [[], [WIRES]], ids=["without wires", "with wires"])
def test_read(benchmark, effects):
    array = xs.Crossbar(WEIGHTS, xs.Hardware(device=xs.GenericDevice(), effects=effects), calibration=X)
    assert benchmark(array, X).shape == (1000, 128)
