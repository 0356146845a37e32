"""Writing files so that a failure loses nothing."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH  # the superuser may write any file, but seldom means to


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces ``path`` only if the block succeeds.

    As when a file is written in place, a link is followed and a write-protected file is refused.
    """
    suffix = Path(path).suffix
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it exists, and is not a regular file")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITABLE):
        raise PermissionError(f"cannot write {path}: it is write-protected")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{suffix}")
    try:
        temporary.touch()
        mode = (path if path.exists() else temporary).stat().st_mode
        yield temporary
        temporary.chmod(mode)  # some writers make their files private
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where downloads and trained networks are kept: ``CROSSBAR_SIM_CACHE``, or the user's cache folder."""
    return Path(os.environ.get("CROSSBAR_SIM_CACHE") or platformdirs.user_cache_path("crossbar-sim"))
