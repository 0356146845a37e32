"""How files write numbers: decimal marks, thousands separators, and the marks of a failed reading."""

import re
from collections import Counter

from crossbar_sim.measured.questions import Unclear
from crossbar_sim.measured.sheets import SAMPLE, Cell, Row

OVERFLOW = 1e37  # instruments write 9.9e37 or 9.91e37 for a reading that failed

_SPACES = " '\u2019\xa0\u202f"  # these group thousands too


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+([{decimal}]\d*)?"
    plain = rf"(\d+([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+\u2212]?\d+)?"
    return re.compile(rf"[-+\u2212]?({plain}|{grouped})", re.ASCII)


_NUMBERS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {decimal: str.maketrans(decimal + "\u2212", ".-", group + _SPACES) for decimal, group in (".,", ",.")}
_FAILED = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|#(ref|n/a|[a-z/0]+[!?])", re.IGNORECASE)


def is_number(cell: Cell) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return isinstance(cell, float) or bool(_NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell))


def is_failed(cell: Cell) -> bool:
    """Whether a cell is one of the words that stand in place of a number, such as NaN."""
    return isinstance(cell, str) and bool(_FAILED.fullmatch(cell))


def parse(cell: Cell, decimal: str) -> Cell:
    """A cell as a number, if it is one with this decimal mark."""
    if isinstance(cell, str) and _NUMBERS[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return cell


def numeric_columns(row: Row) -> tuple[int, ...]:
    """The columns in which ``row`` has a number."""
    return tuple(column for column, cell in enumerate(row.cells) if is_number(cell))


def find_decimal(source: str, names: list[str], rows: list[Row], separator: str) -> str:
    """The decimal mark that most numbers need. A file whose numbers can all be read both ways is refused."""
    if separator == ",":
        _check_not_split(source, names, rows[:SAMPLE])
    needed: Counter[str] = Counter()
    unclear = None
    for row in rows[:: -(-len(rows) // SAMPLE)]:
        for cell in row.cells:
            marks = [mark for mark, number in _NUMBERS.items() if isinstance(cell, str) and number.fullmatch(cell)]
            if len(marks) == 1:
                needed[marks[0]] += 1
            elif marks and ("," in str(cell) or ("." in str(cell) and separator == ";")):
                unclear = unclear or f"{source}, line {row.line}: {cell}"
    if unclear and not needed:
        message = f"{unclear} may have a decimal mark or a thousands separator. Give `decimal` . or `decimal` ,"
        raise Unclear(message, {"decimal": "MARK"})
    return needed.most_common(1)[0][0] if needed else "."


def _check_not_split(source: str, names: list[str], rows: list[Row]) -> None:
    """Decimal commas without quotes look like separators, and would give whole numbers in too many columns."""
    lines = [",".join(map(str, row.cells)) for row in rows]
    width = max(len(row.cells) for row in rows)
    if width == 1 or any("." in line for line in lines) or (len(names) >= width and names[width - 1]):
        return
    if all(_NUMBERS[","].fullmatch(line) for line in lines):
        message = (
            f"{source}, line {rows[0].line}: {lines[0]} may be one number with a decimal comma, or two numbers. "
            "Give `decimal` , for one, or `decimal` . for two"
        )
        raise Unclear(message, {"decimal": "MARK"})
    if sum(map(bool, names)) > 1:
        raise ValueError(
            f"{source}: the rows have up to {width} cells, which is more than the header has names. If commas are "
            "decimal marks here, save the file with another separator. If not, give `decimal` ."
        )
