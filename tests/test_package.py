"""The package as it is installed, and the manual's code."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_importing_loads_no_heavy_library(python):
    code = """
    import sys, crossbar_sim as xs, crossbar_sim.cli
    assert not {"numba", "pydantic"} & sys.modules.keys()
    xs.Crossbar, xs.ensembles.combine
    print(sorted({"torch", "matplotlib", "pandas"} & sys.modules.keys()))
    """
    assert python(code) == "[]\n"


def test_the_wheel_runs_from_a_read_only_folder_beside_a_users_models(python, tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    )
    build = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
    python(build, tmp_path, cwd=source, PYTHONSAFEPATH="1")
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(site)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"crossbar_sim"}
    packaged = {path.relative_to(site / "crossbar_sim").parent for path in site.rglob("*.py")}
    assert {path.parent.relative_to(ROOT / "crossbar_sim") for path in ROOT.glob("crossbar_sim/*/*.py")} <= packaged

    (site / "crossbar_sim" / "kernels" / "__pycache__").touch()  # no folder can be made there, even by root
    work.mkdir()
    (work / "models.py").write_text("raise SystemExit('the wrong models')")
    code = """
    import crossbar_sim as xs
    y = xs.Crossbar([[2.0]], xs.Hardware.ideal())([3.0])
    print(xs.__file__, len(xs.models.load_dataset().test.labels), y.round(3))
    """
    no_home = {"XDG_CACHE_HOME": str(work / "models.py"), "NUMBA_CACHE_DIR": ""}
    assert (
        python(code, cwd=work, PYTHONPATH=str(site), **no_home)
        == f"{site / 'crossbar_sim' / '__init__.py'} 2000 [6.]\n"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    prose = re.sub(r"(`+).*?\1", "", text, flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module := type(sys)("manual"))
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), vars(module))


def test_python_dash_m_is_the_command():
    done = subprocess.run([sys.executable, "-m", "crossbar_sim", "--help"], capture_output=True, text=True, cwd=ROOT)
    assert "ensemble" in done.stdout
