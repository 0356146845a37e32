"""The layouts that are particular to an instrument. Each reader gives no tables for another's file."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from datetime import datetime

from crossbar_sim.measured import notation
from crossbar_sim.measured.headers import Block, find_block, with_units
from crossbar_sim.measured.sheets import SAMPLE, Cell, Row, Sheet

NOT_DATA = re.compile(r"settings?|calc|notes?|info|readme|param(eter)?s|summary|meta ?data", re.IGNORECASE)


def _tag(row: Row) -> str:
    return unicodedata.normalize("NFKC", str(row.cells[0])).casefold()


def _texts(cells: list[Cell], width: int) -> list[str]:
    return [str(cell) for cell in cells[:width]] + [""] * (width - len(cells))


def _number(cell: Cell) -> float | None:
    value = notation.parse(cell, "," if "," in str(cell) else ".")
    return value if isinstance(value, float) else None


def data_sheets(sheets: list[Sheet]) -> tuple[list[Sheet], bool]:
    """The sheets that hold measurements, in the order of time, and whether they are in SI units.

    A Keithley 4200 saves "Data" and "Append1", or "Run1" and "Run2" in either order, beside "Calc" and "Settings".
    """
    data = [sheet for sheet in sheets if not NOT_DATA.fullmatch(sheet.name.strip())] or sheets
    runs = [re.fullmatch(r"data|(?:append|run|cycle) ?(\d+)", sheet.name, re.IGNORECASE) for sheet in data]
    if not ({"calc", "settings"} <= {sheet.name.casefold() for sheet in sheets} and all(runs)):
        return data, False
    numbers = {sheet.name: int(run[1] or 0) for sheet, run in zip(data, runs, strict=True) if run}
    return sorted(data, key=lambda sheet: numbers[sheet.name]), True


@dataclass
class _Record:
    """One test of a Keysight B1500."""

    settings: dict[str, list[Cell]]
    names: list[str]
    rows: list[Row] = field(default_factory=list)

    def setting(self, name: str) -> str:
        return str(next(iter(self.settings.get(name, [])), ""))

    def order(self) -> tuple[datetime, float]:
        """When it was measured, as far as the file says."""
        try:
            when = datetime.strptime(self.setting("testrecord.recordtime"), "%m/%d/%Y %H:%M:%S")
        except ValueError:
            when = datetime.min
        return when, _number(self.setting("testrecord.iterationindex")) or 0

    def block(self) -> Block:
        """Its table. Users name the channels as they like, and the settings say which name is which quantity."""
        kinds = {"channel.vname": "V", "channel.iname": "A", "channel.time": "s"}
        units = {name: unit for setting, unit in kinds.items() for name in self.settings.get(setting, [])}
        return Block(with_units(self.names, [units.get(name, "") for name in self.names]), self.rows, si=True)


def _keysight_b1500(rows: list[Row]) -> list[Block]:
    """EasyEXPERT tags each line. A record is its settings, a DataName line and DataValue lines."""
    if not any(_tag(row) == "dataname" for row in rows[: 5 * SAMPLE]):
        return []
    records: list[_Record] = []
    settings: dict[str, list[Cell]] = {}
    for row in rows:
        if records and len(row.cells) > 1 and _tag(row).startswith("datavalue"):
            records[-1].rows.append(Row(row.line, row.cells[1:]))
        elif _tag(row) == "dataname":
            records.append(_Record(settings, names=[str(cell) for cell in row.cells[1:]]))
            settings = {}
        elif _tag(row) in ("testparameter", "metadata"):
            settings[str(row.cell(1)).casefold()] = row.cells[2:]

    # An application test repeats the readings of the tests inside it, and those are not entry points.
    outer = [record for record in records if record.setting("testrecord.entrypoint").casefold() != "false"]
    columns = {tuple(row.cell(at) for row in each.rows) for each in outer for at in range(len(each.names))}
    kept = [
        record
        for record in records
        if record.rows
        and (
            record.setting("testrecord.entrypoint").casefold() != "false"
            or tuple(row.cell(len(record.names) - 1) for row in record.rows) not in columns
        )
    ]
    latest_first = bool(kept) and kept[0].order() > kept[-1].order()
    return [record.block() for record in (kept[::-1] if latest_first else kept)]


def _labview(rows: list[Row]) -> list[Block]:
    """An .lvm file is segments, each with settings for every channel, a line of names that starts X_Value, and data."""
    if not any(_tag(row).startswith("labview measurement") for row in rows[:5]):
        return []
    settings: dict[str, list[Cell]] = {}
    segments: dict[tuple[str, ...], list[Row]] = {}  # those with the same channels are one table
    data: list[Row] = []
    for row in rows:
        if _tag(row) == "x_value":
            names = [str(cell) for cell in row.cells]
            units = ["", *_texts(settings.get("y_unit_label", []), len(names) - 1)]
            data = segments.setdefault(tuple(with_units(names, units)), [])
        elif _tag(row)[:1].isalpha() or _tag(row).startswith("***"):
            settings[_tag(row)] = row.cells[1:]
        else:
            data.append(row)

    # Channels that are no waveforms get a Delta_X of 1, and X_Value then only counts the samples.
    timed = str(next(iter(settings.get("x_dimension", [])), "time")).casefold() == "time"
    step = _number(next(iter(settings.get("delta_x", [])), "")) if timed else None
    blocks = []
    for channels, data in segments.items():
        counts = step == 1 and all((_number(row.cells[0]) or 0) % 1 == 0 for row in data[:SAMPLE])
        names = [f"{name} (s)" if name.casefold() == "x_value" and timed and not counts else name for name in channels]
        blocks.append(Block(names, data, step=None if step == 1 else step))
    return [block for block in blocks if block.rows]


def _rigol(rows: list[Row]) -> list[Block]:
    """The first column counts samples, and the seconds between them stand under "Increment"."""
    names = [str(cell).casefold() for cell in rows[0].cells]
    if names[-2:] != ["start", "increment"] or not (block := find_block(rows)):
        return []
    steps = (_number(row.cell(len(names) - 1)) for row in rows[1:3])
    return [replace(block, step=next(filter(None, steps), None))]


def _tektronix(rows: list[Row]) -> list[Block]:
    """A TDS or TBS oscilloscope writes for each channel two columns of settings, an empty one, seconds and readings."""
    starts = [column for column, cell in enumerate(rows[0].cells) if str(cell).casefold() == "record length"]
    if not starts or not notation.is_number(rows[0].cell(starts[0] + 4)):
        return []
    names = ["Time (s)"]
    for start in starts:
        settings = {str(row.cell(start)).casefold(): row.cell(start + 1) for row in rows[:30]}
        names.append(f"{settings.get('source', 'Channel')} ({settings.get('vertical units', 'V')})")
    columns = [starts[0] + 3, *(start + 4 for start in starts)]
    return [Block(names, [Row(row.line, [row.cell(column) for column in columns]) for row in rows])]


def find_blocks(rows: list[Row]) -> list[Block]:
    """The tables in the rows of one sheet."""
    for reader in _keysight_b1500, _labview, _rigol, _tektronix:
        if rows and (blocks := reader(rows)):
            return blocks
    return [block] if (block := find_block(rows)) else []
