"""Progress on a terminal. Anywhere else, and for work that ends within a second, the library shows nothing."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


DELAY = 1.0  # seconds

_terminal = threading.Lock()  # held by the outermost piece of work, which alone shows its progress


def bars(*, transient: bool) -> "Progress":
    """A display on standard error, which is not started yet."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(
        *columns, console=console, transient=transient, disable=not console.is_terminal, redirect_stdout=False
    )


@contextmanager
def terminal() -> Iterator[bool]:
    """Keep the work within the block from showing progress. Yields whether the terminal was free, and is ours now."""
    free = _terminal.acquire(blocking=False)
    try:
        yield free and sys.stderr is not None and sys.stderr.isatty()
    finally:
        if free:
            _terminal.release()


@contextmanager
def shown(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of steps done. Without a total, the bar only shows that work goes on."""
    with terminal() as ours:
        if not ours:
            yield lambda done: None
            return
        display = bars(transient=True)
        task = display.add_task(description, total=total)
        timer = threading.Timer(DELAY, display.start)
        timer.start()
        try:
            yield lambda done: display.update(task, completed=done)
        finally:
            timer.cancel()
            timer.join()
            if display.live.is_started:
                display.stop()


@contextmanager
def counted(
    description: str, total: int, own: Callable[[int, int], None] | None
) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of the steps done and of all steps. It calls the user's ``own``, or without one moves a bar."""
    if own:
        with terminal():
            yield own
    else:
        with shown(description, total) as reached:
            yield lambda done, steps: reached(done)


def tracked[T](items: Collection[T], description: str) -> Iterator[T]:
    """``items``, with a step for each."""
    with shown(description, len(items)) as reached:
        for done, item in enumerate(items, 1):
            yield item
            reached(done)
