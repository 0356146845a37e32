"""Progress bars for long commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import TaskID

from crossbar_sim.support import progress


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield ``report(stage, done, total)``: a bar for each stage on a terminal, a line for each in a log."""
    tasks: dict[str, TaskID] = {}
    with progress.terminal(), progress.bars(transient=False) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
                if not bars.console.is_terminal:
                    bars.console.print(f"{stage} ({total} steps)", markup=False, highlight=False)
            bars.update(tasks[stage], completed=done, total=total)

        yield report
