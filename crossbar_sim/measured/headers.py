"""Finding a table's names and its rows of numbers among the titles, settings, units and notes that surround them."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from crossbar_sim.measured.notation import is_failed, is_number, numeric_columns
from crossbar_sim.measured.sheets import SAMPLE, Row
from crossbar_sim.measured.units import is_unit, read_heading


@dataclass(frozen=True)
class Block:
    """A name for each column, empty where it has none, and the rows below them."""

    names: list[str]
    rows: list[Row]
    strays: frozenset[int] = frozenset()  # lines that are no readings, such as a row of means
    si: bool = False  # whether the instrument is known to write SI units where it states none
    step: float | None = None  # seconds between rows, where the file states them in place of a column


def find_block(rows: list[Row]) -> Block | None:
    """The table in ``rows``, or None if they hold no numbers."""
    patterns = (numeric_columns(row) for row in rows if not _is_comment(row))
    counts = Counter(islice(filter(None, patterns), SAMPLE))
    if not counts:
        return None
    usual = max(counts, key=lambda pattern: counts[pattern] * len(pattern))
    start = _first_full_row(rows, usual)
    data = _Data(usual, rows[start : start + SAMPLE])
    while start and data.is_damaged(rows[start - 1], above=rows[max(start - 4, 0) : start - 1]):
        start -= 1

    head = rows[:start]
    repeats = {_outline(row) for row in head}
    body = [row for row in rows[start:] if data.keeps(row, repeats)]
    while not data.resembles(body[-1]) and len(body[-1].cells) <= usual[-1]:  # notes at the end
        body.pop()
    names = _names(head, usual, width=max(len(row.cells) for row in body))
    named = max((column for column, name in enumerate(names) if name), default=len(names))
    strays = [
        row.line
        for row in body
        if _is_word(row.cell(usual[0])) or (len(row.cells) > max(named, usual[-1]) + 1 and is_number(row.cells[-1]))
    ]
    return Block(names, body, frozenset(strays))


def _is_comment(row: Row) -> bool:
    first = str(row.cells[0])
    return first in ("#", "%", "//") or first.startswith(("# ", "% ", "// "))


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and cell[:1].isalpha() and not is_failed(cell)


def _without_digits(cell: object) -> str:
    return re.sub(r"\d+", "0", str(cell)).casefold()


def _outline(row: Row) -> str:
    """What stays the same when a title or a setting is repeated for the next record."""
    return _without_digits(next(cell for cell in row.cells if cell != ""))


def _meaning(cells: list[str]) -> int:
    """How many of these cells name a quantity or state a unit."""
    return sum(read_heading(cell).quantity is not None for cell in cells if cell and not is_number(cell))


def _first_full_row(rows: list[Row], usual: tuple[int, ...]) -> int:
    """The first row with all of the usual numbers. Settings above a header, such as "Points, 40", can have them too."""
    full = [at for at, row in enumerate(rows[: 2 * SAMPLE]) if all(is_number(row.cell(column)) for column in usual)]
    full = [at for at in full if not _is_comment(rows[at])]
    if not full:
        return next(at for at, row in enumerate(rows) if numeric_columns(row) == usual and not _is_comment(row))
    for at, row in enumerate(rows[: full[-1]]):
        cells = [str(row.cell(column)) for column in usual]
        if all(map(_is_word, cells)) and _meaning(cells):
            return next(later for later in full if later > at)
        if at in full and not _is_word(row.cells[0]):
            break
    return full[0]


class _Data:
    """What the rows of numbers look like, to tell them from other rows even when a cell is missing or wrong."""

    def __init__(self, usual: tuple[int, ...], rows: list[Row]) -> None:
        self.usual = usual
        self.width = max(len(row.cells) for row in rows if is_number(row.cell(usual[0])))
        self.labels = {
            (column, _without_digits(cell))
            for row in rows
            if is_number(row.cell(usual[0]))
            for column, cell in enumerate(row.cells[: usual[-1]])
            if cell != "" and column not in usual
        }

    def resembles(self, row: Row) -> bool:
        """Whether ``row`` has a number or a failed reading in a usual place, or a label such as the data has."""
        if any(is_number(row.cell(column)) or is_failed(row.cell(column)) for column in self.usual):
            return True
        return len(row.cells) > 1 and any(
            (column, _without_digits(cell)) in self.labels for column, cell in enumerate(row.cells)
        )

    def is_damaged(self, row: Row, above: list[Row]) -> bool:
        """Whether a row just above the numbers is one of them with a bad cell, and so must not pass for a header."""
        words = [str(row.cell(column)) for column in self.usual if _is_word(row.cell(column))]
        if _is_comment(row) or _meaning(words) or any(map(is_unit, words)):
            return False
        under_header = any(_meaning([str(each.cell(column)) for column in self.usual]) for each in above)
        if self.width == 1 and words:
            return under_header
        return self.resembles(row) and (under_header or not words)

    def keeps(self, row: Row, repeats: set[str]) -> bool:
        """Whether a row below the header is data, good or bad. Comments, titles and repeats of the head are not."""
        if _is_comment(row):
            return False
        if is_number(row.cell(self.usual[0])):
            return True
        if not is_number(row.cells[0]) and _outline(row) in repeats:
            return False
        return self.resembles(row) or len(row.cells) > 1 or self.width == 1


def _names(head: list[Row], usual: tuple[int, ...], width: int) -> list[str]:
    """The header. Rows of units and of comments may lie between it and the numbers, as Origin writes them."""
    rows = [_header_cells(row, usual[-1] + 1, width) for row in head[-20:]]
    rows = [row for row in rows if any(row[column] for column in usual[len(usual) > 1 :])]
    if not rows:
        return [""] * width

    for at in range(len(rows) - 1, max(len(rows) - 4, -1), -1):
        units = [cell.strip("()[]") for cell in rows[at]]
        stated = [units[column] for column in usual if units[column]]
        if 2 * sum(map(is_unit, stated)) > len(stated):
            if at and 2 * sum(bool(rows[at - 1][column]) for column in usual) > len(usual):
                return with_units(rows[at - 1], units)
            if all(map(is_unit, stated)) and len(stated) > 1:
                return with_units([""] * width, units)

    whole = [row for row in rows[-3:-1] if all(_is_word(row[column]) for column in usual)]
    names = max([rows[-1], *whole[::-1]], key=lambda row: _meaning([row[column] for column in usual]))
    for row in rows:
        if row[0].casefold().startswith("vertical unit"):  # an oscilloscope's, among its settings
            return with_units(names, [cell if is_unit(cell) else "" for cell in row])
    return names


def with_units(names: list[str], units: list[str]) -> list[str]:
    """Each name with its unit in brackets, if it has one."""
    return [f"{name} ({unit})".strip() if unit else name for name, unit in zip(names, units, strict=True)]


def _header_cells(row: Row, filled: int, width: int) -> list[str]:
    """A row of the head as ``width`` texts. A header typed with other separators than the numbers is split again."""
    cells = [f"{cell:g}" if isinstance(cell, float) else cell for cell in row.cells]
    broken = any(re.fullmatch(r"[(\[].*[)\]]", cell) for cell in cells) and not cells[0].startswith(("(", "[", "-"))
    if filled > 1 and (len(cells) == 1 or len(cells) > width) and (len(cells) == 1 or broken or _is_comment(row)):
        line = " ".join(cells).lstrip("#%/ ")
        for separator in r"\s*[,;]\s*", r"\s{2,}", r"\s+(?![(\[\s])":
            if filled <= len(parts := re.split(separator, line)) <= width and _meaning(parts) >= 2:
                cells = parts
                break
    return [cell.lstrip("#%-= ") for cell in cells[:width]] + [""] * (width - len(cells))
