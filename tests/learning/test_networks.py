"""Networks that learn by pulses, in ordinary torch loops."""

import copy
import io
import warnings

import numba
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import crossbar_sim as xs
from crossbar_sim import learning, models

IDEAL = xs.Hardware.ideal()
TINY = xs.PulsedDevice(step=1e-5, w_min=-2, w_max=2)
EXACT = {"device": TINY, "hardware": IDEAL, "rule": learning.MixedPrecision(slots=100_000)}
NOISY = {"device": "reram-sb", "hardware": xs.Hardware(effects=[xs.ReadNoise(0.002), xs.Drift(0.05, 0.01)])}


def small_cnn():
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(36, 3))


def train(net, optimiser, batches, schedule=None):
    for x, y in batches:
        optimiser.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        optimiser.step()
        if schedule:
            schedule.step()


def batches(count, x=(6, 2, 5, 5), y=(6, 3)):
    return [(torch.randn(x), torch.randn(y)) for _ in range(count)]


def same(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


@settings(max_examples=8)
@given(seed=st.integers(0, 999), width=st.integers(2, 20), batch=st.integers(1, 8))
def test_tiny_ideal_steps_follow_float_sgd(seed, width, batch):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(5, width), nn.Tanh(), nn.Linear(width, 3))
    net = models.on_chip(model, TINY, hardware=IDEAL, rule=learning.SGD(slots=100_000), seed=seed)
    start, data = copy.deepcopy(model), batches(10, (batch, 5), (batch, 3))
    train(model, torch.optim.SGD(model.parameters(), 0.05), data)
    train(net, models.PulsedSGD(net, 0.05), data)
    for ours, exact, before in zip(net.parameters(), model.parameters(), start.parameters(), strict=True):
        assert (ours - exact).norm() < 0.08 * (exact - before).norm()


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class UsesItsWeight(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        return self.layer(self.layer(x)) + x @ self.layer.weight


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(5, 17), (2, 3, 5)),
        (lambda: nn.Linear(5, 1, bias=False), (5,)),
        (lambda: Doubled(5, 3), (4, 5)),
        (UsesItsWeight, (3, 4)),
        (lambda: nn.Conv1d(3, 4, 4, padding="same"), (2, 3, 9)),
        (lambda: nn.Conv2d(3, 5, (3, 2), stride=(2, 3), padding=(1, 2), dilation=(2, 1)), (2, 3, 10, 9)),
        (lambda: nn.Conv2d(4, 6, 3, groups=2, padding=1, padding_mode="reflect", bias=False), (4, 5, 6)),
        (lambda: nn.Conv2d(3, 3, 3, groups=3, stride=2), (2, 3, 8, 7)),
        (lambda: nn.Conv3d(2, 3, 2), (2, 2, 3, 4, 3)),
        (lambda: nn.ConvTranspose1d(3, 2, 3), (2, 3, 5)),
        (lambda: nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2), (2, 4, 3, 4)),
    ],
)
@pytest.mark.parametrize("scale", [1.0, 0.5])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_layers_give_torchs_outputs_gradients_and_steps(make, shape, scale):
    model = make()
    net = models.on_chip(model, **EXACT, weight_scale=scale)
    x, results = torch.randn(shape), []
    for each, optimiser in (model, torch.optim.SGD(model.parameters(), 0.01)), (net, models.PulsedSGD(net, 0.01)):
        given = x.clone().requires_grad_()
        y = each(given)
        y.sin().sum().backward()
        optimiser.step()
        results.append([y, given.grad, *each.parameters(), each(x)])
    torch.testing.assert_close(results[1], results[0], atol=3e-4, rtol=1e-4)


def test_schedulers_momentum_and_closures_act_as_in_torch():
    model = small_cnn()
    net = models.on_chip(model, **EXACT, digital="0")
    groups = [
        {"params": [model[4].weight], "momentum": 0, "weight_decay": 0},
        {"params": [*model[:4].parameters(), model[4].bias]},
    ]
    options = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}
    data = batches(6)
    for each, optimiser in (model, torch.optim.SGD(groups, **options)), (net, models.PulsedSGD(net, **options)):
        train(each, optimiser, data, torch.optim.lr_scheduler.StepLR(optimiser, 2, 0.3))
        optimiser.zero_grad(set_to_none=False)
        optimiser.step(lambda each=each: each(data[0][0]).square().mean().backward())
    torch.testing.assert_close(list(net.parameters()), list(model.parameters()), atol=2e-4, rtol=0)


def test_backward_passes_add_up_until_gradients_are_cleared():
    model = nn.Linear(4, 3)
    net = models.on_chip(model, **EXACT)
    inputs = torch.randn(4, 2, 4)
    for each, optimiser in (model, torch.optim.SGD(model.parameters(), 0.1)), (net, models.PulsedSGD(net, 0.1)):
        buffer = torch.empty(2, 4)
        for x, clear in zip(inputs, [optimiser.zero_grad, each.zero_grad, None, None], strict=True):
            each(buffer.copy_(x)).sum().backward()
            if clear:
                clear()
        nn.utils.clip_grad_norm_(each.parameters(), 1e6)
        optimiser.step()
    torch.testing.assert_close(net.weight, model.weight, atol=1e-4, rtol=0)


def test_only_pulses_change_the_weights():
    model = small_cnn()
    before = copy.deepcopy(model)
    net = models.on_chip(model, "ecram")
    start = copy.deepcopy(net)
    with pytest.warns(UserWarning, match="PulsedSGD"):
        train(net, torch.optim.SGD(net.parameters(), 0.1), batches(1))
    nn.init.zeros_(net[4].weight)
    with pytest.raises(ValueError, match=r"layer '4'.*only pulses"):
        net(torch.ones(1, 2, 5, 5))
    with pytest.raises(RuntimeError, match="only pulses"):
        net.load_state_dict(model.state_dict(), strict=False)
    net[0].requires_grad_(False)
    assert torch.equal(net[4].weight, start[4].weight)
    train(net.double(), models.PulsedSGD(net, 0.1), [(x.double(), y.double()) for x, y in batches(1)])
    assert torch.equal(net[0].weight, start[0].weight)
    assert not torch.equal(net[4].weight, start[4].weight)
    assert same(model, before)


@pytest.mark.parametrize("rule", ["sgd", "tiki-taka", "agad"])
def test_a_run_that_is_saved_halfway_equals_one_that_is_not(rule, tmp_path):
    def started(net):
        optimiser = models.PulsedSGD(net, 0.2, momentum=0.5)
        return net, optimiser, torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)

    def reloaded(value, **options):
        torch.save(value, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), **options)

    whole = started(models.on_chip(small_cnn(), **NOISY, rule=rule, seed=1))
    first, second = batches(5), batches(5)
    train(*whole[:2], first, whole[2])
    models.save(whole[0], tmp_path / "net.safetensors")
    states = reloaded([each.state_dict() for each in whole], weights_only=True)
    resumed = [copy.deepcopy(whole), reloaded(whole, weights_only=False)]
    for net, skip in (
        (models.on_chip(small_cnn(), **NOISY, rule=rule), 0),
        (models.load(small_cnn(), tmp_path / "net.safetensors"), 1),
    ):
        resumed.append(started(net))
        for each, state in zip(resumed[-1][skip:], copy.deepcopy(states[skip:]), strict=True):
            each.load_state_dict(state)
    for net, optimiser, schedule in whole, *resumed:
        train(net, optimiser, second, schedule)
        assert same(net, whole[0])


@pytest.mark.parametrize("rule", learning.RULES)
def test_a_seed_fixes_a_run_whatever_the_threads(rule):
    model = nn.Sequential(nn.Linear(300, 200), nn.ReLU(), nn.Linear(200, 200))
    data, threads = batches(3, (40, 300), (40, 200)), numba.get_num_threads()

    def run(seed, threads):
        numba.set_num_threads(threads)
        net = models.on_chip(model, **NOISY, rule=rule, seed=seed)
        train(net, models.PulsedSGD(net, 3.0), data)
        return net

    state = torch.get_rng_state()
    one, many = run(0, 1), run(0, threads)
    assert same(one, many)
    assert not torch.equal(one[0].weight, run(1, threads)[0].weight)
    assert torch.equal(state, torch.get_rng_state())


def test_the_result_is_counted_aged_scored_and_converted_like_any_chip():
    data = models.load_dataset()
    hardware = xs.Hardware(effects=[xs.Drift(0.05, 0.005)])
    net = models.on_chip(models.perceptron((32,)), "ecram", rule=learning.TikiTaka(rows=8), hardware=hardware)
    optimiser = models.PulsedSGD(net, 1.0)
    for chosen in torch.randperm(len(data.train.labels)).split(16):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(data.train.images[chosen]), data.train.labels[chosen]).backward()
        optimiser.step()
    counts, arrays = models.pulse_counts(net), models.pulsed_arrays(net)
    assert list(counts.index) == ["fc1", "fc1.fast", "fc2", "fc2.fast"]
    assert counts.loc["fc2.fast", "most pulses"] == arrays["fc2.fast"].pulses.max() > 100
    assert counts["energy"].sum() / counts["pulses"].sum() == pytest.approx(1.4e-12, rel=0.1)

    fresh = models.accuracy(net, data.validation)
    assert fresh > 0.7
    assert models.accuracy(models.aged(net, 1e9), data.validation) < fresh - 0.05
    assert models.accuracy(net, data.validation) == fresh
    assert type(models.off_chip(net).fc1) is nn.Linear
    for other in models.off_chip(net), xs.convert(net, calibration=data.train.images[:200]):
        assert models.accuracy(other, data.validation) == pytest.approx(fresh, abs=0.02)


def test_what_stays_digital_or_does_not_fit_is_reported():
    with pytest.warns(models.DigitalWarning, match="self_attn"):
        net = models.on_chip(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), "ecram")
    assert list(models.pulsed_arrays(net)) == ["linear1", "linear2"]
    model = nn.Linear(1, 50)
    with pytest.warns(xs.ClippingWarning, match="weight_scale=1.6"):
        models.on_chip(model, "soft-bounds")
    with warnings.catch_warnings(action="error"):
        models.on_chip(model, "soft-bounds", weight_scale=1.7)


def test_bad_arguments_are_refused():
    tied = nn.Sequential(nn.Linear(9, 9), nn.Linear(9, 9))
    tied[1].weight = tied[0].weight
    net = models.on_chip(nn.Sequential(nn.Linear(9, 2)), "ecram")
    other = models.on_chip(nn.Sequential(nn.Linear(8, 2)), "ecram")
    for call, message in (
        (lambda: models.on_chip(nn.ReLU(), "ecram"), "no linear or convolutional"),
        (lambda: models.on_chip(tied, "ecram"), "shared"),
        (lambda: models.on_chip(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), "ecram"), "computed"),
        (lambda: models.on_chip(nn.Linear(9, 2), "ecram", rule="adam"), "tiki-taka"),
        (lambda: models.on_chip(nn.Linear(9, 2), xs.PCM()), "PulsedDevice"),
        (lambda: models.PulsedSGD(tied, 0.1), "on_chip"),
        (lambda: models.PulsedSGD(net.parameters(), 0.1), "on_chip"),
        (lambda: models.PulsedSGD(net, -1), "lr"),
        (lambda: models.aged(net, 10), "ageing effect"),
        (lambda: net(torch.ones(3)), r"layer '0'.*\(\.\.\., 9\)"),
        (lambda: net(torch.full((9,), torch.nan)), "layer '0'.*finite"),
        (lambda: net.load_state_dict(other.state_dict()), "does not fit"),
    ):
        with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
            call()
