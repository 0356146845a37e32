"""``crossbar-sim evaluate``, on small models that are saved to a folder."""

import json
import os
import re
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from crossbar_sim.studies import Results, labels, workloads
from crossbar_sim.support import progress
from tests.studies.conftest import WORKLOAD

CLASSES = [["n01", "cat"], ["n02", "Great Dane"], ["n03", "crane"], ["n04", "crane"]]
QUICK = "--chips", 2, "--ages", "0,3600", "--remedies", "retune"


@pytest.fixture
def photos(tmp_path, rng):
    (folder := tmp_path / "photos").mkdir()
    for number, mode in enumerate(["RGB", "L", "RGBA", "P"] * 2):
        Image.fromarray(rng.integers(0, 256, (40, 50, 3), np.uint8)).convert(mode).save(folder / f"{number}.PNG")
    (folder / "._0.png").write_text("what macOS leaves")
    return folder


@pytest.fixture
def vit(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=32, num_labels=3, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(folder := tmp_path / "<b>vit & $co$")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def test_a_classifier_gets_a_report_that_a_study_repeats(vit, photos, command, tmp_path):
    (photos / "labels.csv").write_text("My photos\n\nFile;Label\n" + "".join(f"{n}.png;{n % 3}\n" for n in range(8)))
    printed = command("evaluate", vit, "--data", photos, *QUICK, "--out", out := tmp_path / "out")
    for words in "6 of 8 images, with labels", "accuracy", "chips, after 1 hour", "TOPS/W", "unit costs", "retune":
        assert words in printed
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;vit &amp; $co$" in page
    assert "<b>" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 2

    command("sweep", out / "study.toml", "--out", tmp_path / "again")
    pd.testing.assert_frame_equal(pd.read_csv(out / "results.csv"), pd.read_csv(tmp_path / "again" / "results.csv"))
    assert Results.load(tmp_path / "again").float_scores["agreement"] == 1


def test_a_timm_folder_without_labels_is_scored_by_agreement(photos, tmp_path):
    timm = pytest.importorskip("timm")
    timm.models.save_for_hf(timm.create_model("test_resnet"), tmp_path / "model", safe_serialization=True)
    workload, description = workloads.named(str(tmp_path / "model"), photos)
    assert workload["metric"](workload["model"]) == {"agreement": 1}
    assert "without labels" in description


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_language_model_is_scored_by_perplexity(encoding, tmp_path):
    transformers = pytest.importorskip("transformers")
    letters = {letter: number for number, letter in enumerate(["a", "b", "Ã", "©", "Ċ"])}
    transformers.GPT2Tokenizer(vocab=letters, merges=[]).save_pretrained(tmp_path / "gpt")
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=6, n_embd=16, n_layer=1, n_head=2)).eval()
    model.save_pretrained(tmp_path / "gpt")
    (tmp_path / "text.txt").write_text("abéba\n" * 60, encoding, newline="\r\n")
    workload, _ = workloads.named(str(tmp_path / "gpt"), tmp_path / "text.txt")
    tokens = torch.tensor([0, 1, 2, 3, 1, 0, 4] * 60)[128:384].view(2, 128)
    wanted = model(tokens, labels=tokens).loss.exp().item()
    assert workload["metric"](workload["model"]) == {"perplexity": pytest.approx(wanted, rel=1e-4), "agreement": 1}


def test_a_workload_file(command, tmp_path):
    printed = command("evaluate", WORKLOAD, "--hardware", "rram-wan", "--chips", 2, "--out", tmp_path)
    assert "feedback" in printed
    assert "is code" in command("sweep", tmp_path / "study.toml", "--out", tmp_path / "again", fails=True)


def test_a_repositorys_own_code_is_never_run(vit, photos, command, tmp_path):
    config = {"model_type": "own", "architectures": ["Own"], "auto_map": {"AutoConfig": "own.Config"}}
    (vit / "config.json").write_text(json.dumps(config))
    (vit / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "cannot load the model" in command("evaluate", vit, "--data", photos, "--out", tmp_path / "out", fails=True)
    assert not (tmp_path / "ran").exists()


def test_bad_input_is_named(vit, photos, command, tmp_path, monkeypatch):
    def error(*arguments):
        return command("evaluate", *arguments, "--out", tmp_path / "out", fails=True)

    (tmp_path / "empty").mkdir()
    assert "holds no images" in error(vit, "--data", tmp_path / "empty")
    assert "needs --data" in error(vit)
    assert "takes a folder of images" in error(vit, "--data", WORKLOAD)
    assert "holds no config.json" in error(photos, "--data", photos)
    assert "none of torchvision's" in error("torchvision/resnet19", "--data", photos)
    assert "unknown preset 'pcn'" in error(vit, "--data", photos, "--hardware", "pcn")
    assert "unknown remedy 'hope'" in error(vit, "--data", photos, "--remedies", "hope")
    assert "--ages must be seconds" in error(vit, "--data", photos, "--ages", "a day")
    monkeypatch.setattr(workloads, "BYTES_PER_WEIGHT", 10**9)
    assert "not enough memory" in error(vit, "--data", photos)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "pip install 'crossbar-sim[hub]'" in error(vit, "--data", photos)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("a.jpg,1\nb.jpg,0", [1, 0]),
        ("IMAGE\tCLASS\n\nB.JPG\tcat\nA.JPG\tgreat dane", [1, 0]),
        (",file,label\n0,a.jpg,3\n1,b.jpg,2", [3, 2]),
        ("file,wnid,name\n.\\a.jpg,n02,Great Dane\nb.jpg,n01,cat", [1, 0]),
        ("0,a.jpg,3\n1,b.jpg,2", "several columns"),
        ("a.jpg,1.0\nb.jpg,3e0", [1, 3]),
        ("a.jpg,-1\nb.jpg,0", "no column"),
        ("a.jpg,crane\nb.jpg,cat", "no column"),
        ("a.jpg,1", "no row for b.jpg"),
    ],
)
def test_a_table_of_labels(text, wanted, tmp_path):
    (tmp_path / "Labels.csv").write_text(text)
    images = [tmp_path / "a.jpg", tmp_path / "b.jpg"]
    if isinstance(wanted, str):
        with pytest.raises(ValueError, match=wanted):
            labels.find(tmp_path, images, CLASSES)
    else:
        assert labels.find(tmp_path, images, CLASSES) == wanted


def test_subfolders_are_labels_only_if_they_name_the_models_classes(tmp_path):
    def found(*names):
        return labels.find(tmp_path, [tmp_path / name / "a.jpg" for name in names], CLASSES)

    assert found("great_dane", "n04", "000") == [1, 3, 0]
    assert found("cat", "holiday") is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_only_on_a_terminal(monkeypatch, capsys):
    def work():
        for _ in progress.tracked(range(3), "Outer work"):
            for _ in progress.tracked(range(2), "Inner work"):
                time.sleep(0.03)

    monkeypatch.setattr(progress, "DELAY", 0)
    work()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = os.openpty()
    with os.fdopen(theirs, "w") as terminal, os.fdopen(ours, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        work()
        shown = screen.read(4096)
    assert b"Outer work" in shown
    assert b"Inner work" not in shown
