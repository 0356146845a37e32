"""The cells of a text table or an xlsx sheet."""

import csv
import io
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

Cell = str | float

MOST_BYTES = 200_000_000
MOST_ROWS = 2_000_000
SAMPLE = 1000  # rows that a file's form is judged by


class Row(NamedTuple):
    line: int  # from 1
    cells: list[Cell]  # without empty ones at the end

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""


def read_text(path: Path, encoding: str, decimal: str | None) -> tuple[list[Row], str]:
    """The rows that are not empty, and the separator."""
    _check_size(path, path.stat().st_size)
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding with `encoding`, such as utf-16 or cp1252, "
            "or save it as CSV in UTF-8 or as xlsx"
        ) from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes. If it is UTF-16 text, give `encoding` utf-16-le")
    _check_rows(path, text.count("\n"))
    last = [line.strip(" ") for line in text.rstrip().rsplit("\n", SAMPLE)[-SAMPLE:]]
    separator = _separator([line for line in last if re.match(r'[\s"+\-\u2212.,;|]*\d', line)] or last, decimal)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [_row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None
    return [row for row in rows if row.cells], separator


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first candidate that most lines have. A line without any is a single cell."""
    for candidate in "\t;|" + ("" if decimal == "," and not any('",' in line for line in lines) else ",") + " ":
        if 2 * sum(candidate in line for line in lines) > len(lines):
            return candidate
    return "\t"


def read_xlsx(path: Path, sheet: str | None) -> list[Row]:
    """The rows of the named sheet, or of the only one that holds numbers. A formula gives its saved value."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()) // 5)  # XML is wordy
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        chosen = [page for page in book.worksheets if sheet is None or page.title.casefold() == sheet.casefold()]
        pages: dict[str, list[Row]] = {}
        for page in chosen:
            page.reset_dimensions()  # some instruments state them wrongly
            pages[page.title] = rows = []
            for line, values in enumerate(page.iter_rows(values_only=True), 1):
                _check_rows(path, line)
                if (row := _row(line, [_cell(value) for value in values])).cells:
                    rows.append(row)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not a readable xlsx file ({error})") from None
    if not pages:
        raise ValueError(f"{path} has no sheet {sheet!r}: choose from {book.sheetnames}")
    numeric = [name for name, rows in pages.items() if any(float in map(type, row.cells) for row in rows[:SAMPLE])]
    filled = numeric or [name for name, rows in pages.items() if rows]
    if len(filled) > 1:
        raise ValueError(f"{path} has data on the sheets {filled}: name one with `sheet`")
    return pages[filled[0]] if filled else []


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return "" if value is None else str(value).strip()


def _row(line: int, cells: list) -> Row:
    while cells and cells[-1] == "":
        cells.pop()
    return Row(line, cells)


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB")


def _check_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise ValueError(f"{path} has more than the limit of {MOST_ROWS:,} rows")
