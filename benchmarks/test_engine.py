"""Reading, programming, calibration, storage, training and start-up."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import crossbar_sim as xs
from benchmarks import workloads

RANDOM = np.random.default_rng(0)
WEIGHTS, X = RANDOM.standard_normal((2, 1024, 1024), np.float32)
DEVICE = xs.VTEAM.preset("pt-hf-ti")
DESIGNS = {
    "default": workloads.HARDWARE,
    "read noise": workloads.NOISY,
    "ideal": xs.Hardware.ideal(),
    "12 bits": xs.Hardware(dac_bits=12, adc_bits=12),
    "32-row tiles": xs.Hardware(tile=(32, 32)),
    "2 slices": xs.Hardware(slices=2, slice_bits=4),
    "bit-serial": xs.Hardware(bit_serial=True),
    "offset": xs.Hardware(mapping="offset"),
    "digital subtraction": xs.Hardware(subtraction="digital"),
    "nonlinear": xs.Hardware(effects=[xs.Nonlinearity(0.5)]),
    "telegraph": xs.Hardware(effects=[xs.Telegraph(0.02, 0.1, filled=1e4, empty=1e4)]),
}

pytestmark = pytest.mark.benchmark(warmup=True, warmup_iterations=2, max_time=0.5, min_rounds=3)


@pytest.mark.parametrize("batch", [1, 1024])
@pytest.mark.parametrize("design", [*DESIGNS, "NumPy float32"])
def test_read(benchmark, design, batch):
    benchmark.group = f"1024x1024, batch {batch}"
    array = xs.Crossbar(WEIGHTS, DESIGNS[design], calibration=X) if design in DESIGNS else lambda x: x @ WEIGHTS
    assert np.corrcoef(benchmark(array, X[:batch])[0], X[0] @ WEIGHTS)[0, 1] > 0.9


@pytest.mark.parametrize("name", ["lenet", "resnet18"])
@pytest.mark.parametrize("side", ["chip", "float"])
def test_network(benchmark, name, side):
    benchmark.group, workload = name, workloads.WORKLOADS[name]()
    assert benchmark(workload.run, workload.chip() if side == "chip" else workload.model)[0].isfinite().all()


@pytest.mark.parametrize("calibrating", [False, True])
def test_convert_resnet18(benchmark, calibrating):
    benchmark.group, workload = "convert ResNet-18", workloads.resnet()
    ranges = {name: array.calibration for name, array in xs.models.crossbars(workload.chip()).items()}
    chip = benchmark(xs.convert, workload.model, workload.hardware, calibration=workload.x if calibrating else ranges)
    assert len(xs.models.crossbars(chip)) == 21


@pytest.mark.parametrize("side", ["chip", "float"])
def test_training_step(benchmark, side):
    benchmark.group, (model, x, calibration, *_) = "LeNet training step, batch 64", workloads.lenet()
    effects = [xs.StuckAt(0.01, 0.01), xs.FiniteStates(16), xs.Variation(0.05), xs.ReadNoise(0.01)]
    if side == "chip":
        model = xs.models.redraw_in_training(xs.convert(model, xs.Hardware(effects=effects), calibration=calibration))
    optimiser = torch.optim.SGD(model.train().parameters(), 1e-4, 0.9)

    def step():
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x[:64]), torch.arange(64) % 10)
        loss.backward()
        optimiser.step()
        return loss

    assert benchmark(step).isfinite()


def test_write_verify(benchmark):
    benchmark.group, targets = "write-verify, a million devices", RANDOM.uniform(DEVICE.g_off, DEVICE.g_on, 10**6)
    assert benchmark(xs.WriteVerify(k_spread=0.1, pulse_noise=0.05).program, DEVICE, targets).converged.mean() > 0.999


@pytest.mark.parametrize("every", [1, 1000], ids=["every step recorded", "last step recorded"])
@pytest.mark.parametrize("devices", [1, 10_000], ids=["one waveform", "a waveform each"])
def test_vteam(benchmark, devices, every):
    benchmark.group = "VTEAM, ten million device steps"
    volts = np.sin(np.linspace(0, 20, 1000))[:, None] * RANDOM.uniform(0.8, 1, devices)
    assert benchmark(DEVICE.simulate, volts, 1e-12, state=RANDOM.random(10_000), every=every).state.std() > 0


def test_save_and_load(benchmark, tmp_path):
    array = xs.Crossbar(WEIGHTS, workloads.NOISY, calibration=X)
    loaded = benchmark(lambda: array.save(tmp_path / "array") or xs.Crossbar.load(tmp_path / "array"))
    assert loaded.devices == array.devices


def test_combine(benchmark):
    probabilities = RANDOM.dirichlet(np.ones(10), (5, 10_000))
    assert benchmark(xs.ensembles.combine, "gem", probabilities, np.linspace(0.8, 0.9, 5)).shape == (10_000,)


FIRST_RESULT = "import crossbar_sim as xs; xs.Crossbar([[1, 2]], calibration=[[1], [3]])([2])"


@pytest.mark.parametrize(
    "arguments",
    [["-c", "import crossbar_sim"], ["-m", "crossbar_sim", "--help"], ["-c", FIRST_RESULT]],
    ids=["import", "help", "first result"],
)
def test_start_up(benchmark, arguments):
    benchmark.group = "a new process"
    assert benchmark(subprocess.run, [sys.executable, *arguments], capture_output=True).returncode == 0


def test_first_result_without_the_compile_cache(benchmark, monkeypatch, tmp_path):
    benchmark.group = "a new process"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert benchmark.pedantic(subprocess.run, [[sys.executable, "-c", FIRST_RESULT]]).returncode == 0
