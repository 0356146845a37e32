"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DataDir = Annotated[Path | None, Option(help="Folder with the data set's idx files, to use and not download.")]
Device = Annotated[
    str, Option(help='Where chips are read: "cpu", "cuda" or "cuda:N". Training and programming stay on the CPU.')
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler, and not in this process.")
]
Workers = Annotated[int | None, Option(help="Run on this many local Dask workers, of one thread each.")]
