"""The cell array, beside the same steps in torch. ``peers/celnn_peer.py`` times the peer on this workload."""

import numpy as np
import pytest
from skimage import data

import crossbar_sim as xs
from crossbar_sim import cellular

SIZE, STEPS, STEP = 512, 100, 0.1

_rng = np.random.default_rng(0)
IMAGE = _rng.uniform(-1, 1, (SIZE, SIZE)).astype(np.float32)
TEMPLATE = cellular.Template(*_rng.normal(0, 0.3, (2, 3, 3)), 0.1)


def in_numba(size=SIZE, steps=STEPS, **options):
    return cellular.run(TEMPLATE, IMAGE[:size, :size], duration=steps * STEP, step=STEP, **options).output


def in_torch(taps):
    """Standard cells, with no memristor, by either of the obvious ways: "conv2d" or "slices"."""
    import torch
    from torch.nn import functional

    def correlate(values, weights, total):
        padded = functional.pad(values, (1, 1, 1, 1), value=-1.0)
        if taps == "conv2d":
            kernel = torch.tensor(weights, dtype=torch.float32)
            return functional.conv2d(padded[None, None], kernel[None, None])[0, 0].add_(total)
        total = total.clone()
        for (i, j), weight in np.ndenumerate(weights):
            total.add_(padded[i : i + SIZE, j : j + SIZE], alpha=weight)
        return total

    x, feedback = torch.zeros(SIZE, SIZE), TEMPLATE.a
    drive = correlate(torch.from_numpy(IMAGE), TEMPLATE.b, x + TEMPLATE.bias)
    for _ in range(STEPS):
        x.lerp_(correlate(x.clamp(-1, 1), feedback, drive), STEP / (1 + STEP))
    return x.clamp(-1, 1).numpy()


@pytest.mark.benchmark(group="cell array, 100 steps", warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("size", [16, 64, SIZE])
def test_cell_array(benchmark, size):
    assert benchmark(in_numba, size).shape == (size, size)


@pytest.mark.benchmark(group="cell array, 100 steps", warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("taps", ["conv2d", "slices"])
def test_cell_array_in_torch(benchmark, taps):
    np.testing.assert_allclose(benchmark(in_torch, taps), in_numba(cell=cellular.Cell.standard()), atol=1e-3)


@pytest.mark.benchmark(group="swarm of 20 templates on 20 images of 107x160, 16 steps")
def test_swarm(benchmark):
    rng = np.random.default_rng(0)
    templates, images = rng.normal(0, 0.3, (20, 19)), rng.uniform(-1, 1, (20, 107, 160)).astype(np.float32)
    assert benchmark(cellular.run_swarm, templates, images, duration=4, step=0.25).state.shape == (20, *images.shape)


@pytest.mark.benchmark(group="cell array on 8-bit pairs, 10 steps", warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("per_cell", [False, True], ids=["shared", "per cell"])
@pytest.mark.parametrize("size", [64, SIZE])
def test_hardware_mode(benchmark, size, per_cell):
    hardware = xs.Hardware(effects=[xs.Variation(0.05), xs.ReadNoise(0.01)])
    output = benchmark(in_numba, size, 10, hardware=hardware, per_cell=per_cell)
    assert 0 < np.abs(output - in_numba(size, 10)).mean() < 0.05


@pytest.mark.benchmark(group="a network on a photograph of 481x321", warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("name", ["edges", "segment", "default recipe for edges"])
def test_network(benchmark, name):
    photograph = data.astronaut()[:321, :481]
    if name in ("edges", "segment"):
        network = cellular.Network.shipped(name)
    else:  # the time does not depend on the weights, and the shipped banks have the same shape
        recipe = cellular.Recipe.default("edges")
        network = cellular.Network(cellular.Network.shipped("segment").templates[: recipe.layers], recipe.layout)
    assert benchmark(network, photograph).shape == (321, 481)
