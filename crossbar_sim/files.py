"""Writing files so that a failure loses nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces ``path`` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def results_folder(path: str | os.PathLike[str]) -> Path:
    """Create and return an empty folder: ``path``, or its first free ``run-N`` subfolder if ``path`` holds files."""
    path = folder = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    run = 1
    while any(folder.iterdir()):
        run += 1
        folder = path / f"run-{run}"
        folder.mkdir(exist_ok=True)
    return folder
