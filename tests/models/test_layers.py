"""On ideal hardware every layer equals torch, and so do its gradients."""

import copy
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_leaves

import crossbar_sim as xs
from crossbar_sim.models import overlap, structure

IDEAL = xs.Hardware.ideal(tile=(8, 8))
flags, small = st.booleans(), st.integers(1, 4)

pytestmark = [pytest.mark.filterwarnings("ignore:Using padding='same'"), pytest.mark.filterwarnings("ignore:LSTM with")]


def floats(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor) and leaf.is_floating_point()]


def assert_equals_torch(layer, *args, **kwargs):
    chip, results = xs.convert(layer.eval(), IDEAL), []
    inputs = [x.requires_grad_() for x in floats(args) if x.is_leaf]
    for model in layer, chip:
        outputs = floats(model(*args, **kwargs))
        loss = sum((y * torch.arange(y.numel()).cos().view(y.shape)).sum() for y in outputs)
        results.append([outputs, torch.autograd.grad(loss, [*inputs, *model.parameters()])])
    assert all(array.reads for array in xs.models.crossbars(chip).values())
    assert {type(y) for y in results[1][0]} == {torch.Tensor}
    torch.testing.assert_close(results[1][0], results[0][0], rtol=1e-4, atol=2e-5)
    torch.testing.assert_close(results[1][1], results[0][1], rtol=1e-3, atol=2e-4)
    with torch.no_grad():
        for model in chip, structure.in_float(chip):  # the latter takes the path that calibration does
            torch.testing.assert_close(floats(model(*args, **kwargs)), results[0][0], rtol=1e-4, atol=2e-5)


@given(st.integers(1, 40), st.integers(1, 40), flags, st.lists(small, max_size=3))
def test_linear(inputs, outputs, bias, batch):
    torch.manual_seed(0)
    assert_equals_torch(nn.Linear(inputs, outputs, bias), torch.randn(*batch, inputs))


@pytest.mark.parametrize("axes", [1, 2, 3])
@given(data=st.data(), groups=small, bias=flags, batch=st.sampled_from([(), (1,), (3,)]), last=flags)
def test_convolutions(axes, data, groups, bias, batch, last):
    def sizes(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * axes))

    torch.manual_seed(0)
    padding = data.draw(st.sampled_from(["same", "valid", sizes(0, 3)]))
    stride, mode = 1 if padding == "same" else sizes(1, 3), ["zeros", "reflect", "replicate", "circular"]
    channels = [groups * data.draw(small) for _ in range(2)]
    options = (
        sizes(1, 5 if axes < 3 else 3),
        stride,
        padding,
        sizes(1, 2),
        groups,
        bias,
        data.draw(st.sampled_from(mode)),
    )
    x = torch.randn(*batch, channels[0], *sizes(9, 11))
    x = x.movedim(len(batch), -1).contiguous().movedim(-1, len(batch)) if last else x
    assert_equals_torch(getattr(nn, f"Conv{axes}d")(*channels, *options), x)


@pytest.mark.parametrize("axes", [1, 2, 3])
@given(data=st.data(), groups=small, bias=flags, batch=st.sampled_from([(), (2,)]), by_size=flags)
def test_transposed_convolutions(axes, data, groups, bias, batch, by_size):
    def sizes(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * axes))

    torch.manual_seed(0)
    stride, channels = sizes(1, 3), [groups * data.draw(small) for _ in range(2)]
    extra = tuple(data.draw(st.integers(0, step - 1)) for step in stride)
    layer = getattr(nn, f"ConvTranspose{axes}d")(
        *channels, sizes(1, 3), stride, sizes(0, 2), extra, groups, bias, sizes(1, 2)
    )
    x = torch.randn(*batch, channels[0], *sizes(5, 6))
    wanted = [n - more for n, more in zip(layer(x).shape[-axes:], extra, strict=True)]
    most = data.draw(st.sampled_from([1, 100, 1000, overlap.PATCHES]))
    with mock.patch.object(overlap, "PATCHES", most):
        assert_equals_torch(layer, x, **{"output_size": wanted} if by_size else {})


@given(st.data(), small, st.sampled_from([(), (1,), (3,)]), st.sampled_from([None, 2, 3]), flags, flags, flags)
def test_attention(data, heads, batch, mask_axes, padded, boolean, other_sizes):
    torch.manual_seed(0)
    options = {name: data.draw(flags) for name in ("bias", "add_bias_kv", "add_zero_attn", "batch_first")}
    widths = [4 * heads, *((5, 7) if other_sizes else [4 * heads] * 2)]
    layer = nn.MultiheadAttention(widths[0], heads, kdim=widths[1], vdim=widths[2], **options)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)

    def sequence(length, width):
        return torch.randn(*((*batch, length) if options["batch_first"] else (length, *batch)), width)

    def mask(*shape):
        return (torch.rand(shape) < 0.3).index_fill(-1, torch.tensor(0), False) if boolean else torch.randn(shape)

    call = {name: data.draw(flags) for name in ("need_weights", "average_attn_weights")}
    if mask_axes:
        call["attn_mask"] = mask(*[heads * (batch or (1,))[0], 5, 6][-mask_axes:])
    if padded:
        call["key_padding_mask"] = mask(*batch, 6)
    assert_equals_torch(layer, *map(sequence, (5, 6, 6), widths, strict=False), **call)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:The PyTorch API of nested")
def test_transformers_do_not_take_their_fast_path(norm_first):
    torch.manual_seed(0)
    model = nn.Transformer(16, 2, 2, 1, 24, batch_first=True, norm_first=norm_first).eval()
    x, padding = (torch.randn(3, 5, 16), torch.randn(3, 4, 16)), torch.arange(5) >= torch.tensor([[5], [3], [4]])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    masks |= {"tgt_mask": model.generate_square_subsequent_mask(4), "tgt_is_causal": True}
    chip = xs.convert(model, IDEAL)
    with torch.no_grad():
        torch.testing.assert_close(chip(*x, **masks), model(*x, **masks), rtol=1e-4, atol=1e-5)
    reads = [array.reads for array in xs.models.crossbars(chip).values()]
    assert len(reads) == 2 * 6 + 10
    assert min(reads) > 0


@pytest.mark.parametrize("shape", [(12, 3, 36, 36), (2, 3, 120, 120)])
def test_a_transposed_convolution_meets_the_same_noise_in_bands(shape):
    torch.manual_seed(0)
    layer, x = nn.ConvTranspose2d(3, 20, 4, 2), torch.randn(shape)
    chip = xs.convert(layer, IDEAL.replace(effects=[xs.ReadNoise(0.1)]))
    with torch.no_grad():
        in_bands = copy.deepcopy(chip)(x)
    torch.testing.assert_close(in_bands, chip(x))


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
@given(data=st.data(), layers=st.integers(1, 3), form=st.sampled_from(["one", "batch", "packed"]), start=flags)
def test_recurrent_layers(kind, data, layers, form, start):
    torch.manual_seed(0)
    options = {name: data.draw(flags) for name in ("bias", "batch_first", "bidirectional")}
    options |= data.draw(
        st.sampled_from([{}, {nn.RNN: {"nonlinearity": "relu"}, nn.LSTM: {"proj_size": 3}}.get(kind, {})])
    )
    layer, batch = kind(5, 6, layers, **options), () if form == "one" else (4,)
    x = torch.randn(4, *batch, 5)
    if form == "packed":
        lengths = data.draw(st.lists(small, min_size=4, max_size=4))
        x = pack_padded_sequence(x, lengths, enforce_sorted=lengths == sorted(lengths, reverse=True))
    stack = layers * (1 + options["bidirectional"])
    state = torch.randn(stack, *batch, options.get("proj_size", 6)), torch.randn(stack, *batch, 6)
    assert_equals_torch(layer, x, (state if kind is nn.LSTM else state[0]) if start else None)


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
@pytest.mark.parametrize("scale", [1e-6, 1, 30, 1e6])
@torch.no_grad()
def test_compiled_gates_are_accurate_at_any_magnitude(kind, scale):
    torch.manual_seed(0)
    layer, x = kind(1, 37, bias=False), scale * torch.randn(1, 300, 1)
    y = xs.convert(layer, IDEAL)(x)[0]
    torch.testing.assert_close(y.double(), layer.double()(x.double())[0], rtol=1e-5, atol=2e-7 * min(scale, 1))


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
def test_a_sequence_meets_the_same_noise_with_and_without_gradients(kind):
    torch.manual_seed(0)
    x = pack_padded_sequence(torch.randn(9, 80, 5), torch.randint(1, 10, (80,)), enforce_sorted=False)
    chip = xs.convert(kind(5, 41, bidirectional=True), IDEAL.replace(effects=[xs.ReadNoise(0.1)]))
    twin = copy.deepcopy(chip)
    for _ in range(2):
        with torch.no_grad():
            compiled = floats(twin(x))
        torch.testing.assert_close(compiled, floats(chip(x)), rtol=1e-4, atol=2e-5)


@torch.no_grad()
def test_a_state_that_is_not_finite_is_refused():
    state = torch.zeros(1, 4), torch.full((1, 4), torch.nan)
    with pytest.raises(ValueError, match=r"hh_l0.*the state must be finite"):
        xs.convert(nn.LSTM(3, 4), IDEAL)(torch.ones(2, 3), state)
    exploding = nn.RNN(3, 4, nonlinearity="relu")
    for parameter in exploding.parameters():
        parameter.fill_(100)
    with pytest.raises(ValueError, match=r"hh_l0.*the state must be finite"):
        xs.convert(exploding, IDEAL)(torch.ones(50, 3))


@given(st.sampled_from([nn.RNNCell, nn.LSTMCell, nn.GRUCell]), flags, flags, st.sampled_from([(), (3,)]))
def test_recurrent_cells(kind, bias, start, batch):
    torch.manual_seed(0)
    state = torch.randn(*batch, 6), torch.randn(*batch, 6)
    state = (state if kind is nn.LSTMCell else state[0]) if start else None
    assert_equals_torch(kind(5, 6, bias), torch.randn(*batch, 5), state)


def test_hugging_faces_conv1d():
    layer = pytest.importorskip("transformers.pytorch_utils").Conv1D(7, 20)
    nn.init.normal_(layer.bias)
    assert_equals_torch(layer, torch.randn(2, 3, 20))


class Scaled(nn.Linear):
    def forward(self, x, scale=2.0):
        return scale * super().forward(x)


class Adapted(nn.Linear):
    """A low-rank adapter beside the weight, called first."""

    def __init__(self):
        super().__init__(6, 6)
        self.adapter = nn.Sequential(nn.Linear(6, 2), nn.Linear(2, 6))

    def forward(self, x):
        return self.adapter(x) + nn.functional.linear(x, weight=self.weight, bias=self.bias)


class Standardised(nn.Conv2d):
    def forward(self, x):
        weight = self.weight - self.weight.view(len(self.weight), -1).mean(1).view(-1, 1, 1, 1)
        return nn.functional.conv2d(x, weight, self.bias, stride=2, padding=1)


class Pooled(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0].mean(0)


def pruned(layer):
    return prune.l1_unstructured(layer, "weight", 0.5)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "make",
    [
        lambda: Scaled(6, 4),
        Adapted,
        lambda: Standardised(3, 4, 3),
        lambda: nn.Sequential(nn.Flatten(0, 1), Pooled(6, 4)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 3)),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(6, 4)),
        lambda: nn.utils.parametrizations.orthogonal(Scaled(6, 4)),
        lambda: nn.utils.weight_norm(nn.ConvTranspose2d(3, 4, 3)),
        lambda: pruned(nn.Linear(6, 4)),
    ],
)
def test_subclasses_and_parametrised_layers(make):
    torch.manual_seed(0)
    model, x = make(), torch.randn(2, 3, 6, 6)
    assert_equals_torch(model, x)
    chip = xs.convert(model, xs.Hardware(), calibration=x.detach())
    assert isinstance(chip, nn.utils.parametrize.type_before_parametrizations(model))
    assert 1e-4 < (chip(x) - model(x)).norm() / model(x).norm() < 0.03
