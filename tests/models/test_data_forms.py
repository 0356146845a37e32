"""Calibration sees just the data that the model will, in whatever form it comes."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, TensorDataset

import crossbar_sim as xs
from crossbar_sim import models


def assert_calibrates(model, data, *arguments):
    """``data`` gives the chip that the plain ``arguments`` do, and that is close to float."""
    chip = xs.convert(model, calibration=data)
    with torch.no_grad():
        found, wanted = (tree_leaves(net(*copy.deepcopy(arguments)))[0] for net in (chip, model.eval()))
    assert (found - wanted).norm() < 0.025 * wanted.norm()
    return chip


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 4), nn.Linear(3, 4)

    def forward(self, a, b):
        return self.first(a) + self.second(b)


class Optional(Pair):
    def forward(self, a, b=None):
        return self.first(a if b is None else 10 * a + b)


class Flagged(Pair):
    def forward(self, a, features=False):
        return a if features else self.first(a)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, images, targets=None):
        assert all(image.ndim == 3 for image in images)
        return torch.stack([self.conv(image).amax((1, 2)) for image in images])


@pytest.fixture
def a():
    return torch.randn(30, 6)


@pytest.fixture
def b():
    return torch.randn(30, 3)


@pytest.fixture
def labels():
    return torch.arange(30) % 4


def test_a_tuple_keeps_its_optional_arguments():
    x, h = torch.randn(2, 30, 6), 5 * torch.randn(1, 30, 8)
    for data in (x, h), [(x, h)]:
        assert_calibrates(nn.GRU(6, 8), data, x, h)
    state = 5 * torch.randn(30, 8), torch.randn(30, 8)
    assert_calibrates(nn.LSTMCell(6, 8), (x[0], state), x[0], state)


def test_an_argument_that_does_not_fit_is_not_dropped():
    with pytest.raises(ValueError, match="starting state"):
        xs.convert(nn.GRU(6, 8), calibration=(torch.randn(2, 30, 6), torch.randn(1, 30, 9)))


@pytest.mark.filterwarnings("ignore:.*no GPUs")
@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel])
def test_several_inputs_with_and_without_labels(wrap, a, b, labels):
    model = wrap(Pair())
    nested = DataLoader([((one, other), label) for one, other, label in zip(a, b, labels, strict=True)], 10)
    flat = DataLoader(TensorDataset(a, b, labels), 30)
    for data in (a, b), [a, b], ((a, b), labels), nested, flat, next(iter(flat)), {"a": a, "b": b, "y": labels}:
        assert_calibrates(model, data, a, b)
    truth = model(a, b).argmax(1)
    for data in ((a, b), truth), (a, b, truth), [a, b, truth], {"a": a, "b": b, "labels": truth}:
        assert models.accuracy(model, data) == 1
        assert models.costs(xs.convert(model, calibration=data), data)["reads"].tolist() == [1, 1, 0]
        assert models.accuracy(models.retrain(xs.convert(model, calibration=data), data), data) > 0.8


@pytest.mark.filterwarnings("ignore::crossbar_sim.models.DigitalWarning")
@pytest.mark.parametrize("kind", [Optional, Flagged])
def test_labels_do_not_fill_an_optional_argument(kind, a, labels):
    for data in (a, labels), [a, labels], DataLoader(TensorDataset(a, labels), 10):
        assert_calibrates(kind(), data, a)


def test_a_detectors_list_of_images():
    images = [torch.rand(3, 8, 8), torch.rand(3, 6, 9)]
    targets = [{"boxes": torch.ones(1, 4)}] * 2
    for data in images, (images,), [images], [(images, targets)], [(tuple(images), tuple(targets))]:
        assert_calibrates(Detector(), data, images)
    assert_calibrates(Detector(), images[:1] * 2, images[:1])


@pytest.mark.parametrize("targets", [100 * torch.arange(6), 100 * torch.rand(6), 100 * torch.rand(6, 2)])
def test_the_labels_of_a_loaders_batch_are_not_taken_for_inputs(targets, a):
    assert_calibrates(nn.Linear(6, 2), next(iter(DataLoader(TensorDataset(a[:6], targets), 6))), a[:6])


def test_what_is_truly_ambiguous_is_refused_with_advice(a):
    with pytest.raises(ValueError, match=r"may be batches, or inputs and labels\. Give one batch as a tuple"):
        xs.convert(nn.Linear(6, 6), calibration=[a, 100 * a])
    with pytest.raises(ValueError, match=r"may be labels, or the argument 'b'\. Give one batch as a tuple"):
        xs.convert(Optional(), calibration=DataLoader(TensorDataset(a, a), 10))
    assert_calibrates(nn.Linear(6, 6), [(a,), (100 * a,)], 100 * a)
    assert_calibrates(nn.Linear(6, 6), [a[:15], a[15:]], a)


def test_data_without_labels_says_so(a):
    with pytest.raises(ValueError, match=r'a mapping with "labels", got the keys \[.input.\]'):
        models.accuracy(nn.Linear(6, 6), {"input": a})


class Scales(nn.Linear):
    def forward(self, x):
        x /= 255
        return super().forward(x)


def test_a_model_that_changes_its_input(a, labels):
    before = a.clone()
    chip = assert_calibrates(Scales(6, 4, bias=False), a, a)
    for function in models.report, models.retune, models.recalibrate, models.costs:
        function(chip, a)
    models.accuracy(chip, (a, labels))
    assert torch.equal(a, before)


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(6, 4)
        self.register_buffer("total", torch.zeros(30, 4))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.total += self.fc(x)
        return self.total * self.calls


def test_a_model_that_keeps_a_state_starts_where_it_was(a):
    chip = assert_calibrates(Accumulates(), a, a)
    before = chip.total.clone()
    for function in models.report, models.retune, models.recalibrate, models.costs:
        function(chip, a)
    models.sensitivity(chip, lambda twin: twin(a).sum())
    assert (chip.calls, torch.equal(chip.total, before)) == (1, True)


def test_two_samples_cannot_fit_a_wild_gain():
    gains = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        weights, x = rng.normal(size=(20, 1)), rng.normal(size=20) + 0.01 * rng.normal(size=(2, 20))
        array = xs.Crossbar(weights, xs.Hardware(effects=[xs.ReadNoise(0.01)]), calibration=x)
        if abs(x[0] @ weights) > 1:
            gains += [array.calibration.gain, array.retune(x, per_column=True).correction[0, 0]]
    assert 0.8 < min(gains) < max(gains) < 1.2


def test_a_forward_whose_annotations_cannot_be_evaluated():
    class Typed(nn.Linear):
        def forward(self, x: OnlyForTypeCheckers) -> torch.Tensor:  # noqa: F821
            return super().forward(x)

    x = torch.randn(20, 3)
    assert xs.convert(nn.Sequential(Typed(3, 2)), calibration=x)(x).shape == (20, 2)
    assert xs.convert(Typed(3, 2), calibration={"x": x})(x).shape == (20, 2)
