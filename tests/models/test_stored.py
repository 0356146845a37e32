import copy
import json
import pickle

import pytest
import torch
from torch import nn

import crossbar_sim as xs
from crossbar_sim import models
from tests.core.test_storage import EFFECTS, STORED, names_in
from tests.models.conftest import Net
from tests.models.test_layers import Pooled, Standardised

HARDWARE = xs.Hardware(effects=EFFECTS, age=4e4)


@pytest.fixture
def chip(model, x):
    chip = models.retune(xs.convert(model, HARDWARE, calibration=x, seed=2), x)
    chip(x)
    return chip


def test_a_state_dict_gives_the_same_outputs_in_a_new_process(chip, x, python, tmp_path):
    torch.save({"state": chip.state_dict(), "x": x}, tmp_path / "in.pt")
    code = """
    import sys, torch, crossbar_sim as xs
    from tests.models.conftest import Net
    stored = torch.load(sys.argv[1], weights_only=True)
    chip = xs.convert(Net(), xs.Hardware.ideal())
    chip.load_state_dict(stored["state"])
    print(chip(stored["x"]).tolist())
    """
    assert json.loads(python(code, tmp_path / "in.pt")) == chip(x).tolist()


def mixed():
    return nn.Sequential(Standardised(3, 4, 3), nn.ConvTranspose2d(4, 4, 2, groups=2), nn.Flatten(2), Pooled(25, 6))


@pytest.mark.parametrize("make", [Net, mixed])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_files_pickle_and_deepcopy(make, dtype, x, tmp_path):
    x = x.to(dtype)
    options = {"digital": "head.4", "fold_batchnorm": True} if make is Net else {}
    chip = xs.convert(make().to(dtype), HARDWARE, calibration=x, **options)
    chip(x)
    models.save(chip, tmp_path / "chip")
    twins = models.load(make().to(dtype), tmp_path / "chip"), pickle.loads(pickle.dumps(chip)), copy.deepcopy(chip)
    older, wanted = models.aged(chip, 9e4)(x), chip(x)
    for twin in twins:
        assert torch.equal(models.aged(twin, 9e4)(x), older)
        assert torch.equal(twin(x), wanted)


def small():
    return nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.Flatten(), nn.Linear(9, 2))


def test_a_file_of_format_1_still_opens():
    recorded = json.loads((STORED / "chip-1.json").read_text())
    chip = models.load(small(), STORED / "chip-1.safetensors")
    assert chip[0].crossbar.hardware == HARDWARE.replace(scaling="matrix")
    reads = torch.stack([chip(torch.tensor(recorded["x"])) for _ in range(300)])  # it recorded one draw of their noise
    assert ((reads.mean(0) - torch.tensor(recorded["y"])).abs() <= 4 * reads.std(0) + 1e-4).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net, "conv", nn.Conv2d(3, 8, 3, padding=1, stride=2, bias=False)),
        lambda net: setattr(net, "conv", nn.Conv2d(3, 9, 3, padding=1, bias=False)),
        lambda net: delattr(net, "head"),
        lambda net: net.head.append(nn.Linear(32, 2)),
    ],
)
def test_a_file_of_another_model_is_refused(change, chip, tmp_path):
    models.save(chip, tmp_path / "chip")
    change(other := Net())
    with pytest.raises(ValueError, match="of another model"):
        models.load(other, tmp_path / "chip")


def test_a_pickled_chip_names_no_module_that_may_move(chip):
    assert names_in(chip) == {"crossbar_sim.pickles.restore"}


def test_a_float_state_dict_is_not_taken_for_a_chips(chip, model):
    with pytest.raises(RuntimeError, match=r"Missing key.*conv\.crossbar"):
        chip.load_state_dict(model.state_dict())


def test_a_crossbar_taken_from_a_chip_keeps_its_weights(chip):
    array = models.crossbars(chip)["head.0"]
    before = array.weights.copy()
    chip.head[0].weight.data.mul_(2)
    chip.state_dict()["head.0.crossbar.weights"].zero_()
    assert (xs.Crossbar.from_state(array.state()).weights == before).all()
    assert (models.crossbars(chip)["head.0"].weights == 2 * before).all()
