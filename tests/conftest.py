import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
