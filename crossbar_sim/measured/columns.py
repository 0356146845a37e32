"""Which column holds a quantity, and in which unit. What a file leaves unclear is asked for, never guessed."""

import re

from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import READING, Quantity, Unit, split_header

Column = str | int | None


def candidates(table: Table, quantity: Quantity, among: list[int]) -> list[int]:
    """The columns whose headers name ``quantity``, or else those that carry its unit."""
    headers = {column: split_header(table.names[column]) for column in among}
    named = [column for column, (words, _) in headers.items() if any(re.fullmatch(quantity.words, w) for w in words)]
    # Seconds and siemens differ only in their case.
    measured = [
        column
        for column, (_, unit) in headers.items()
        if quantity.unit(unit) and not unit.endswith("s" if quantity is READING else "S")
    ]
    return named or measured


def find_column(table: Table, quantity: Quantity, given: Column, option: str, among: list[int] | None = None) -> int:
    """The index of the column that ``given`` names or numbers from 1, or else of the only one for ``quantity``."""
    among = table.filled if among is None else among
    if given is None:
        found = candidates(table, quantity, among)
        if len(found) == 1:
            return found[0]
        problem = f"{'several columns' if found else 'no column'} could be the {quantity.name}"
    else:
        wanted = str(given).strip().casefold()
        found = [column for column, name in enumerate(table.names) if name.casefold() == wanted]
        found = found or [at for at, name in enumerate(table.names) if " ".join(split_header(name)[0]) == wanted]
        if len(found) == 1:
            return found[0]
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(table.names):
            return int(wanted) - 1
        problem = f"{'several columns are' if found else 'no column is'} called {given!r}"
    listed = ", ".join(f"{column + 1} {name!r}" if name else f"{column + 1}" for column, name in enumerate(table.names))
    raise ValueError(f"{table.path}: {problem}. Give {option} a name or a number from: {listed[:600]}")


def find_unit(table: Table, column: int, quantity: Quantity, given: str | None, option: str) -> Unit:
    """The unit that ``given`` or the column's header states. If both do, they must agree."""
    written = split_header(table.names[column])[1]
    stated, choices = quantity.unit(written), ", ".join(quantity.units)
    if given is None:
        if stated is None:
            problem = f"has the unknown unit {written!r}" if written else "states no unit"
            raise ValueError(f"{table.path}: column {table.label(column)} {problem}. Give {option}: one of {choices}")
        return stated
    if (unit := quantity.unit(given)) is None:
        raise ValueError(f"{option} must be one of {choices}, got {given!r}")
    if stated not in (None, unit):
        raise ValueError(f"{table.path}: column {table.label(column)} is in {written}, but {option} says {given}")
    return unit
