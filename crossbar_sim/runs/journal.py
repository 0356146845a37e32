"""Keeping each task's outcome as it finishes, so that a stopped run can go on."""

import json
import os
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from crossbar_sim.runs import runner
from crossbar_sim.runs.failure import Failure
from crossbar_sim.runs.fingerprint import fingerprint
from crossbar_sim.runs.folder import MANIFEST, Folder, claim

if TYPE_CHECKING:
    from distributed import Client

FORMAT = 2
JOURNAL = "journal.jsonl"
LIBRARIES = "crossbar-sim", "numba", "numpy", "scipy", "torch"

Key = int | str | tuple[int | float | str, ...]


class Run:
    """Tasks whose outcomes are kept in ``folder``. A task that has a result there is not run again."""

    def __init__(self, folder: Folder, journal: BinaryIO) -> None:
        self.folder = folder
        self._journal = journal
        if journal.tell():
            journal.seek(-1, os.SEEK_END)
            journal.write(b"" if journal.read(1) == b"\n" else b"\n")  # ends a line that a kill cut short
        self._known = read_outcomes(folder.path)

    def outcomes(
        self, work: Callable[[Any], Any], keys: Sequence[Key], client: "Client | None" = None
    ) -> Generator[tuple[Any, Any]]:
        """Yield each key with its result or ``Failure``: first the results kept from before, then as tasks finish.

        Results must suit JSON, and come back as JSON gives them, so that a resumed run sees what a whole one does.
        """
        kept = self._kept(keys)
        yield from kept.items()
        left = [key for key in keys if key not in kept]
        with closing(runner.run(work, left, client if left else None)) as finished:
            for key, outcome in finished:
                yield key, self._keep(key, outcome)

    def gather(
        self,
        work: Callable[[Any], Any],
        keys: Sequence[Key],
        client: "Client | None" = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> dict[Key, Any]:
        """All ``outcomes``, in the order of ``keys``. ``progress`` starts from the number of results that were kept."""
        kept = len(self._kept(keys))
        if progress:
            progress(kept, len(keys))
        with closing(self.outcomes(work, keys, client)) as outcomes:
            for done, _ in enumerate(outcomes, 1):
                if progress and done > kept:
                    progress(done, len(keys))
        return {key: self._known[key] for key in keys}

    def result(self, key: Key, compute: Callable[[], Any]) -> Any:
        """``compute()``, as one task that the run cannot go on without."""
        ((_, outcome),) = self.outcomes(lambda _: compute(), [key])
        return runner.succeeded(str(key), outcome)

    def _kept(self, keys: Sequence[Key]) -> dict[Key, Any]:
        return {key: self._known[key] for key in keys if not isinstance(self._known.get(key, Failure("")), Failure)}

    def _keep(self, key: Key, outcome: Any) -> Any:
        entry = outcome._asdict() if isinstance(outcome, Failure) else {"result": outcome}
        line = json.dumps({"key": key} | entry).encode() + b"\n"
        self._journal.write(line)
        self._journal.flush()
        _, self._known[key] = _parse(line)
        return self._known[key]


@contextmanager
def start(
    out: str | os.PathLike[str],
    description: dict[str, Any],
    inputs: Any,
    holds: Callable[[Path], bool] = lambda folder: True,
) -> Iterator[Run]:
    """Go on with the run in ``out``, or in a ``run-N`` subfolder, that is the same as this one. Or begin a new one.

    Runs are the same if they have the same ``description``, the same fingerprint of ``inputs``, and the same libraries;
    and if ``holds`` finds the results in that folder still right.
    """
    versions = {name: version(name) for name in LIBRARIES} | {"crossbar-sim's source": _source_checksum()}
    manifest = {"format": FORMAT} | description | {"fingerprint": fingerprint(inputs), "versions": versions}
    text = json.dumps(manifest, indent=1, default=repr) + "\n"
    with claim(out, text.encode(), holds) as folder, (folder.path / JOURNAL).open("a+b") as journal:
        yield Run(folder, journal)


def _source_checksum() -> str:
    """An editable install changes without a new version."""
    package = Path(__file__).parent.parent
    sources = sorted([*package.glob("*.py"), *package.glob("*/*.py")])
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"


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

    A run goes on in ``out``, or in its ``run-N`` subfolder, that has the same ``description`` and library versions, and
    whose last finished key gives the same result when it is run again. If there is none, it gets an empty one.
    """

    def holds(folder: Path) -> bool:
        saved = read_outcomes(folder)
        finished = [key for key in keys if not isinstance(saved.get(key, Failure("")), Failure)]
        repeated = runner.run(work, finished[-1:], client if finished else None)
        return all(json.dumps(outcome) == json.dumps(saved[key]) for key, outcome in list(repeated))

    with start(out, description, None, holds) as run:
        return Collected(run.folder.path, run.gather(work, keys, client, progress))


def read_manifest(folder: Path) -> dict[str, Any]:
    """What was run in ``folder``."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if (found := isinstance(manifest, dict) and manifest.get("format")) not in range(1, FORMAT + 1):
        raise ValueError(f"{path} has format {found!r}, but this version of crossbar-sim reads up to {FORMAT}")
    return manifest


def read_outcomes(folder: Path) -> dict[Key, Any]:
    """The latest outcome of each task. A damaged line counts as a task not yet run."""
    outcomes = {}
    if not (folder / JOURNAL).exists():  # the run was killed as it began
        return {}
    with (folder / JOURNAL).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):
                key, outcome = _parse(line)
                outcomes[key] = outcome
    return outcomes


def _parse(line: bytes) -> tuple[Key, Any]:
    entry = json.loads(line)
    key = tuple(entry["key"]) if isinstance(entry["key"], list) else entry["key"]
    return key, entry["result"] if "result" in entry else Failure(entry["error"], entry["traceback"])
