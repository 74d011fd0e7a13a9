"""A pool of local processes that start with one thread each, and end with their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


@contextlib.contextmanager
def _worker_inheritance() -> Iterator[None]:
    """Libraries read their thread counts on import, so a worker must be born with them set.

    It also inherits a blocked Ctrl-C, which is for the parent alone to handle.
    """
    with contextlib.ExitStack() as undo:
        for name in THREAD_VARIABLES:
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name)
            os.environ[name] = "1"
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _Worker(SpawnProcess):
    def start(self) -> None:
        with _worker_inheritance():
            super().start()

    def run(self) -> None:
        # A pool's workers would wait for ever for a parent that was killed.
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        super().run()


class _Workers(SpawnContext):
    """Starts a pool's processes, and remembers them so that they can be stopped mid-task."""

    def __init__(self) -> None:
        self.made: list[_Worker] = []

    def Process(self, **options: Any) -> _Worker:  # type: ignore[override]
        self.made.append(_Worker(**options))
        return self.made[-1]


@contextlib.contextmanager
def local_pool(count: int) -> Iterator[Executor]:
    workers = _Workers()
    pool = ProcessPoolExecutor(count, workers)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        # Python 3.11's pool prints a traceback if it breaks before dropping its cancelled tasks.
        time.sleep(0.2)
        for worker in workers.made:
            if worker.pid is not None:
                worker.kill()
        raise
    pool.shutdown()
