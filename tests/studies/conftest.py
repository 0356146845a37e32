import runpy
from pathlib import Path

import pytest

import crossbar_sim as xs
from crossbar_sim.ensembles import recovery
from crossbar_sim.ensembles.experiment import Configuration, Experiment
from crossbar_sim.models.datasets import Dataset, Split, load_dataset

HERE = Path(__file__).parent
WORKLOAD, STUDY = HERE / "workload.py", HERE / "stored" / "study-1.toml"


def small_experiment(device="cpu"):
    data = Dataset("few", *(Split(*(part[:64].clone() for part in split)) for split in load_dataset()[1:]))
    return Experiment(Configuration(epochs=1, hardware=recovery.HARDWARE), data, lambda *_: None, device=device)


@pytest.fixture
def study():
    return xs.studies.Study.load(STUDY)


@pytest.fixture
def workload():
    return runpy.run_path(str(WORKLOAD))["workload"]()
