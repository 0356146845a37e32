"""How a task that raised is recorded."""

from typing import NamedTuple


class Failure(NamedTuple):
    """What a task raised."""

    error: str
    traceback: str = ""
