"""Running tasks here, or on any `concurrent.futures.Executor`."""

import contextlib
import functools
import logging
import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
)
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from spacefill.base import checks
from spacefill.kernels.runtime.threads import get_threads, set_threads

T = TypeVar("T")
CONNECT_SECONDS = 3
THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


@functools.cache
def _blas() -> Any:
    """A handle on BLAS's thread count. Once BLAS is loaded, only threadpoolctl can change it."""
    return ThreadpoolController().select(user_api="blas")


def _serial_blas() -> contextlib.AbstractContextManager[object]:
    """The count is process-wide, so a task that finds it lowered leaves it to whoever did that."""
    if any(library["num_threads"] != 1 for library in _blas().info()):
        return _blas().limit(limits=1)
    return contextlib.nullcontext()


def _on_one_thread(task: Callable[[], T]) -> T:
    """An executor already runs a task on each core that it was given."""
    before = get_threads()
    set_threads(1)
    try:
        with _serial_blas():
            return task()
    finally:
        set_threads(before)


def _explained(error: BaseException) -> BaseException:
    """A fault of the workers as a one-line OSError. A task's own error stays as it is."""
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
        return ChildProcessError("a worker died; it may have run out of memory")
    if isinstance(error, CancelledError):
        return ConnectionError("the tasks were cancelled; the scheduler may have gone away")
    return error


def _as_completed(futures: Collection[Future[T]], executor: Executor) -> Iterator[Future[T]]:
    """Never waits for ever: dask leaves a future pending if its scheduler dies during delivery."""
    done: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(done.put)
    left = len(futures)
    while left:
        try:
            yield done.get(timeout=0.5)
            left -= 1
        except queue.Empty:
            if getattr(getattr(executor, "_client", None), "status", None) == "closed":
                raise ConnectionError("the dask scheduler has gone away") from None


def finished_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> Generator[tuple[int, T], None, None]:
    """Yield (index, function(*task)) as tasks finish. Closing it cancels those still waiting.

    On an executor, an error is raised only after the other tasks' results, so none is lost.
    """
    if executor is None:
        yield from ((index, function(*task)) for index, task in enumerate(tasks))
        return
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}; "
            "for a dask client, pass client.get_executor(pure=False)"
        )
    futures, errors = {}, []
    try:
        with _serial_blas():  # For workers that are threads of this process.
            for index, task in enumerate(tasks):
                # dask would search bare arguments for tasks of its own, and rebuild them.
                packed = functools.partial(function, *task)
                futures[executor.submit(_on_one_thread, packed)] = index
            for future in _as_completed(futures, executor):
                index = futures.pop(future)
                if error := CancelledError() if future.cancelled() else future.exception():
                    errors.append(error)
                else:
                    yield index, future.result()
    except BrokenExecutor as broken:
        errors.append(broken)
    finally:
        for future in futures:
            future.cancel()
    if errors:
        raise _explained(errors[0])


def map_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> list[T]:
    """function(*task) for each task, in order."""
    results = dict(finished_tasks(function, tasks, executor))
    return [results[index] for index in range(len(tasks))]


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
def _local_pool(count: int) -> Iterator[Executor]:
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


@contextlib.contextmanager
def _dask_cluster(address: str) -> Iterator[Executor]:
    distributed = checks.extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"no dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from error
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"cannot use the scheduler address {address!r} ({error}); expected tcp://HOST:PORT"
        ) from error
    try:
        yield client.get_executor(pure=False)
    finally:
        # Closing a client that has lost its scheduler logs a long traceback.
        with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
            client.close()


def open_executor(
    scheduler: str | None = None, workers: int | None = None
) -> contextlib.AbstractContextManager[Executor | None]:
    """The dask cluster at `scheduler`, `workers` local processes, or None to run in this one.

    Use it in a `with` block. Leaving that by an error or Ctrl-C does not wait for running tasks.
    """
    if scheduler is not None and workers is not None:
        raise ValueError("give a scheduler or a number of workers, not both")
    if scheduler is not None:
        if not isinstance(scheduler, str) or not scheduler.strip():
            raise ValueError(f"scheduler must be an address, tcp://HOST:PORT; got {scheduler!r}")
        return _dask_cluster(scheduler)
    if workers is not None:
        return _local_pool(checks.whole("workers", workers))
    return contextlib.nullcontext()
