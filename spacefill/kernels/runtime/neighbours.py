"""What else is using this process's cores and its OpenMP runtime."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

import psutil

# A core counts as free if others use no more than this share of it.
TOLERATED = 0.35
SHORTEST_SECONDS = 0.03
FORKED_WITHOUT_EXEC = 0x40  # In Linux's flags for a process.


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


class Neighbours:
    def __init__(self) -> None:
        self._last = time.monotonic(), _spare_seconds()

    def room(self, threads: int) -> int:
        """How many threads to use next, from the cores that were free while `threads` were."""
        then, spare = self._last
        if time.monotonic() - then < SHORTEST_SECONDS:
            return threads
        self._last = time.monotonic(), _spare_seconds()
        free = int((self._last[1] - spare) / (self._last[0] - then) + TOLERATED)
        # Too many threads win cores from others, so a shortfall understates the crowd. And others
        # may want the same idle cores, so take half.
        return max(2 * free - threads, 1) if free < threads else (free + threads + 1) // 2


def inherited_openmp() -> bool:
    """Whether this is a fork of a process with GNU OpenMP, whose threads it would wait for."""
    with contextlib.suppress(OSError):
        flags = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6])
        return bool(flags & FORKED_WITHOUT_EXEC and ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD))
    return False
