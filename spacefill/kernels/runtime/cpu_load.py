"""How many of this process's cores other programs leave free."""

import os
import time

import psutil

# A core counts as free if others use no more than this share of it, as a desktop's chores do.
TOLERATED = 0.35
SHORTEST_SECONDS = 0.03  # Three ticks of the system's count of idle time.


def _spare_seconds() -> float:
    """The time so far that this process's cores were idle, or worked for it."""
    cores = psutil.cpu_times(percpu=True)
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
    # A container may renumber its cores, and then shows no others.
    seen = [cores[core] for core in own] if max(own) < len(cores) else cores
    if not any(core.idle for core in seen):  # Some sandboxes keep no count.
        return time.monotonic() * len(own)
    waits = ("idle", "iowait", "steal")
    return time.process_time() + sum(getattr(core, name, 0) for core in seen for name in waits)


class CPULoad:
    """Measures the load between one call and the next."""

    def __init__(self) -> None:
        self._time, self._spare = time.monotonic(), _spare_seconds()

    def next_threads(self, threads: int) -> int:
        """How many threads to use next, from the cores that were free while `threads` ran."""
        now = time.monotonic()
        elapsed = now - self._time
        if elapsed < SHORTEST_SECONDS:
            return threads
        spare = _spare_seconds()
        free = int((spare - self._spare) / elapsed + TOLERATED)
        self._time, self._spare = now, spare
        if free < threads:
            # Too many threads win cores from others, so the shortfall understates the load.
            shortfall = threads - free
            return max(free - shortfall, 1)
        return (threads + free + 1) // 2  # Others may want the same idle cores, so take half.
