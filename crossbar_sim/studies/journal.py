"""A results folder that keeps each task's outcome as it finishes, so that a stopped run can go on."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import filelock

from crossbar_sim import files
from crossbar_sim.studies import runner
from crossbar_sim.studies.runner import Failure

if TYPE_CHECKING:
    from distributed import Client

FORMAT = 1
MANIFEST, JOURNAL = "manifest.json", "journal.jsonl"
LIBRARIES = "crossbar-sim", "numba", "numpy", "scipy", "torch"

Key = int | tuple[int, ...]


class Collected(NamedTuple):
    """The folder that was used, and each key's result or ``Failure`` in the order of the keys."""

    folder: Path
    outcomes: dict[Key, Any]


def collect(
    work: Callable[[Any], Any],
    keys: Sequence[Key],
    out: str | os.PathLike[str],
    description: dict[str, Any],
    *,
    client: "Client | None" = None,
    progress: Callable[[int, int], None] | None = None,
) -> Collected:
    """Run ``work`` on each key that has no result yet, failed ones included. Results must suit JSON.

    A run goes on in ``out``, or in its ``run-N`` subfolder, that has the same ``description``, fingerprint of ``work``
    and library versions. If there is none, it gets an empty one.
    """
    from crossbar_sim.studies.fingerprint import fingerprint

    identity = {"fingerprint": fingerprint(work), "versions": {name: version(name) for name in LIBRARIES}}
    manifest = json.dumps({"format": FORMAT} | description | identity, indent=1, default=repr) + "\n"
    with _claimed(Path(out), manifest.encode()) as folder, (folder / JOURNAL).open("a+b") as journal:
        if journal.tell():
            journal.seek(-1, os.SEEK_END)
            journal.write(b"" if journal.read(1) == b"\n" else b"\n")  # ends a line that a kill cut short
        known = read_outcomes(folder)
        left = [key for key in keys if key not in known or isinstance(known[key], Failure)]
        progress, before = progress or (lambda done, total: None), len(keys) - len(left)
        progress(before, len(keys))
        with closing(runner.run(work, left, client if left else None)) as outcomes:
            for done, (key, outcome) in enumerate(outcomes, before + 1):
                entry = outcome._asdict() if isinstance(outcome, Failure) else {"result": outcome}
                journal.write(json.dumps({"key": key} | entry).encode() + b"\n")
                journal.flush()
                progress(done, len(keys))
        known = read_outcomes(folder)
    return Collected(folder, {key: known[key] for key in keys})


@contextmanager
def _claimed(out: Path, manifest: bytes) -> Iterator[Path]:
    """This run's folder, locked against other processes."""
    written = (out / MANIFEST, *sorted(out.glob(f"run-*/{MANIFEST}")))
    same = [path.parent for path in written if path.is_file() and path.read_bytes() == manifest]
    folder = same[0] if same else files.results_folder(out)
    busy = BlockingIOError(f"another run is using {folder}: wait for it, or choose another folder")
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise busy from None
    with lock:
        if not same:
            if (folder / MANIFEST).exists():
                raise busy
            with files.replacing(folder / MANIFEST) as temporary:
                temporary.write_bytes(manifest)
        yield folder


def read_manifest(folder: Path) -> dict[str, Any]:
    """What was run in ``folder``."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if (found := isinstance(manifest, dict) and manifest.get("format")) != FORMAT:
        raise ValueError(f"{path} has format {found!r}, but this version of crossbar-sim reads format {FORMAT}")
    return manifest


def read_outcomes(folder: Path) -> dict[Key, Any]:
    """The latest outcome of each task. A damaged line counts as a task not yet run."""
    outcomes = {}
    with (folder / JOURNAL).open("rb") as lines:
        for line in lines:
            try:
                entry = json.loads(line)
                key = tuple(entry["key"]) if isinstance(entry["key"], list) else entry["key"]
                outcomes[key] = entry["result"] if "result" in entry else Failure(entry["error"], entry["traceback"])
            except (ValueError, KeyError, TypeError):
                continue
    return outcomes
