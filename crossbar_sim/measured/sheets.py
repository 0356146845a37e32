"""The cells of a text file, or of each sheet of a workbook."""

import csv
import io
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import python_calamine
from bs4 import UnicodeDammit

Cell = str | float

MOST_BYTES = 200_000_000
MOST_ROWS = 2_000_000
SAMPLE = 1000  # rows that a file's form is judged by

ENCODINGS = ["utf-8", "cp1252"]  # tried in this order, unless a byte-order mark names another
COMMA_NUMBER = r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?"
WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # a zip archive, and the container of xls


class Row(NamedTuple):
    line: int  # from 1
    cells: list[Cell]  # without empty ones at the end

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    """The rows that are not empty. A text file is one sheet without a name, and a workbook's have no separator."""

    name: str
    rows: list[Row]
    separator: str


def read_sheets(path: Path, encoding: str | None, decimal: str | None) -> list[Sheet]:
    """The sheets of a file. Its content tells its kind, since some instruments give their text the suffix .xls."""
    _check_size(path, path.stat().st_size)
    if not (content := path.read_bytes()):
        raise ValueError(f"{path} is empty, and so holds no numbers")
    if content.startswith(WORKBOOK_SIGNATURES):
        return _read_workbook(path, content)
    return [_read_text(path, content, encoding, decimal)]


def _read_text(path: Path, content: bytes, encoding: str | None, decimal: str | None) -> Sheet:
    _check_rows(path, max(content.count(b"\n"), content.count(b"\r")))
    text = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=ENCODINGS).unicode_markup or ""
    if "\0" in text.rstrip("\0"):
        raise ValueError(
            f"{path} is no workbook, and holds zero bytes. If it is UTF-16 text, give `encoding` utf-16-le"
        )
    lines = io.StringIO(text.strip("\ufeff\0"), newline=None).readlines()
    separator = _separator(lines, decimal)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [_row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None
    return Sheet("", [row for row in rows if row.cells], separator)


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first candidate that most of the last lines of numbers have. A line without any is a single cell."""
    last = [line.strip(" \n") for line in lines[-SAMPLE:] if line.strip()]
    judged = [line for line in last if re.match(r'[\s"+\-\u2212.,;|]*\d|"?DataValue', line)] or last

    def in_most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in judged) > len(judged)

    decimal_commas = (decimal == "," and not in_most('",')) or in_most(rf"^{COMMA_NUMBER}( +{COMMA_NUMBER})+$")
    candidates = "\t;| " if decimal_commas else "\t;|, "
    return next((candidate for candidate in candidates if in_most(re.escape(candidate))), "\t")


def _read_workbook(path: Path, content: bytes) -> list[Sheet]:
    """The worksheets. A formula gives its saved value."""
    sheets: list[Sheet] = []
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()) // 5)  # XML is wordy
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for about in book.sheets_metadata:
            if about.typ == python_calamine.SheetTypeEnum.WorkSheet:
                page = book.get_sheet_by_name(about.name, load_merged_cells=False)
                _check_rows(path, page.height + sum(len(sheet.rows) for sheet in sheets))
                values: list[list] = page.to_python(skip_empty_area=False, preserve_errors=True)
                rows = [_row(line, [_cell(value) for value in cells]) for line, cells in enumerate(values, 1)]
                sheets.append(Sheet(about.name, [row for row in rows if row.cells], separator=""))
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a readable workbook ({error})") from None
    return sheets


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return value.value if isinstance(value, python_calamine.CellError) else str(value).strip()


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
