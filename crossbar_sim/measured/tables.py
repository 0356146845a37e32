"""A table of numbers, found among the titles, units and empty rows that instruments and people add."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import sheets
from crossbar_sim.measured.sheets import SAMPLE, Cell, Row
from crossbar_sim.measured.units import is_unit

Decimal = Literal[".", ","]

OVERFLOW = 1e37  # instruments write 9.9e37 or 9.91e37 for a reading that failed


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group} '\u2019\xa0\u202f]\d{{3}})+([{decimal}]\d*)?"
    plain = rf"(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+\u2212]?\d+)?"
    return re.compile(rf"[-+\u2212]?({plain}|{grouped})", re.ASCII)


_FAILED = re.compile(r"[-+]?(nan|inf|infinity)|n/a|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
_NUMBERS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    decimal: str.maketrans(decimal + "\u2212", ".-", group + " '\u2019\xa0\u202f") for decimal, group in (".,", ",.")
}


@dataclass(frozen=True)
class Table:
    """The header and the rows of a file. ``names`` has one entry for each column, empty where it has no header."""

    path: Path
    names: list[str]
    rows: list[Row]
    decimal: str

    @property
    def filled(self) -> list[int]:
        """The columns that hold numbers."""
        return sorted({column for row in self.rows[:SAMPLE] for column in _numeric(row)})

    def label(self, column: int) -> str:
        """A column as messages call it."""
        return repr(self.names[column]) if self.names[column] else f"{column + 1}"

    def where(self, row: Row, column: int) -> str:
        return f"{self.path}, line {row.line}, column {self.label(column)}"

    def value(self, cell: Cell) -> Cell:
        """A cell as a number if it is one."""
        if isinstance(cell, str) and _NUMBERS[self.decimal].fullmatch(cell):
            return float(cell.translate(_TO_PYTHON[self.decimal]))
        return cell

    def numbers(self, column: int, *, ragged: bool = False) -> NDArray[np.float64]:
        """A column's values. Empty cells are left out if ``ragged``, and are otherwise an error."""
        values = []
        for row in self.rows:
            value = self.value(row.cell(column))
            if isinstance(value, float) and math.fabs(value) < OVERFLOW:
                values.append(value)
            elif isinstance(value, float):
                raise ValueError(f"{self.where(row, column)}: {value:g} marks a failed reading. Delete that line")
            elif any(number.fullmatch(value) for number in _NUMBERS.values()):
                raise ValueError(
                    f"{self.where(row, column)}: {value!r} lacks the file's decimal mark, {self.decimal!r}"
                )
            elif value or not ragged:
                found = f"{value[:60]!r}" if value else "an empty cell"
                raise ValueError(f"{self.where(row, column)}: expected a number like 1{self.decimal}5, got {found}")
        return np.array(values)


def read_table(
    path: str | os.PathLike[str], *, sheet: str | None = None, decimal: Decimal | None = None, encoding: str = "utf-8"
) -> Table:
    """Read an xlsx file, or text separated by commas, semicolons, tabs, bars or spaces.

    Titles and settings above the header, a row of units below it, empty rows, comments that start with #, repeats of
    the header and notes at the end are passed over.

    Parameters
    ----------
    sheet
        The xlsx sheet. Needed if several hold numbers.
    decimal
        The decimal mark. Needed if the numbers can be read both ways.
    encoding
        That of a text file.
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".xlsb", ".ods"):
        raise ValueError(f"{path}: {path.suffix} files cannot be read. Save it as xlsx or CSV")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows, separator = sheets.read_xlsx(path, sheet), ""
    else:
        rows, separator = sheets.read_text(path, encoding, decimal)

    patterns = Counter(pattern for row in rows[:SAMPLE] if (pattern := _numeric(row)) and not _comment(row))
    if not patterns:
        example = f" Line {rows[-1].line} has {str(rows[-1].cells)[:80]}" if rows else ""
        raise ValueError(f"{path} holds no numbers.{example}")
    usual = patterns.most_common(1)[0][0]
    start = next(at for at, row in enumerate(rows) if set(usual) <= set(_numeric(row)) and not _comment(row))
    while start and _damaged(rows[start - 1], usual):
        start -= 1
    head, body = rows[:start], [row for row in rows[start:] if not _comment(row)]
    while not _numeric(body[-1]) and len(body[-1].cells) <= usual[-1]:
        body.pop()
    body = [row for row in body if all(row.cells != above.cells for above in head[-2:])]
    for row in body:
        if isinstance(first := row.cell(usual[0]), str) and first[:1].isalpha():
            raise ValueError(f"{path}, line {row.line}: expected a number, got {first[:60]!r}. Delete that line")

    names = _names(head, usual, max(len(row.cells) for row in body))
    if separator == "," and decimal is None and not (len(names) == 2 and all(names)):
        _check_not_split(path, body)
    return Table(path, names, body, decimal or _decimal(path, body, separator))


def _numeric(row: Row) -> tuple[int, ...]:
    return tuple(
        column
        for column, cell in enumerate(row.cells)
        if isinstance(cell, float) or _NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell)
    )


def _damaged(row: Row, usual: tuple[int, ...]) -> bool:
    """Whether a row just above the numbers is one of them with a bad cell, and so must not pass for a header."""
    failed = [column for column in usual if _FAILED.fullmatch(str(row.cell(column)))]
    return 2 * len(set(usual) & {*_numeric(row), *failed}) >= len(usual) and not _comment(row)


def _comment(row: Row) -> bool:
    return str(row.cells[0]).startswith("# ") or row.cells[0] == "#"


def _names(head: list[Row], usual: tuple[int, ...], width: int) -> list[str]:
    """The last row above the numbers that spans them. If that is a row of units, it joins the names above it."""
    rows = [[str(row.cell(column)).lstrip("#- ") for column in range(width)] for row in head]
    rows = [row for row in rows if any(row[column] for column in usual[len(usual) > 1 :])]
    if not rows:
        return [""] * width
    units = [cell.strip("()[]") for cell in rows[-1]]
    if len(rows) > 1 and sum(map(is_unit, units)) * 2 > sum(map(bool, units)) and all(rows[-2][at] for at in usual):
        return [f"{name} ({unit})" if unit else name for name, unit in zip(rows[-2], units, strict=True)]
    return rows[-1]


def _check_not_split(path: Path, body: list[Row]) -> None:
    lines = [",".join(map(str, row.cells)) for row in body[:SAMPLE]]
    split = any(len(row.cells) > 1 for row in body[:SAMPLE])
    if split and all(_NUMBERS[","].fullmatch(line) and "." not in line for line in lines):
        raise ValueError(
            f"{path}, line {body[0].line}: {lines[0]} may be one number with a decimal comma, or two numbers. "
            "Give `decimal` , for one, or `decimal` . for two"
        )


def _decimal(path: Path, body: list[Row], separator: str) -> str:
    """The decimal mark that more cells need. Where none needs either, only a point outside a ';' file is safe."""
    needed: Counter[str] = Counter()
    unclear = None
    for row in body[:SAMPLE]:
        for cell in row.cells:
            if isinstance(cell, str):
                marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)]
                if len(marks) == 1:
                    needed[marks[0]] += 1
                elif marks and ("," in cell or ("." in cell and separator == ";")):
                    unclear = unclear or f"{path}, line {row.line}: {cell}"
    if unclear and not needed:
        raise ValueError(f"{unclear} may have a decimal mark or a thousands separator. Give `decimal` . or `decimal` ,")
    return needed.most_common(1)[0][0] if needed else "."
