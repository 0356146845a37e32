import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")  # it must be set before anything imports Triton

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle threads would spin on the other workers' cores

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """Data sets that are not part of the project."""
    if "CROSSBAR_SIM_DATA" not in os.environ:
        pytest.skip("set CROSSBAR_SIM_DATA to a folder of outside data sets")
    return Path(os.environ["CROSSBAR_SIM_DATA"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep trained networks and downloads out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CROSSBAR_SIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded_torch():
    """No test depends on which others ran before it."""
    import torch  # only now, after the environment is set

    torch.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def python():
    """Run code in a new interpreter, and return what it prints."""

    def run(code, *arguments, cwd=ROOT, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """Run ``crossbar-sim`` in this process. Returns what it printed, or its error message."""
    from crossbar_sim.cli import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["crossbar-sim", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return str(stop.value.code) if fails else capsys.readouterr().out

    return run
