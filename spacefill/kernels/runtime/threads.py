"""The thread pool: how it starts, how many threads a loop gets, and who may launch on it."""

import contextlib
import ctypes
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
from llvmlite import binding

from spacefill.base import checks
from spacefill.base.machine import usable_cores

from .cpu_load import CPULoad

# What compiled code knows of the pool: the most threads that a loop may have, the most loops
# that may use it at once, and how many do.
_SHARED = np.array([1, 1, 0], np.int64)
THREADS, LOOPS, RUNNING = range(3)
POOL_SYMBOL = "spacefill_pool"
binding.add_symbol(POOL_SYMBOL, _SHARED.ctypes.data)

# The system counts idle time in hundredths of a second, so a shorter span would be mostly noise.
REFRESH_SECONDS = 0.05
FORKED_WITHOUT_EXEC = 0x40  # In Linux's flags for a process.
_TBB = {"win32": "tbb12.dll", "darwin": "libtbb.12.dylib"}.get(sys.platform, "libtbb.so.12")


def _uses_tbb() -> bool:
    layer = str(numba.config.THREADING_LAYER).lower()
    first = numba.config.THREADING_LAYER_PRIORITY[0] if layer == "default" else layer
    if first in ("omp", "workqueue"):
        return False
    try:
        ctypes.CDLL(_TBB)
    except OSError:
        return False
    return True


def _inherited_openmp() -> bool:
    """Whether this is a fork of a process with GNU OpenMP, whose threads it would wait for."""
    own, parent = Path("/proc/self"), Path(f"/proc/{os.getppid()}")
    try:
        ctypes.CDLL("libgomp.so.1", getattr(os, "RTLD_NOLOAD", 0))
        after_name = (own / "stat").read_bytes().rpartition(b")")[2]
    except OSError:  # It is not loaded, or this is not Linux.
        return False
    flags = int(after_name.split()[6])
    if not flags & FORKED_WITHOUT_EXEC:
        return False
    with contextlib.suppress(OSError):
        # Only a fork has the same start-up addresses. An orphan's new parent would tell nothing.
        if (parent / "auxv").read_bytes() == (own / "auxv").read_bytes():
            return b"libgomp" in (parent / "maps").read_bytes()
    return True


@contextlib.contextmanager
def _spawn_as_start_method() -> Iterator[None]:
    """numba's launch would fix multiprocessing's start method for good. Under fork it would also
    make a lock that all children share, and one that was killed holding it would hang the rest."""
    usual = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(usual, force=True)


def _try_to_launch() -> None:
    with contextlib.suppress(ValueError):  # The caller meets it again, on its own thread.
        numba.get_num_threads()


class Pool:
    """Process-wide facts about numba's threads. `cores` is 0 until they have started."""

    def __init__(self) -> None:
        self.next_refresh = 0.0
        self.cores = 0
        self.ignores_quota = False
        self._load, self._lock = CPULoad(), threading.Lock()

    @property
    def threads(self) -> int:
        """The most threads that a loop may have now."""
        return int(_SHARED[THREADS])

    def start(self) -> None:
        with self._lock:
            if self.cores:
                return
            inherited = _inherited_openmp()
            with _spawn_as_start_method():
                # OpenMP resets its starter's thread count, which PyTorch shares. But TBB warns of
                # a fork from any thread but its starter.
                if not _uses_tbb():
                    starter = threading.Thread(target=_try_to_launch)
                    starter.start()
                    starter.join()
                numba.get_num_threads()
            layer = numba.threading_layer()
            # The workqueue layer aborts the process if two loops launch at once.
            _SHARED[LOOPS] = 1 if layer == "workqueue" else sys.maxsize
            self._allow(1 if inherited and layer == "omp" else numba.config.NUMBA_NUM_THREADS)

    def _allow(self, cores: int) -> None:
        _SHARED[THREADS] = self.cores = cores

    def refresh(self) -> None:
        """Leave the cores that other programs use to them, or each loop would wait for a turn."""
        self.start()
        self.next_refresh = time.monotonic() + REFRESH_SECONDS
        if self.cores > 1:
            _SHARED[THREADS] = min(self._load.next_threads(self.threads), self.limit())

    def limit(self) -> int:
        """The threads that an idle machine allows. A CPU quota yields to the user's choice."""
        if self.ignores_quota or "NUMBA_NUM_THREADS" in os.environ:
            return self.cores
        return min(self.cores, _quota())

    def after_fork(self) -> None:
        self._load, self._lock = CPULoad(), threading.Lock()
        _SHARED[RUNNING] = 0
        if self.cores and numba.threading_layer() == "omp":  # GNU OpenMP would hang or abort.
            self._allow(1)


_quota = functools.cache(usable_cores)
POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.after_fork)


def set_threads(count: int) -> None:
    """Limit the threads of the kernels that are called from this thread.

    Parameters
    ----------
    count : int
        The most threads to use. If there are fewer cores, all of them are used.
    """
    count = checks.whole("threads", count)
    POOL.start()
    if count > _quota():
        POOL.ignores_quota = True
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def get_threads() -> int:
    """Count the threads of the kernels that are called from this thread.

    Returns
    -------
    int
        The number that they use on an idle machine. On a busy one they use fewer.
    """
    POOL.start()
    return min(int(numba.get_num_threads()), POOL.limit())
