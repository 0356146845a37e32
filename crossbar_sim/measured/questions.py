"""Errors that say how to go on: by giving options, or by importing the file as what it is."""

from dataclasses import dataclass, field
from typing import Literal

Curve = Literal["sweep", "levels", "pulses"]


class Unclear(ValueError):
    """The files leave something open. ``suggested`` has the parameters to give. A value in capitals is to be chosen."""

    def __init__(self, message: str, suggested: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.suggested = suggested or {}


class WrongCurve(ValueError):
    """A file holds another kind of measurement than was asked for. ``curve`` says which."""

    def __init__(self, message: str, curve: Curve | None = None) -> None:
        super().__init__(message)
        self.curve = curve


@dataclass
class Questions:
    """All that the files of one import leave open, so that one error can ask for it."""

    problems: dict[tuple[str, ...], str] = field(default_factory=dict)  # by the parameters that answer each
    suggested: dict[str, object] = field(default_factory=dict)
    columns: str = ""  # a list of them, if one is asked for

    def ask(self, problem: str, **suggested: object) -> None:
        """Note a problem that these parameters solve. Only the first file that needs them is named."""
        self.problems.setdefault(tuple(suggested), problem)
        self.suggested = self.suggested | suggested | self.suggested

    def raise_any(self) -> None:
        """Raise ``Unclear`` if anything was asked."""
        if self.problems:
            lines = [*self.problems.values(), *([self.columns] if self.columns else [])]
            raise Unclear("\n  ".join(lines), self.suggested)
