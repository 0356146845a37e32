"""Running independent tasks, here or on a Dask cluster."""

import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from crossbar_sim.runs.failure import Failure
from crossbar_sim.support.settings import explain

if TYPE_CHECKING:
    from distributed import Client


def succeeded(name: str, outcome: Any) -> Any:
    """``outcome``, for callers that cannot go on without it."""
    if isinstance(outcome, Failure):
        raise ValueError(f"{name} failed with {outcome.error}")
    return outcome


def _attempt[Key](work: Callable[[Key], Any], key: Key) -> Any:
    try:
        return work(key)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {explain(error)}", traceback.format_exc())


def run[Key](
    work: Callable[[Key], Any], keys: Iterable[Key], client: "Client | None" = None
) -> Generator[tuple[Key, Any]]:
    """Yield each key with ``work(key)``, or with a ``Failure``, as it finishes.

    On a cluster ``work`` travels once to each worker, with the models and data that it holds. Keys should be small.
    """
    if client is None:
        yield from ((key, _attempt(work, key)) for key in keys)
    else:
        from crossbar_sim.runs import cluster

        yield from cluster.run(partial(_attempt, work), keys, client)


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator["Client | None"]:
    """A client of the scheduler at an address, or of so many new one-thread workers here; or, given neither, None."""
    if scheduler is not None and workers is not None:
        raise ValueError("give a scheduler or a number of local workers, not both")
    if scheduler is None and workers is None:
        yield None
        return
    if not find_spec("distributed"):
        raise ValueError("a cluster needs Dask: pip install 'crossbar-sim[dask]'")
    from distributed import Client

    from crossbar_sim.runs import cluster

    with Client(scheduler, set_as_default=False) if workers is None else cluster.local(workers) as client:
        yield client
