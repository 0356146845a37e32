"""Time and memory of a long sweep on two local workers. Set CROSSBAR_SIM_CHIPS=1000 for the manual's figure."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import crossbar_sim as xs
from crossbar_sim.ensembles.experiment import HARDWARE, Configuration
from crossbar_sim.studies.study import Network

CHIPS = int(os.environ.get("CROSSBAR_SIM_CHIPS", 60))


@pytest.mark.skipif("CROSSBAR_SIM_DATA" not in os.environ, reason="set CROSSBAR_SIM_DATA to a folder that holds mnist/")
def test_many_chips_on_all_of_mnist(benchmark, tmp_path):
    data, study, out = Path(os.environ["CROSSBAR_SIM_DATA"], "mnist"), tmp_path / "study.toml", tmp_path / "out"
    Configuration().network(0, xs.models.load_dataset("mnist", data), lambda *_: None)  # training is not timed
    xs.studies.Study(hardware=HARDWARE.replace(write=None), chips=CHIPS, network=Network(dataset="mnist")).save(study)
    journal, megabytes = out / "journal.jsonl", {}

    def sweep():
        options = ["--data-dir", data, "--out", out, "--workers", "2"]
        with psutil.Popen([sys.executable, "-m", "crossbar_sim", "sweep", study, *options]) as command:
            while command.poll() is None:
                if journal.exists() and 0 < (done := journal.read_bytes().count(b"\n")) < CHIPS - 5:
                    megabytes[done] = sum(p.memory_info().rss for p in (command, *command.children())) / 1e6
                time.sleep(0.25)

    benchmark.pedantic(sweep, rounds=1)
    results = xs.studies.Results.load(out)
    assert results.table["accuracy"].count() == CHIPS
    fifths = [round(float(np.median(part))) for part in np.array_split(list(megabytes.values()), 5)]
    benchmark.extra_info |= {"chips": CHIPS, "MB in each fifth of the run": fifths}
    print(benchmark.extra_info)
    assert fifths[-1] < 1.1 * fifths[1]
