"""What makes a chip fast, and what looks into it, never changes what a user's code means."""

import copy
import dataclasses
import io
import re
import sys
import threading
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import crossbar_sim as xs
from crossbar_sim import models

IDEAL = xs.Hardware.ideal()
NOISY = IDEAL.replace(effects=[xs.ReadNoise(0.1)])


class After(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.conv, self.use = nn.Conv2d(3, 4, 3), use

    def forward(self, x):
        return self.use(self.conv(x), self)


def write_through(view):
    def use(y, module):
        y = nn.functional.max_pool2d(y.relu_(), 2)
        earlier = y + 0
        view(y)[..., ::2] = 0
        return y + 2 * earlier

    return use


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "use",
    [
        write_through(lambda y: y.view(len(y), -1) if y.is_contiguous() else y),
        write_through(lambda y: y.reshape(len(y), -1)),
        write_through(lambda y: y.flatten(1)),
        write_through(lambda y: y.contiguous()),
        write_through(lambda y: y.permute(0, 2, 3, 1).reshape(-1)),
        lambda y, module: torch.tensor(torch.cat([y, y], 1).stride()),
        lambda y, module: y.as_strided((5,), (7,)),
        lambda y, module: module.conv.weight.view(4, -1).sum(1) + y.mean((0, 2, 3)),
    ],
)
def test_a_convolutions_output_has_torchs_layout(use, layout, gradients, x):
    model, x = After(use), x.contiguous(memory_format=layout)
    chip = xs.convert(model, IDEAL)
    with torch.set_grad_enabled(gradients):
        for _ in range(2):
            torch.testing.assert_close(chip(x), model(x), check_stride=True, rtol=1e-4, atol=1e-5)
    if gradients and model(x).requires_grad:
        found, wanted = (torch.autograd.grad(net(x).sin().sum(), net.conv.weight) for net in (chip, model))
        torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


@dataclasses.dataclass
class Features:
    maps: torch.Tensor


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_maps_that_escape_are_ordinary_tensors(mode, x):
    chip, seen = xs.convert(After(lambda y, module: Features(y.relu())), IDEAL), []
    chip.conv.register_forward_hook(lambda layer, inputs, y: seen.append(y))
    with mode():
        seen.append(chip(x).maps)
    for y in seen:
        assert (type(y), y.is_contiguous()) == (torch.Tensor, True)
        torch.save(copy.deepcopy(y.detach()), file := io.BytesIO())
        assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=True), y)


def test_a_frozen_convolution_before_one_that_learns(x):
    model = After(lambda y, module: y.mul_(module.gain).view(len(y), -1).square().sum())
    model.requires_grad_(False).gain = nn.Parameter(torch.randn(4, 1, 1))
    chip = xs.convert(model, IDEAL)
    torch.testing.assert_close(*(torch.autograd.grad(net(x), net.gain) for net in (chip, model)), rtol=1e-4, atol=0)


def normed(kind=nn.BatchNorm2d):
    model = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), kind(4), nn.ReLU()).eval()
    model[1].running_mean.normal_()
    model[1].running_var.uniform_(0.2, 2)
    return model


class Activated(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).tanh()


def hooked(index):
    model = normed()
    model[index].register_forward_hook(lambda module, inputs, y: y.abs())
    return model


def prehooked():
    model = normed()
    model[1].register_forward_pre_hook(lambda module, inputs: None)
    return model


@pytest.mark.parametrize("make", [lambda: hooked(0), lambda: hooked(1), prehooked, lambda: normed(Activated)])
def test_a_norm_that_does_more_is_not_folded(make, x):
    model = make()
    with pytest.warns(models.DigitalWarning, match=r"not folded: 1 \("):
        chip = xs.convert(model, IDEAL, calibration=x, fold_batchnorm=True)
    torch.testing.assert_close(chip(x), model(x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [nn.BatchNorm2d, torchvision.ops.FrozenBatchNorm2d])
def test_what_is_frozen_is_folded_and_stays_frozen(kind, x):
    model = normed(kind).requires_grad_(False)
    chip = xs.convert(model, IDEAL, calibration=x, fold_batchnorm=True)
    assert type(chip[1]) is nn.Identity
    assert not any(parameter.requires_grad for parameter in chip.parameters())
    torch.testing.assert_close(chip(x), model(x), rtol=1e-4, atol=1e-5)


def test_safetensors_takes_a_chips_state(model, x, tmp_path):
    chip = xs.convert(model, xs.Hardware(device="pcm"), calibration=x)
    safetensors.torch.save_file(chip.state_dict(), tmp_path / "chip")
    blank = xs.convert(model, IDEAL)
    blank.load_state_dict(safetensors.torch.load_file(tmp_path / "chip"))
    assert torch.equal(blank(x), chip(x))


def test_sensitivity_with_a_metric_that_retunes(model, x):
    chip = xs.convert(model, calibration=x, overrides={"head.2": xs.Hardware(effects=[xs.StuckAt(0.1, 0.1)])})
    table = models.sensitivity(chip, lambda twin: (models.retune(twin, x)(x) - model(x)).norm(), maximise=False)
    assert table.index[0] == "head.2"
    assert table["cost"].iloc[0] > 10 * table["cost"].iloc[1] > 0


def test_another_thread_reads_the_chip_while_it_is_retuned(model, x):
    chip, found = xs.convert(model, xs.Hardware(effects=[xs.StuckAt(0.1, 0.1)]), calibration=x), []

    class Batches:
        def __iter__(self):
            yield x
            thread = threading.Thread(target=lambda: found.append(chip(x)))
            thread.start()
            thread.join()

    models.retune(chip, Batches())
    assert torch.equal(found[0], chip(x))


class Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6))
        self.gru, self.matrix = nn.GRU(6, 6), nn.Parameter(torch.randn(6, 6))
        self.reentrant = None

    def segment(self, x):
        return self.gru(self.block(x) @ self.matrix)[0].sin()

    def forward(self, x):
        for _ in range(2):
            x = self.segment(x) if self.reentrant is None else checkpoint(self.segment, x, use_reentrant=self.reentrant)
        return x


@pytest.mark.parametrize("redraw", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_same_noise(reentrant, redraw):
    x = torch.randn(3, 2, 6, requires_grad=True)
    plain = xs.convert(Checkpointed(), NOISY.replace(effects=[xs.ReadNoise(0.1), xs.Variation(0.1)]), calibration=x)
    saving = copy.deepcopy(models.redraw_in_training(plain, redraw).train())
    saving.reentrant = reentrant
    for _ in range(2):  # the same input comes twice in a step, and again in the next
        for chip in plain, saving:
            chip.zero_grad()
            (chip(x) * chip(x).cos()).sum().backward()
        for ours, theirs in zip(saving.parameters(), plain.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_convolutions_and_norms_round_alike_in_both_passes(reentrant, x):
    def use(y, module):
        return checkpoint(module.block, y, use_reentrant=reentrant).sin()

    model = After(use)
    model.block = nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3))
    chip = xs.convert(model, NOISY).train()
    loss = chip(x).sum()
    reads = [array.reads for array in models.crossbars(chip).values()]
    loss.backward()
    assert [array.reads for array in models.crossbars(chip).values()] == reads


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("effect", [xs.ReadNoise(0.1), xs.Telegraph(0.5, 0.3, filled=3, empty=3)])
def test_a_sequences_noise_does_not_depend_on_its_batch(effect, gradients):
    hardware = IDEAL.replace(effects=[effect])
    chip = xs.convert(nn.LSTM(3, 5, 2, bidirectional=True), hardware)
    attention = xs.convert(nn.MultiheadAttention(3, 1), hardware)
    x, sequences = torch.randn(4, 7, 3), [torch.randn(length, 3) for length in (2, 5, 1, 4, 4)]

    def packed(net, part):
        return unpack_sequence(net(pack_sequence(part, enforce_sorted=False))[0])

    with torch.set_grad_enabled(gradients):
        twin = copy.deepcopy(chip)
        torch.testing.assert_close(torch.cat([twin(part)[0] for part in x.split(3, 1)], 1), chip(x)[0])
        torch.testing.assert_close(packed(twin, sequences[:2]) + packed(twin, sequences[2:]), packed(chip, sequences))
        twin = copy.deepcopy(attention)
        parts = [twin(part, part, part)[0] for part in x.split(3, 1)]
        torch.testing.assert_close(torch.cat(parts, 1), attention(x, x, x)[0])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_loader_workers_have_noise_of_their_own_that_torchs_seed_fixes():
    chip = xs.convert(nn.Linear(4, 4), NOISY).requires_grad_(False)
    chip(torch.ones(4))
    loader = DataLoader(
        torch.ones(2, 4),
        num_workers=2,
        collate_fn=lambda rows: chip(rows[0]),
        timeout=120,
        multiprocessing_context="fork",
    )
    torch.manual_seed(1)
    first, second = torch.stack(list(loader)), torch.stack(list(loader))
    assert len(torch.cat([first, second]).unique(dim=0)) == 4
    torch.manual_seed(1)
    assert torch.equal(torch.stack(list(loader)), first)


def test_a_million_reads_never_repeat_their_noise():
    y = xs.Crossbar(np.ones((1, 4)), NOISY)(np.ones((1_000_000, 1), np.float32))
    assert len(np.unique(y.view("V16"))) == len(y)


def test_inputs_far_beyond_the_range_warn_once_by_name(model, x):
    chip, lstm = (
        xs.convert(model, calibration=x),
        xs.convert(nn.RNN(3, 4, nonlinearity="relu"), calibration=x[0, :, :, 0].T),
    )
    with warnings.catch_warnings(action="error"):
        chip(1.3 * x)
    with pytest.warns(xs.ClippingWarning) as caught:
        [chip.conv(50 * x) for _ in range(2)]
    share = (50 * x.abs() > x.abs().max()).float().mean()
    assert len(caught) == 1
    assert float(re.match(r"layer 'conv': ([\d.]+)%", str(caught[0].message))[1]) == pytest.approx(100 * share, abs=1)
    with pytest.warns(xs.ClippingWarning, match="hh_l0"), torch.no_grad():
        lstm(x[0, :, :1, 0].T, 100 * torch.ones(1, 4))
    with pytest.warns(xs.ClippingWarning, match="^100% of the inputs lie beyond"):
        xs.Crossbar(np.eye(3), calibration=np.ones(3))(np.full(3, 1e30))
