"""The one thing about an array that changes: how often it has been read."""

import threading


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
