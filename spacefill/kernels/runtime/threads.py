"""The thread pool: how it starts, how many threads a loop gets, and who may launch on it."""

import contextlib
import functools
import os
import threading
import time

import numba
import numpy as np
from llvmlite import binding
from numba.np.ufunc import parallel

from spacefill.base import checks
from spacefill.base.machine import usable_cores

from .neighbours import Neighbours, inherited_openmp

# What compiled code knows of the pool: the most threads that a loop may have, the most loops
# that may use it at once, and how many do.
_SHARED = np.array([1, 1, 0], np.int64)
THREADS, LOOPS, RUNNING = range(3)
binding.add_symbol("spacefill_pool", _SHARED.ctypes.data)

# Stands between a kernel's `prange` and numba's pool. A loop that gets one thread is a plain call,
# which is safe after a fork and beside other launches, and needs no second compilation.
THREADS_NOW = "spacefill_threads"
LAUNCHER = """
@spacefill_pool = external global [3 x i64]
declare void @numba_parallel_for(ptr, ptr, ptr, ptr, ptr, i64, i64, i64)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @get_num_threads()
define linkonce_odr i64 @spacefill_threads() {
  %wanted = call i64 @get_num_threads()
  %most = load volatile i64, ptr @spacefill_pool
  %threads = call i64 @llvm.smin.i64(i64 %wanted, i64 %most)
  ret i64 %threads
}
define linkonce_odr void @spacefill_launch(
    ptr %body, ptr %args, ptr %sizes, ptr %steps, ptr %data, i64 %axes, i64 %arrays, i64 %wanted
) {
  %running = getelementptr i64, ptr @spacefill_pool, i64 2
  %limit = getelementptr i64, ptr @spacefill_pool, i64 1
  %threads = call i64 @spacefill_threads()
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %enter, label %alone
enter:
  %others = atomicrmw add ptr %running, i64 1 acquire
  %loops = load i64, ptr %limit
  %free = icmp slt i64 %others, %loops
  br i1 %free, label %pool, label %leave
pool:
  call void @numba_parallel_for(
      ptr %body, ptr %args, ptr %sizes, ptr %steps, ptr %data, i64 %axes, i64 %arrays, i64 %threads
  )
  br label %leave
leave:
  %left = atomicrmw sub ptr %running, i64 1 release
  br i1 %free, label %done, label %alone
alone:
  call void %body(ptr %args, ptr %sizes, ptr %steps, ptr %data)
  br label %done
done:
  ret void
}
"""
# The system counts idle time in hundredths of a second, so a shorter look would be mostly noise.
LOOK_SECONDS = 0.05


def _uses_tbb() -> bool:
    layer = str(numba.config.THREADING_LAYER).lower()
    first = numba.config.THREADING_LAYER_PRIORITY[0] if layer == "default" else layer
    if first not in ("omp", "workqueue"):
        with contextlib.suppress(ImportError):
            parallel._check_tbb_version_compatible()
            return True
    return False


def _try_to_launch() -> None:
    with contextlib.suppress(ValueError):  # The caller meets it again, on its own thread.
        numba.get_num_threads()


class Pool:
    """Process-wide facts about numba's threads."""

    def __init__(self) -> None:
        self.next_look, self.cores, self.chosen = 0.0, 0, False
        self._neighbours, self._lock = Neighbours(), threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self.cores:
                return
            stale = inherited_openmp()
            # Making numba's own lock would fix multiprocessing's start method, and a fork that was
            # killed while it held the lock would hang its parent.
            parallel._backend_init_process_lock = contextlib.nullcontext()
            # OpenMP resets its starter's thread count, which PyTorch shares. But TBB warns of a
            # fork from any thread but its starter.
            if not _uses_tbb():
                starter = threading.Thread(target=_try_to_launch)
                starter.start()
                starter.join()
            numba.get_num_threads()
            layer = numba.threading_layer()
            # The workqueue layer aborts the process if two loops launch at once.
            _SHARED[LOOPS] = 1 if layer == "workqueue" else 2**62
            self._allow(1 if stale and layer == "omp" else numba.config.NUMBA_NUM_THREADS)

    def _allow(self, cores: int) -> None:
        _SHARED[THREADS] = self.cores = cores

    def look(self) -> None:
        """Leave the cores that other programs use to them, or each loop would wait for a turn."""
        self.next_look = time.monotonic() + LOOK_SECONDS
        self.start()
        if self.cores > 1:
            _SHARED[THREADS] = min(self._neighbours.room(int(_SHARED[THREADS])), self.limit())

    def limit(self) -> int:
        """The threads that an idle machine allows. A CPU quota yields to the user's choice."""
        chosen = self.chosen or "NUMBA_NUM_THREADS" in os.environ
        return self.cores if chosen else min(self.cores, _quota())

    def after_fork(self) -> None:
        self._neighbours, self._lock, _SHARED[RUNNING] = Neighbours(), threading.Lock(), 0
        if self.cores and numba.threading_layer() == "omp":  # GNU OpenMP would hang or abort.
            self._allow(1)


_quota = functools.cache(usable_cores)
POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.after_fork)


def start_pool() -> None:
    """Code that numba loads from a user's own cache calls this first, by name."""
    POOL.look()


def set_threads(count: int) -> None:
    """Use up to `count` threads, or every core if there are fewer, for calls from this thread."""
    count = checks.whole("threads", count)
    POOL.start()
    POOL.chosen |= count > _quota()
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def get_threads() -> int:
    """The number of threads that kernels called from this thread use on an idle machine."""
    POOL.start()
    return min(int(numba.get_num_threads()), POOL.limit())
