import runpy
from pathlib import Path

import pytest

import crossbar_sim as xs

HERE = Path(__file__).parent
WORKLOAD, STUDY = HERE / "workload.py", HERE / "stored" / "study-1.toml"


@pytest.fixture
def study():
    return xs.studies.Study.load(STUDY)


@pytest.fixture
def workload():
    return runpy.run_path(str(WORKLOAD))["workload"]()
