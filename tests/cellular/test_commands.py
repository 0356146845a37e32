import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import crossbar_sim as xs
from crossbar_sim import cellular
from tests.cellular.test_gradient import brief
from tests.cellular.test_training import quick, scenes


@pytest.fixture
def command(command, monkeypatch, tmp_path):
    """Runs a whole line, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line, **options: command(*line.split(), **options)


def write_scenes(folder, task, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for number, scene in enumerate(scenes(task, seed)):
        Image.fromarray((65535 * scene.picture).astype(np.uint16)).save(folder / f"{number}.png")
        cellular.write_mask(folder / f"{number}.{'edges' if task == 'edges' else 'mask'}.png", scene.gold)


@pytest.mark.parametrize("task", ["edges", "segment"])
def test_shipped_commands_and_each_of_their_options(task, command, tmp_path):
    write_scenes(tmp_path, task)
    xs.Hardware(adc_bits=3).save("coarse.toml")
    network, picture = cellular.Network.shipped(task), cellular.read_image("0.png")
    only_for_masks = {
        "--all": network.with_processing(largest=False)(picture),
        "--ground light": network.with_processing(ground="light")(picture),
    }
    for options, expected in {
        "": network(picture),
        "--size 12": network.with_processing(size=12)(picture),
        "--invert": network(1 - picture),
        "--hardware coarse.toml": network(picture, hardware=xs.Hardware(adc_bits=3)),
        **(only_for_masks if task == "segment" else {}),
    }.items():
        assert "Wrote new/out.png: 48x48" in command(f"{task} 0.png --out new/out.png {options}")
        np.testing.assert_array_equal(cellular.read_mask("new/out.png"), expected)


def test_a_folder_of_pictures(command, tmp_path):
    write_scenes(tmp_path / "in", "segment")
    count = len(scenes("segment", 0))
    command("segment in --out out")
    (tmp_path / "in" / "00.jpg").write_text("damaged")
    assert "00.jpg" in command("segment in --out out", fails=True)
    for folder in tmp_path / "out", tmp_path / "out" / "run-2":
        assert len(list(folder.glob("*.png"))) == count
        wanted = cellular.Network.shipped("segment")(cellular.read_image("in/1.png"))
        np.testing.assert_array_equal(cellular.read_mask(folder / "1.png"), wanted)


def test_no_picture_of_a_folder_is_passed_over(command, tmp_path):
    folder = tmp_path / "in"
    (folder / "older").mkdir(parents=True)
    scene = scenes("edges")[0]
    pictures = "cliff.png", "cliff-edge.png", "face mask.png", "a.avif", "b.jfif", "twin.png", "twin.jpg", "unnamed"
    for name in pictures:
        Image.fromarray(np.uint8(255 * scene.picture)).save(folder / name, None if "." in name else "PNG")
    cellular.write_mask(folder / "cliff.edges.png", scene.gold)
    cellular.write_mask(folder / "lone_mask.png", scene.gold)
    Image.fromarray(np.uint8(60 + 140 * scene.gold)).save(folder / "cliff mask.png")
    (folder / "notes.txt").write_text("not a picture")
    printed = command("edges in --out out")
    masks = {"cliff", "cliff-edge", "face mask", "a", "b", "twin.png", "twin.jpg", "unnamed"}
    assert {path.stem for path in (tmp_path / "out").iterdir()} == masks | {"lone_mask", "cliff mask"}
    for skipped in "cliff.edges.png: the gold image of cliff", "notes.txt: not a picture", "older: a folder":
        assert skipped in printed
    (folder / "phone.heic").write_bytes(bytes(200))
    assert "phone.heic: not a picture that can be read" in command("edges in --out out", fails=True)


def test_a_frame_of_a_stack(command):
    stack = np.stack([scene.picture for scene in scenes("edges")[:2]])
    tifffile.imwrite("stack.tif", stack)
    assert "choose one with --frame, from 0 to 1" in command("edges stack.tif --out out.png", fails=True)
    command("edges stack.tif --out out.png --frame 1")
    np.testing.assert_array_equal(cellular.read_mask("out.png"), cellular.Network.shipped("edges")(stack[1]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("edges 0.png --out ./0.png", "would overwrite the input"),
        ("edges 0.png --out out.jpg", "without loss"),
        ("segment absent.png --out out.png", "absent.png"),
        ("edges 0.png --out out.png --templates 1.png", "1.png is not a file of templates"),
        ("train-templates edges . --out 0.png", "must end in .json"),
        ("train-templates edges . --out a.json --layers 0", "layers = 0"),
        ("train-templates segment . --out a.json", "0.png has no mask"),
        ("train-templates edges . --out a.json --method swarm --planes 4", "a swarm learns one plane"),
        ("cellular --segment absent", "absent"),
    ],
)
def test_bad_input_gives_one_message_and_touches_nothing(line, message, command, tmp_path):
    write_scenes(tmp_path, "edges")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = command(line, fails=True)
    assert error.startswith("Error: ")
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_templates_trained_on_a_folder_are_used(command, tmp_path):
    write_scenes(tmp_path / "data" / "train", "segment")
    write_scenes(tmp_path / "data" / "test", "segment", seed=1)
    quick("segment").save("quick.toml")
    options = "--recipe quick.toml --layers 1 --size 16 --symmetry paper --strategy nn"
    assert "on 4 test pictures" in command(f"train-templates segment data --out mine.json {options}")
    network = cellular.Network.load("mine.json")
    assert (len(network.templates), network.processing.size, len(network.templates[0].parameters("paper"))) == (
        1,
        16,
        11,
    )
    command("segment data/test/0.png --out out.png --templates mine.json")
    np.testing.assert_array_equal(cellular.read_mask("out.png"), network(cellular.read_image("data/test/0.png")))


def test_coupled_planes_are_trained_and_scored_on_hardware(command, tmp_path):
    write_scenes(tmp_path / "data", "segment")
    brief("segment", steps=4).save("brief.toml")
    hardware = xs.Hardware(adc_bits=3)
    hardware.save("coarse.toml")
    printed = command(
        "train-templates segment data --out mine.json --recipe brief.toml --planes 3 --hardware coarse.toml"
    )
    network = cellular.Network.load("mine.json")
    assert network.planes == 3
    dice = cellular.Scorer(cellular.load_samples("data", "segment"), "segment")(network, hardware=hardware)["Dice"]
    assert f"Dice {dice.mean():.3f} on 4 training pictures" in printed


@pytest.mark.parametrize(
    ("task", "number", "score", "recipe"), [("edges", 1, "FOM", quick), ("segment", 2, "Dice", brief)]
)
def test_the_experiment_writes_its_tables_and_figures(task, number, score, recipe, command, tmp_path, monkeypatch):
    write_scenes(tmp_path / "data", task)
    recipe(task).save("quick.toml")
    assert f"table-d{number}.csv" in command(f"cellular --{task} data --{task}-recipe quick.toml --draws 2 --out out")
    comparison, variation, hardware = (
        pd.read_csv(f"out/{name}.csv")[score] for name in (f"table-c{number}", f"table-d{number}", f"{task}-hardware")
    )
    network, (_, test) = cellular.Network.load(f"out/{task}-templates.json"), cellular.load_split("data", task)
    metric = cellular.figure_of_merit if task == "edges" else cellular.dice
    expected = np.mean([metric(network(sample.picture), sample.gold) for sample in test])
    assert [comparison.iloc[-1], variation[0], hardware[0]] == pytest.approx([expected] * 3)
    table = pd.read_csv(f"out/table-c{number}.csv")
    best_baseline = comparison[~table["method"].str.contains("mCNN|Quantised")].max()
    assert table["lead"].iloc[-1] == pytest.approx(expected - best_baseline)
    assert variation.nunique() == 5
    assert hardware.min() < expected
    assert len(list(tmp_path.glob(f"out/{task}-*.png"))) == 3

    # As if it had been killed before its last table: nothing is trained again, and the results are the same.
    before = {path: path.read_bytes() for path in tmp_path.glob("out/*") if path.suffix in (".csv", ".jsonl")}
    (tmp_path / "out" / f"{task}-hardware.csv").unlink()
    journal = tmp_path / "out" / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    monkeypatch.delattr("crossbar_sim.cellular.experiment.train")
    command(f"cellular --{task} data --{task}-recipe quick.toml --draws 2 --out out")
    assert {path: path.read_bytes() for path in before} == before


def test_cellular_commands_do_not_import_torch(tmp_path, python):
    write_scenes(tmp_path, "edges")
    code = """
import sys
from crossbar_sim import cellular
from crossbar_sim import cli
assert "numba" not in sys.modules
cli.app(sys.argv[1:], standalone_mode=False)
import crossbar_sim.cellular.plots
[getattr(cellular, name) for name in cellular.__all__]
assert "torch" not in sys.modules
"""
    python(code, "edges", tmp_path / "0.png", "--out", tmp_path / "out.png")
    assert cellular.read_mask(tmp_path / "out.png").any()
