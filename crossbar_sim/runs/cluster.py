"""The runner's Dask side."""

import logging
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from typing import Any

import cloudpickle
import dask
from distributed import Client, KilledWorker, LocalCluster, Scheduler, WorkerPlugin, as_completed, get_worker

from crossbar_sim.runs.failure import Failure

PREFIX = "crossbar-sim"
IN_FLIGHT = 2000  # tasks that the scheduler knows of at once: enough for a large cluster, and memory stays flat

_turn = threading.Lock()


class _Work(WorkerPlugin):
    """The scheduler keeps a plugin and hands it to every worker, even one that joins later or starts again."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.version = version("crossbar-sim")
        try:
            self.pickled = cloudpickle.dumps(work)
        except (TypeError, pickle.PicklingError) as error:
            raise ValueError(f"the model, data or metric cannot be sent to a worker: {error}") from error

    @cached_property
    def work(self) -> Callable[[Any], Any]:
        if (own := version("crossbar-sim")) != self.version:
            raise ValueError(f"it has crossbar-sim {own}, and the client {self.version}")
        work = pickle.loads(self.pickled)
        del self.pickled
        return work


def _task(name: str, key: Any) -> Any:
    """Tasks in one process take turns, each with its worker's cores, so a metric need not be thread-safe."""
    import numba
    import torch

    worker = get_worker()
    with _turn:
        plugin = worker.plugins[name]
        before = torch.get_num_threads()
        assert isinstance(plugin, _Work)
        numba.set_num_threads(min(worker.state.nthreads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(worker.state.nthreads)
        try:
            return plugin.work(key)
        finally:
            torch.set_num_threads(before)


def _abandoned(dask_scheduler: Scheduler) -> list[str]:
    """The plugins of clients that were killed before they could remove them."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(f"{PREFIX}/")]
    return [name for name in ours if name.split("/", 2)[2] not in dask_scheduler.clients]


def _remove(name: str, client: Client) -> None:
    # The scheduler drops it first. Dask then raises for a worker that is just starting or has just died.
    with suppress(KeyError, ValueError, OSError):
        client.unregister_worker_plugin(name)


def run(work: Callable[[Any], Any], keys: Iterable[Any], client: Client) -> Iterator[tuple[Any, Any]]:
    """``runner.run`` for a ``work`` that raises nothing. Dask runs the tasks of a lost worker again elsewhere."""
    for name in client.run_on_scheduler(_abandoned):
        _remove(name, client)
    name = f"{PREFIX}/{uuid.uuid4().hex}/{client.id}"
    client.register_plugin(_Work(work), name=name)
    waiting = iter(keys)
    running = {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for key in islice(waiting, count):
            future = client.submit(_task, name, key, pure=False)
            running[future] = key
            finished.add(future)

    try:
        submit(IN_FLIGHT)
        for future in finished:
            yield running.pop(future), _outcome(future)
            submit(1)
    finally:
        if client.status == "running":
            client.cancel(list(running))
            _remove(name, client)


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except KilledWorker:
        return Failure("KilledWorker: each worker that tried this task died, perhaps for lack of memory")
    except CancelledError as error:
        raise ConnectionError(f"the cluster dropped the work: {error}") from error
    except Exception as error:
        raise OSError(f"a worker could not load the work: {type(error).__name__}: {error}") from error


@contextmanager
def local(workers: int) -> Iterator[Client]:
    """A client of new worker processes, which listen on loopback only."""
    most = 4 * (os.cpu_count() or 1)
    if not 1 <= workers <= most:
        raise ValueError(f"workers must be from 1 to {most}, four for each core, got {workers}")
    quiet: dict[str, Any] = {"dashboard_address": None, "silence_logs": logging.ERROR}
    with (
        # Dask would have glibc hand back freed memory at once, and page faults then take most of a chip's time.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
