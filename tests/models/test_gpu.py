"""The Triton read against the CPU's: on a GPU if there is one, and else under Triton's interpreter."""

import copy
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import crossbar_sim as xs
from crossbar_sim.models import processors, products
from crossbar_sim.models.processors import checked_device
from tests.core.test_architectures import designs

pytest.importorskip("triton")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
if not (INTERPRETED or torch.cuda.is_available()):
    pytest.skip("needs a GPU, or TRITON_INTERPRET=1", allow_module_level=True)

DEVICE = "cpu" if INTERPRETED else "cuda"
EFFECTS = [xs.Variation(0.05), xs.StuckAt(0.01, 0.01)]
few = settings(max_examples=15)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


@contextmanager
def triton():
    with mock.patch.object(products, "on_gpu", return_value=True):
        yield


@torch.no_grad()
def both(layer, x, hardware):
    chip = xs.convert(layer, hardware, calibration=x[:2] * 0.8)
    moved = copy.deepcopy(chip).to(DEVICE)
    with triton():
        found = moved(x.to(DEVICE))
    assert found.device.type == DEVICE
    return found.cpu(), chip(x), chip.crossbar


@st.composite
def layers(draw):
    torch.manual_seed(0)
    if draw(st.booleans()):
        inputs = draw(st.integers(1, 300))
        return nn.Linear(inputs, draw(st.integers(1, 70))), torch.randn(draw(st.integers(1, 140)), inputs)
    groups, pair = draw(st.integers(1, 3)), st.tuples(st.integers(1, 3), st.integers(1, 3))
    channels = groups * draw(st.sampled_from([1, 3, 16]))
    options = draw(pair), draw(pair), draw(pair), draw(pair), groups
    return nn.Conv2d(channels, groups * draw(st.sampled_from([1, 5, 20])), *options), torch.randn(2, channels, 7, 9)


@few
@given(layers(), st.sampled_from([33, 128, 200]), st.sampled_from([4, 8, 9]), st.sampled_from([4, 8, 11]))
def test_bit_for_bit_without_read_noise(case, rows, dac_bits, adc_bits):
    found, wanted, _ = both(*case, xs.Hardware(tile=(rows, 8), dac_bits=dac_bits, adc_bits=adc_bits, effects=EFFECTS))
    assert torch.equal(found, wanted)


@few
@given(designs, st.sampled_from([1, 2]))
def test_bit_for_bit_in_every_design(design, groups):
    torch.manual_seed(0)
    x = torch.randn(2, 6, 9) * torch.tensor([30, 1, 1, 1, 1, 1.0])[:, None]
    found, wanted, _ = both(nn.Conv1d(6, 10, 3, groups=groups), x, xs.Hardware(tile=(12, 8), dac_bits=4, **design))
    assert torch.equal(found, wanted)


@pytest.mark.parametrize("fields", [{}, {"error_feedback": True}, {"input_scaling": "per-vector"}])
def test_the_digital_helpers_of_the_mapping(fields):
    layer, x = nn.Linear(40, 70), torch.randn(200, 40)
    x[:, 3] += 50  # a channel that is centred
    layer.weight.data[:, 5] += 2  # and a row that all columns have in common
    chip = xs.convert(layer, xs.Hardware(tile=(32, 32), effects=EFFECTS, **fields), calibration=x)
    with triton():
        found = copy.deepcopy(chip).to(DEVICE)(x[:20].to(DEVICE)).cpu()
    torch.testing.assert_close(found, chip(x[:20]), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("adc_bits", [8, 14])
@pytest.mark.parametrize(
    "effects",
    [
        [xs.AdcMismatch(gain=0.05, offset=0.02), xs.AdcNonlinearity([0, 3, -1, 0])],
        [xs.OutputNoise(0.1), xs.InputAsymmetry(0.9)],
        [xs.OutputNoise(0.1), xs.ReadNoise(0.1), xs.Wires(0.1, 0.1, sense=2)],
    ],
)
def test_errors_of_the_periphery_and_noise_with_wires(effects, adc_bits):
    hardware = xs.Hardware(tile=(64, 64), adc_bits=adc_bits, effects=effects)
    found, wanted, _ = both(nn.Linear(100, 40), torch.rand(70, 100), hardware)
    assert (found - wanted).norm() < 2e-3 * wanted.norm()


@few
@given(layers(), st.sampled_from([8, 12]))
def test_within_one_code_for_each_tile_with_read_noise(case, dac_bits):
    hardware = xs.Hardware(dac_bits=dac_bits, effects=[xs.ReadNoise(0.2)], outlier_ratio=None, tune=False)
    found, wanted, array = both(*case, hardware)
    codes = (found - wanted).abs() / (array.calibration.adc_range / 127)
    assert codes.max() <= -(-len(array.weights) // 128) + 0.01
    assert (codes > 0.01).sum() <= 2 + 0.02 * codes.numel()


@few
@given(layers(), st.sampled_from([xs.Hardware.ideal(), xs.Hardware(adc_bits=24, effects=[xs.Nonlinearity(0.2)])]))
def test_the_float_version(case, hardware):
    found, wanted, _ = both(*case, hardware)
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5)


def test_converting_training_and_moving_back(model, x):
    hardware, results = xs.Hardware(effects=EFFECTS), []
    for device, kernel in (DEVICE, triton), ("cpu", torch.enable_grad):
        with kernel():
            chip = xs.convert(copy.deepcopy(model).to(device), hardware, calibration=x, fold_batchnorm=True)
            chip.train()(x[:2].to(device)).square().sum().backward()
            results.append(chip.conv.weight.grad.cpu())
            torch.optim.SGD(chip.parameters(), 1e-3).step()
            there = chip.eval()(x[:2].to(device)).cpu()
        torch.testing.assert_close(chip.cpu()(x[:2]), there)
    assert (results[0] - results[1]).norm() < 0.05 * results[1].norm()


def test_nan_is_refused_and_an_empty_batch_is_not():
    chip = xs.convert(nn.Linear(3, 2), calibration=torch.ones(1, 3)).to(DEVICE)
    with triton():
        assert chip(torch.ones(0, 3, device=DEVICE)).shape == (0, 2)
        with pytest.raises(ValueError, match=r"finite.*\(0, 1\)"):
            chip(torch.tensor([[1, np.nan, 1]], device=DEVICE))


def test_asking_for_a_device_that_is_not_there():
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        checked_device("cuda:99")
    with pytest.raises(ValueError, match="not on 'mps'"):
        checked_device("mps")


def test_an_old_card_falls_back_and_a_missing_compiler_is_named(monkeypatch):
    has_kernel = processors.has_kernel.__wrapped__
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla T4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(7, 5), (8, 6)].__getitem__)
    with pytest.warns(UserWarning, match=r"Tesla T4 has compute capability 7\.5.*read on the CPU"):
        assert not has_kernel(0)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match="needs a C compiler"):
        has_kernel(1)
