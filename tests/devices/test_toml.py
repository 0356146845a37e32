"""Settings files as people save them."""

import pytest

import crossbar_sim as xs
from crossbar_sim.studies import Study
from tests.devices.lab import FILES


def test_another_encoding_is_named_with_the_file():
    with pytest.raises(ValueError, match=r"hardware_cp1252\.toml: TOML must be saved as UTF-8, but line 1"):
        xs.Hardware.load(FILES / "hardware_cp1252.toml")


def test_a_kind_is_read_in_any_case_and_a_slip_gets_a_suggestion():
    assert xs.Hardware.load(FILES / "hardware_case.toml").effects == (xs.StuckAt(on=0.01),)
    with pytest.raises(ValueError, match=r"'stuck_at': did you mean StuckAt\?"):
        xs.Hardware.from_toml('effects = [{ kind = "stuck_at" }]')


def test_a_windows_path_gets_advice():
    with pytest.raises(ValueError, match="Write a path with /, or put it in single quotes"):
        Study.load(FILES / "study_windows_path.toml")


@pytest.mark.parametrize("path", [r"C:\Users\lab\hardware.toml", r"results\fit\run-2\best.toml"])
def test_so_do_paths_whose_backslashes_look_like_escapes(path):
    with pytest.raises(ValueError, match="single quotes"):
        Study.from_toml(f'hardware = "{path}"\n')


@pytest.mark.parametrize(
    "text", ["tile = " + "[" * 5000 + "]" * 5000, "device" + ".a" * 2000 + " = 1"], ids=["lists", "keys"]
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(ValueError, match="nested too deeply"):
        xs.Hardware.from_toml(text)
