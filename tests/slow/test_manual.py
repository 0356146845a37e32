"""The manual's commands that need no download: those that are fenced as ``sh``."""

import re
import shlex
import shutil

import pytest

from tests.conftest import ROOT
from tests.test_package import PAGES


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [shlex.split(line, comments=True) for block in blocks for line in block.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_its_commands_run(page, command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for program, *arguments in commands(page):
        assert program == "crossbar-sim"
        assert command(*arguments)
