"""Finding the classes of a folder's images: in a table beside them, or in the names of their subfolders."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from crossbar_sim.measured.sheets import read_sheets

TABLES = "labels.csv", "labels.tsv", "labels.txt", "labels.xlsx"
HEADINGS = "label", "class", "classindex", "classid", "target", "category"


def _plain(name: object) -> str:
    """A number in one spelling, so that 7, 007 and 7.0 agree; or else a name without letter case and punctuation."""
    try:
        return f"{float(str(name).replace(',', '.')):.15g}"
    except ValueError:
        return "".join(filter(str.isalnum, str(name).casefold()))


def _class_numbers(classes: Sequence[Sequence[str]]) -> dict[str, int]:
    """Each class by its number, and by every name that no other class has."""
    pairs = {(_plain(name), number) for number, names in enumerate(classes) for name in names}
    counts = Counter(name for name, _ in pairs)
    return {str(number): number for number in range(len(classes))} | {
        name: number for name, number in pairs if counts[name] == 1
    }


def find(folder: Path, images: list[Path], classes: Sequence[Sequence[str]]) -> list[int] | None:
    """The class of each of ``images``, or None if the folder does not say."""
    if not classes:
        return None
    numbers = _class_numbers(classes)
    if table := next((path for path in sorted(folder.iterdir()) if path.name.lower() in TABLES), None):
        return _from_table(table, images, numbers)
    names = [_plain(image.parent.name) for image in images]
    if all(image.parent != folder for image in images) and all(name in numbers for name in names):
        return [numbers[name] for name in names]
    return None


def _from_table(table: Path, images: list[Path], numbers: dict[str, int]) -> list[int]:
    rows = [row.cells for sheet in read_sheets(table, encoding=None, decimal=None) for row in sheet.rows]
    places = _places(table.parent, images)
    by_image, heading = {}, []
    for cells in rows:
        names = [PureWindowsPath(str(cell)).as_posix().casefold() for cell in cells]
        if (image := next((places[name] for name in names if name in places), None)) is not None:
            by_image[image] = [_plain(cell) for cell in cells]
        elif not by_image and any(_plain(cell) in HEADINGS for cell in cells):
            heading = [_plain(cell) for cell in cells]
    if missing := [image for image in images if image not in by_image]:
        raise ValueError(f"{table} has no row for {missing[0].name}, or for {len(missing) - 1:,} other images")

    columns = range(min(map(len, by_image.values())))
    named = [column for column in columns if heading[column : column + 1] and heading[column] in HEADINGS]
    readings = {
        tuple(numbers[by_image[image][column]] for image in images)
        for column in named or columns
        if all(by_image[image][column] in numbers for image in images)
    }
    if not readings:
        raise ValueError(f"no column of {table} holds the model's classes, as numbers from 0 or as their names")
    if len(readings) > 1:
        raise ValueError(f'several columns of {table} could be the classes: head the right one, alone, with "label"')
    return list(readings.pop())


def _places(folder: Path, images: list[Path]) -> dict[str, Path]:
    """Each image by its path within ``folder``, and by its name if no other has that."""
    counts = Counter(image.name.casefold() for image in images)
    by_name = {image.name.casefold(): image for image in images if counts[image.name.casefold()] == 1}
    return by_name | {image.relative_to(folder).as_posix().casefold(): image for image in images}
