import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crossbar_sim.runs.folder import claim


def test_a_folder_that_is_claimed_but_still_empty_is_not_given_out_again(tmp_path):
    with claim(tmp_path) as first, claim(tmp_path) as second, claim(tmp_path, b"{}") as third:
        assert [first.path, second.path, third.path] == [tmp_path, tmp_path / "run-2", tmp_path / "run-3"]


def test_runs_that_start_together_never_share_a_folder(tmp_path):
    def run(out, start, number):
        start.wait()
        with claim(out) as folder:
            (folder.path / "mask.png").write_text(str(number))

    with ThreadPoolExecutor(6) as pool:
        for attempt in range(20):
            out, start = tmp_path / str(attempt), threading.Barrier(6)
            list(pool.map(run, [out] * 6, [start] * 6, range(6)))
            assert sorted(path.read_text() for path in out.rglob("mask.png")) == list("012345")


def test_only_the_same_manifest_resumes_and_only_when_its_folder_is_free(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with claim(tmp_path, b"a") as first, pytest.raises(OSError, match="another run is using"), claim(tmp_path, b"a"):
        pass
    with claim(tmp_path, b"b") as other, claim(tmp_path, b"a") as again:
        assert again == first != other
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "run-2", "run-3"]


def test_a_run_that_cannot_resume_leaves_only_its_results(tmp_path):
    with claim(tmp_path) as folder:
        (folder.path / "mask.png").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["mask.png"]
