import copy
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import crossbar_sim as xs
from crossbar_sim.models import crossbars

NOISY = xs.Hardware(effects=[xs.Variation(0.05), xs.StuckAt(0.01, 0.01)])

pytestmark = pytest.mark.filterwarnings("error::crossbar_sim.models.DigitalWarning")


def test_the_model_and_the_random_state_are_untouched(model, x):
    model.train()
    before, random = copy.deepcopy(model), torch.get_rng_state()
    loader = DataLoader(TensorDataset(x), 8, shuffle=True)
    chip = xs.convert(model, NOISY, calibration=loader, fold_batchnorm=True)
    assert (repr(model), model.training, chip.training) == (repr(before), True, False)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0, check_stride=True)
    assert not {p.data_ptr() for p in model.parameters()} & {p.data_ptr() for p in chip.parameters()}
    assert torch.equal(torch.get_rng_state(), random)


def test_a_chip_is_programmed_at_once_and_its_layers_differ(model, x):
    chip = xs.convert(model, NOISY, calibration=x)
    for array in crossbars(chip).values():
        assert np.not_equal(array.conductances, array.targets).mean() > 0.4
    assert (chip.head[2].crossbar.stuck != chip.head[4].crossbar.stuck).any()
    assert torch.equal(chip(x), xs.convert(model, NOISY, calibration=x)(x))
    assert not torch.equal(chip(x), xs.convert(model, NOISY, calibration=x, seed=1)(x))


def test_a_linear_layer_is_a_crossbar(x):
    layer, x = nn.Linear(192, 10), x.flatten(1)
    chip = xs.convert(layer, NOISY, calibration=x)
    weights, bias = layer.weight.T.detach(), layer.bias.detach()
    array = xs.Crossbar(weights, NOISY, calibration=x, bias=bias, seed=chip.crossbar.seed)
    np.testing.assert_array_equal(chip(x).detach(), array(x.numpy()))


def test_every_form_of_calibration_data_gives_the_same_ranges(model, x):
    labels, wanted = torch.zeros(len(x)), xs.convert(model, calibration=x)
    named = {name: array.calibration for name, array in crossbars(wanted).items()}
    for data in (
        x.double().numpy(),
        (x, labels),
        {"x": x, "labels": labels},
        list(x.split(7)),
        ({"x": part} for part in x.split(7)),
        TensorDataset(x, labels),
        DataLoader(TensorDataset(x, labels), 16, shuffle=True),
        named,
    ):
        for name, array in crossbars(xs.convert(model, calibration=data)).items():
            found, expected = (list(vars(one).values())[:4] for one in (array.calibration, named[name]))
            assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_a_chip_works_in_and_after_forked_loader_workers(model, x):
    forked = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    chip = xs.convert(model, NOISY, calibration=DataLoader(TensorDataset(x), 20, **forked)).requires_grad_(False)
    wanted = chip(x)
    (found,) = DataLoader(x, len(x), collate_fn=lambda rows: chip(torch.stack(rows)), **forked)
    torch.testing.assert_close(found, wanted)
    assert torch.equal(chip(x), wanted)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_outputs_keep_the_inputs_type(dtype, model, x):
    y = xs.convert(copy.deepcopy(model).to(dtype), calibration=x.to(dtype))(x.to(dtype))
    assert y.dtype == dtype
    assert (y - model(x)).norm() < 0.05 * model(x).norm()


def test_empty_batches_and_inference_mode(model, x):
    with torch.inference_mode():
        chip = xs.convert(model, NOISY, calibration=x)
        y = chip(x)
    assert torch.equal(chip(x), y)
    assert chip.conv(x[:0]).shape == (0, 8, 8, 8)


def test_chosen_layers_get_other_hardware_or_stay_digital(model, x):
    coarse, columns = xs.Hardware(adc_bits=4), xs.Hardware(column_scales=True)
    chip = xs.convert(model, calibration=x, overrides={"head": coarse, "*.4": columns}, digital=nn.Conv2d)
    found = {name: array.hardware for name, array in crossbars(chip).items()}
    assert found == {"head.0": coarse, "head.2": coarse, "head.4": columns}
    assert type(chip.conv) is nn.Conv2d
    np.testing.assert_allclose(np.max(chip.head[4].crossbar.conductances, axis=(0, 1)), columns.device.g_on, rtol=1e-6)


def test_shared_layers_have_one_array_and_tied_layers_one_each():
    shared, tied, x = nn.Linear(6, 6), nn.Linear(6, 6), torch.randn(9, 6)
    tied.weight = shared.weight
    model = nn.Sequential(shared, nn.ReLU(), shared, tied)
    chip = xs.convert(model, xs.Hardware.ideal())
    torch.testing.assert_close(chip(x), model(x))
    assert {name: array.reads for name, array in crossbars(chip).items()} == {"0": 18, "3": 9}
    assert chip[0] is chip[2]
    assert chip[0].weight is chip[3].weight


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Conv1d(4, 4, 1), nn.Conv1d(4, 4, 1), nn.ConvTranspose1d(4, 4, 2, groups=2)])
        self.linear, self.norms = nn.Linear(5, 5), nn.ModuleList(nn.BatchNorm1d(4, momentum=1) for _ in range(4))

    def forward(self, x):
        y = self.layers[0](x)
        x = self.norms[0](y) + y  # used twice
        x = self.norms[1](self.layers[1](x).relu_())  # changed on the way
        return self.norms[3](self.linear(self.norms[2](self.layers[2](x))))  # the last is along another axis


def test_only_norms_that_can_be_are_folded(model, x):
    branches, sequence = Branches(), torch.randn(9, 4, 4)
    branches(sequence)
    for net, data, folded in (model, x, {"norm"}), (branches.eval(), sequence, {"norms.2"}):
        chip = xs.convert(net, xs.Hardware.ideal(), calibration=data, fold_batchnorm=True)
        assert {name for name, module in chip.named_modules() if isinstance(module, nn.Identity)} == folded
        torch.testing.assert_close(chip(data), net(data), rtol=1e-4, atol=1e-5)


class Direct(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(5, 5))

    def forward(self, x):
        return x @ self.matrix


def test_a_layer_that_calibration_never_reaches_is_reported():
    model, x = nn.Sequential(nn.Linear(5, 5), Direct()), torch.randn(4, 5)
    model[1].spare = nn.Linear(5, 5)
    with pytest.warns(xs.models.DigitalWarning, match=r"left digital: 1\.spare \(the calibration data never [^,]*$"):
        chip = xs.convert(model, calibration=x)
    assert xs.models.report(chip, x).digital["size"].to_dict() == {"1.spare": 25}
    assert list(crossbars(xs.convert(model, calibration=x, digital="1"))) == ["0"]


def test_users_can_register_layers():
    class Mine(Direct):
        pass

    def rewrite(layer):
        linear = nn.Linear(5, 5, bias=False)
        linear.weight = nn.Parameter(layer.matrix.T)
        return linear

    xs.models.register(Mine, rewrite)
    model, x = nn.Sequential(Mine()), torch.randn(4, 5)
    chip = xs.convert(model, xs.Hardware.ideal())
    torch.testing.assert_close(chip(x), model(x))
    assert chip[0].crossbar.reads == 4


def test_mobilenet_converts_and_runs():
    from torchvision.models import mobilenet_v2

    torch.manual_seed(0)
    model, x = mobilenet_v2(width_mult=0.25, num_classes=10), torch.randn(8, 3, 32, 32)
    for module in model.modules():
        module.momentum = 1.0
    with torch.no_grad():
        model(x)
        chip = xs.convert(model.eval(), xs.Hardware.ideal(), calibration=x, fold_batchnorm=True)
        torch.testing.assert_close(chip(x), model(x), rtol=1e-2, atol=1e-3)
        assert len(crossbars(chip)) == 53
        assert xs.convert(model, calibration=x)(x).isfinite().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": nn.ReLU()}, "no linear, convolutional"),
        ({"model": nn.LazyLinear(3)}, "weight has no values yet"),
        ({"digital": "*"}, "no linear, convolutional"),
        ({"digital": ["heed"]}, "'heed' matches no module. The layers are conv, head.0"),
        ({"calibration": None}, "calibration is needed"),
        ({"calibration": []}, "no batches"),
        ({"calibration": {"fc": xs.Calibration()}}, "'fc'"),
        ({"calibration": torch.ones(2, 4, 8, 8)}, r"layer 'conv'.*\(2, 4, 8, 8\)"),
        ({"calibration": torch.ones(2, 3, 6, 6)}, r"layer 'head.0'.*128.*72"),
        ({"calibration": torch.zeros(2, 3, 8, 8)}, "layer 'conv'.*zero"),
        ({"calibration": torch.full((2, 3, 8, 8), torch.nan)}, "layer 'conv'.*finite"),
        ({"hardware": xs.Hardware.ideal(), "calibration": None, "fold_batchnorm": True}, "fold_batchnorm needs"),
    ],
)
def test_bad_arguments_are_named(arguments, message, model, x):
    with pytest.raises(ValueError, match=message):
        xs.convert(**{"model": model, "calibration": x} | arguments)


def test_a_chip_refuses_nan_and_a_second_conversion(model, x):
    chip = xs.convert(model, calibration=x)
    with pytest.raises(ValueError, match=r"layer 'conv'.*finite"):
        chip(x / 0)
    with pytest.raises(ValueError, match="already a chip"):
        xs.convert(chip, calibration=x)


def test_a_compiled_model_is_unwrapped_and_a_chip_cannot_be_exported():
    model, x = nn.Sequential(nn.Linear(4, 3)), torch.randn(9, 4)
    chip = xs.convert(torch.compile(model, backend="eager"), calibration=x)
    assert torch.equal(chip(x), xs.convert(model, calibration=x)(x))
    assert torch.equal(torch.compile(chip, backend="eager")(x), chip(x))
    with pytest.raises(RuntimeError, match="cannot be compiled or exported"):
        torch.export.export(chip, (x,))
