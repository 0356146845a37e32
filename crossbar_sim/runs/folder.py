"""The one kind of output folder: claimed by one run at a time, and never written over by another."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from crossbar_sim.support import files

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MANIFEST = "manifest.json"
LOCK = ".lock"


@dataclass(frozen=True)
class Folder:
    """A folder that this run has to itself. A file appears in it whole, or not at all."""

    path: Path

    def save_table(self, name: str, table: "pd.DataFrame") -> None:
        """Write a CSV file. Text that a spreadsheet would take for a formula gets an apostrophe in front."""

        def as_text(cell: Any) -> Any:
            return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

        texts = table.select_dtypes(exclude=["number", "bool"]).columns
        safe = table.assign(**{column: table[column].map(as_text) for column in texts}).rename(columns=as_text)
        with files.replacing(self.path / name) as temporary:
            safe.to_csv(temporary, index=False)

    def save_text(self, name: str, text: str) -> None:
        """Write a file in UTF-8."""
        with files.replacing(self.path / name) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def save_figure(self, name: str, figure: "Figure", *, dpi: int = 130, **options: Any) -> None:
        """Write a picture. ``options`` are those of ``savefig``."""
        with files.replacing(self.path / name) as temporary:
            figure.savefig(temporary, dpi=dpi, **options)


@contextmanager
def claim(
    out: str | os.PathLike[str], manifest: bytes | None = None, holds: Callable[[Path], bool] = lambda folder: True
) -> Iterator[Folder]:
    """Lock ``out`` or one of its ``run-N`` subfolders: the one that has this ``manifest``, or else the first empty one.

    ``holds`` says whether the results in a folder with this manifest are still right. A run without a manifest is
    never resumed, and leaves no file but its own results.
    """
    out = Path(out)
    with _resumed(out, manifest, holds) or _fresh(out) as path:
        if manifest is not None and not (path / MANIFEST).exists():
            with files.replacing(path / MANIFEST) as temporary:
                temporary.write_bytes(manifest)
        yield Folder(path)


def _resumed(out: Path, manifest: bytes | None, holds: Callable[[Path], bool]) -> "_Lock | None":
    for path in out / MANIFEST, *sorted(out.glob(f"run-*/{MANIFEST}")):
        if path.is_file() and path.read_bytes() == manifest:
            if not (lock := _Lock.take(path.parent)):
                raise BlockingIOError(f"another run is using {path.parent}: wait for it, or choose another folder")
            with ExitStack() as unless_resumed:
                unless_resumed.callback(lock.release)
                if holds(path.parent):
                    unless_resumed.pop_all()
                    return lock
    return None


def _fresh(out: Path) -> "_Lock":
    path = out
    numbers = itertools.count(2)
    while True:
        path.mkdir(parents=True, exist_ok=True)
        if _is_empty(path) and (lock := _Lock.take(path)):
            if _is_empty(path):  # another run may have come and gone since the first look
                return lock
            lock.release()
        path = out / f"run-{next(numbers)}"


def _is_empty(path: Path) -> bool:
    """Subfolders of other runs do not count: one that starts at the same moment as this may make one."""
    return all(item.name == LOCK or (item.match("run-[0-9]*") and item.is_dir()) for item in path.iterdir())


class _Lock:
    """The system's lock on a folder, which ends with the process, even one that is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = filelock.FileLock(path / LOCK)

    @classmethod
    def take(cls, path: Path) -> "_Lock | None":
        """The lock, or None if another run has it."""
        lock = cls(path)
        try:
            lock._lock.acquire(blocking=False)
        except filelock.Timeout:
            return None
        return lock

    def release(self) -> None:
        self._lock.release()
        if not (self._path / MANIFEST).exists():  # then no run will come back for this folder
            (self._path / LOCK).unlink(missing_ok=True)

    def __enter__(self) -> Path:
        return self._path

    def __exit__(self, *_: object) -> None:
        self.release()
