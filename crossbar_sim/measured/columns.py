"""Which column holds a quantity, and in which unit. What a file leaves unclear is asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured.questions import Questions
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import Quantity, Unit

Column = str | int | None

LISTED = 8  # columns in a message
MOST_NOTES = 5  # many files would each repeat theirs
# Values without a unit are taken as SI if their peak is in this range, where another unit is most unlikely.
USUAL_PEAKS = {"V": (0.05, 50.0), "A": (0.0, 0.02)}


def candidates(table: Table, quantity: Quantity, among: Sequence[int] | None = None) -> list[int]:
    """The columns whose headers name ``quantity``, or else those that carry its unit. Derived ones come last."""
    found = [at for at in (table.filled if among is None else among) if table.heading(at).quantity is quantity]

    def rank(column: int) -> tuple[bool, bool]:
        heading = table.heading(column)
        return heading.derived, not heading.named

    best = min(map(rank, found), default=None)
    return [column for column in found if rank(column) == best]


def good(table: Table, column: int) -> NDArray[np.float64]:
    """A column's good readings."""
    values = table.readings(column)
    return values[~np.isnan(values)]


def unreadable(table: Table, quantity: Quantity) -> str:
    """What is wrong with the columns that name ``quantity``, if they all hold something other than its numbers."""
    found = [at for at in candidates(table, quantity, range(len(table.names))) if table.heading(at).named]
    faults = [np.isnan(table.readings(column)) & ~table.empty(column) for column in found[:LISTED]]
    if not found or any(fault.mean() <= 0.5 for fault in faults):
        return ""
    return table.fault(int(faults[0].argmax()), found[0])


def peak(table: Table, column: int) -> float:
    """The largest size of a column's readings."""
    return float(np.abs(good(table, column)).max(initial=0))


def changes(table: Table, column: int) -> bool:
    """Whether a column's readings are not all the same."""
    return bool(np.diff(good(table, column)).any())


def varies(table: Table, column: int) -> bool:
    """Whether a column's readings differ by more than a tenth of their size."""
    values = good(table, column)
    return len(values) > 1 and np.ptp(values) > 0.1 * np.abs(values).max()


def rises(table: Table, column: int) -> bool:
    """Whether nearly every reading is above the last, as times are."""
    steps = np.diff(good(table, column))
    return len(steps) > 0 and bool(np.mean(steps > 0) > 0.95)


def counts(table: Table, column: int) -> bool:
    """Whether a column only numbers the rows."""
    steps = np.diff(good(table, column))
    return len(steps) > 2 and np.mean(steps == 1) > 0.8


def is_usual(table: Table, column: int, symbol: str) -> bool:
    """Whether a column's readings are of a size that volts or amperes have in such measurements."""
    low, high = USUAL_PEAKS[symbol]
    return low < peak(table, column) <= high


def named(table: Table, given: str | int, parameter: str) -> int:
    """The index of the column that ``given`` names, or numbers from 1 as "2" or "column2"."""
    wanted = str(given).strip().casefold()
    found = [at for at, name in enumerate(table.names) if name.casefold() == wanted]
    found = found or [at for at, name in enumerate(table.names) if re.sub(r"\s*[(\[].*", "", name).casefold() == wanted]
    found = found or [at for at in range(len(table.names)) if " ".join(table.heading(at).words) == wanted]
    number = re.fullmatch(r"(?:column ?)?(\d{1,6})", wanted, re.ASCII)
    numbered = [int(number[1]) - 1] if number and 1 <= int(number[1]) <= len(table.names) else []
    if len(found) == 1 and numbered and found != numbered and wanted.isdecimal():
        raise ValueError(
            f"{table.source}: `{parameter}` {given} is ambiguous. Write column{found[0] + 1} for the one called "
            f"{table.label(found[0])}, or column{wanted} for {table.label(numbered[0])}"
        )
    if len(chosen := found or numbered) == 1:
        return chosen[0]
    problem = "several columns are" if found else "no column is"
    raise ValueError(
        f"{table.source}: {problem} called {given!r}. Give `{parameter}` a name or a number. {listing(table)}"
    )


def listing(table: Table) -> str:
    """The first columns, each with its number, and its name or else its range."""

    def shown(column: int) -> str:
        values = good(table, column)
        unnamed = f"({values.min():.3g} to {values.max():.3g})" if len(values) else "(no numbers)"
        return f"{column + 1} {table.label(column) if table.names[column] else unnamed}"

    more = f" and {len(table.names) - LISTED:,} more" if len(table.names) > LISTED else ""
    return f"The columns are {', '.join(map(shown, range(min(len(table.names), LISTED))))}{more}."


@dataclass
class Intake:
    """One import on its way through its tables: what it must ask, what it assumed, and what it skipped."""

    skip_bad: bool
    questions: Questions = field(default_factory=Questions)
    assumed: dict[str, None] = field(default_factory=dict)  # the units, in order
    notes: list[str] = field(default_factory=list)
    bad: int = 0
    first_fault: str = ""

    def ask_column(self, table: Table, name: str, found: list[int], parameter: str, guess: object = "COLUMN") -> None:
        """Ask which column is the ``name``, of those ``found`` or of all."""
        problem = f"{'several columns' if found else 'no column'} could be the {name}"
        self.questions.ask(f"{table.source}: {problem}. Give `{parameter}` a name or a number.", **{parameter: guess})
        self.questions.columns = self.questions.columns or listing(table)

    def unit(
        self, table: Table, column: int, quantities: Sequence[Quantity], given: str | None, parameter: str
    ) -> Unit | None:
        """The unit that ``given`` or the header states, or that the readings make plain. None if it is asked for."""
        written = table.heading(column).unit
        stated = next(filter(None, (quantity.unit(written) for quantity in quantities)), None)
        choices = ", ".join(name for quantity in quantities for name in quantity.units)
        if given is not None:
            unit = next(filter(None, (quantity.unit(given) for quantity in quantities)), None)
            if unit is None:
                raise ValueError(f"`{parameter}` must be one of {choices}, got {given!r}")
            if stated not in (None, unit):
                raise ValueError(
                    f"{table.source}: column {table.label(column)} is in {written}, but `{parameter}` says {given}"
                )
            return unit
        if stated or (not written and (stated := self._si(table, column, quantities[0]))):
            return stated
        problem = f"has the unknown unit {written!r}" if written else "states no unit"
        message = f"{table.source}: column {table.label(column)} {problem}. Give `{parameter}`: one of {choices}."
        self.questions.ask(message, **{parameter: "UNIT"})
        return None

    def _si(self, table: Table, column: int, quantity: Quantity) -> Unit | None:
        """The SI unit of a column that states none, if no other is to be expected."""
        symbols = {unit.symbol for unit in quantity.units.values()}
        if len(symbols) > 1:
            return None
        symbol = symbols.pop()
        if not table.si:
            stated = [
                each.quantity.unit(each.unit) for each in map(table.heading, table.filled[:LISTED]) if each.quantity
            ]
            prefixed = any(unit.factor != 1 for unit in stated if unit)  # then its author may use other prefixes too
            if prefixed or symbol not in USUAL_PEAKS or not is_usual(table, column, symbol):
                return None
            self.assumed[f"the {quantity.name} in {symbol}"] = None
        return Unit(1.0, symbol)

    def count_bad(self, bad: NDArray[np.bool_], fault: str) -> None:
        """Count bad readings, of which ``fault`` describes the first."""
        self.bad += int(bad.sum())
        self.first_fault = self.first_fault or fault

    def finish(self) -> list[str]:
        """Raise ``Unclear`` if anything must be asked. Otherwise, return notes on what was assumed and skipped."""
        readings = f"{self.bad:,} bad reading" + ("s" if self.bad > 1 else "")
        if self.bad and not self.skip_bad:
            self.questions.ask(f"{self.first_fault}. To leave out {readings}, give `skip_bad`.", skip_bad=True)
        self.questions.raise_any()
        notes = list(dict.fromkeys(self.notes))[:MOST_NOTES]
        if self.assumed:
            notes.append(f"Where no unit is stated, the file is taken to have {' and '.join(self.assumed)}.")
        if self.bad:
            notes.append(f"Skipped {readings}{', the first' * (self.bad > 1)} at {self.first_fault}.")
        return notes
