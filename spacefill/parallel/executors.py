"""Running tasks here, or on any `concurrent.futures.Executor`."""

import contextlib
import functools
import logging
import queue
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from spacefill.base import checks
from spacefill.kernels.runtime.threads import get_threads, set_threads

from .processes import local_pool
from .sharing import Shared, dask_client, sharing

T = TypeVar("T")
CONNECT_SECONDS = 3
_GONE = "the dask scheduler has gone away"


@functools.cache
def _blas() -> Any:
    """A handle on BLAS's thread count. Once BLAS is loaded, only threadpoolctl can change it."""
    return ThreadpoolController().select(user_api="blas")


def serial_blas() -> contextlib.AbstractContextManager[object]:
    """The count is process-wide, so a task that finds it lowered leaves it to whoever did that."""
    if any(library["num_threads"] != 1 for library in _blas().info()):
        return _blas().limit(limits=1)
    return contextlib.nullcontext()


def on_one_thread(function: Callable[..., T], *arguments: Any) -> T:
    """An executor already runs a task on each core that it was given."""
    before = get_threads()
    set_threads(1)
    try:
        with serial_blas():
            return function(*(a.value() if isinstance(a, Shared) else a for a in arguments))
    finally:
        set_threads(before)


@contextlib.contextmanager
def explaining(executor: Executor) -> Iterator[None]:
    """Turn a fault of the workers into a one-line OSError. A task's own error stays as it is."""
    try:
        yield
    except Exception as error:
        client, kind = dask_client(executor), type(error).__name__
        if isinstance(error, BrokenExecutor) or kind == "KilledWorker":
            raise ChildProcessError("a worker died; it may have run out of memory") from None
        if client and (client.status != "running" or kind == "CommClosedError"):
            raise ConnectionError(_GONE) from None
        if isinstance(error, CancelledError):
            raise ConnectionError(
                "the tasks were cancelled; the scheduler may have gone away"
            ) from None
        raise


def as_completed(futures: Collection[Future[T]], executor: Executor) -> Iterator[Future[T]]:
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
            if getattr(dask_client(executor), "status", None) == "closed":
                raise ConnectionError(_GONE) from None


def finished_tasks(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | None,
    common: Any = None,
) -> Generator[tuple[int, T], None, None]:
    """Yield (index, function(*task)) as tasks finish. Closing it cancels those still waiting.

    `common`, if given, goes once to each worker, and comes before each task's own arguments.
    On an executor, an error is raised only after the other tasks' results, so none is lost.
    """
    first = () if common is None else (common,)
    if executor is None:
        yield from ((index, function(*first, *task)) for index, task in enumerate(tasks))
        return
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}; "
            "for a dask client, pass client.get_executor(pure=False)"
        )
    futures, errors = {}, []
    # BLAS is held here too, for workers that are threads of this process.
    with explaining(executor), serial_blas(), contextlib.ExitStack() as stack:
        first = tuple(stack.enter_context(sharing(value, executor)) for value in first)
        try:
            for index, task in enumerate(tasks):
                # dask would search bare arguments for tasks of its own, and rebuild them.
                packed = functools.partial(on_one_thread, function, *first, *task)
                futures[executor.submit(_call, packed)] = index
            for future in as_completed(futures, executor):
                index = futures.pop(future)
                if error := CancelledError() if future.cancelled() else future.exception():
                    errors.append(error)
                else:
                    yield index, future.result()
        finally:
            for future in futures:
                future.cancel()
        if errors:
            raise errors[0]


def _call(task: Callable[[], T]) -> T:
    return task()


def map_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], executor: Executor | None
) -> list[T]:
    """function(*task) for each task, in order."""
    results = dict(finished_tasks(function, tasks, executor))
    return [results[index] for index in range(len(tasks))]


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
        return local_pool(checks.whole("workers", workers))
    return contextlib.nullcontext()
