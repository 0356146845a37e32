"""Products that a model's own code performs go on crossbars, or are reported."""

import copy
import functools
import gc
import pickle
import types
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional

import crossbar_sim as xs
from crossbar_sim import models

IDEAL = xs.Hardware.ideal(tile=(4, 4))
BROKEN = xs.Hardware.preset("naive", effects=[xs.StuckAt(0.2, 0.2)])

pytestmark = pytest.mark.filterwarnings("error::crossbar_sim.models.DigitalWarning")


class Uses(nn.Module):
    """Holds one tensor, ``w``, as a parameter or otherwise, and does with it as it is told."""

    def __init__(self, use, shape=(6, 6), kind="parameter"):
        super().__init__()
        self.use, self.v = use, nn.Parameter(torch.randn(6))
        if kind == "buffer":
            self.register_buffer("w", torch.randn(shape))
        else:
            self.w = nn.Parameter(torch.randn(shape)) if kind == "parameter" else torch.randn(shape)

    def forward(self, x):
        return self.use(x, self.w, self.v)


def error(chip, model, *inputs):
    with torch.no_grad():
        return ((chip(*inputs) - model(*inputs)).norm() / model(*inputs).norm()).item()


def assert_on_crossbars(model, x, arrays=None):
    """Ideal chips equal the model, with its gradients; and broken devices show."""
    for calibration in None, x:
        chip = xs.convert(model, IDEAL, calibration=calibration)
        results = []
        for net in model, chip:
            y = net(inputs := x.clone().requires_grad_())
            results.append([y, torch.autograd.grad(y.cos().sum(), [inputs, *net.parameters()], allow_unused=True)])
        torch.testing.assert_close(results[1], results[0], rtol=1e-3, atol=2e-4)
        assert all(array.reads for array in models.crossbars(chip).values())
        assert arrays is None or list(models.crossbars(chip)) == arrays
    assert error(xs.convert(model, calibration=x), model, x) < 0.05
    chip = xs.convert(model, BROKEN, calibration=x)
    assert min(error(chip, model, x) for _ in range(3)) > 0.2  # also once it is no longer the first pass


PRODUCTS = {
    "linear": (lambda x, w, v: functional.linear(x, w, v), (6, 6), 1),
    "linear by keywords": (lambda x, w, v: functional.linear(input=x, weight=w), (5, 6), 1),
    "right": (lambda x, w, v: x @ w.T, (5, 6), 1),
    "left": (lambda x, w, v: w @ x, (5, 4), 1),
    "vector": (lambda x, w, v: torch.mv(w, x[0, 0]), (5, 6), 1),
    "addmm": (lambda x, w, v: torch.addmm(v, x[0], w, beta=0.1, alpha=2), (6, 6), 1),
    "stack": (lambda x, w, v: torch.bmm(x, w), (3, 6, 5), 3),
    "baddbmm": (lambda x, w, v: torch.baddbmm(v, x, w), (3, 6, 6), 3),
    "broadcast stack": (lambda x, w, v: x[:, None] @ w, (2, 6, 5), 2),
    "expanded": (lambda x, w, v: x.bmm(w.expand(3, -1, -1)), (6, 5), 1),
    "repeated": (lambda x, w, v: x.bmm(w.repeat(3, 1, 1)), (6, 5), 1),
    "einsum": (lambda x, w, v: torch.einsum("btc,hcd->bhtd", x, w), (2, 6, 5), 1),
    "einsum of heads": (lambda x, w, v: torch.einsum("tcd,...tc->...td", w, x), (4, 6, 5), 4),
    "implicit einsum": (lambda x, w, v: torch.einsum("...jk,kja", [x, w]), (6, 4, 5), 1),
    "tensordot": (lambda x, w, v: torch.tensordot(x, w), (4, 6, 5), 1),
    "inner": (lambda x, w, v: torch.inner(x, w), (5, 6), 1),
    "bilinear": (lambda x, w, v: functional.bilinear(x, x.sin(), w, v), (6, 6, 6), 1),
    "convolution": (lambda x, w, v: functional.conv1d(x, w, v, padding=1, groups=2), (6, 2, 3), 1),
    "transposed": (lambda x, w, v: functional.conv_transpose1d(x, w, stride=2), (4, 3, 3), 1),
    "parts": (lambda x, w, v: sum(x @ part for part in w.chunk(2, 1)) + x @ w[:, :3], (6, 6), 3),
    "there and back": (lambda x, w, v: (x @ w).tanh() @ w.T, (6, 5), 2),
    "computed": (lambda x, w, v: x @ (functional.normalize(w) * v).type_as(x), (6, 6), 1),
    "merged": (lambda x, w, v: x @ (w @ w.T), (6, 2), 1),
    "from a new state": (lambda x, w, v: w.new_ones(4, 6) @ w * x, (6, 6), 1),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_each_form_of_product(name):
    use, shape, arrays = PRODUCTS[name]
    model, x = Uses(use, shape), torch.randn(3, 4, 6)
    assert_on_crossbars(model, x)
    assert len(models.crossbars(xs.convert(model, calibration=x))) == arrays


@pytest.mark.parametrize("kind", ["buffer", "attribute"])
def test_a_matrix_that_is_no_parameter(kind):
    assert_on_crossbars(Uses(lambda x, w, v: x @ w, kind=kind), torch.randn(9, 6), ["w"])


def test_bilinear_layers():
    class Pairwise(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Bilinear(6, 6, 4)

        def forward(self, x):
            return self.mix(x, x.flip(0))

    assert_on_crossbars(Pairwise(), torch.randn(9, 6), ["mix.weight"])


class Borrows(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.fc, self.use = nn.Linear(6, 6), use

    def forward(self, x):
        return self.use(x, self.fc)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, fc: functional.linear(x, fc.weight, fc.bias),
        lambda x, fc: functional.linear(x, fc.weight, 2 * fc.bias),
        lambda x, fc: x @ fc.weight.T,
        lambda x, fc: fc(x) + x.sin() @ fc.weight.t(),
    ],
)
def test_a_layers_weight_is_read_from_that_layers_crossbar(use):
    assert_on_crossbars(Borrows(use), torch.randn(9, 6), ["fc"])


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6)

    def forward(self, tokens):
        return self.decode(self.embedding(tokens).tanh())

    def decode(self, hidden):
        return hidden @ self.embedding.weight.T


def test_a_tied_head_also_through_its_own_method_and_after_storage(tmp_path):
    model, tokens, hidden = Tied(), torch.randint(20, (30,)), torch.randn(5, 6).tanh()
    chip = xs.convert(model, BROKEN, calibration=tokens)
    wanted = chip.decode(hidden)
    assert (wanted - model.decode(hidden)).norm() > 0.2 * wanted.norm()
    models.save(chip, tmp_path / "chip")
    blank = xs.convert(Tied(), xs.Hardware.ideal())
    blank.load_state_dict(chip.state_dict())
    named = {name: array.calibration for name, array in models.crossbars(chip).items()}
    twins = [models.load(Tied(), tmp_path / "chip"), blank, pickle.loads(pickle.dumps(chip)), copy.deepcopy(chip)]
    for twin in *twins, models.reprogram(chip), xs.convert(model, BROKEN, calibration=named):
        assert torch.equal(twin.decode(hidden), wanted)
        assert torch.equal(twin.forward(tokens), chip(tokens))
    assert list(models.report(chip, tokens).layers.index) == ["embedding.weight"]


def by_closure(layer):
    inner = layer.forward
    layer.forward = lambda x: 2 * inner(x)


def by_method(layer):
    layer.forward = types.MethodType(lambda self, x: functional.linear(x, self.weight, self.bias).tanh(), layer)


def by_partial(layer):
    layer.forward = functools.partial(lambda inner, x: -inner(x), layer.forward)


def by_global(layer):
    layer.forward = eval("lambda x: 2 * inner(x)", {"inner": layer.forward})


@pytest.mark.parametrize("wrap", [by_closure, by_method, by_partial, by_global])
def test_forward_wrapped_on_the_instance(wrap):
    model, x = nn.Sequential(nn.Linear(6, 6)), torch.randn(9, 6)
    wrap(model[0])
    assert_on_crossbars(model, x, ["0"])
    chip = xs.convert(model, IDEAL)
    for twin in copy.deepcopy(chip), models.reprogram(chip):
        nn.init.zeros_(twin[0].weight)
        assert twin(x).std(0).max() < 1e-6 < chip(x).std(0).min()


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda x, w, v: (x[:, :, None] * w).sum(1), "multiplies element by element"),
        (lambda x, w, v: torch.cdist(x, w), "no form on a crossbar"),
        (lambda x, w, v: torch.einsum("bi,ij,bj->b", x, w, x), "no form on a crossbar"),
        (lambda x, w, v: x @ (w + torch.ones(6, 6)), "changes with the input"),
        (lambda x, w, v: x @ torch.tensor(w.tolist()), "not seen"),
    ],
)
def test_what_has_no_form_on_a_crossbar_is_reported_once(use, reason):
    model, x = nn.Sequential(nn.Linear(6, 6), Uses(use)), torch.randn(9, 6)
    with pytest.warns(models.DigitalWarning, match=rf"1\.w \(.*{reason}"):
        chip = xs.convert(model, calibration=x)
    chip(x)
    assert reason in models.report(chip, x).digital.loc["1.w", "reason"]

    chip = xs.convert(model, IDEAL)
    with pytest.warns(models.DigitalWarning, match=rf"1\.w \(.*{reason}"):
        assert error(chip, model, x) < 1e-5
    chip(x)
    xs.convert(model, calibration=x, digital="1")(x)


def test_a_matrix_that_the_model_does_not_own_is_reported():
    hidden = nn.Linear(6, 6)
    model = nn.Sequential(nn.Linear(6, 6), Uses(lambda x, w, v: hidden(x) + w))
    with pytest.warns(models.DigitalWarning, match="a 6x6 matrix in 1.forward .it is no parameter of this model"):
        xs.convert(model, calibration=torch.randn(6, 6))


def test_a_matrix_that_is_only_added_is_no_cause_for_a_warning():
    model, x = nn.Sequential(nn.Linear(6, 6), Uses(lambda x, w, v: x + w[: len(x)])), torch.randn(4, 6)
    assert models.report(xs.convert(model, calibration=x), x).digital.loc["1.w", "reason"] == "it is added or looked up"


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(6, 6))
        self.register_buffer("keys", torch.ones(9, 6))

    def forward(self, x):
        y = x @ self.keys.T @ (self.keys @ self.w)
        self.keys.copy_(x)
        return y


def test_a_buffer_that_holds_activations_is_an_input_and_no_weight():
    model, x = Remembers(), torch.randn(9, 6)
    chip = xs.convert(model, calibration=[x, x, x, x])
    assert list(models.crossbars(chip)) == ["w"]
    with torch.no_grad():
        for _ in range(2):
            wanted = model(x)
            assert (chip(x) - wanted).norm() < 0.05 * wanted.norm()


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.stack, self.layers = nn.Parameter(torch.randn(2, 6, 6)), nn.ModuleList(nn.Linear(6, 6) for _ in range(2))

    def forward(self, x):
        chosen = (x.mean() > 0).long()
        return self.layers[chosen](x @ self.stack[chosen])


def test_experts_that_later_data_reaches_are_reported_and_can_be_calibrated():
    model, x = Experts(), torch.rand(9, 6)
    hardware = xs.Hardware(effects=[xs.Variation(0.02), xs.ReadNoise(0.02)])
    with pytest.warns(models.DigitalWarning, match=r"layers\.0"):
        chip = xs.convert(model, hardware, calibration=x, seed=3)
    with pytest.warns(models.DigitalWarning, match=r"stack\[0\] \(the calibration data never reached it"):
        chip(-x)
    before = chip(x)
    models.recalibrate(chip, [(x,), (-x,)])
    assert not torch.equal(chip(x), before)  # the read noise goes on
    whole = xs.convert(model, hardware, calibration=[(x,), (-x,)], seed=3)
    assert models.crossbars(chip).keys() == {"layers.0", "layers.1", "stack[0]", "stack[1]"}
    assert torch.equal(chip(-x), whole(-x))


def test_a_model_that_needs_no_watching_is_watched_only_once():
    modes = []

    def use(x, fc):
        modes.append(torch._C._len_torch_function_stack())
        return fc(x)

    chip = xs.convert(Borrows(use), IDEAL)
    for _ in range(3):
        chip(torch.ones(6))
    assert modes == [1, 0, 0]


def test_a_chip_is_freed_at_once_and_a_part_of_it_lives_on():
    model, x = nn.Sequential(nn.Conv1d(4, 4, 1), Uses(lambda x, w, v: x @ w)), torch.randn(3, 4, 6)
    gc.disable()
    try:
        chip = xs.convert(model, BROKEN, calibration=x)
        chip(x)
        part, wanted, alive = chip[1], chip[1](x), weakref.ref(chip)
        del chip
        assert alive() is None
    finally:
        gc.enable()
    assert torch.equal(part(x), wanted)
    assert torch.equal(copy.deepcopy(part)(x), wanted)


def test_a_traced_model_and_its_copies():
    model, x = torch.fx.symbolic_trace(Uses(lambda x, w, v: x @ w + v)), torch.randn(9, 6)
    assert_on_crossbars(model, x, ["w"])
    chip = xs.convert(model, BROKEN, calibration=x)
    for twin in copy.deepcopy(copy.deepcopy(chip)), pickle.loads(pickle.dumps(chip)):
        assert torch.equal(twin(x), chip(x))
