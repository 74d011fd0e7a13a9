"""The thread pool: how many threads it uses, and who may launch on it."""

import contextlib
import os
import threading

import numba

from spacefill.base import checks
from spacefill.base.machine import usable_cores

UNGUARDED = contextlib.nullcontext()


class Pool:
    """Process-wide facts about numba's threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.lost_in_fork = False
        self._caller = threading.local()

    def prepare(self) -> contextlib.AbstractContextManager[object]:
        """Ready the pool for the calling thread. Returns what to hold during a launch."""
        if not hasattr(self._caller, "guard"):
            self._start()
            # numba's workqueue layer aborts the process if two threads launch at once.
            exclusive = numba.threading_layer() == "workqueue"
            self._caller.guard = self._lock if exclusive else UNGUARDED
        return self._caller.guard

    def _start(self) -> None:
        # Starting resets the starter's OpenMP thread count, which PyTorch shares.
        starter = threading.Thread(target=numba.get_num_threads)
        starter.start()
        starter.join()
        most = numba.config.NUMBA_NUM_THREADS
        if numba.get_num_threads() == most and "NUMBA_NUM_THREADS" not in os.environ:
            numba.set_num_threads(min(most, usable_cores()))

    def after_fork(self) -> None:
        self._lock, self._caller = threading.RLock(), threading.local()
        try:
            self.lost_in_fork = numba.threading_layer() == "omp"
        except ValueError:  # No pool had been started.
            self.lost_in_fork = False


POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.after_fork)


def set_threads(count: int) -> None:
    """Use `count` threads, or every core if there are fewer, for calls from this thread."""
    count = checks.whole("threads", count)
    POOL.prepare()
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def get_threads() -> int:
    """The number of threads that kernels called from this thread use."""
    POOL.prepare()
    return 1 if POOL.lost_in_fork else int(numba.get_num_threads())
