"""Tables of numbers, from files as instruments and people save them."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import instruments, notation
from crossbar_sim.measured.questions import Unclear
from crossbar_sim.measured.sheets import SAMPLE, Cell, Row, read_sheets
from crossbar_sim.measured.units import Heading, read_heading

Decimal = Literal[".", ","]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".lvm", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"}  # taken from a folder


@dataclass(frozen=True)
class Table:
    """The header and the rows of a file, or of one of its sheets or records.

    Attributes
    ----------
    names
        One entry for each column, empty where it has no header.
    sheet
        The sheet's name, or "" in a text file.
    strays
        The lines among the rows that are no readings, such as a row of means.
    si
        Whether the instrument is known to write SI units where it states none.
    step
        The seconds between rows, if the file states them in place of a column.
    """

    path: Path
    names: list[str]
    rows: list[Row] = field(repr=False)
    decimal: str
    sheet: str = ""
    strays: frozenset[int] = frozenset()
    si: bool = False
    step: float | None = None
    _parsed: dict[int, NDArray[np.float64]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def source(self) -> str:
        """The table as messages call it."""
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    @cached_property
    def filled(self) -> list[int]:
        """The columns that hold numbers."""
        sample = [row for row in self.rows[:SAMPLE] if row.line not in self.strays]
        return [at for at in range(len(self.names)) if any(notation.is_number(row.cell(at)) for row in sample)]

    def heading(self, column: int) -> Heading:
        """What a column's header says."""
        return read_heading(self.names[column])

    def label(self, column: int) -> str:
        """A column as messages call it."""
        return repr(self.names[column][:40]) if self.names[column] else f"{column + 1}"

    def where(self, row: Row, column: int) -> str:
        return f"{self.source}, line {row.line}, column {self.label(column)}"

    def value(self, cell: Cell) -> Cell:
        """A cell as a number if it is one."""
        return notation.parse(cell, self.decimal)

    def readings(self, column: int) -> NDArray[np.float64]:
        """A value for each row, with NaN where it has no good reading. The array is shared, and cannot be changed."""
        if column not in self._parsed:
            cells = ("" if row.line in self.strays else self.value(row.cell(column)) for row in self.rows)
            values = np.array([cell if isinstance(cell, float) else math.nan for cell in cells])
            values[np.abs(values) >= notation.OVERFLOW] = math.nan
            values.flags.writeable = False
            self._parsed[column] = values
        return self._parsed[column]

    def empty(self, column: int) -> NDArray[np.bool_]:
        """Which rows have nothing in a column."""
        return np.array([row.cell(column) == "" for row in self.rows])

    def fault(self, at: int, column: int) -> str:
        """Where the bad reading in ``rows[at]`` is, and what is wrong with it."""
        row = self.rows[at]
        value = self.value(row.cell(column))
        if row.line in self.strays:
            shown = ", ".join(map(str, row.cells))[:60]
            return f"{self.source}, line {row.line}: expected numbers as on the other lines, got {shown!r}"
        if isinstance(value, float):
            return f"{self.where(row, column)}: {value:g} marks a failed reading"
        if notation.is_number(value):
            return f"{self.where(row, column)}: {value!r} lacks the file's decimal mark, {self.decimal!r}"
        found = repr(value[:60]) if value else "an empty cell"
        return f"{self.where(row, column)}: expected a number like 1{self.decimal}5, got {found}"

    def numbers(self, column: int, *, ragged: bool = False) -> NDArray[np.float64]:
        """A column's values. Empty cells are left out if ``ragged``. Any other bad reading is an error."""
        values = self.readings(column)
        wanted = ~self.empty(column) if ragged else np.ones(len(values), bool)
        if (bad := np.flatnonzero(np.isnan(values) & wanted)).size:
            raise ValueError(self.fault(bad[0], column))
        return values[wanted]


def read_tables(
    paths: Paths, *, sheet: str | None = None, decimal: Decimal | None = None, encoding: str | None = None
) -> list[Table]:
    """Every table in some files or folders: one for each text file, sheet, or record of a Keysight B1500.

    Files whose names differ only in their numbers are taken in the order of those. The options are ``read_table``'s.
    """
    return [table for path in _files(paths) for table in _tables(path, sheet, decimal, encoding)]


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a workbook, or text separated by commas, semicolons, tabs, bars or spaces, that holds one table.

    Titles and settings above the header, rows of units and comments below it, empty rows, comments that start with #,
    repeats of the header and notes at the end are passed over. Records with the same columns become one table.

    Parameters
    ----------
    sheet
        The workbook's sheet. Needed if several hold numbers.
    decimal
        The decimal mark. Needed if the numbers can be read both ways.
    encoding
        That of a text file. UTF-8, UTF-16 and Windows' Western encoding are found without it.
    """
    first, *others = tables = _tables(Path(path), sheet, decimal, encoding)
    if any(table.sheet != first.sheet for table in others):
        sheets = list(dict.fromkeys(table.sheet for table in tables))
        raise Unclear(f"{path} has data on the sheets {_some(sheets)}: name one with `sheet`", {"sheet": "NAME"})
    if any(table.names != first.names for table in others):
        raise ValueError(f"{path} holds records with different columns: read it with read_tables")
    return replace(first, rows=[row for table in tables for row in table.rows])


def _tables(path: Path, sheet: str | None, decimal: Decimal | None, encoding: str | None) -> list[Table]:
    every = read_sheets(path, encoding, decimal)
    sheets, si = instruments.data_sheets(every)
    if sheet is not None and any(each.name for each in every):
        sheets = [each for each in every if each.name.casefold() == sheet.casefold()]
        if not sheets:
            raise ValueError(f"{path} has no sheet {sheet!r}: choose from {_some([each.name for each in every])}")
    tables = []
    for each in sheets:
        for block in instruments.find_blocks(each.rows):
            table = Table(
                path=path,
                names=block.names,
                rows=block.rows,
                decimal=decimal or notation.find_decimal(str(path), block.names, block.rows, each.separator),
                sheet=each.name if len(every) > 1 else "",
                strays=block.strays,
                si=si or block.si,
                step=block.step,
            )
            if table.filled:
                tables.append(table)
    if not tables:
        last = next((each.rows[-1] for each in sheets if each.rows), None)
        example = f" Line {last.line} has {str(last.cells)[:80]}" if last else ""
        raise ValueError(f"{path} holds no numbers.{example}")
    return tables


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _files(paths: Paths) -> list[Path]:
    """The files, with each folder replaced by its tables. A shell lists cycle10 before cycle2, which is undone."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.is_dir():
            files.append(path)
        elif inside := sorted(each for each in path.iterdir() if _is_table(each)):
            files += inside
        else:
            raise ValueError(f"the folder {path} holds no file that ends in {', '.join(sorted(SUFFIXES))}")
    if not files:
        raise ValueError("give at least one file")

    outlines = [re.sub(r"\d+", "0", str(path)) for path in files]
    series = defaultdict(list)
    for outline, path in zip(outlines, files, strict=True):
        series[outline].append(path)
    for members in series.values():
        members.sort(key=lambda path: [int(number) for number in re.findall(r"\d+", str(path))], reverse=True)
    return [series[outline].pop() for outline in outlines]


def _is_table(path: Path) -> bool:
    other = path.name.casefold().startswith((".", "~", "readme", "licen", "notes"))
    return path.is_file() and path.suffix.lower() in SUFFIXES and not other
