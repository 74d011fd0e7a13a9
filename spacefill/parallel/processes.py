"""A pool of local processes that start with one thread each, and end with their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

import loky

# Libraries read these on import, so a worker must start with them set.
THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


def _start_worker(from_parent: Connection) -> None:
    def exit_when_told() -> None:
        try:
            from_parent.poll(None)  # The parent's death ends the wait too.
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent alone to handle.
    threading.Thread(target=exit_when_told, daemon=True).start()


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block SIGINT. New workers inherit the mask, which protects them until they ignore it."""
    with contextlib.ExitStack() as undo:
        if os.name == "posix":
            resource_tracker.ensure_running()  # Starting it later would unblock the signal.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


@contextlib.contextmanager
def local_pool(count: int) -> Iterator[Executor]:
    """`count` processes. Leaving the block by an error stops them in the middle of their tasks."""
    # loky's workers would outlive a killed parent, and `kill_workers` fails on cancelled tasks.
    from_parent, to_workers = multiprocessing.Pipe(duplex=False)
    one_thread = dict.fromkeys(THREAD_VARIABLES, "1")
    pool = loky.ProcessPoolExecutor(
        count, initializer=_start_worker, initargs=(from_parent,), env=one_thread
    )
    with from_parent, to_workers, pool:
        try:
            with _ctrl_c_blocked():
                pool.submit(int)  # The first task starts every worker.
            yield pool
        except BaseException:
            to_workers.send("exit")
            raise
