"""The one thing about an array that changes: how often it has been read."""

import sys
import threading

from crossbar_sim.support import seeds

WORKER_READS = 1 << 40  # a loader's worker numbers its reads from somewhere below this


class NoiseClock:
    """Numbers the reads of an array. A read's noise depends on its number, so threads must never share one."""

    def __init__(self, reads: int = 0) -> None:
        self.reads = reads
        self._lock = threading.Lock()

    def claim(self, count: int) -> int:
        """Reserve the next ``count`` reads, and return the number of the first."""
        with self._lock:
            first = self.reads
            self.reads += count
        return first


def worker_offset() -> int:
    """What to add to the numbers of reads in this process.

    Each worker of a torch loader, in each epoch, starts from a copy of the same clock, and would repeat the others'
    noise. Torch gives it a seed of its own, which follows from the user's.
    """
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    worker = get_worker_info and get_worker_info()
    return seeds.derive(worker.seed, "reads") % WORKER_READS if worker else 0
