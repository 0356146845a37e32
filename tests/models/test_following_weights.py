"""However a chip's weights change, and wherever it is copied, its crossbars hold those weights."""

import copy
import io
import pickle

import pytest
import safetensors.torch
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from torch import nn
from torch.nn.utils import parametrize

import crossbar_sim as xs
from crossbar_sim import models
from tests.models.test_layers import Standardised

IDEAL = xs.Hardware.ideal()


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc, self.matrix = nn.Conv1d(4, 4, 2), nn.Linear(4, 4), nn.Parameter(torch.eye(4))

    def forward(self, x):
        return self.fc(self.conv(x).tanh()) @ self.matrix


X = torch.randn(3, 4, 5, generator=torch.Generator().manual_seed(0))
NAMES = st.sampled_from([name for name, _ in Mixed().named_parameters()])


@torch.no_grad()
def assert_equals_its_weights(chip):
    model = Mixed()
    for name, parameter in chip.named_parameters():
        model.get_parameter(name).copy_(parameter)
    torch.testing.assert_close(chip(X), model(X), rtol=1e-4, atol=1e-4)


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.chip = xs.convert(Mixed(), IDEAL)
        self.earlier = self.chip
        self.aliases = []

    @rule(name=NAMES, through=st.sampled_from(["no_grad", "data", "detach", "state_dict"]))
    def flip(self, name, through):
        parameter = self.chip.get_parameter(name)
        alias = {"no_grad": parameter, "data": parameter.data, "detach": parameter.detach()}.get(through)
        with torch.no_grad():
            (self.chip.state_dict()[name] if alias is None else alias).copy_(parameter.flip(0))

    @rule(name=NAMES, numpy=st.booleans())
    def keep_an_alias(self, name, numpy):
        data = self.chip.get_parameter(name).data
        self.aliases.append(data.numpy() if numpy else data)

    @rule()
    def write_through_old_aliases(self):
        for alias in self.aliases:
            alias *= -0.9

    @rule(name=NAMES, whole=st.booleans())
    def replace(self, name, whole):
        new = torch.randn_like(self.chip.get_parameter(name))
        module, _, key = name.rpartition(".")
        if whole:
            setattr(self.chip.get_submodule(module), key, nn.Parameter(new))
        else:
            self.chip.get_parameter(name).data = new

    @rule(kind=st.sampled_from([torch.optim.SGD, torch.optim.Adam]), mode=st.sampled_from(["fused", "foreach"]))
    def step(self, kind, mode):
        self.chip.zero_grad()
        self.chip(X).tanh().mean().backward()
        with torch.no_grad():
            self.chip(X)
        kind(self.chip.parameters(), 0.1, **{mode: True}).step()

    @rule(how=st.sampled_from([copy.deepcopy, models.reprogram, lambda chip: pickle.loads(pickle.dumps(chip))]))
    def copy(self, how):
        self.earlier, self.chip = self.chip, how(self.chip)

    @rule(assign=st.booleans())
    def save_and_load(self, assign):
        state = safetensors.torch.load(safetensors.torch.save(self.chip.state_dict()))
        self.earlier, self.chip = self.chip, xs.convert(Mixed(), IDEAL)
        self.chip.load_state_dict(state, assign=assign)

    @rule()
    def load_float_weights(self):
        torch.save(self.chip, io.BytesIO())
        self.chip.load_state_dict(Mixed().state_dict(), strict=False)

    @rule()
    def change_type_and_back(self):
        self.chip.double().float()

    @invariant()
    def equals_its_weights(self):
        assert_equals_its_weights(self.chip)
        assert_equals_its_weights(self.earlier)


TestEditing = Editing.TestCase
TestEditing.settings = settings(max_examples=25, stateful_step_count=15)


def test_an_unchanged_layer_is_neither_compared_nor_copied(monkeypatch):
    chip = xs.convert(Mixed(), IDEAL)
    chip(X)
    monkeypatch.delattr("crossbar_sim.models.arrays.Weights")
    chip(X).sum().backward()
    assert_equals_its_weights(chip)


@pytest.mark.parametrize("make", [lambda: nn.ConvTranspose2d(4, 6, 3, groups=2), lambda: Standardised(4, 6, 3), Mixed])
def test_every_matrix_is_clipped(make):
    chip = xs.convert(make(), IDEAL)
    chip(X if make is Mixed else torch.randn(1, 4, 5, 5))
    matrices = [parameter for parameter in chip.parameters() if parameter.ndim > 1]
    for matrix in matrices:
        matrix.data.view(-1)[0] = 100
    models.clip_weights(chip, 1.5)
    assert max(matrix.max() for matrix in matrices) < 50


@pytest.mark.parametrize("make", [lambda: nn.Conv2d(4, 6, 3), lambda: Standardised(4, 6, 3)])
def test_a_parametrisation_can_be_removed_from_one_chip(make):
    model, x = nn.utils.parametrizations.weight_norm(make()), torch.randn(2, 4, 5, 5)
    chip = xs.convert(model, xs.Hardware(effects=[xs.Variation(0.1)]), calibration=x)
    twin, wanted = models.reprogram(chip), chip(x)
    parametrize.remove_parametrizations(chip, "weight")
    assert parametrize.is_parametrized(model)
    for one in chip, twin, copy.deepcopy(chip):
        assert torch.equal(one(x), wanted)
