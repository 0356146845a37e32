import doctest
import importlib

import pytest

from tests.conftest import ROOT

PACKAGE = ROOT / "crossbar_sim"
SOURCES = [*PACKAGE.glob("*.py"), *PACKAGE.glob("*/*.py")]
MODULES = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in SOURCES if ">>> " in path.read_text()]


@pytest.mark.parametrize("name", sorted(MODULES))
def test_examples_in_docstrings(name):
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert tried > failed == 0
