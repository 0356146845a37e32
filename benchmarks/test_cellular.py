"""The cell array, beside the same steps in torch. ``peers/celnn_peer.py`` times the peer on this workload."""

import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim import cellular

SIZE, STEPS, STEP = 512, 100, 0.1


@pytest.fixture(scope="module")
def workload():
    rng = np.random.default_rng(0)
    image = rng.uniform(-1, 1, (SIZE, SIZE)).astype(np.float32)
    return cellular.Template(*rng.normal(0, 0.3, (2, 3, 3)), 0.1), image


@pytest.mark.benchmark(group="cell array 512x512, 100 steps", warmup=True, warmup_iterations=1)
def test_cell_array(benchmark, workload):
    output = benchmark(lambda: cellular.run(*workload, duration=STEPS * STEP, step=STEP).output)
    assert output.shape == (SIZE, SIZE)


@pytest.mark.benchmark(group="cell array 512x512, 100 steps", warmup=True, warmup_iterations=1)
@pytest.mark.parametrize("taps", ["conv2d", "slices"])
def test_cell_array_in_torch(benchmark, workload, taps):
    """Standard cells, with no memristor, by both of the obvious ways."""
    import torch
    from torch.nn import functional

    template, image = workload

    def correlate(values, weights, total):
        padded = functional.pad(values, (1, 1, 1, 1), value=-1.0)
        if taps == "conv2d":
            kernel = torch.tensor(weights, dtype=torch.float32)
            return functional.conv2d(padded[None, None], kernel[None, None])[0, 0].add_(total)
        total = total.clone()
        for (i, j), weight in np.ndenumerate(weights):
            total.add_(padded[i : i + SIZE, j : j + SIZE], alpha=weight)
        return total

    def steps():
        x = torch.zeros(SIZE, SIZE)
        drive = correlate(torch.from_numpy(image), template.b, x + template.bias)
        for _ in range(STEPS):
            x.lerp_(correlate(x.clamp(-1, 1), template.a, drive), STEP / (1 + STEP))
        return x.clamp(-1, 1).numpy()

    expected = cellular.run(*workload, duration=STEPS * STEP, step=STEP, cell=cellular.Cell.standard()).output
    np.testing.assert_allclose(benchmark(steps), expected, atol=1e-3)


@pytest.mark.benchmark(group="swarm of 20 templates on 20 images of 107x160, 16 steps")
def test_swarm(benchmark):
    rng = np.random.default_rng(0)
    templates, images = rng.normal(0, 0.3, (20, 19)), rng.uniform(-1, 1, (20, 107, 160)).astype(np.float32)
    assert benchmark(cellular.run_swarm, templates, images, duration=4, step=0.25).state.shape == (20, *images.shape)


@pytest.mark.benchmark(group="cell array 512x512 on 8-bit pairs, 10 steps")
def test_hardware_mode(benchmark, workload):
    hardware = xs.Hardware(effects=[xs.Variation(0.05), xs.ReadNoise(0.01)])
    assert benchmark(cellular.run, *workload, duration=1, step=STEP, hardware=hardware).time == pytest.approx(1)
