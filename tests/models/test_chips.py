"""Ageing, redrawing, retuning, measuring and training a converted chip."""

import copy
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import crossbar_sim as xs
from crossbar_sim import models

AGEING = xs.Hardware(effects=[xs.Variation(0.02), xs.Retention(473, spread=0), xs.ReadNoise(0.01)])
FAULTY = xs.Hardware(effects=[xs.StuckAt(0.02, 0.02), xs.Variation(0.05), xs.ReadNoise(0.02)])


def test_redrawing_and_ageing_equal_converting_anew(model, x):
    chip = xs.convert(model, AGEING, calibration=x)
    for found, hardware, seed in (
        (models.reprogram(chip, seed=4), AGEING, 4),
        (models.reprogram(chip, FAULTY), FAULTY, 0),
        (models.aged(models.aged(chip, 3600), 86400), AGEING.replace(age=86400), 0),
        (chip, AGEING, 0),
    ):
        assert torch.equal(found(x), xs.convert(model, hardware, calibration=x, seed=seed)(x))
    with pytest.raises(ValueError, match="would change nothing"):
        models.aged(models.reprogram(chip, FAULTY), 10)
    with pytest.raises(ValueError, match="pass the chip"):
        models.aged(model, 10)


def test_retuning_wins_back_what_ageing_cost(model, x):
    old = models.aged(xs.convert(model, AGEING.replace(compensate_drift=False), calibration=x), 5e4)
    errors = [
        (chip(x) - model(x)).norm() for chip in (old, models.retune(old, x), models.retune(old, x, per_column=True))
    ]
    assert errors[2] < errors[1] < errors[0] / 2


def test_failed_writes_warn_once(model, x):
    with pytest.warns(xs.WriteWarning) as caught:
        chip = xs.convert(model, FAULTY.replace(write=xs.WriteVerify()), calibration=x)
    assert [str(one.message).split()[0] for one in caught] == [f"{models.writes(chip).unconverged:,}"]


@pytest.fixture
def misranged(model, x):
    ranges = {name: array.calibration for name, array in models.crossbars(xs.convert(model, calibration=x)).items()}
    ranges["head.2"] = ranges["head.2"].replace(dac_range=ranges["head.2"].dac_range / 10)
    return xs.convert(model, xs.Hardware(effects=[xs.ReadNoise(0.001)]), calibration=ranges)


def test_the_report_names_a_layer_whose_range_is_too_small(misranged, model, x):
    twin, seen = copy.deepcopy(misranged), []
    model.head[2].register_forward_hook(lambda layer, inputs, y: seen.extend([inputs[0], y - layer.bias]))
    report = models.report(misranged, x)
    assert torch.equal(misranged(x), twin(x))
    model.eval()(x)

    array, row = twin.head[2].crossbar, report.layers.loc["head.2"]
    given, wanted = seen[0].detach().numpy(), seen[1].detach().numpy()
    error = array(given) - array.bias - wanted
    assert row["dac_clipped"] == pytest.approx((np.abs(array.reader.dac.levels(given)) > 127.5).mean(), abs=0.003)
    assert row["own_ser_db"] == pytest.approx(20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(error)), abs=0.05)
    assert row["clipping"] > 0.95
    assert row[["tiles", "devices", "utilisation"]].tolist() == [1, 2048, 1 / 16]
    assert report.findings()[0].startswith("head.2: the next layers see an error")
    assert f"head.2: the DAC clips {row['dac_clipped']:.1%} of its values." in report.findings()
    assert report.findings()[0] in str(report)
    assert list(report.digital.index) == ["norm.weight", "norm.bias"]
    assert [label.get_text() for label in report.plot().axes[0].get_yticklabels()] == list(report.layers.index)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"adc_bits": 4}, "rounding"),
        ({"effects": [xs.Variation(0.2)]}, "write_error"),
        ({"effects": [xs.ReadNoise(0.2)]}, "read_noise"),
    ],
)
def test_the_report_names_the_cause(fields, cause, model, x):
    assert (models.report(xs.convert(model, xs.Hardware(**fields), calibration=x), x).layers[cause] > 0.7).all()


def test_the_report_sees_an_error_that_a_norm_amplifies():
    network, x = (
        nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32, momentum=1, eps=1e-12), nn.Linear(32, 8)),
        torch.randn(500, 64),
    )
    with torch.no_grad():
        network[0].weight[:8] *= 1e-3
    network(x)
    chip = xs.convert(network, xs.Hardware.preset("naive", adc_bits=None, effects=[xs.Variation(0.05)]), calibration=x)
    row = models.report(chip, x).layers.loc["0"]
    error = (chip(x) - network.eval()(x)).norm() / network(x).norm()
    assert row["own_ser_db"] > 20
    assert row["ser_db"] == pytest.approx(-20 * error.log10().item(), abs=2)
    assert row["ser_db"] < 0


def test_refitted_norms_undo_a_loss_of_gain_and_leave_the_chip_as_it_was():
    network, x = nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32)).eval(), torch.rand(500, 64)
    old = models.aged(xs.convert(network, AGEING.replace(compensate_drift=False), calibration=x), 5e4)
    refitted = models.refit_norms(old, x[:100])
    assert (refitted(x) - network(x)).norm() < (old(x) - network(x)).norm() / 2
    assert torch.equal(old[1].running_var, network[1].running_var)
    with pytest.raises(ValueError, match="no batch norm"):
        models.refit_norms(xs.convert(network, calibration=x, fold_batchnorm=True), x)


def test_the_report_counts_adc_clipping(model, x):
    chip = xs.convert(model, xs.Hardware(adc_overflow=0.1), calibration=x)
    assert models.report(chip, x).layers.loc["conv", "adc_clipped"] == pytest.approx(0.1, rel=0.05)


def test_sensitivity_ranks_that_layer_first(misranged, model, x):
    table = models.sensitivity(misranged, lambda chip: (chip(x) - model(x)).norm(), maximise=False)
    assert table.index[0] == "head.2"
    assert table["cost"].iloc[0] > 10 * table["cost"].iloc[1] > 0
    by_accuracy = models.sensitivity(misranged, (x, model(x).argmax(1)))
    np.testing.assert_allclose(by_accuracy["score"] + by_accuracy["cost"], 1)


def steps(chip, x, count, optimiser=None):
    optimiser, losses = optimiser or torch.optim.SGD(chip.parameters(), 0.05), []
    for _ in range(count):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(chip.train()(x), torch.arange(len(x)) % 4)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("redraw", [False, True])
def test_training_lowers_the_loss_and_keeps_the_chips_faults(redraw, model, x):
    chip = models.redraw_in_training(xs.convert(model, FAULTY, calibration=x), redraw)
    stuck = chip.conv.crossbar.stuck
    optimiser, losses = torch.optim.Adam(chip.parameters(), 3e-3), []
    for _ in range(10):
        losses += steps(chip, x, 4, optimiser)
        models.recalibrate(chip, x)
    assert np.median(losses[-8:]) < losses[0] / 2  # with a new chip at each step, any one loss is noisy
    np.testing.assert_array_equal(chip.conv.crossbar.stuck, stuck)
    np.testing.assert_array_equal(chip.head[0].crossbar.weights, chip.head[0].weight.T.detach())


@pytest.mark.parametrize(("redraw", "different"), [(False, 1), (True, 5)])
def test_faults_are_fixed_or_drawn_for_each_step(redraw, different, model, x):
    chip = xs.convert(model, xs.Hardware(effects=[xs.StuckAt(0.02, 0.02)]), calibration=x)
    models.redraw_in_training(chip, redraw)
    assert len(set(steps(chip, x, 5, torch.optim.SGD(chip.parameters(), 0)))) == different


@pytest.mark.parametrize("redraw", [False, True])
def test_twenty_noisy_steps_equal_ten_a_reload_and_ten(redraw, model, x, tmp_path):
    whole, half = (models.redraw_in_training(xs.convert(model, FAULTY, calibration=x), redraw) for _ in range(2))
    first = steps(half, x, 10)
    models.save(half, tmp_path / "chip")
    assert first + steps(models.load(model, tmp_path / "chip"), x, 10) == steps(whole, x, 20)


def test_the_crossbar_follows_the_weights_however_they_change():
    chip, x = xs.convert(nn.Linear(4, 4), xs.Hardware.ideal()), torch.randn(3, 4)

    def through_data():
        chip(x).sum().backward()
        chip.weight.data -= chip.weight.grad

    for change in (
        through_data,
        lambda: nn.init.normal_(chip.bias),
        lambda: setattr(chip, "weight", nn.Parameter(torch.eye(4))),
        lambda: chip.load_state_dict(nn.Linear(4, 4).state_dict(), strict=False),
    ):
        change()
        for one in copy.deepcopy(chip), chip:
            torch.testing.assert_close(one(x), nn.functional.linear(x, chip.weight, chip.bias))


def test_recalibrating_follows_new_weights(model, x):
    chip = xs.convert(model, calibration=x)
    with torch.no_grad():
        for net in chip, model:
            net.head[0].weight *= 10
    models.recalibrate(chip, x)
    assert (chip(x) - model(x)).norm() < 0.03 * model(x).norm()


def test_a_chip_holds_at_most_16_bytes_a_weight():
    model, x = nn.Sequential(nn.Conv2d(128, 256, 3), nn.Flatten(), nn.Linear(256, 1024)), torch.randn(4, 128, 3, 3)
    hardware = xs.Hardware(effects=[xs.Variation(0.05), xs.StuckAt(0.01, 0.01)])
    xs.convert(model, hardware, calibration=x)
    tracemalloc.start()
    chip = models.reprogram(xs.convert(model, hardware, calibration=x), seed=1)
    held, _ = tracemalloc.get_traced_memory()  # NumPy's memory, and not torch's
    tracemalloc.stop()
    assert 4 + held / sum(p.numel() for p in chip.parameters()) < 15


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_a_large_batch_needs_little_beyond_its_input_and_output(python):
    code = """
    import resource, torch, crossbar_sim as xs
    x = torch.empty(256, 64, 56, 56).uniform_()
    chip = xs.convert(torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3)), calibration=x[:2])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    y = chip(x)
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 - y.nbytes)
    """
    assert int(python(code)) < 300e6


class Gated(nn.Module):
    """Two inputs, a recurrent layer, a product by its own code, and a mapping for an output."""

    def __init__(self):
        super().__init__()
        self.gru, self.mix = nn.GRU(6, 16, batch_first=True), nn.Parameter(torch.randn(16, 4) / 4)

    def forward(self, x, gate):
        return {"values": self.gru(x)[0] @ self.mix * gate}


def test_a_model_of_any_kind_is_retrained_by_its_own_loss():
    network, inputs = Gated(), {"x": torch.randn(64, 3, 6), "gate": torch.ones(64, 3, 1)}
    wanted = inputs["x"][..., :4]

    def loss(outputs, targets):
        return nn.functional.mse_loss(outputs["values"], targets)

    chip, steps = xs.convert(network, FAULTY, calibration=inputs), []
    before = loss(chip(**inputs), wanted)
    recipe = models.Recipe(0.02, epochs=30, optimiser="adam")
    retrained = models.retrain(
        chip, inputs | {"labels": wanted}, recipe, loss=loss, progress=lambda *n: steps.append(n)
    )
    assert loss(retrained(**inputs), wanted) < before / 2
    assert steps[-1] == (30, 30)
    assert torch.equal(chip.mix, network.mix)


def test_distillation_needs_no_labels_and_learns_ranges_and_scales():
    network, x = nn.Sequential(nn.Linear(64, 16)), torch.randn(512, 64)
    network[0].weight.data[:, 0] = 2  # the largest weights, on an input that is nearly silent
    x[:, 0] *= 0.01
    hardware = xs.Hardware.preset("standard", effects=[xs.OutputNoise(0.04)])
    chip = xs.convert(network, hardware, calibration=4 * x)
    recipe, state = models.Recipe(1e-3, epochs=25, optimiser="adam"), torch.get_rng_state()
    retrained, again = (models.retrain(chip, x, recipe, distil=True, clip=None) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(retrained[0].weight, again[0].weight)
    assert retrained[0].crossbar.calibration.dac_range < 0.6 * chip[0].crossbar.calibration.dac_range
    assert retrained[0].weight.max() < 1.2
    assert (models.reprogram(retrained, seed=9)(x) - network(x)).norm() < (chip(x) - network(x)).norm() / 2


@pytest.mark.parametrize("loader", [False, True])
def test_retraining_wins_back_half_the_loss_on_chips_it_never_saw(loader):
    torch.manual_seed(0)
    data = models.load_dataset()
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
    models.train(network, data.train, models.Recipe(0.1, 0.9, 3))
    chip = xs.convert(network, xs.Hardware(effects=[xs.StuckAt(0.08, 0.08)]), calibration=data.train.images[:500])

    def loss(one):
        scores = [models.accuracy(models.reprogram(one, seed=seed), data.test) for seed in range(1, 9)]
        return models.accuracy(network, data.test) - np.mean(scores)

    given = DataLoader(TensorDataset(*data.train), 64, shuffle=True) if loader else data.train
    retrained = models.retrain(chip, given, models.Recipe(0.05, 0.9, 2), clip=2)
    assert loss(chip) > 0.05
    assert loss(retrained) < loss(chip) / 2
